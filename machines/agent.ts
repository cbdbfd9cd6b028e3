// One agent: it owns both queues, and has one run at most.

import { assertEvent, assign, forwardTo, setup } from 'xstate';
import type { Ending, Owed, Policy, Queue, ResumePoint } from './run-context.ts';
import { runMachine } from './run.ts';
import type { CallEvent } from './tool.ts';

/** Ticket ids, oldest first. */
export interface Queues extends Record<Queue, readonly string[]> {
  /** The tickets that would start a run on an idle agent. */
  waking: readonly string[];
}

export interface AgentChartContext extends Queues {
  policy: Policy;
}

export type AgentChartEvent =
  | CallEvent
  | { type: 'run'; owed: Owed; wantsOutput?: boolean; resume?: ResumePoint }
  | { type: 'queued'; queue: Queue; ticket: string; wake: boolean }
  | { type: 'unqueued'; ticket: string }
  | { type: 'run.closing'; reason: Ending['reason'] }
  | { type: 'restored'; openRun: 'none' | 'interrupted' | 'elsewhere'; queues: Queues }
  | { type: 'abort' | 'stop' | 'release' | 'failed' };

const HALTING: readonly Ending['reason'][] = ['aborted', 'error', 'stopped', 'limit'];

/** After such an ending, the input that was already waiting wakes nothing. */
export const parksInput = (reason: Ending['reason']): boolean => HALTING.includes(reason);

function without(tickets: readonly string[], ticket: string): readonly string[] {
  const index = tickets.indexOf(ticket);
  return index < 0 ? tickets : tickets.toSpliced(index, 1);
}

const onRestored = { restored: { target: 'restoring', actions: 'restoreQueues' } } as const;

export const agentMachine = setup({
  types: { input: {} as { policy: Policy }, context: {} as AgentChartContext, events: {} as AgentChartEvent },
  actors: { run: runMachine },
  guards: {
    hasWakingInput: ({ context }) => context.waking.length > 0,
    // An abort parks the input itself, and what was queued after it may overtake the run's word of it.
    wasHalted: ({ event }) => event.type === 'run.closing' && parksInput(event.reason) && event.reason !== 'aborted',
    wasReleased: (_, ending: Ending) => ending.reason === 'suspended',
    runWasInterrupted: ({ event }) => event.type === 'restored' && event.openRun === 'interrupted',
    runIsElsewhere: ({ event }) => event.type === 'restored' && event.openRun === 'elsewhere',
  },
  actions: {
    enqueue: assign(({ context, event }) => {
      assertEvent(event, 'queued');
      const { queue, ticket, wake } = event;
      return { [queue]: context[queue].concat(ticket), waking: wake ? context.waking.concat(ticket) : context.waking };
    }),
    dequeue: assign(({ context: { steering, followUp, waking }, event }) => {
      assertEvent(event, 'unqueued');
      const { ticket } = event;
      return {
        steering: without(steering, ticket),
        followUp: without(followUp, ticket),
        waking: without(waking, ticket),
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
          const { owed, wantsOutput, resume } = event.type === 'run' ? event : ({ owed: 'nothing' } as const);
          return { policy, owed, wantsOutput, resume, hasAgent: true };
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
