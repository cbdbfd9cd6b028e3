import { Agent, runLoop, textOf, toolResult } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { calls, deferred, never, resultsIn, spyTool } from '../support/script.ts';

async function decideWith(verdict) {
  const pay = spyTool('pay', { needsApproval: true, parameters: z.object({ amount: z.number().max(100) }) });
  const model = scriptedModel([calls({ name: 'pay', arguments: { amount: 80 } }), 'Done']);
  let end;
  const { messages } = await runLoop('Pay', {
    model,
    tools: [pay],
    onApproval: () => verdict,
    onEvent(event) {
      if (event.type === 'approval_end') end = event;
    },
  });
  return { runs: pay.runs, end, told: textOf(resultsIn(messages)[0]) };
}

test('onApproval can give the model a reason, and name who decided', async () => {
  const { runs, end, told } = await decideWith({ approved: false, reason: 'Use a voucher.', by: 'ada' });
  expect([runs, end.by, told]).toEqual([[], 'ada', expect.stringContaining('Use a voucher.')]);
});

test('onApproval can edit the arguments', async () => {
  const { runs, told } = await decideWith({ approved: true, args: { amount: 50 } });
  expect([runs, told]).toEqual([[{ amount: 50 }], expect.stringContaining('edited')]);
});

test.each([
  [{ approved: true, args: { amount: 500 } }, 'Invalid arguments'],
  [{ approved: true, arguments: { amount: 50 } }, '"arguments"'],
  [{ approved: 'yes' }, 'denied'],
  [{}, 'denied'],
])('the verdict %j denies the call', async (verdict, why) => {
  expect(await decideWith(verdict)).toMatchObject({ runs: [], told: expect.stringContaining(why) });
});

test('a request says what it repeats, so that "always allow" need not pass it', async () => {
  const outcomes = ['Paid', toolResult({ content: 'Lost', abandoned: true })];
  const pay = spyTool('pay', { needsApproval: true, execute: () => outcomes.shift() });
  const model = scriptedModel(({ messages }) => (messages.at(-1).role === 'user' ? calls('pay') : 'Done'));
  const asked = [];
  function onApproval({ repeats }) {
    asked.push(repeats);
    return repeats !== 'unknownOutcome';
  }
  const agent = new Agent({ model, tools: [pay], onApproval });
  await agent.prompt('Pay');
  await agent.regenerate();
  await agent.prompt('Again');
  expect([asked, pay.runs.length]).toEqual([[undefined, 'leftBranch', 'unknownOutcome'], 2]);
});

test.each(['its deadline passes', 'somebody else decides'])('the signal of onApproval fires when %s', async (how) => {
  const asked = deferred();
  const agent = new Agent({
    model: scriptedModel([calls('pay'), 'Done']),
    tools: [spyTool('pay', { needsApproval: true })],
    timeouts: how === 'its deadline passes' ? { approvalMs: 1 } : {},
    onApproval({ approvalId, signal }) {
      asked.resolve({ approvalId, signal });
      return never();
    },
  });
  const result = agent.prompt('Pay');
  const { approvalId, signal } = await asked.promise;
  if (how === 'somebody else decides') await agent.approve(approvalId);
  expect([(await result).reason, signal.aborted]).toEqual(['completed', true]);
});
