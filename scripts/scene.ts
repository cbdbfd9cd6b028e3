// A scripted support desk with one of everything: a workflow, a parallel batch, steering, a retry, a call that the
// workflow refuses, a follow-up, and an approval at its end.

import { setTimeout as sleep } from 'node:timers/promises';
import { assign, setup } from 'xstate';
import { Agent, ModelError, tool, type Tool } from '../src/index.ts';
import { scriptedModel, type ScriptedCall, type ScriptedReply } from '../src/testing/index.ts';

type DeskEvent =
  | { type: 'call.refund'; args: { amount: number } }
  | { type: 'result.verify'; result: { ok: boolean } }
  | { type: 'result.look_up_order' | 'result.refund' | 'call.hand_over' | 'user.message' };

const amountOf = (event: DeskEvent): number => (event.type === 'call.refund' ? event.args.amount : 0);

const desk = setup({
  types: { context: {} as { refunded: number }, events: {} as DeskEvent },
  guards: {
    isKnown: ({ event }) => event.type === 'result.verify' && event.result.ok,
    withinCap: ({ context, event }) => context.refunded + amountOf(event) <= 100,
  },
  actions: { count: assign({ refunded: ({ context, event }) => context.refunded + amountOf(event) }) },
}).createMachine({
  context: { refunded: 0 },
  initial: 'identify',
  states: {
    identify: {
      meta: { tools: ['verify'], systemPrompt: 'Find out who this is.' },
      on: { 'result.verify': { guard: 'isKnown', target: 'helping' } },
    },
    helping: {
      initial: 'diagnose',
      on: { 'call.hand_over': 'with-a-person' },
      states: {
        diagnose: {
          meta: { tools: ['look_up_order', 'track_parcel'], systemPrompt: 'Find out what went wrong.' },
          on: { 'result.look_up_order': 'resolve' },
        },
        resolve: {
          meta: { systemPrompt: 'Put it right.' },
          on: {
            'call.refund': { description: 'At most 100 in all.', guard: 'withinCap', actions: 'count' },
            'result.refund': 'diagnose',
          },
        },
      },
    },
    'with-a-person': { type: 'final' },
  },
});

export function deskScene(pace = 1): { agent: Agent; play: () => Promise<unknown> } {
  const slowTool = (name: string, ms: number, result: unknown, needsApproval = false): Tool =>
    tool({
      name,
      description: name,
      parameters: { type: 'object' },
      needsApproval,
      execute: () => sleep(ms * pace, result),
    });
  const reply = (text: string, input: number, cacheRead: number, ...toolCalls: ScriptedCall[]): ScriptedReply => ({
    text: text.split(/(?<= )/),
    toolCalls,
    usage: { input, cacheRead, output: 20 + text.length },
    delayMs: 70 * pace,
  });
  const model = scriptedModel([
    reply('Let me find your account.', 812, 0, { name: 'verify', arguments: { email: 'kim@example.com' } }),
    reply(
      'Thank you, Kim. I will check the order and its parcel.',
      1_204,
      0,
      { name: 'look_up_order', arguments: { order: 'A-1042' } },
      { name: 'track_parcel', arguments: { order: 'A-1042' } },
    ),
    { delayMs: 400 * pace, text: 'The', error: new ModelError('overloaded', 'The provider is busy.') },
    reply('The parcel was damaged. I will refund the order.', 1_618, 0, { name: 'refund', arguments: { amount: 140 } }),
    reply('I can refund the lamp itself at once.', 1_790, 1_618, { name: 'refund', arguments: { amount: 80 } }),
    reply('80 is on its way back to you.', 1_880, 0),
    reply('The receipt is in your inbox.', 1_930, 1_880),
  ]);
  const agent = new Agent({
    model,
    workflow: desk,
    systemPrompt: 'You work at the support desk of a shop.',
    retry: { baseDelayMs: 800 * pace },
    tools: [
      slowTool('verify', 600, { ok: true }),
      slowTool('look_up_order', 900, 'A lamp (80) and a shade (60)'),
      slowTool('track_parcel', 1_500, 'Delivered, reported as damaged'),
      slowTool('refund', 500, 'Refunded', true),
      slowTool('hand_over', 100, 'Handed over'),
    ],
  });
  agent.subscribe((event) => {
    if (event.type !== 'tool_execution_end') return;
    if (event.toolName === 'look_up_order') agent.steer('The lamp is what broke.');
    if (event.toolName === 'track_parcel') agent.followUp('And send me a receipt.');
  });
  return { agent, play: () => agent.prompt('My order A-1042 arrived broken.') };
}
