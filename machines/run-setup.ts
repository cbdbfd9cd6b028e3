// What the run chart's actions do: update its counters, direct its tool actors, and ask for effects.

import { assertEvent, setup, type AnyActorRef } from 'xstate';
import { assign, enqueueActions, sendParent, sendTo, spawnChild, stopChild, type Enqueue } from './actions.ts';
import { perform, type Effect } from './effects.ts';
import { withKnownPaths } from './known-paths.ts';
import type { Ending, Queue, RunContext, RunEvent, RunInput } from './run-context.ts';
import { NO_OUTCOME } from './run-context.ts';
import { isSequential, isSpent, runGuards, spentLimit, startable } from './run-guards.ts';
import { actorIdOf, toolMachine } from './tool.ts';
import { type CallStatus, type Refusal } from './calls.ts';

const effect =
  (describe: Effect | ((context: RunContext) => Effect)) =>
  ({ self, context }: { self: AnyActorRef; context: RunContext }): void =>
    perform(self, typeof describe === 'function' ? describe(context) : describe);

function refusalFor(context: RunContext, call: number): Refusal | undefined {
  if (context.reply?.stopReason === 'length') return 'cut';
  if (context.reply?.areCallsForbidden) return 'toolChoice';
  if (isSpent(context, 'repeatedCalls', context.reply?.repeats?.[call] ?? 0)) return 'repeated';
  return isSequential(context) && context.outcome.abandoned ? 'afterAbandoned' : undefined;
}

type ToolActor = { src: 'tool'; logic: typeof toolMachine; id: string | undefined };
const update = assign<RunContext, RunEvent, undefined, RunEvent, ToolActor>;
// These enqueue named actions. In development XState warns about a sendTo() or assign() that is made while a custom
// action runs, as happens when a signal's listener aborts another agent.
const steps = (collect: (args: { context: RunContext; event: RunEvent; enqueue: Enqueue }) => void) =>
  enqueueActions<RunContext, RunEvent, undefined, RunEvent, ToolActor, never, never, never, never>(collect as never);

// V8 copies the array far faster with slice() than with with().
function withStatus(calls: readonly CallStatus[], call: number, status: CallStatus): CallStatus[] {
  const changed = calls.slice();
  changed[call] = status;
  return changed;
}

const positions = (calls: readonly CallStatus[], wanted: (status: CallStatus) => boolean): number[] =>
  calls.flatMap((status, call) => (wanted(status) ? call : []));

/** Sends an event to some of the calls, and notes the status that this gives them. */
const tell = (type: 'ask' | 'go' | 'abort', chosen: (context: RunContext) => number[], status?: CallStatus) =>
  steps(({ context, enqueue }) => {
    const calls = context.calls.slice();
    for (const call of chosen(context)) {
      if (status) calls[call] = status;
      enqueue({ type: 'sendToCall', params: { call, event: { type } } });
    }
    enqueue({ type: 'setCalls', params: { calls } });
  });

export const runSetup = setup({
  types: { input: {} as RunInput, context: {} as RunContext, events: {} as RunEvent, output: {} as Ending },
  actors: { tool: withKnownPaths(toolMachine) },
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

    request: effect(({ fallback, dropThinking, mediaCut, spent, policy, compactedAt }) => ({
      type: 'request',
      ...(policy.compacts && compactedAt === undefined && { mayCompact: true }),
      fallback,
      dropThinking,
      ...(mediaCut && { mediaCut }),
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
        mediaCut: undefined,
        compactedAt: undefined,
        outcome: NO_OUTCOME,
        owed: 'nothing',
        ending: { reason: 'completed' },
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
    cutMedia: update(({ context: { mediaCut }, event }) => {
      assertEvent(event, 'attempt.failed');
      return { mediaCut: { count: (mediaCut?.count ?? 0) + 1, fault: event.mediaFault ?? 'item' } };
    }),
    fallBack: update(({ context: { spent } }) => ({
      fallback: true,
      compactedAt: undefined,
      mediaCut: undefined,
      spent: { ...spent, attempts: 0 },
    })),
    leaveFallback: update(({ context: { spent } }) => ({
      fallback: false,
      compactedAt: undefined,
      spent: { ...spent, attempts: 0 },
    })),
    announceRetry: effect(({ spent, delayMs, fallback }) => ({
      type: 'retry',
      attempt: spent.attempts + 1,
      delayMs,
      fallback,
    })),
    startBackoff: effect(({ delayMs }) => ({ type: 'timer', timer: 'backoff', op: 'start', ms: delayMs })),
    stopBackoff: effect({ type: 'timer', timer: 'backoff', op: 'stop' }),
    forgetDelay: update({ delayMs: 0 }),

    compact: effect(({ fallback, spent }) => ({ type: 'compact', fallback, overflows: spent.overflows })),
    noteCompaction: update(({ context }) => ({ compactedAt: context.spent.overflows })),

    addCall: update(({ context: { calls, outcome } }) => ({
      calls: [...calls, 'checking'],
      outcome: calls.length === 0 ? { terminate: true, abandoned: false } : outcome,
    })),
    spawnCall: spawnChild<RunContext, RunEvent, undefined, RunEvent, ToolActor>('tool', {
      id: ({ context }) => actorIdOf(context.calls.length - 1),
      input: ({ context }) => {
        const call = context.calls.length - 1;
        return {
          approvalMs: context.policy.approvalMs,
          refusal: refusalFor(context, call),
          resume: context.resume?.calls[call],
        };
      },
    }),
    noteStatus: update(({ context, event }) => {
      assertEvent(event, 'status');
      return { calls: withStatus(context.calls, event.call, event.status) };
    }),
    noteOutcome: update(({ context: { calls, outcome }, event }) => {
      const { actorId, output } = event as Extract<RunEvent, { actorId: string }>;
      return {
        calls: withStatus(calls, Number(actorId), 'done'),
        outcome: { terminate: outcome.terminate && output.terminate, abandoned: outcome.abandoned || output.abandoned },
      };
    }),
    setCalls: assign((_, { calls }: Pick<RunContext, 'calls'>) => ({ calls })),
    sendToCall: sendTo(
      (_, { call }: { call: number; event: { type: string } }) => actorIdOf(call),
      (_, { event }) => event,
    ),
    passToCall: steps(({ context, event, enqueue }) => {
      if ('call' in event && (context.calls[event.call] ?? 'done') !== 'done')
        enqueue({ type: 'sendToCall', params: { call: event.call, event } });
    }),
    askTogether: tell('ask', ({ calls }) => positions(calls, (status) => status === 'held'), 'asking'),
    startCalls: tell('go', startable, 'running'),
    abortCalls: tell('abort', ({ calls }) => positions(calls, (status) => status !== 'done')),
    stopCalls: steps(({ context: { calls }, enqueue }) => {
      // Each stop copies `children`. Last to first, that stays a plain copy of memory.
      for (let call = calls.length - 1; call >= 0; call--) enqueue({ type: 'stopCall', params: { call } });
    }),
    stopCall: stopChild((_, { call }: { call: number }) => actorIdOf(call)),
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
    noteAbort: update({ abortRequested: true }),

    checkOutput: effect({ type: 'checkOutput' }),
    correct: effect({ type: 'correct' }),
    noteCorrection: update(({ context: { spent } }) => ({
      owed: 'reply',
      spent: { ...spent, corrections: spent.corrections + 1 },
    })),

    // What no guard reads any more would only multiply the states that the checker has to tell apart.
    forgetTurn: update({
      owed: 'nothing',
      reply: undefined,
      resume: undefined,
      outcome: NO_OUTCOME,
      stopRequested: false,
      fallback: false,
      dropThinking: false,
      mediaCut: undefined,
      compactedAt: undefined,
    }),
    endAs: assign((_, ending: Ending) => ({ ending })),
    noteLimit: update(({ context }) => ({ ending: { reason: 'limit', limit: spentLimit(context) } })),
    tellAgent: steps(({ context, enqueue }) => {
      if (context.hasAgent) enqueue({ type: 'sendClosing' });
    }),
    sendClosing: sendParent(({ context }) => ({ type: 'run.closing', reason: context.ending.reason })),
    cancel: effect({ type: 'cancel' }),
    startGrace: effect(({ policy }) => ({ type: 'timer', timer: 'grace', op: 'start', ms: policy.graceMs })),
    windDown: effect({ type: 'windDown' }),
    abandon: effect({ type: 'abandon' }),
    end: effect(({ ending }) => ({ type: 'end', ending })),
    release: effect({ type: 'release' }),
  },
});
