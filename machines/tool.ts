// One tool call, from its preflight to its result. The run tells it when to ask and when to go.

import { setup, type AnyActorRef } from 'xstate';
import { assign, sendParent } from './actions.ts';
import type { CallEvent, CallOutcome, CallResumePoint, CallStatus, Refusal } from './calls.ts';
import { perform, type TimerEffect } from './effects.ts';

export interface ToolInput {
  refusal?: Refusal;
  resume?: CallResumePoint;
  approvalMs?: number;
}

export interface ToolChartContext extends ToolInput {
  timeoutMs?: number;
  approved?: boolean;
  outcome?: CallOutcome;
}

export type ToolEvent =
  | CallEvent
  | { type: 'checked'; needsApproval: boolean; isGuardedRepeat: boolean }
  | { type: 'started'; timeoutMs?: number }
  | { type: 'start.stopped' }
  /** The tool has no `execute`, and its result is asked for. `until` is the stored deadline. */
  | { type: 'result.requested'; until?: number }
  | { type: 'reconciled'; repeatable: boolean; notRun: boolean; mayStillRun: boolean }
  | ({ type: 'answered' } & CallOutcome)
  | { type: 'ask' | 'asked' | 'go' | 'abort' | 'tool.elapsed' | 'approval.elapsed' | 'result.elapsed' };

interface Acting {
  self: AnyActorRef;
  context: ToolChartContext;
  event: ToolEvent;
}

// Ids come from the model and may repeat, so an actor's id is its call's position in the reply.
export const actorIdOf = (call: number): string => String(call);
const callOf = (self: AnyActorRef): number => Number(self.id);

const work =
  (type: 'check' | 'ask' | 'expire' | 'reconcile' | 'receive') =>
  ({ self }: Acting): void =>
    perform(self, { type, call: callOf(self) });

const timeout =
  (op: TimerEffect['op']) =>
  ({ self, context: { timeoutMs: ms } }: Acting): void => {
    if (ms !== undefined) perform(self, { type: 'timer', timer: 'tool', op, call: callOf(self), ms });
  };

const deadline =
  (op: TimerEffect['op']) =>
  ({ self, context: { approvalMs: ms, resume }, event }: Acting): void => {
    const until = event.type === 'call.decided' ? event.until : resume?.at === 'asked' ? resume.deadline : undefined;
    perform(self, { type: 'timer', timer: 'approval', op, call: callOf(self), ms, until });
  };

const resultDeadline =
  (op: TimerEffect['op']) =>
  ({ self, event }: Acting): void => {
    const until = event.type === 'result.requested' ? event.until : undefined;
    perform(self, { type: 'timer', timer: 'result', op, call: callOf(self), until });
  };

const report = (status: CallStatus) => ({ type: 'report', params: { status } }) as const;
const because = (why: Refusal) => ({ type: 'noteRefusal', params: { why } }) as const;

const onEndOfWait = {
  'call.responded': 'receiving',
  'call.expired': { target: 'refusing', actions: [because('timeout'), report('answering')] },
} as const;
// The wait can be over before the chart has heard that it began.
const onResultFromOutside = { 'result.requested': 'awaiting-result', ...onEndOfWait } as const;

export const toolMachine = setup({
  types: {
    input: {} as ToolInput,
    context: {} as ToolChartContext,
    events: {} as ToolEvent,
    output: {} as CallOutcome,
  },
  guards: {
    wasAnswered: ({ context }) => context.resume?.at === 'answered',
    wasAborted: ({ context }) => context.resume?.at === 'aborted',
    wasStarted: ({ context }) => context.resume?.at === 'started',
    wasApproved: ({ context }) => context.resume?.at === 'approved',
    wasDenied: ({ context }) => context.resume?.at === 'denied',
    wasAsked: ({ context }) => context.resume?.at === 'asked',
    isRefused: ({ context }) => context.refusal !== undefined,
    needsApproval: ({ event }) => event.type === 'checked' && (event.needsApproval || event.isGuardedRepeat),
    isEdited: ({ event }) => event.type === 'call.decided' && event.edited === true,
    isApproved: ({ event }) => event.type === 'call.decided' && event.approved,
    allDecided: ({ event }) => event.type === 'call.decided' && event.pending === 0,
    isRepeatable: ({ event }) => event.type === 'reconciled' && event.repeatable,
    // A call that is still running somewhere has not run yet, but it may.
    neverRan: ({ event }) => event.type === 'reconciled' && event.notRun && !event.mayStillRun,
  },
  actions: {
    report: sendParent(({ self }, { status }: { status: CallStatus }) => ({
      type: 'status',
      call: callOf(self),
      status,
    })),
    noteRefusal: assign((_, { why }: { why: Refusal }) => ({ refusal: why })),
    noteTimeout: assign(({ event }) => (event.type === 'started' ? { timeoutMs: event.timeoutMs } : {})),
    noteApproval: assign({ approved: true }),
    noteOutcome: assign(({ context: { resume }, event }) => {
      const known = event.type === 'answered' ? event : resume?.at === 'answered' ? resume : undefined;
      return { outcome: { terminate: known?.terminate ?? false, abandoned: known?.abandoned ?? false } };
    }),
    forgetDeadline: assign({ resume: undefined }),
    check: work('check'),
    ask: work('ask'),
    expire: work('expire'),
    commitStart: ({ self, context: { approved = false } }) =>
      perform(self, { type: 'start', call: callOf(self), mayRepeat: approved }),
    reconcile: work('reconcile'),
    receive: work('receive'),
    execute: ({ self, context: { timeoutMs } }) =>
      perform(self, { type: 'execute', call: callOf(self), timed: timeoutMs !== undefined }),
    refuse: ({ self, context: { refusal = 'skipped' } }) =>
      perform(self, { type: 'refuse', call: callOf(self), why: refusal }),
    startTimeout: timeout('start'),
    pauseTimeout: timeout('pause'),
    resumeTimeout: timeout('resume'),
    stopTimeout: timeout('stop'),
    startDeadline: deadline('start'),
    stopDeadline: deadline('stop'),
    startResultDeadline: resultDeadline('start'),
    stopResultDeadline: resultDeadline('stop'),
  },
}).createMachine({
  id: 'tool',
  context: ({ input }) => input,
  output: ({ context }) => context.outcome as CallOutcome,
  initial: 'new',
  on: {
    'call.returned': { actions: 'stopTimeout' },
    'call.aborted': { target: '.refusing', actions: ['stopTimeout', because('aborted'), report('answering')] },
  },
  states: {
    new: {
      description: 'Start at the beginning, or where an interrupted run left off.',
      always: [
        { guard: 'wasAnswered', target: 'done' },
        { guard: 'wasAborted', target: 'refusing', actions: because('aborted') },
        { guard: 'wasStarted', target: 'recovering' },
        { guard: 'wasDenied', target: 'refusing', actions: because('denied') },
        { guard: 'wasApproved', target: 'ready', actions: 'noteApproval' },
        { guard: 'wasAsked', target: 'held' },
        { guard: 'isRefused', target: 'refusing' },
        { target: 'checking' },
      ],
    },
    checking: {
      description: 'Look the tool up, validate the arguments and ask beforeToolCall.',
      entry: 'check',
      on: {
        checked: [{ guard: 'needsApproval', target: 'held' }, { target: 'ready' }],
        // The next call is not checked before this one has its result.
        'call.aborted': { target: 'refusing', actions: because('aborted') },
        answered: 'done',
        abort: 'done',
      },
    },
    held: {
      description: 'Needs approval. The whole batch asks together.',
      entry: report('held'),
      on: { ask: 'awaiting-approval', abort: 'done' },
    },
    'awaiting-approval': {
      description: 'Wait for a decision. A deadline that passes is a denial.',
      entry: ['ask', 'startDeadline'],
      exit: ['stopDeadline', 'forgetDeadline'],
      on: {
        asked: { actions: report('waiting') },
        'call.decided': [
          // The edit has passed its own preflight. From here on the call is the edited one.
          { guard: 'isEdited', target: 'ready', actions: 'noteApproval' },
          { guard: 'isApproved', target: 'ready', actions: 'noteApproval' },
          { target: 'refusing', actions: [because('denied'), report('asking')] },
        ],
        'approval.elapsed': { actions: 'expire' },
        abort: 'done',
      },
    },
    ready: {
      description: 'Allowed. Wait for the rest of the batch, and for a free slot.',
      entry: report('ready'),
      on: { go: 'starting', abort: 'done' },
    },
    starting: {
      description: 'Commit the intent before the effect.',
      entry: 'commitStart',
      on: {
        started: { target: 'executing', actions: ['noteTimeout', 'startTimeout', 'execute'] },
        // An identical call was abandoned after this one had passed preflight, so nobody was asked.
        'start.stopped': { target: 'refusing', actions: because('afterAbandoned') },
        answered: 'done',
        abort: { target: 'refusing', actions: because('skipped') },
      },
    },
    executing: {
      description: 'The tool runs. After an abort it has the grace period to finish.',
      on: {
        answered: { target: 'done', actions: 'stopTimeout' },
        'call.asked': 'blocked',
        ...onResultFromOutside,
        'call.lost': { target: 'recovering', actions: 'stopTimeout' },
        'tool.elapsed': { target: 'refusing', actions: because('timeout') },
      },
    },
    blocked: {
      description: 'The running tool waits for an approval of its own. Its timeout pauses.',
      entry: ['pauseTimeout', 'startDeadline', report('blocked')],
      exit: 'stopDeadline',
      on: {
        'call.decided': [
          { guard: 'allDecided', target: 'executing', actions: ['resumeTimeout', report('running')] },
          { actions: ['stopDeadline', 'startDeadline'] },
        ],
        'approval.elapsed': { actions: 'expire' },
        'call.lost': { target: 'recovering', actions: ['stopTimeout', report('running')] },
        answered: { target: 'done', actions: 'stopTimeout' },
      },
    },
    'awaiting-result': {
      description: 'The tool has no execute. Wait for respond(), with no slot and no process.',
      entry: ['startResultDeadline', report('outside')],
      exit: 'stopResultDeadline',
      on: { ...onEndOfWait, 'result.elapsed': { actions: 'expire' }, abort: 'done' },
    },
    receiving: {
      description: 'Make the response into a result, and tell the workflow.',
      entry: ['receive', report('answering')],
      on: { answered: 'done' },
    },
    recovering: {
      description: 'It started and left no result. Run it again only if that is known to be safe.',
      entry: 'reconcile',
      on: {
        reconciled: [
          { guard: 'isRepeatable', target: 'ready' },
          { guard: 'neverRan', target: 'ready' },
          { target: 'refusing', actions: because('unknown') },
        ],
        ...onResultFromOutside,
        answered: 'done',
        abort: 'done',
      },
    },
    refusing: {
      description: "Answer with an error in the tool's place.",
      entry: 'refuse',
      on: { answered: 'done', 'call.aborted': {} },
    },
    done: {
      type: 'final',
      description: 'Answered, or left for the run to answer as it ends.',
      entry: 'noteOutcome',
    },
  },
});
