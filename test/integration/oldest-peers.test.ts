// The built package beside the oldest version of each peer that the docs name, and beside peers that are older still.

import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { API_KEY } from '../support/provider-server/index.ts';
import { testServer } from '../support/provider-server/vitest.ts';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const INSTALL_MS = 600_000;
const OLDEST = [
  '@anthropic-ai/sdk@0.52.0',
  'openai@5.0.0',
  'ai@7.0.163',
  '@ai-sdk/google@3.0.0',
  '@modelcontextprotocol/sdk@1.10.0',
  '@modelcontextprotocol/client@2.0.0',
  '@opentelemetry/api@1.4.1',
  'undici@6.0.0',
  'zod@3.25.76',
];
const TOO_OLD = ['ai@6.0.0', '@ai-sdk/provider@2.0.0', 'openai@4.104.0', '@anthropic-ai/sdk@0.30.0'];

const run = promisify(execFile);
const scratch = mkdtempSync(join(tmpdir(), 'loopchart-peers-'));
afterAll(() => rmSync(scratch, { recursive: true }));

beforeAll(async () => {
  const source = join(scratch, 'source');
  for (const name of ['src', 'machines', 'scripts', 'package.json', 'tsconfig.json', 'tsconfig.build.json'])
    cpSync(join(ROOT, name), join(source, name), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(source, 'node_modules'));
  await run('npm', ['pack', '--pack-destination', scratch], { cwd: source });
});

/** Installs the package after `peers`, as into a project that has them. Gives a function that runs a program there. */
function projectWith(name: string, peers: string[]): (program: string) => Promise<string> {
  const cwd = join(scratch, name);
  const install = (...specs: string[]) =>
    run('npm', ['install', '--no-audit', '--no-fund', '--prefer-offline', '--save-exact', ...specs], { cwd });
  beforeAll(async () => {
    mkdirSync(cwd);
    writeFileSync(join(cwd, 'package.json'), JSON.stringify({ private: true, type: 'module' }));
    await install(...peers, join(scratch, `${manifest.name}-${manifest.version}.tgz`));
  }, INSTALL_MS);
  const prelude = `import { Agent, textOf, tool } from 'loopchart'; import { scriptedModel } from 'loopchart/testing';`;
  // No key or address from the environment reaches the program.
  return async (program) =>
    (await run(process.execPath, ['--input-type=module', '--eval', prelude + program], { cwd, env: {} })).stdout.trim();
}

const UI_STREAM = `
  import { toUIMessageStream } from 'loopchart/ai-sdk';
  import { readUIMessageStream } from 'ai';
  const agent = new Agent({ model: scriptedModel(['One', 'Two']) });
  const stream = toUIMessageStream(agent);
  void agent.prompt('Go');
  agent.followUp('More');
  let message;
  try {
    for await (message of readUIMessageStream({ stream, terminateOnError: true }));
    console.log(message.parts.map(({ type }) => type).join());
  } catch (error) {
    console.log(error.message);
  }`;

describe('with the oldest peers', () => {
  const output = projectWith('oldest', OLDEST);

  test.each([
    ['anthropic', 'anthropic'],
    ['openai', 'openai'],
    ['openaiChat', 'openai'],
  ])('%s runs a tool loop and reads a refusal, by fetch and by a dispatcher', async (factory, entry) => {
    const turns = [{ calls: [{ name: 'echo' }] }, 'Done.', { status: 400, error: { message: 'prompt is too long' } }];
    const server = await testServer([...turns, ...turns]);
    const program = `
      import { ${factory} } from 'loopchart/${entry}';
      import { Agent as Pool } from 'undici';
      for (const dispatcher of [undefined, new Pool()]) {
        const model = ${factory}('test-model', { apiKey: '${API_KEY}', baseURL: '${server.url}', dispatcher });
        const agent = new Agent({ model, tools: [tool({ name: 'echo', description: '', execute: () => 'é' })] });
        console.log((await agent.prompt('Go')).text, await agent.prompt('More').catch(({ code }) => code));
        await dispatcher?.close();
      }`;
    expect((await output(program)).split('\n')).toEqual(Array(2).fill('Done. context_overflow'));
  });

  test('fromAiSdk reads a reply', async () => {
    const program = `
      import { fromAiSdk } from 'loopchart/ai-sdk';
      import { createGoogleGenerativeAI } from '@ai-sdk/google';
      const chunk = { candidates: [{ content: { parts: [{ text: 'Done.' }] }, finishReason: 'STOP' }] };
      const fetch = async () => new Response('data: ' + JSON.stringify(chunk) + '\\n\\n');
      const google = createGoogleGenerativeAI({ apiKey: '${API_KEY}', baseURL: 'http://127.0.0.1:9', fetch });
      console.log((await new Agent({ model: fromAiSdk(google('gemini')) }).prompt('Go')).text);`;
    expect(await output(program)).toBe('Done.');
  });

  test('the UI stream is read whole', async () => {
    expect(await output(UI_STREAM)).toBe('step-start,text,steering-message,step-start,text');
  });

  test.each(['@modelcontextprotocol/sdk/client/index.js', '@modelcontextprotocol/client'])(
    'mcpTools calls a tool through %s',
    async (from) => {
      const program = `
      import { Client } from '${from}';
      import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
      import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
      import { mcpTools } from 'loopchart/mcp';
      const server = new McpServer({ name: 'clock', version: '1' });
      server.tool('now', () => ({ content: [{ type: 'text', text: 'Noon' }] }));
      const client = new Client({ name: 'test', version: '1' });
      const [near, far] = InMemoryTransport.createLinkedPair();
      await Promise.all([server.connect(far), client.connect(near)]);
      const model = scriptedModel([{ toolCalls: [{ name: 'now' }] }, 'Done.']);
      console.log(textOf((await new Agent({ model, tools: await mcpTools(client) }).prompt('Go')).messages[2]));`;
      expect(await output(program)).toBe('Noon');
    },
  );

  test('traceAgent starts its spans', async () => {
    const program = `
      import { trace } from '@opentelemetry/api';
      import { traceAgent } from 'loopchart/otel';
      const agent = new Agent({ model: scriptedModel(['Done.']), onError: console.log });
      traceAgent(agent, { tracer: { startSpan: (name) => (console.log(name), trace.getTracer('').startSpan(name)) } });
      await agent.prompt('Go');`;
    expect(await output(program)).toBe('invoke_agent\nchat scripted');
  });
});

describe('with peers that are too old', () => {
  const output = projectWith('too-old', TOO_OLD);

  test('the package installs, and its core runs', async () => {
    expect(await output(`console.log((await new Agent({ model: scriptedModel(['Hi.']) }).prompt('Go')).text);`)).toBe(
      'Hi.',
    );
  });

  test('the UI stream names the version that it needs', async () => {
    expect(await output(UI_STREAM)).toMatch(/needs "ai" 7\.0\.163 or later/);
  });
});
