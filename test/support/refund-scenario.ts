// A run with a parallel batch, steering and approvals, which any process can pick up at any point and drive to its end.

import assert from 'node:assert/strict';
import { textOf, tool } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';

const PLAN = [
  [
    { name: 'lookup', arguments: { order: 1 } },
    { name: 'email', arguments: { order: 1 } },
    { name: 'email', arguments: { order: 2 } },
  ],
  [
    { name: 'refund', arguments: { order: 1 } },
    { name: 'refund', arguments: { order: 13 } },
    { name: 'email', arguments: { order: 3 } },
  ],
  [{ name: 'email', arguments: { order: 4 } }],
];
const keyOf = (name, args) => `${name}:${args.order}`;

/** `effect(key)` is a tool's side effect. An insistent model asks again for every call whose outcome is unknown. */
export function refundOptions({ effect, insistent = false }) {
  const model = scriptedModel(({ messages }) => {
    const calls = messages
      .flatMap((message) => (message.role === 'assistant' ? message.content : []))
      .filter((block) => block.type === 'toolCall');
    const latest = messages.slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1);
    const unknown = latest.filter(
      (message) => message.role === 'toolResult' && textOf(message).startsWith('Outcome unknown'),
    );
    if (insistent && unknown.length > 0)
      return {
        toolCalls: unknown
          .map(({ toolCallId }) => calls.find(({ id }) => id === toolCallId))
          .map(({ name, arguments: args }) => ({ name, arguments: args })),
      };
    const made = new Set(calls.map((call) => keyOf(call.name, call.arguments)));
    const toolCalls = PLAN.find(([first]) => !made.has(keyOf(first.name, first.arguments)));
    return toolCalls ? { toolCalls } : 'All done.';
  });
  const make = (name, more = {}) =>
    tool({
      name,
      description: name,
      parameters: { type: 'object', properties: { order: { type: 'number' } } },
      async execute(args) {
        await effect(keyOf(name, args));
        return `${keyOf(name, args)} done`;
      },
      ...more,
    });
  return {
    model,
    tools: [make('lookup', { repeatable: true }), make('email'), make('refund', { needsApproval: true })],
  };
}

const said = ({ state }, text) =>
  [...state.messages, ...state.queued.map(({ message }) => message)].filter(
    (message) => message.role === 'user' && textOf(message) === text,
  ).length;

/** Drives the conversation to its end, calling `acknowledged` for each input and decision that the store confirmed. */
export async function driveRefunds(agent, acknowledged) {
  for (let round = 0; round < 50; round++) {
    const { status, pendingApprovals, messages, queued } = agent.state;
    if (pendingApprovals.length > 0) {
      if (!said(agent, 'Be kind.')) {
        await agent.steer('Be kind.').accepted;
        acknowledged('steering');
      }
      for (const { approvalId, toolName, args } of pendingApprovals) {
        // Only the first request for refund 1 is granted. A repeat of a call with an unknown outcome is not.
        const asks = messages
          .flatMap(({ content }) => content)
          .filter((block) => block.type === 'toolCall' && keyOf(block.name, block.arguments) === 'refund:1');
        const grant = keyOf(toolName, args) === 'refund:1' && asks.length === 1;
        const outcome = await (grant ? agent.approve(approvalId) : agent.deny(approvalId, 'No.'));
        if (outcome === 'accepted') acknowledged(`${approvalId}=${grant}`);
      }
      await agent.waitForIdle();
    } else if (status !== 'idle' || queued.length > 0) await agent.continue();
    else if (messages.length === 0) await agent.prompt('Refund my orders.');
    else return;
  }
  throw new Error('The conversation did not come to an end.');
}

/** Throws unless the finished conversation kept every promise. */
export function verifyRefunds({ agent, log, effects, acknowledged }) {
  const { messages, status } = agent.state;
  assert.equal(status, 'idle');
  assert.equal(textOf(messages.at(-1)), 'All done.');
  assert.equal(said(agent, 'Refund my orders.'), 1);
  assert.equal(said(agent, 'Be kind.'), 1);
  assert.equal(log.filter(({ type }) => type === 'run_end').length, 1);

  const once = effects.filter((key) => !key.startsWith('lookup'));
  assert.deepEqual(once, [...new Set(once)], 'a tool ran twice');
  assert.ok(!effects.includes('refund:13'), 'a denied tool ran');

  const decisions = log
    .filter(({ type }) => type === 'approval_decision')
    .map(({ approvalId, approved }) => `${approvalId}=${approved}`);
  assert.deepEqual(decisions, [...new Set(decisions)]);
  for (const item of acknowledged) if (item !== 'steering') assert.ok(decisions.includes(item), `${item} was lost`);
  assert.ok(
    acknowledged.filter((item) => item === 'steering').length <= 1,
    'acknowledged steering was lost and sent again',
  );

  const outcomes = new Map();
  for (const [index, message] of messages.entries()) {
    const calls = message.role === 'assistant' ? message.content.filter(({ type }) => type === 'toolCall') : [];
    for (const [position, call] of calls.entries()) {
      const result = messages[index + 1 + position];
      assert.equal(result.toolCallId, call.id);
      const key = keyOf(call.name, call.arguments);
      if (!outcomes.has(key)) outcomes.set(key, textOf(result));
    }
  }
  for (const { name, arguments: args } of PLAN.flat()) {
    const key = keyOf(name, args);
    const text = outcomes.get(key);
    if (key === 'refund:13') assert.match(text, /denied/);
    else if (name === 'lookup' || !text.startsWith('Outcome unknown'))
      assert.deepEqual([text, effects.includes(key)], [`${key} done`, true]);
  }
}
