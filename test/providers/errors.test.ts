import { inspect } from 'node:util';
import { describe, expect, it } from 'vitest';
import { API_KEY, WIRES } from '../support/provider-server/index.ts';
import { call, failureOf, kinds, start, when } from './setup.ts';

const bad = (message: string) => ({ type: 'invalid_request_error', message });

const RESPONSES: [status: number, error: object, code: string, retryable: boolean][] = [
  [400, bad('Bad field. Request id req_503_overloaded, try again'), 'invalid_request', false],
  [429, { type: 'insufficient_quota', code: 'insufficient_quota' }, 'quota', false],
  [429, { type: 'rate_limit_error', details: { error_code: 'enforced_spend_limit_reached' } }, 'quota', false],
  [429, { message: 'Too many tokens: reduce the length of the messages, or check your quota' }, 'rate_limit', true],
  [413, { type: 'tokens', code: 'rate_limit_exceeded' }, 'rate_limit', true],
  [400, { code: 400, message: 'API key not valid. Please pass a valid API key.' }, 'authentication', false],
  [400, { details: [{ reason: 'API_KEY_INVALID' }] }, 'authentication', false],
  [402, {}, 'quota', false],
  [429, { code: 'terminal_quota_exhausted' }, 'quota', false],
  [429, { message: 'You have used up your daily free allocation of 10,000 neurons' }, 'quota', false],
  [403, { message: 'Key limit exceeded (total limit).' }, 'quota', false],
  [400, bad('Your credit balance is too low to access the API'), 'quota', false],
  [401, bad('No'), 'authentication', false],
  [403, {}, 'authentication', false],
  [404, {}, 'invalid_request', false],
  [408, {}, 'timeout', true],
  [409, {}, 'server_error', true],
  [500, bad('prompt is too long'), 'server_error', true],
  [503, {}, 'overloaded', true],
  [529, { type: 'overloaded_error' }, 'overloaded', true],
  [413, { type: 'request_too_large' }, 'context_overflow', false],
  [400, { code: 'context_length_exceeded' }, 'context_overflow', false],
  ...[
    'prompt is too long: 210000 tokens > 200000 maximum',
    'input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000',
    'Please reduce the length of the messages or completion.',
    'Prompt contains 40000 tokens, too large for model with 32768 maximum context length',
    "This model's maximum prompt length is 131072",
    "This endpoint's maximum context length is 8192 tokens",
    'the request exceeds the available context size',
    'prompt too long; exceeded max context length',
    'max_tokens must be at least 1, got -140900.',
    'tokens in request more than max tokens allowed',
    'Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096.',
  ].map((message): any => [400, bad(message), 'context_overflow', false]),
];

const IN_STREAM: [error: object, code: string, retryable: boolean][] = [
  [{ type: 'overloaded_error' }, 'overloaded', true],
  [{ type: 'api_error' }, 'server_error', true],
  [{ type: 'timeout_error' }, 'timeout', true],
  [{ code: 'rate_limit_exceeded', message: 'maximum context length' }, 'rate_limit', true],
  [{ code: 502 }, 'server_error', true],
  [{ code: 400 }, 'invalid_request', false],
  [{ code: 'unheard_of' }, 'server_error', true],
  [{ ...bad('No'), code: 'tool_use_failed', status_code: 400 }, 'bad_reply', true],
  [{ ...bad('No'), code: 'context_length_exceeded' }, 'context_overflow', false],
  [{ code: 'insufficient_quota' }, 'quota', false],
  [bad('No'), 'invalid_request', false],
];

describe.each(WIRES)('errors from %s', (wire) => {
  /** The ModelError that one reply gives. */
  async function classifier() {
    const { server, agent } = await start(wire, [], { retry: { attempts: 1 } });
    return async (reply: object) => {
      server.script(reply);
      const { cause } = await failureOf(agent.prompt('Go'));
      return cause;
    };
  }

  it('fault 28: are retried from inside a stream, with no text doubled and no tool run twice', async () => {
    const overloaded = { text: 'The ans', error: { type: 'overloaded_error' } };
    const { agent, ran, sent } = await start(wire, [{ calls: [call()] }, overloaded, 'The answer.']);
    expect((await agent.prompt('Go')).text).toBe('The answer.');
    expect([ran.length, kinds(sent())]).toEqual([1, 'user call result']);
  });

  it('fault 28: are classified by their type inside a stream', async () => {
    const errorOf = await classifier();
    for (const [error, code, retryable] of IN_STREAM)
      expect(await errorOf({ text: 'Some', error }), JSON.stringify(error)).toMatchObject({ code, retryable });
  });

  it('fault 29: carry the wait that the server asks for, if it is readable', async () => {
    const errorOf = await classifier();
    const waitOf = async (headers: object) => (await errorOf({ status: 429, headers })).retryAfterMs;
    expect(await waitOf({ 'retry-after': '1.5' })).toBe(1_500);
    expect(await waitOf({ 'retry-after': '9', 'retry-after-ms': '250' })).toBe(250);
    expect(await waitOf({ 'retry-after': '9', 'retry-after-ms': 'soon' })).toBe(9_000);
    const date = await waitOf({ 'retry-after': new Date(Date.now() + 10 * 3_600_000).toUTCString() });
    expect(Math.round(date / 3_600_000)).toBe(10);
    for (const unreadable of ['soon', '-5', '', 'Mon, 01 Jan 2001 00:00:00 GMT'])
      expect(await waitOf({ 'retry-after': unreadable })).toBeUndefined();
  });

  it('fault 29: end the run at once when the wait is three days', async () => {
    const { agent, server } = await start(wire, [{ status: 429, headers: { 'retry-after': '259200' } }]);
    expect(await failureOf(agent.prompt('Go'))).toMatchObject({
      code: 'rate_limit',
      cause: { retryAfterMs: 259_200_000 },
    });
    expect(server.requests).toHaveLength(1);
  });

  it('fault 29: start a wait that can be aborted', async () => {
    const { agent, eventsOf } = await start(wire, [{ status: 429, headers: { 'retry-after': '50' } }]);
    void when(agent, ({ type }) => type === 'retry').then(() => agent.abort());
    expect((await agent.prompt('Go')).reason).toBe('aborted');
    expect(eventsOf('retry')[0].delayMs).toBeGreaterThanOrEqual(50_000);
  });

  it('fault 29: are retried by the agent alone', async () => {
    const { agent, server } = await start(wire, () => ({ status: 500 }), { modelOptions: { maxRetries: 5 } });
    await failureOf(agent.prompt('Go'));
    expect(server.requests).toHaveLength(4);
  });

  it('fault 30: are classified by status and code before wording', async () => {
    const errorOf = await classifier();
    for (const [status, error, code, retryable] of RESPONSES)
      expect(await errorOf({ status, error }), JSON.stringify(error)).toMatchObject({ status, code, retryable });
  });

  it('fault 30: are read from bodies of other shapes', async () => {
    const errorOf = await classifier();
    const flat = JSON.stringify({ object: 'error', message: "This model's maximum context length is 4096" });
    expect((await errorOf({ status: 400, body: flat })).code).toBe('context_overflow');
    expect((await errorOf({ status: 400, body: 'prompt too long' })).code).toBe('context_overflow');
    const page = await errorOf({ status: 502, body: `<html>${'Bad gateway '.repeat(9_000)}</html>` });
    expect([page.code, page.message.length <= 2_000]).toEqual(['server_error', true]);
  });

  it('fault 30: follow x-should-retry, except for a spent quota', async () => {
    const errorOf = await classifier();
    const retryable = async (status: number, value: string, error = {}) =>
      (await errorOf({ status, error, headers: { 'x-should-retry': value } })).retryable;
    expect(await retryable(500, 'false')).toBe(false);
    expect(await retryable(400, 'true')).toBe(true);
    expect(await retryable(429, 'true', { code: 'insufficient_quota' })).toBe(false);
  });

  it('fault 30: are network errors when the socket drops or nothing listens', async () => {
    const errorOf = await classifier();
    const network = { code: 'network', retryable: true };
    expect(await errorOf({ cutAfter: 0, ending: 'reset' })).toMatchObject(network);
    expect(await errorOf({ text: 'Some', cutAfter: 'content', ending: 'reset' })).toMatchObject(network);
    const fetch = () => Promise.reject(new TypeError('fetch failed', { cause: new Error('connect ECONNREFUSED') }));
    const { agent } = await start(wire, [], { modelOptions: { fetch }, retry: { attempts: 1 } });
    const { cause } = await failureOf(agent.prompt('Go'));
    expect(cause).toMatchObject({ ...network, message: expect.stringContaining('ECONNREFUSED') });
  });

  it("fault 30: are timeouts when the SDK's own limit passes", async () => {
    const options = { modelOptions: { timeout: 1 }, retry: { attempts: 1 } };
    const { agent } = await start(wire, () => new Promise(() => {}), options);
    expect((await failureOf(agent.prompt('Go'))).code).toBe('timeout');
  });

  it('fault 31: let a hook shrink the history after an overflow, a bounded number of times', async () => {
    const overflow = { status: 400, error: bad('prompt is too long') };
    const onOverflow = ({ messages }: any) => messages.slice(0, 1);
    const { agent, server, sent } = await start(wire, [{ calls: [call()] }, overflow, 'Done.'], { onOverflow });
    expect([(await agent.prompt('Go')).text, kinds(sent())]).toEqual(['Done.', 'user']);
    server.script(...Array(20).fill({ status: 413 }));
    expect((await failureOf(agent.prompt('Again'))).code).toBe('context_overflow');
    expect(server.requests.length).toBeLessThan(10);
  });

  async function failureWith(status: number, body: object) {
    const modelOptions = { fetch: async () => Response.json(body, { status }) };
    const { agent } = await start(wire, [], { modelOptions, retry: { attempts: 1 } });
    return failureOf(agent.prompt('Go'));
  }

  it.each([
    [{ error: 'Slow down', retry_after: 9 }, 9_000],
    [{ error: { message: 'Slow down' }, retry_after: 9 }, 9_000],
    [{ error: { retry_after_ms: 900 } }, 900],
    [{ error: { message: 'Usage limit reached. Resets in 6hr 29min.' } }, 23_340_000],
  ])('carry the wait in the body %j', async (body, ms) => {
    expect((await failureWith(429, body)).result.error?.retryAfterMs).toBe(ms);
  });

  it.each([
    [{ object: 'error', message: "This model's maximum context length is 10", code: 400 }, 'context_overflow'],
    [{ base_resp: { status_code: 1008, status_msg: 'insufficient balance' } }, 'quota'],
  ])('are read from %j under status 200', async (body, code) => {
    expect((await failureWith(200, body)).code).toBe(code);
  });

  it('are read from a message beside the name of the status', async () => {
    const message = "This model's maximum context length is 10";
    const failure = await failureWith(400, { statusCode: 400, error: 'Bad Request', message });
    expect(failure.code).toBe('context_overflow');
    expect(failure.message).toContain(message);
  });

  it('name the way out for a refused key and an unknown model', async () => {
    const errorOf = await classifier();
    expect((await errorOf({ status: 401 })).message).toContain('"apiKey"');
    expect((await errorOf({ status: 404 })).message).toContain('model id "test-model"');
  });

  it.each([
    ['a string', { apiKey: API_KEY }],
    ['a function', { apiKey: async () => API_KEY }],
    ['a header', { apiKey: undefined, defaultHeaders: { authorization: `Bearer ${API_KEY}` } }],
  ])('never show a key given as %s, though the server echoes it', async (_, modelOptions) => {
    const echoes = [
      { status: 401, error: { message: `Incorrect key: ${API_KEY}` } },
      { status: 400, error: { param: API_KEY } },
      { status: 400, headers: { 'x-echo': API_KEY } },
      { error: { message: `Incorrect key: ${API_KEY}` } },
      { error: { param: API_KEY } },
    ];
    const { agent, server } = await start(wire, echoes, { modelOptions, retry: { attempts: 1 } });
    for (const _echo of echoes) {
      const error = await failureOf(agent.prompt('Go'));
      expect(inspect([error, agent.state], { depth: null, showHidden: true })).not.toContain(API_KEY);
    }
    expect(server.requests[0]!.headers.authorization).toBe(`Bearer ${API_KEY}`);
  });
});
