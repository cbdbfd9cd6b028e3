// One agent: it owns both queues, and has one run at most.

import { assertEvent, assign, forwardTo, setup } from 'xstate';
import type { Ending, Owed, Policy, Queue, ResumePoint } from './run-context.ts';
import { quickRunMachine } from './run.ts';
import { withoutTicket, withTicket, type Tickets } from './tickets.ts';
import type { CallEvent } from './calls.ts';

export interface Queues extends Record<Queue, Tickets> {
  /** The tickets that would start a run on an idle agent. */
  waking: Tickets;
}

/** What a log says of a run that is not open in this process. */
export type OpenRun = 'none' | 'interrupted' | 'elsewhere';

export interface AgentChartContext extends Queues {
  policy: Policy;
}

export type AgentChartEvent =
  | CallEvent
  | { type: 'run'; owed: Owed; wantsOutput?: boolean; compactOnly?: boolean; resume?: ResumePoint }
  | { type: 'queued'; queue: Queue; ticket: string; wake: boolean }
  | { type: 'unqueued'; ticket: string }
  | { type: 'run.closing'; reason: Ending['reason'] }
  | { type: 'restored'; openRun: OpenRun; queues: Queues }
  | { type: 'abort' | 'stop' | 'release' | 'failed' };

const HALTING: readonly Ending['reason'][] = ['aborted', 'error', 'stopped', 'limit'];

/** After such an ending, the input that was already waiting is parked: it wakes nothing, and goes before the next prompt. */
export const parksInput = (reason: Ending['reason']): boolean => HALTING.includes(reason);

/**
 * The moment at which it is parked. For an abort that is the abort itself, since what is queued after it is meant for
 * the next run. Whoever reads a log asks this too, so that the rule of waking is the same in every process.
 */
export const parksInputNow = (event: AgentChartEvent): boolean =>
  event.type === 'abort' || (event.type === 'run.closing' && event.reason !== 'aborted' && parksInput(event.reason));

const onRestored = { restored: { target: 'restoring', actions: 'restoreQueues' } } as const;

export const agentMachine = setup({
  types: { input: {} as { policy: Policy }, context: {} as AgentChartContext, events: {} as AgentChartEvent },
  actors: { run: quickRunMachine },
  guards: {
    hasWakingInput: ({ context }) => context.waking.length > 0,
    wasHalted: ({ event }) => parksInputNow(event),
    wasReleased: (_, ending: Ending) => ending.reason === 'suspended',
    runWasInterrupted: ({ event }) => event.type === 'restored' && event.openRun === 'interrupted',
    runIsElsewhere: ({ event }) => event.type === 'restored' && event.openRun === 'elsewhere',
  },
  actions: {
    enqueue: assign(({ context, event }) => {
      assertEvent(event, 'queued');
      const { queue, ticket, wake } = event;
      const waking = wake ? withTicket(context.waking, ticket) : context.waking;
      return { [queue]: withTicket(context[queue], ticket), waking };
    }),
    dequeue: assign(({ context: { steering, followUp, waking }, event }) => {
      assertEvent(event, 'unqueued');
      const { ticket } = event;
      return {
        steering: withoutTicket(steering, ticket),
        followUp: withoutTicket(followUp, ticket),
        waking: withoutTicket(waking, ticket),
      };
    }),
    parkInput: assign({ waking: [] }),
    restoreQueues: assign(({ event }) => (event.type === 'restored' ? event.queues : {})),
    passToRun: forwardTo('run'),
  },
}).createMachine({
  id: 'agent',
  context: ({ input: { policy } }) => ({ policy, steering: [], followUp: [], waking: [] }),
  initial: 'idle',
  on: { queued: { actions: 'enqueue' }, unqueued: { actions: 'dequeue' } },
  states: {
    idle: {
      description: 'Wait for a prompt, or for input that wakes the agent.',
      always: { guard: 'hasWakingInput', target: 'running' },
      on: { run: 'running', ...onRestored },
    },
    running: {
      description: 'One run is open.',
      invoke: {
        id: 'run',
        src: 'run',
        input: ({ context: { policy }, event }) => {
          const { type: _, ...asked } = event.type === 'run' ? event : ({ type: 'woken', owed: 'nothing' } as const);
          return { policy, ...asked, hasAgent: true };
        },
        onDone: [
          { guard: { type: 'wasReleased', params: ({ event }) => event.output }, target: 'interrupted' },
          { target: 'idle' },
        ],
      },
      on: {
        abort: { actions: ['parkInput', 'passToRun'] },
        stop: { actions: 'passToRun' },
        release: { actions: 'passToRun' },
        failed: { actions: 'passToRun' },
        'call.*': { actions: 'passToRun' },
        'run.closing': { guard: 'wasHalted', actions: 'parkInput' },
      },
    },
    restoring: {
      description: 'See what a stored conversation was doing.',
      always: [
        { guard: 'runWasInterrupted', target: 'interrupted' },
        { guard: 'runIsElsewhere', target: 'running-elsewhere' },
        { target: 'idle' },
      ],
    },
    interrupted: {
      description: 'A run is open and no process drives it. continue() or a decision resumes it.',
      on: { run: 'running', ...onRestored },
    },
    'running-elsewhere': {
      description: 'Another process holds the run. Input from here reaches it through the store.',
      on: onRestored,
    },
  },
});
