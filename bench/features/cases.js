// The jobs that features.js times. Each is written once, against the verbs that every interface has.

import { equal, ok } from 'node:assert';
import { randomUUID } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { tool, toolResult } from 'loopchart';
import { chatHandler } from 'loopchart/ai-sdk';
import { atMost, audit, totalAtMost } from 'loopchart/check';
import { compaction } from 'loopchart/compaction';
import { recordTrace } from 'loopchart/inspect';
import { replay } from 'loopchart/testing';
import { assign, createMachine } from 'xstate';

const limits = { turns: Infinity };
const list = (length, make) => Array.from({ length }, (_, index) => make(index));
const history = (size) => list(size, (at) => ({ role: at % 2 ? 'assistant' : 'user', content: 'Word. '.repeat(40) }));

/** Makes `calls` calls in each of its first `turns` replies. A scripted model would keep every request. */
function modelWith({ turns = 0, calls = 1, deltas = 5 } = {}) {
  let replies = 0;
  let orders = 0;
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
  const { pendingApprovals, pendingResults } = await agent.prompt('Go');
  equal(pendingApprovals.length + pendingResults.length, calls);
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

/** A case whose size counts steps: turns, calls or verbs. An interface on which a step is slow takes fewer. */
const steps = (size, setUp, more) => ({ size, setUp, countsSteps: true, ...more });
const data = (size, setUp, more) => ({ size, setUp, ...more });
const needsHandle = { needsHandle: true };

/** `setUp(size)(open)` opens a conversation, and gives the job to time. */
export const CASES = {
  'No feature: turns': steps(100, (turns) => running({ model: modelWith({ turns }) })),
  'Workflow: turns': steps(100, (turns) => running({ model: modelWith({ turns }), workflow })),
  'Workflow: calls in a batch': steps(100, (calls) => running({ model: modelWith({ turns: 1, calls }), workflow })),
  '`send`: events': steps(
    200,
    repeating((agent) => agent.send({ type: 'credit', args: { amount: 1 } }), { workflow, tools: pay() }),
  ),
  '`approve` with an edit: calls': steps(
    100,
    answering(pay({ needsApproval: true }), (agent, { approvalId, args }) =>
      agent.approve(approvalId, { args: { ...args, amount: 2 } }),
    ),
  ),
  '`respond`: calls': steps(
    100,
    answering([tool(PAY)], (agent, { toolCallId }) => agent.respond(toolCallId, 'Paid')),
  ),
  '`abortCall`: calls': steps(
    100,
    answering([tool(PAY)], (agent, { toolCallId }) => agent.abortCall(toolCallId)),
  ),
  '`reset` after an abandoned call: resets': steps(50, (times) => async (open) => {
    const execute = () => toolResult({ content: 'No answer.', abandoned: true });
    const model = modelWith({ turns: Infinity });
    const agent = await open({ model, tools: pay({ execute }), limits: { turns: 1 } });
    return () =>
      inTurn(list(times, String), async () => {
        equal((await agent.prompt('Go')).messages.at(-1).outcome, 'unknown');
        await agent.reset();
      });
  }),
  '`addUsage`: counts in one call': data(1_000, (counts) => {
    async function execute(_args, { addUsage }) {
      for (let count = 0; count < counts; count++) {
        addUsage({ output: 1 }, 'helper');
        await setImmediate();
      }
    }
    return running({ model: modelWith({ turns: 1 }), tools: pay({ execute }) });
  }),
  '`afterReply`: deltas': data(20_000, (deltas) => running({ model: modelWith({ deltas }), afterReply: () => {} })),
  'A file in a prompt: kB': data(1_000, (kb) => async (open) => {
    const agent = await open({ model: modelWith() });
    const file = { type: 'file', mimeType: 'text/plain', data: btoa('x'.repeat(kb * 1_000)), name: 'a.txt' };
    return () => completed(agent.prompt([file]));
  }),
  '`prompt` with an id: prompts': steps(
    100,
    repeating((agent, id) => completed(agent.prompt('Go', { id }))),
  ),
  '`regenerate`, then `branches`: branches': steps(50, (times) => async (open) => {
    const agent = await open({ model: modelWith(), messages: history(20) });
    return async () => {
      await inTurn(list(times, String), () => completed(agent.regenerate()));
      equal((await agent.branches()).length, times + 1);
    };
  }),
  '`note`: keys': steps(
    200,
    repeating((agent, key) => agent.note(key, true)),
  ),
  '`rewind` and `switchTo`: messages': data(1_000, (size) => async (open) => {
    const agent = await open({ model: modelWith(), messages: history(size) });
    const messages = await agent.allMessages();
    return async () => {
      await agent.rewind(messages[0].id);
      await agent.switchTo(messages.at(-1).id);
    };
  }),
  '`fork`: messages': data(
    1_000,
    afterHistory(async (agent) => (await agent.fork({ id: randomUUID() })).close?.()),
  ),
  '`compact`: messages': data(
    1_000,
    afterHistory((agent) => completed(agent.compact()), compaction({ model: modelWith(), contextWindow: 1e7 })),
  ),
  '`chatHandler`, history: messages': data(
    1_000,
    afterHistory((agent) => chat(agent)),
    needsHandle,
  ),
  '`chatHandler`, a new message: messages before it': data(
    1_000,
    afterHistory((agent) => chat(agent, post)),
    needsHandle,
  ),
  '`audit`: calls': steps(200, (calls) => async (open) => {
    const agent = await open({ model: modelWith({ turns: calls / 4, calls: 4 }), tools: pay(), limits });
    await agent.prompt('Go');
    const policies = [atMost(1, 'pay', { per: ({ order }) => order }), totalAtMost(1e6, 'pay', () => 1)];
    return async () => equal((await audit(await agent.allMessages(), policies)).verdict, 'holds');
  }),
  '`recordTrace` and `replay`: turns': steps(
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
    needsHandle,
  ),
};
