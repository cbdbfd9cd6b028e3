import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import Anthropic from '@anthropic-ai/sdk';
import { Agent } from 'loopchart';
import OpenAI from 'openai';
import { afterEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { API_KEY, FACTORIES, framesOf, WIRES } from '../support/provider-server/index.ts';
import { failureOf, start } from './setup.ts';

const LOCAL = { apiKey: API_KEY, baseURL: 'http://127.0.0.1:9' };

afterEach(() => void vi.unstubAllEnvs());

/** An environment in which the SDKs find nothing but `variables`. */
function useEnvironment(variables: Record<string, string>): void {
  const home = mkdtempSync(join(tmpdir(), 'loopchart-'));
  onTestFinished(() => rmSync(home, { recursive: true }));
  for (const name of Object.keys(process.env)) if (/^(ANTHROPIC|OPENAI)_/.test(name)) vi.stubEnv(name, undefined);
  for (const [name, value] of Object.entries({ ANTHROPIC_CONFIG_DIR: home, ...variables })) vi.stubEnv(name, value);
}

describe.each(WIRES)('the options of %s', (wire) => {
  const make: any = FACTORIES[wire];
  const variable = wire === 'anthropic' ? 'ANTHROPIC_API_KEY' : 'OPENAI_API_KEY';
  const client = () => new (wire === 'anthropic' ? Anthropic : OpenAI)(LOCAL);

  it.each([
    [undefined, {}, /model id/],
    ['', {}, /model id/],
    [{ model: 'm' }, {}, /model id/],
    ['m\n', {}, /white space/],
    ['m', { apiKey: '' }, /"apiKey" is empty/],
    ['m', { apiKey: 'two\nlines' }, /"apiKey".*character/],
    ['m', { baseURL: 'localhost:11434' }, /http:\/\//],
    ['m', { baseURL: 'http://me:secret@127.0.0.1' }, /password/],
    ['m', { baseUrl: LOCAL.baseURL }, /Write "baseURL"/],
    ['m', { max_tokens: 5 }, /Write "maxTokens"/],
    ['m', { temperature: 0 }, /"request"/],
    ['m', { maxTokens: 0 }, /"maxTokens" must be a positive/],
    ['m', { contextWindow: '8k' }, /"contextWindow" must be a positive/],
    ['m', { request: { stream: false } }, /"request.stream"/],
    ['m', { request: { tools: {} } }, /"request.tools"/],
    ['m', { dispatcher: {} }, /"dispatcher" must be/],
    ['m', { dispatcher: { request() {} }, fetch }, /"dispatcher" and "fetch"/],
    ['m', { client: {} }, /"client" must be/],
  ])('refuse the id %j with %j', (id, options, message) => {
    expect(() => make(id, { ...LOCAL, ...options })).toThrow(message);
  });

  it('refuse client options beside a ready client', () => {
    expect(() => make('m', { client: client(), timeout: 5 })).toThrow(/"timeout" has no effect/);
  });

  it('give a model that shows its id and window, and no key', () => {
    for (const options of [LOCAL, { client: client() }]) {
      const model = make('m', { ...options, contextWindow: 8_000 });
      expect(JSON.parse(JSON.stringify(model))).toEqual({ provider: model.provider, id: 'm', contextWindow: 8_000 });
      expect(inspect(model, { depth: null, showHidden: true })).not.toContain(API_KEY);
    }
  });

  it('name the variable to set when there is no key', async () => {
    useEnvironment({});
    const fetch = vi.fn();
    const error = await failureOf((async () => new Agent({ model: make('m', { fetch }) }).prompt('Go'))());
    expect(error.message).toContain(variable);
    expect(fetch).not.toHaveBeenCalled();
  });

  it("send the environment's key to the provider, and to no other server", async () => {
    useEnvironment({ [variable]: 'made-up-environment-key' });
    const keys: unknown[] = [];
    const fetch = async (_url: string, init: any) => {
      keys.push(new Headers(init.headers).get('authorization'));
      return new Response(framesOf(wire, { text: 'Hi.' }).join(''));
    };
    for (const options of [{}, { baseURL: LOCAL.baseURL, apiKey: undefined }])
      await new Agent({ model: make('m', { fetch, ...options }) }).prompt('Go');
    expect(keys).toEqual(['Bearer made-up-environment-key', 'Bearer none']);
  });

  it("pass the SDK's own options on, and take a key as a file holds it", async () => {
    const modelOptions = {
      apiKey: `\ufeff${API_KEY}\r\n`,
      defaultHeaders: { 'x-team': 'a' },
      defaultQuery: { v: '1' },
    };
    const { agent, server } = await start(wire, ['Hi.'], { modelOptions });
    await agent.prompt('Go');
    expect(server.requests[0]).toMatchObject({
      path: expect.stringContaining('?v=1'),
      headers: { 'x-team': 'a', authorization: `Bearer ${API_KEY}` },
    });
  });

  it("add request fields, and add tools to the agent's", async () => {
    const extra =
      wire === 'chat'
        ? { type: 'function', function: { name: 'f', parameters: { type: 'object' } } }
        : { type: 'web_search' };
    const { agent, body } = await start(wire, ['Hi.'], { modelOptions: { request: { top_p: 0.5, tools: [extra] } } });
    await agent.prompt('Go');
    expect(body()).toMatchObject({ top_p: 0.5, tools: [{}, extra] });
  });

  it('send no tools, system prompt or thinking setting unless there is one', async () => {
    const { server, body } = await start(wire, ['Hi.']);
    await new Agent({ model: server.model(wire) }).prompt('Go');
    const fields = {
      anthropic: ['max_tokens', 'messages'],
      responses: ['store', 'include', 'input'],
      chat: ['stream_options', 'messages'],
    };
    expect(Object.keys(body())).toEqual(['model', 'stream', ...fields[wire]]);
  });
});
