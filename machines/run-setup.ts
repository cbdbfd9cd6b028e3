// What the run chart's actions do: update its counters, direct its tool actors, and ask for effects.

import { assertEvent, assign, enqueueActions, setup, type AnyActorRef } from 'xstate';
import { perform, type Effect } from './effects.ts';
import type { Ending, Queue, RunContext, RunEvent, RunInput } from './run-context.ts';
import { NO_OUTCOME } from './run-context.ts';
import { isSequential, isSpent, runGuards, spentLimit, startable } from './run-guards.ts';
import { toolMachine, type Refusal } from './tool.ts';

const effect =
  (describe: Effect | ((context: RunContext) => Effect)) =>
  ({ self, context }: { self: AnyActorRef; context: RunContext }): void =>
    perform(self, typeof describe === 'function' ? describe(context) : describe);

function refusalFor(context: RunContext, call: number): Refusal | undefined {
  if (context.reply?.stopReason === 'length') return 'cut';
  if (isSpent(context, 'repeatedCalls', context.reply?.repeats?.[call] ?? 0)) return 'repeated';
  return isSequential(context) && context.outcome.abandoned ? 'afterAbandoned' : undefined;
}

type ToolActor = { src: 'tool'; logic: typeof toolMachine; id: string | undefined };
const update = assign<RunContext, RunEvent, undefined, RunEvent, ToolActor>;
const steps = enqueueActions<RunContext, RunEvent, undefined, RunEvent, ToolActor, never, never, never, never>;

// Ids come from the model and may repeat, so actors are keyed by position.
const actorId = (call: number): string => String(call);

export const runSetup = setup({
  types: { input: {} as RunInput, context: {} as RunContext, events: {} as RunEvent, output: {} as Ending },
  actors: { tool: toolMachine },
  guards: runGuards,
  actions: {
    begin: effect(({ resume }) => ({ type: 'begin', resumed: resume !== undefined })),
    peek: effect({ type: 'peek' }),
    choose: assign(({ context, event }, { queue }: { queue: Queue }) => {
      assertEvent(event, 'peeked');
      return { tickets: context.policy.takeAll[queue] ? event[queue] : event[queue].slice(0, 1) };
    }),
    admit: effect(({ tickets }) => ({ type: 'admit', tickets })),
    forgetTickets: update({ tickets: [] }),

    request: effect(({ fallback, dropThinking, spent }) => ({
      type: 'request',
      fallback,
      dropThinking,
      overflows: spent.overflows,
    })),
    noteReply: update(({ context: { spent }, event }) => {
      assertEvent(event, 'replied');
      const { reply } = event;
      const cuts = reply.stopReason === 'length' ? spent.cuts + 1 : 0;
      const repeatedCalls = Math.max(spent.repeatedCalls, ...(reply.repeats ?? []));
      return {
        reply,
        spent: { ...spent, turns: spent.turns + 1, attempts: 0, overflows: 0, cuts, repeatedCalls },
        dropThinking: false,
        outcome: NO_OUTCOME,
      };
    }),

    backOff: update(({ context: { spent, policy }, event }) => {
      assertEvent(event, 'attempt.failed');
      const backoff = Math.min(policy.baseDelayMs * 2 ** Math.min(spent.attempts, 32), policy.maxDelayMs);
      return {
        spent: { ...spent, attempts: spent.attempts + 1 },
        delayMs: event.retryAfterMs ?? Math.round(backoff * (1 - event.jitter / 4)),
      };
    }),
    shrink: update(({ context: { spent } }) => ({ spent: { ...spent, overflows: spent.overflows + 1 } })),
    dropThinking: update({ dropThinking: true }),
    fallBack: update(({ context: { spent } }) => ({ fallback: true, spent: { ...spent, attempts: 0 } })),
    announceRetry: effect(({ spent, delayMs, fallback }) => ({
      type: 'retry',
      attempt: spent.attempts + 1,
      delayMs,
      fallback,
    })),
    startBackoff: effect(({ delayMs }) => ({ type: 'timer', timer: 'backoff', op: 'start', ms: delayMs })),
    stopBackoff: effect({ type: 'timer', timer: 'backoff', op: 'stop' }),
    forgetDelay: update({ delayMs: 0 }),

    checkNext: steps(({ context, enqueue }) => {
      const call = context.calls.length;
      const { approvalMs } = context.policy;
      const input = { call, approvalMs, refusal: refusalFor(context, call), resume: context.resume?.calls[call] };
      enqueue.assign({
        calls: context.calls.concat('checking'),
        outcome: call === 0 ? { terminate: true, abandoned: false } : context.outcome,
      });
      enqueue.spawnChild('tool', { id: actorId(call), input });
    }),
    noteStatus: update(({ context, event }) => {
      assertEvent(event, 'status');
      return { calls: context.calls.with(event.call, event.status) };
    }),
    noteOutcome: steps(({ context: { calls, outcome }, event, enqueue }) => {
      if (!('output' in event)) return;
      enqueue.assign({
        calls: calls.with(Number(event.actorId), 'done'),
        outcome: {
          terminate: outcome.terminate && event.output.terminate,
          abandoned: outcome.abandoned || event.output.abandoned,
        },
      });
      enqueue.stopChild(event.actorId);
    }),
    passToCall: steps(({ context, event, enqueue }) => {
      if ('call' in event && (context.calls[event.call] ?? 'done') !== 'done')
        enqueue.sendTo(actorId(event.call), event);
    }),
    askTogether: steps(({ context: { calls }, enqueue }) => {
      enqueue.assign({ calls: calls.map((status) => (status === 'held' ? 'asking' : status)) });
      for (const [call, status] of calls.entries())
        if (status === 'held') enqueue.sendTo(actorId(call), { type: 'ask' });
    }),
    startCalls: steps(({ context, enqueue }) => {
      const calls = context.calls.slice();
      for (const call of startable(context)) {
        calls[call] = 'running';
        enqueue.sendTo(actorId(call), { type: 'go' });
      }
      enqueue.assign({ calls });
    }),
    abortCalls: steps(({ context: { calls }, enqueue }) => {
      for (const [call, status] of calls.entries())
        if (status !== 'done') enqueue.sendTo(actorId(call), { type: 'abort' });
    }),
    settle: effect({ type: 'settle' }),
    suspend: effect({ type: 'suspend' }),
    deliver: effect(({ calls }) => ({ type: 'deliver', upTo: calls.length })),

    endTurn: effect({ type: 'endTurn' }),
    noteTurn: update(({ context: { reply, outcome, spent }, event }) => {
      assertEvent(event, 'turn.ended');
      const owesResults = reply?.calls && !outcome.terminate;
      return {
        owed: owesResults ? 'reply' : reply?.stopReason === 'paused' && !reply.calls ? 'rest' : 'nothing',
        spent: { ...spent, tokens: event.tokens },
        ending: { reason: outcome.terminate ? 'terminated' : 'completed' },
        reply: undefined,
        resume: undefined,
        calls: [],
        outcome: NO_OUTCOME,
      };
    }),
    noteStop: update({ stopRequested: true }),

    checkOutput: effect({ type: 'checkOutput' }),
    correct: effect({ type: 'correct' }),
    noteCorrection: update(({ context: { spent } }) => ({
      owed: 'reply',
      spent: { ...spent, corrections: spent.corrections + 1 },
    })),

    endAs: assign((_, ending: Ending) => ({ ending })),
    noteLimit: update(({ context }) => ({ ending: { reason: 'limit', limit: spentLimit(context) } })),
    tellAgent: steps(({ context, enqueue }) => {
      if (context.hasAgent) enqueue.sendParent({ type: 'run.closing', reason: context.ending.reason });
    }),
    cancel: effect({ type: 'cancel' }),
    startGrace: effect(({ policy }) => ({ type: 'timer', timer: 'grace', op: 'start', ms: policy.graceMs })),
    windDown: effect({ type: 'windDown' }),
    abandon: effect({ type: 'abandon' }),
    end: effect(({ ending }) => ({ type: 'end', ending })),
    release: effect({ type: 'release' }),
  },
});
