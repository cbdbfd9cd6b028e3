// A conversation with an edited approval, a result from outside and an aborted call. It can be driven on from any point.

import { textOf, tool } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { expect } from 'vitest';
import { assign, createMachine } from 'xstate';
import { z } from 'zod';
import { calls, never, resultsIn } from './script.ts';

export const cappedAt100 = createMachine({
  context: { paid: 0, results: [] },
  on: {
    'call.pay': {
      description: 'At most 100 in all.',
      guard: ({ context, event }) => context.paid + event.args.amount <= 100,
      actions: assign({ paid: ({ context, event }) => context.paid + event.args.amount }),
    },
    'result.pay': { actions: assign({ results: ({ context, event }) => [...context.results, event.result] }) },
    'call.*': { guard: () => true },
  },
});

const REPLIES = [calls({ name: 'pay', arguments: { amount: 8 } }, 'ask', 'hang'), 'Done'];

/** The schema's transform gives another amount each time that it is applied. */
export const peopleOptions = (paid: number[]) => ({
  model: scriptedModel(({ messages }) => REPLIES[messages.filter(({ role }) => role === 'assistant').length]),
  workflow: cappedAt100,
  tools: [
    tool({
      name: 'pay',
      description: 'Pay',
      parameters: z.object({ amount: z.number().transform((amount) => amount * 10) }),
      needsApproval: true,
      execute: ({ amount }) => String(paid.push(amount)),
    }),
    tool({ name: 'ask', description: 'Ask', resultSchema: z.string().transform((answer) => `${answer}!`) }),
    tool({ name: 'hang', description: 'Hang', repeatable: true, execute: never }),
  ],
});

/** Does what is left to do, and notes in `accepted` each verb that says so. */
/** The handle of a process that a test has killed gives up on its store long after that test. */
function unlessProcessDied(error): void {
  if (error.code !== 'store_unavailable') throw error;
}

export async function drivePeople(agent, accepted: string[]): Promise<void> {
  const note = (verb: string) => (outcome: string) => void (outcome === 'accepted' && accepted.push(verb));
  agent.subscribe((event) => {
    if (event.type === 'tool_run_start' && event.toolName === 'hang')
      agent.abortCall('hang').then(note('abortCall'), unlessProcessDied);
  });
  let result;
  if (agent.state.messages.length === 0) result = await agent.prompt('Go');
  else result = await (agent.state.status === 'interrupted' ? agent.continue() : agent.waitForIdle());
  while (result.reason === 'suspended') {
    for (const { approvalId } of result.pendingApprovals)
      await agent.approve(approvalId, { args: { amount: 5 }, by: 'ada' }).then(note('approve'));
    for (const { toolCallId } of result.pendingResults) await agent.respond(toolCallId, 'Yes').then(note('respond'));
    result = await agent.waitForIdle();
  }
}

export function verifyPeople({ state }, log, paid: number[], accepted: string[]): void {
  const [pay, ask, hang] = resultsIn(state.messages);
  expect(textOf(state.messages.at(-1))).toBe('Done');
  expect(pay).toMatchObject({ edited: true, executedArgs: { amount: 50 } });
  expect(pay.outcome ? [[], [50]] : [[50]]).toContainEqual(paid);
  expect(state.workflow.context.paid).toBe(50);
  expect([textOf(ask), ask.isError]).toEqual(['Yes!', false]);
  expect(textOf(hang)).toMatch(/aborted/);
  expect(new Set(accepted).size).toBe(accepted.length);
  const count = (type: string) => log.filter((record) => record.type === type).length;
  expect(['approval_decision', 'call_response', 'call_abort'].map(count)).toEqual([1, 1, 1]);
  expect(log.find(({ type }) => type === 'approval_decision')).toMatchObject({ by: 'ada', args: { amount: 50 } });
}
