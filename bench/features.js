// The CPU of each feature on an Agent and on SQLite, at a usual size and at ten times it.
// node bench/features.js [--no-build] [part of a case's name]

import { equal, ok } from 'node:assert';
import { DatabaseSync } from 'node:sqlite';
import { parseArgs } from 'node:util';
import { prepare } from './setup.js';

const { values, positionals } = parseArgs({ options: { 'no-build': { type: 'boolean' } }, allowPositionals: true });
prepare({ build: !values['no-build'] });

const { Agent, tool } = await import('loopchart');
const { chatHandler } = await import('loopchart/ai-sdk');
const { atMost, audit, totalAtMost } = await import('loopchart/check');
const { compaction } = await import('loopchart/compaction');
const { openConversation } = await import('loopchart/durable');
const { recordTrace } = await import('loopchart/inspect');
const { sqliteStore } = await import('loopchart/sqlite');
const { replay } = await import('loopchart/testing');
const { assign, createMachine } = await import('xstate');

const REPETITIONS = 3;
const limits = { turns: Infinity };
const list = (length, make) => Array.from({ length }, (_, index) => make(index));
const history = (size) => list(size, (at) => ({ role: at % 2 ? 'assistant' : 'user', content: 'Word. '.repeat(40) }));

/** Makes `calls` calls in each of its first `turns` replies. A scripted model would keep every request. */
function modelWith({ turns = 0, calls = 1, deltas = 5 } = {}) {
  let [replies, orders] = [0, 0];
  async function stream(_request, reply) {
    for (let at = 0; at < deltas; at++) reply.text('word ');
    for (let at = 0; replies < turns && at < calls; at++) {
      const order = orders++;
      reply.append(reply.open('toolCall', { id: `c${order}`, name: 'pay' }), JSON.stringify({ order, amount: 1 }));
    }
    replies++;
    return { stopReason: 'stop' };
  }
  return { provider: 'bench', id: 'bench', stream };
}

const parameters = { type: 'object', properties: { order: { type: 'number' }, amount: { type: 'number' } } };
const PAY = { name: 'pay', description: 'Pay', parameters };
const pay = (more) => [tool({ ...PAY, execute: () => 'Paid', ...more })];

const add = assign({ total: ({ context, event }) => context.total + event.args.amount });
const workflow = createMachine({
  context: { total: 0 },
  on: { 'call.pay': { guard: ({ context }) => context.total < 1e6, actions: add }, credit: { actions: add } },
});

async function completed(run) {
  const result = await run;
  equal(result.reason, 'completed');
  ok(!result.messages.some(({ isError }) => isError));
  return result;
}

async function inTurn(items, work) {
  for (const item of items) await work(item);
}

const running = (options) => async (open) => {
  const agent = await open({ tools: pay(), limits, ...options });
  return () => completed(agent.prompt('Go'));
};

/** A batch of `calls` that waits, and then `answer` for each call. */
const answering = (tools, answer) => (calls) => async (open) => {
  const agent = await open({ model: modelWith({ turns: 1, calls }), tools });
  await agent.prompt('Go');
  const { pendingApprovals, pendingResults } = agent.state;
  return async () => {
    await inTurn([...pendingApprovals, ...pendingResults], async (one) => equal(await answer(agent, one), 'accepted'));
    equal((await agent.waitForIdle()).reason, 'completed');
  };
};

const repeating = (verb, options) => (times) => async (open) => {
  const agent = await open({ model: modelWith(), ...options });
  return () => inTurn(list(times, String), (id) => verb(agent, id));
};

const afterHistory = (verb, options) => (size) => async (open) => {
  const agent = await open({ model: modelWith(), messages: history(size), ...options });
  return () => verb(agent);
};

async function chat(agent, init) {
  const handler = chatHandler({ canOpen: () => true, canDecide: () => true, open: () => agent });
  const response = await handler(new Request(`http://localhost/api/chat${init ? '' : '/one/messages'}`, init));
  equal(response.status, 200);
  await response.text();
}
const message = { id: 'new', role: 'user', parts: [{ type: 'text', text: 'Go' }] };
const post = {
  method: 'POST',
  headers: { 'content-type': 'application/json' },
  body: JSON.stringify({ id: 'one', trigger: 'submit-message', messages: [message] }),
};

/** Each gives the usual size, and for a size a function that opens a handle and gives the job to time. */
const CASES = {
  'No feature: turns': [100, (turns) => running({ model: modelWith({ turns }) })],
  'Workflow: turns': [100, (turns) => running({ model: modelWith({ turns }), workflow })],
  'Workflow: calls in a batch': [100, (calls) => running({ model: modelWith({ turns: 1, calls }), workflow })],
  '`send`: events': [
    500,
    repeating((agent) => agent.send({ type: 'credit', args: { amount: 1 } }), { workflow, tools: pay() }),
  ],
  '`approve` with an edit: calls': [
    100,
    answering(pay({ needsApproval: true }), (agent, { approvalId, args }) =>
      agent.approve(approvalId, { args: { ...args, amount: 2 } }),
    ),
  ],
  '`respond`: calls': [100, answering([tool(PAY)], (agent, { toolCallId }) => agent.respond(toolCallId, 'Paid'))],
  '`abortCall`: calls': [100, answering([tool(PAY)], (agent, { toolCallId }) => agent.abortCall(toolCallId))],
  '`afterReply`: deltas': [20_000, (deltas) => running({ model: modelWith({ deltas }), afterReply: () => {} })],
  'A file in a prompt: kB': [
    1_000,
    (kb) => async (open) => {
      const agent = await open({ model: modelWith() });
      const file = { type: 'file', mimeType: 'text/plain', data: btoa('x'.repeat(kb * 1_000)), name: 'a.txt' };
      return () => completed(agent.prompt([file]));
    },
  ],
  '`prompt` with an id: prompts': [100, repeating((agent, id) => completed(agent.prompt('Go', { id })))],
  '`regenerate` and `branches`: branches': [
    50,
    repeating(async (agent) => ok((await agent.regenerate()) && (await agent.branches())), { messages: history(20) }),
  ],
  '`note`: keys': [200, repeating((agent, key) => agent.note(key, true))],
  '`fork`: messages': [1_000, afterHistory(async (agent) => (await agent.fork({ id: 'fork' })).close?.())],
  '`compact`: messages': [
    1_000,
    afterHistory((agent) => completed(agent.compact()), compaction({ model: modelWith(), contextWindow: 1e7 })),
  ],
  '`chatHandler`, history: messages': [1_000, afterHistory((agent) => chat(agent))],
  '`chatHandler`, a new message: messages before it': [1_000, afterHistory((agent) => chat(agent, post))],
  '`audit`: calls': [
    500,
    (turns) => async (open) => {
      const agent = await open({ model: modelWith({ turns }), tools: pay(), limits });
      await agent.prompt('Go');
      const policies = [atMost(1, 'pay', { per: ({ order }) => order }), totalAtMost(1e6, 'pay', () => 1)];
      return async () => equal((await audit(await agent.allMessages(), policies)).verdict, 'holds');
    },
  ],
  '`recordTrace` and `replay`: turns': [
    50,
    (turns) => async (open) => {
      const options = { model: modelWith({ turns }), tools: pay(), limits };
      const agent = await open(options);
      return async () => {
        const trace = recordTrace(agent);
        await agent.prompt('Go');
        ok((await replay(trace.text(), options)).same);
      };
    },
  ],
};

const HANDLES = {
  Agent: (options) => new Agent(options),
  // In memory, so that the figure is the CPU and not the disk.
  SQLite: (options) => openConversation({ store: sqliteStore(new DatabaseSync(':memory:')), id: 'one', ...options }),
};

async function cpuMs(setUp, open) {
  let handle;
  const job = await setUp(async (options) => (handle = await open(options)));
  const before = process.cpuUsage();
  await job();
  const { user, system } = process.cpuUsage(before);
  await handle.close?.();
  return (user + system) / 1000;
}

async function medianMs(setUpFor, size, open) {
  const times = [];
  for (let count = 0; count < REPETITIONS; count++) times.push(await cpuMs(setUpFor(size), open));
  return Number(times.toSorted((a, b) => a - b)[REPETITIONS >> 1].toPrecision(2));
}

console.log('| Case | n | Agent, ms | at 10 n | SQLite, ms | at 10 n |\n| --- | --: | --: | --: | --: | --: |');
for (const [name, [size, setUpFor]] of Object.entries(CASES)) {
  if (!name.includes(positionals[0] ?? '')) continue;
  const times = [];
  for (const open of Object.values(HANDLES)) {
    // The larger size goes first, so that the smaller is not timed on cold code.
    const large = await medianMs(setUpFor, 10 * size, open);
    times.push(await medianMs(setUpFor, size, open), large);
  }
  console.log(`| ${[name, ...[size, ...times].map((number) => number.toLocaleString('en'))].join(' | ')} |`);
}
