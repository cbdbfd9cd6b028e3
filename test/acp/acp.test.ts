// The Agent Client Protocol, through the SDK's client. Every message of the agent's is checked against the schema.

import { createRequire } from 'node:module';
import { PassThrough } from 'node:stream';
import { Validator } from '@cfworker/json-schema';
import { ModelError, tool, toolResult } from 'loopchart';
import { memoryStore } from 'loopchart/durable';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { serveAcp } from '../../src/acp/serve.ts';
import { acpEditor, choose } from '../support/acp-editor.ts';
import { modelOf } from '../support/agent.ts';
import { calls, deferred, fail, heldTool, lines, never, spyTool } from '../support/script.ts';

const { $defs } = createRequire(import.meta.url)('@agentclientprotocol/sdk/schema/v1/schema.json');
const validatorOf = (name: string) => new Validator({ $defs, $ref: `#/$defs/${name}` }, '2020-12');
const VALIDATORS = {
  'session/update': validatorOf('SessionNotification'),
  'session/request_permission': validatorOf('RequestPermissionRequest'),
};

async function connected(agent, store?, clientCapabilities?) {
  const input = new PassThrough();
  const output = new PassThrough();
  const done = serveAcp(agent, { input, output, store });
  const written: Buffer[] = [];
  const editor = await acpEditor(input, output.on('data', (bytes) => written.push(bytes)).pause(), clientCapabilities);
  async function quit() {
    input.end();
    await done;
  }
  onTestFinished(async () => {
    await quit();
    for (const line of String(Buffer.concat(written)).trim().split('\n')) {
      const { method, params } = JSON.parse(line);
      expect(VALIDATORS[method]?.validate(params).valid ?? true, line).toBe(true);
    }
  });
  return Object.assign(editor, { quit });
}

async function started(script, options = {}, store?) {
  const model = scriptedModel(script, { contextWindow: 1_000 });
  const agent = { model, retry: { baseDelayMs: 0 }, timeouts: { abortGraceMs: 0 }, ...options };
  const editor = await connected(agent, store);
  return { editor, model, agent, id: await editor.newSession() };
}

test('announces loading and listing only with a store', async () => {
  const agent = { model: scriptedModel([]) };
  const plain = await connected(agent);
  expect(plain.agentCapabilities.loadSession).toBe(false);
  expect(plain.agentCapabilities.sessionCapabilities).toEqual({ close: {} });
  await expect(plain.load('a')).rejects.toMatchObject({ code: -32_601 });
  expect((await connected(agent, memoryStore())).agentCapabilities).toMatchObject({
    loadSession: true,
    sessionCapabilities: { list: {}, resume: {}, delete: {} },
  });
});

test('streams thinking, text and a call from its start to its result', async () => {
  const execute = (_, { update }) => {
    update('Half');
    return toolResult({ content: 'Found', details: { n: 1 } });
  };
  const reply = { thinking: 'Hm', text: ['Let ', 'me'], ...calls({ name: 'look', arguments: { q: 'x' } }) };
  const { editor, id } = await started([reply, ' see'], { tools: [spyTool('look', { execute })] });
  expect(await editor.prompt(id, 'Find\nit')).toBe('end_turn');
  expect([editor.textOf('agent_thought_chunk'), editor.textOf()]).toEqual(['Hm', 'Let me see']);
  expect(editor.statusesOf('look')).toEqual(['pending', 'in_progress', 'completed']);
  expect(editor.named('tool_call_update')).toMatchObject([
    { rawInput: { q: 'x' } },
    {},
    { content: [{ content: { text: 'Half' } }] },
    { content: [{ content: { text: 'Found' } }], rawOutput: { n: 1 } },
  ]);
  expect(editor.named('session_info_update')).toMatchObject([{ title: 'Find it' }]);
  expect(editor.named('usage_update').at(-1)).toMatchObject({ size: 1_000 });
});

test('gives the model images, files and links, and refuses audio', async () => {
  const { editor, id, model } = await started(['Seen']);
  await expect(editor.prompt(id, [{ type: 'audio', data: 'AAAA', mimeType: 'audio/wav' }])).rejects.toMatchObject({
    code: -32_602,
  });
  await editor.prompt(id, [
    { type: 'image', data: 'AAAA', mimeType: 'image/png' },
    { type: 'resource', resource: { uri: 'file:///a.rb', mimeType: 'application/x-ruby', text: 'é' } },
    { type: 'resource', resource: { uri: 'file:///b.pdf', mimeType: 'application/pdf', blob: 'AAAA' } },
    { type: 'resource', resource: { uri: 'file:///c.gif', mimeType: 'image/gif', blob: 'AAAA' } },
    { type: 'resource_link', name: 'd.ts', uri: 'file:///d.ts' },
  ]);
  expect(model.requests[0].messages[0].content).toEqual([
    { type: 'image', data: 'AAAA', mimeType: 'image/png' },
    { type: 'file', name: 'file:///a.rb', mimeType: 'text/plain', data: 'w6k=' },
    { type: 'file', name: 'file:///b.pdf', mimeType: 'application/pdf', data: 'AAAA' },
    { type: 'image', data: 'AAAA', mimeType: 'image/gif' },
    { type: 'text', text: '[d.ts](file:///d.ts)' },
  ]);
});

test.each([
  ['max_tokens', { text: 'Hal', stopReason: 'length' }, {}],
  ['max_tokens', { ...calls('a'), usage: { input: 9 } }, { limits: { tokens: 5 } }],
  ['max_turn_requests', calls('a'), { limits: { turns: 2 } }],
  ['end_turn', calls('a'), { shouldStopAfterTurn: () => true }],
])('gives the stop reason %s', async (stopReason, reply, options) => {
  const { editor, id } = await started(() => reply, { tools: [spyTool('a')], ...options });
  expect(await editor.prompt(id, 'Go')).toBe(stopReason);
});

test('leaves a refused prompt out of the next request', async () => {
  const { editor, id, model } = await started([{ text: 'No', stopReason: 'refusal' }, 'Yes']);
  expect(await editor.prompt(id, 'Bad')).toBe('refusal');
  await editor.prompt(id, 'Good');
  expect(lines(model.requests[1].messages)).toEqual(['user: Good']);
});

test('shows only the text that afterReply has passed', async () => {
  const { editor, id } = await started(['Secret'], { afterReply: () => ({ text: 'Hidden' }) });
  await editor.prompt(id, 'Go');
  expect(editor.textOf()).toBe('Hidden');
});

test("answers a failed run with its error, fails a dropped attempt's calls, and goes on", async () => {
  const cut = { text: 'Hal', ...calls('a'), error: new ModelError('overloaded', 'Busy') };
  const { editor, id } = await started([cut, new ModelError('quota', 'No credit'), 'Back']);
  await expect(editor.prompt(id, 'Go')).rejects.toMatchObject({ message: 'No credit', data: { code: 'quota' } });
  expect(editor.statusesOf('a')).toEqual(['pending', 'failed']);
  expect(editor.textOf()).toMatch(/^Hal.*Trying again/s);
  expect(await editor.prompt(id, 'Again')).toBe('end_turn');
});

test('refuses an unknown session and a relative folder, and tells a function the folder', async () => {
  const folders = [];
  const editor = await connected(({ cwd }) => {
    folders.push(cwd);
    return { model: scriptedModel([]) };
  }, memoryStore());
  await expect(editor.prompt('none', 'Hi')).rejects.toMatchObject({ code: -32_002 });
  await expect(editor.newSession({ cwd: 'here' })).rejects.toMatchObject({ code: -32_602 });
  await editor.newSession({ cwd: '/work' });
  expect(folders).toEqual(['/work']);
  await expect(editor.load('none')).rejects.toMatchObject({ code: -32_002 });
});

describe.each([
  ['in memory', () => undefined],
  ['on a store', memoryStore],
])('%s', (_, newStore) => {
  const payment = (id: string, amount: number) => ({ id, name: 'pay', arguments: { amount } });
  async function paying(options = {}, script = [calls(payment('one', 1)), 'Done']) {
    const pay = spyTool('pay', { needsApproval: true, parameters: { type: 'object' } });
    return { pay, ...(await started(script, { tools: [pay], ...options }, newStore())) };
  }

  test('asks for each approval with its arguments, within one turn', async () => {
    const script = [calls(payment('one', 1), payment('two', 2)), calls(payment('three', 3)), 'Done'];
    const { editor, id, pay } = await paying({}, script);
    editor.decide = (request) => choose(request.toolCall.rawInput.amount === 2 ? 'reject_once' : 'allow_once')(request);
    expect(await editor.prompt(id, 'Go')).toBe('end_turn');
    expect(editor.permissions.map(({ toolCall }) => toolCall.toolCallId)).toEqual(['one', 'two', 'three']);
    expect(pay.runs).toEqual([{ amount: 1 }, { amount: 3 }]);
    expect([editor.statusesOf('two'), editor.textOf()]).toEqual([['pending', 'failed'], 'Done']);
  });

  test.each([
    ['an error', () => fail(), 'end_turn'],
    ['an option that was not offered', () => ({ outcome: { outcome: 'selected', optionId: 'yes' } }), 'end_turn'],
    ['cancelled', () => ({ outcome: { outcome: 'cancelled' } }), 'cancelled'],
  ])('runs nothing when the answer is %s', async (_name, decide, stopReason) => {
    const { editor, id, pay } = await paying();
    editor.decide = decide;
    expect([await editor.prompt(id, 'Go'), pay.runs]).toEqual([stopReason, []]);
  });

  test('an approval that comes after a cancellation runs nothing', async () => {
    const { editor, id, pay } = await paying();
    editor.decide = (request) => editor.cancel(id).then(() => choose('allow_once')(request));
    expect(await editor.prompt(id, 'Go')).toBe('cancelled');
    expect([await editor.prompt(id, 'Next'), pay.runs]).toEqual(['end_turn', []]);
  });

  test('withdraws the question when its deadline passes', async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] });
    onTestFinished(() => void vi.useRealTimers());
    const { editor, id, pay } = await paying({ timeouts: { approvalMs: 100 } });
    const withdrawn = deferred();
    editor.decide = (_request, signal) => {
      signal.addEventListener('abort', () => withdrawn.resolve());
      vi.advanceTimersByTime(100);
      return never();
    };
    expect([await editor.prompt(id, 'Go'), pay.runs]).toEqual(['end_turn', []]);
    await withdrawn.promise;
  });

  test('ends a call that waits for a result from outside, and goes on', async () => {
    const tools = [tool({ name: 'ask', description: 'Asks the user' })];
    const { editor, id } = await started([calls('ask'), 'Done'], { tools }, newStore());
    expect(await editor.prompt(id, 'Go')).toBe('end_turn');
    expect([editor.statusesOf('ask').at(-1), editor.textOf()]).toEqual(['failed', 'Done']);
  });

  test('leaves approvals to onApproval where there is one', async () => {
    const { editor, id, pay } = await paying({ onApproval: () => false });
    expect([await editor.prompt(id, 'Go'), editor.permissions, pay.runs]).toEqual(['end_turn', [], []]);
  });

  test('shows what a running tool asks for as a call of its own', async () => {
    const execute = (_args, { requestApproval }) => requestApproval({ toolName: 'inner', args: { n: 1 } });
    const { editor, id } = await started(
      [calls('outer'), 'Done'],
      { tools: [spyTool('outer', { execute })] },
      newStore(),
    );
    await editor.prompt(id, 'Go');
    const [{ toolCall }] = editor.permissions;
    expect(toolCall).toMatchObject({ title: 'inner', rawInput: { n: 1 } });
    expect(editor.statusesOf(toolCall.toolCallId)).toEqual(['pending', 'completed']);
    expect(editor.statusesOf('outer')).toEqual(['pending', 'in_progress', 'completed']);
  });

  test.each(['session/cancel', '$/cancel_request', 'session/close'])('%s ends a running tool', async (how) => {
    const work = heldTool('work');
    const { editor, id } = await started([calls('work')], { tools: [work] }, newStore());
    const request = new AbortController();
    const turn = editor.prompt(id, 'Go', { cancellationSignal: request.signal });
    const { signal } = await work.started;
    await expect(editor.prompt(id, 'More')).rejects.toMatchObject({ data: { code: 'busy' } });
    if (how === 'session/cancel') await editor.cancel(id);
    else if (how === 'session/close') await editor.agent.request(how, { sessionId: id });
    else request.abort();
    expect([await turn, signal.aborted, editor.statusesOf('work').at(-1)]).toEqual(['cancelled', true, 'failed']);
  });

  test('takes a prompt that comes right behind a cancellation', async () => {
    const script = ({ messages }) => (lines(messages).at(-1) === 'user: Two' ? 'Done' : never());
    const { editor, id } = await started(script, {}, newStore());
    const turns = [editor.prompt(id, 'One'), editor.cancel(id), editor.prompt(id, 'Two')];
    expect(await Promise.all(turns)).toEqual(['cancelled', undefined, 'end_turn']);
  });
});

describe('stored sessions', () => {
  test('loading replays the history before it answers, and resuming does not', async () => {
    const store = memoryStore();
    const script = [{ thinking: 'Hm', ...calls('a') }, 'One', 'Two'];
    const { editor, id, agent, model } = await started(script, { tools: [spyTool('a')] }, store);
    const file = { type: 'resource', resource: { uri: 'file:///a.md', mimeType: 'text/markdown', text: 'é' } };
    await editor.prompt(id, [{ type: 'text', text: 'Go' }, file]);
    await editor.quit();

    const next = await connected(agent, store);
    await next.agent.request('session/resume', { sessionId: id, cwd: '/project' });
    expect(next.updates).toEqual([]);
    await next.load(id);
    expect(next.updates).toMatchObject([
      { sessionUpdate: 'user_message_chunk', content: { text: 'Go' } },
      { sessionUpdate: 'user_message_chunk', content: file },
      { sessionUpdate: 'agent_thought_chunk', content: { text: 'Hm' } },
      { sessionUpdate: 'tool_call', toolCallId: 'a' },
      { sessionUpdate: 'tool_call_update', toolCallId: 'a', status: 'completed' },
      { sessionUpdate: 'agent_message_chunk', content: { text: 'One' } },
    ]);
    await next.prompt(id, 'More');
    expect(model.requests[2].messages).toHaveLength(5);
  });

  test('an approval that the last editor left open is asked again with the next prompt', async () => {
    const store = memoryStore();
    const pay = spyTool('pay', { needsApproval: true });
    const { editor, id, agent, model } = await started([calls('pay'), 'Done'], { tools: [pay] }, store);
    const asked = deferred();
    editor.decide = () => {
      asked.resolve();
      return never();
    };
    editor.prompt(id, 'Pay').catch(() => {});
    await asked.promise;
    await editor.quit();

    const next = await connected(agent, store);
    await next.load(id);
    expect(await next.prompt(id, 'Well?')).toBe('end_turn');
    expect([next.permissions.length, pay.runs.length]).toEqual([1, 1]);
    expect(lines(model.requests[1].messages).slice(2)).toEqual(['toolResult: pay ran', 'user: Well?']);
    expect(next.statusesOf('pay')).toEqual(['pending', 'in_progress', 'completed']);
  });

  test('a run that was cut off is ended by the next prompt', async () => {
    const store = memoryStore();
    const asked = deferred();
    const stuck = modelOf(() => {
      asked.resolve();
      return never();
    });
    const { editor, id } = await started([], { model: stuck }, store);
    editor.prompt(id, 'One').catch(() => {});
    await asked.promise;
    await editor.quit();

    const model = scriptedModel(['Done']);
    const next = await connected({ model }, store);
    await next.load(id);
    expect([await next.prompt(id, 'Two'), next.textOf(), model.requests.length]).toEqual(['end_turn', 'Done', 1]);
  });

  test('are listed by folder, in pages, until they are deleted', async () => {
    const { editor, id } = await started(['Hi'], {}, memoryStore());
    await editor.prompt(id, 'First words');
    for (let count = 0; count < 101; count++) await editor.newSession({ cwd: '/other' });
    const list = (params) => editor.agent.request('session/list', params);
    expect(await list({ cwd: '/project/' })).toMatchObject({ sessions: [{ sessionId: id, title: 'First words' }] });
    const first = await list({});
    const second = await list({ cursor: first.nextCursor });
    const all = [...first.sessions, ...second.sessions];
    expect([new Set(all.map(({ sessionId }) => sessionId)).size, second.nextCursor]).toEqual([102, undefined]);
    expect(all.filter(({ cwd }) => cwd === '/project')).toMatchObject([{ sessionId: id }]);
    await expect(list({ cursor: 'x' })).rejects.toMatchObject({ code: -32_602 });
    await editor.agent.request('session/delete', { sessionId: id });
    expect((await list({ cwd: '/project' })).sessions).toEqual([]);
  });
});
