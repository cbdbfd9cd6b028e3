// One run: from a prompt until the agent stops. This chart is the loop.

import { withKnownPaths } from './known-paths.ts';
import { initialRunContext, type Ending, type Queue, type StopCause } from './run-context.ts';
import { runSetup } from './run-setup.ts';

const take = (queue: Queue) => ({ target: 'admitting', actions: { type: 'choose', params: { queue } } }) as const;
const as = (reason: Ending['reason'], limit?: Ending['limit']) =>
  ({ type: 'endAs', params: limit ? { reason, limit } : { reason } }) as const;
const stoppedBy = (cause: StopCause) => ({ type: 'endAs', params: { reason: 'stopped', stoppedBy: cause } }) as const;

export const runMachine = runSetup.createMachine({
  id: 'run',
  context: ({ input }) => initialRunContext(input),
  output: ({ context }) => context.ending,
  initial: 'starting',
  on: {
    abort: { target: '.aborting', actions: [as('aborted'), 'noteAbort'] },
    failed: { target: '.aborting', actions: as('error') },
    release: { target: '.released', actions: as('suspended') },
    stop: { actions: 'noteStop' },
    status: { actions: 'noteStatus' },
    'xstate.done.actor.*': { actions: 'noteOutcome' },
    'call.*': { actions: 'passToCall' },
  },
  states: {
    starting: {
      description: 'Commit the prompt, or pick up an interrupted run.',
      entry: 'begin',
      on: {
        begun: [
          { guard: 'onlyCompacts', target: 'compacting' },
          { guard: 'resumesReply', target: 'replied' },
          { target: 'steering-drain' },
        ],
      },
    },

    'steering-drain': {
      description: 'Let in what the user said while the last turn ran.',
      entry: 'peek',
      on: {
        peeked: [
          { guard: 'nextTurnWouldPassLimit', target: 'closing', actions: 'noteLimit' },
          // A paused reply has to go back with nothing after it.
          { guard: 'wasPaused', target: 'streaming' },
          { guard: 'hasSteering', ...take('steering') },
          { guard: 'owesReply', target: 'streaming' },
          { target: 'follow-up-check' },
        ],
      },
    },

    admitting: {
      description: 'Move queued input into the history, unless it was cancelled meanwhile.',
      entry: 'admit',
      exit: 'forgetTickets',
      on: { admitted: [{ guard: 'tookInput', target: 'streaming' }, { target: 'steering-drain' }] },
    },

    streaming: {
      description: "Make one attempt at the model's reply.",
      entry: 'request',
      on: {
        replied: { target: 'replied', actions: 'noteReply' },
        'context.full': 'compacting',
        // The fallback stands in for the model that failed, and not for one that has taken its place since.
        'model.changed': { target: 'streaming', reenter: true, actions: 'leaveFallback' },
        'attempt.failed': [
          { guard: 'tooManyCalls', target: 'closing', actions: as('limit', 'callsPerReply') },
          { guard: 'retryWouldPassLimit', target: 'closing', actions: as('limit', 'tokens') },
          { guard: 'canShrink', target: 'retrying', actions: 'shrink' },
          { guard: 'canDropThinking', target: 'retrying', actions: 'dropThinking' },
          { guard: 'canCutMedia', target: 'retrying', actions: 'cutMedia' },
          { guard: 'canRetry', target: 'retrying', actions: 'backOff' },
          { guard: 'canFallBack', target: 'retrying', actions: 'fallBack' },
          { target: 'closing', actions: as('error') },
        ],
      },
    },

    retrying: {
      description: 'Drop the failed attempt and wait before the next.',
      entry: 'announceRetry',
      exit: ['stopBackoff', 'forgetDelay'],
      on: {
        'retry.noted': [
          { guard: 'mustWait', actions: 'startBackoff' },
          { guard: 'hasOverflowedSinceSummary', target: 'compacting' },
          { target: 'streaming' },
        ],
        'backoff.elapsed': 'streaming',
      },
    },

    compacting: {
      description: 'Have a summary written in place of old turns.',
      entry: ['noteCompaction', 'compact'],
      on: {
        compacted: [{ guard: 'onlyCompacts', target: 'closing' }, { target: 'streaming' }],
        'compaction.failed': [
          // The request meets the same outage, and has its retries and its fallback.
          { guard: 'summaryCanWait', target: 'streaming' },
          { target: 'closing', actions: as('error') },
        ],
      },
    },

    replied: {
      description: 'See what the reply asks for.',
      always: [
        { guard: 'wasBlocked', target: 'closing', actions: as('refused') },
        { guard: 'wasRefused', target: 'closing', actions: as('refused') },
        { guard: 'isIncomplete', target: 'closing', actions: as('truncated') },
        { guard: 'hasCallsLeft', target: 'tool-preflight' },
        { target: 'turn-end' },
      ],
    },

    'tool-preflight': {
      description: "Check one call at a time, in the model's order. A sequential batch checks only the next.",
      entry: ['addCall', 'spawnCall'],
      always: [
        { guard: 'canCheckNext', actions: ['addCall', 'spawnCall'] },
        { guard: 'needsApproval', target: 'awaiting-approval' },
        { guard: 'isChecked', target: 'tool-batch' },
      ],
    },

    'awaiting-approval': {
      description: 'Nothing starts until every approval is answered.',
      entry: 'askTogether',
      always: { guard: 'allDecided', target: 'tool-batch' },
      initial: 'asking',
      states: {
        asking: {
          description: 'Send the requests, and take the decisions.',
          always: { guard: 'onlyAPersonCanHelp', target: 'settling' },
        },
        settling: {
          description: 'A listener may still answer.',
          entry: 'settle',
          always: { guard: 'isAsking', target: 'asking' },
          on: { settled: 'suspended' },
        },
        suspended: {
          description: 'The caller gets control back. A decision resumes the run.',
          tags: 'suspended',
          entry: 'suspend',
          always: { guard: 'isAsking', target: 'asking' },
        },
      },
    },

    'tool-batch': {
      description: 'Run the allowed calls together.',
      always: [
        { guard: 'canStart', actions: 'startCalls' },
        { guard: 'allAnswered', target: 'tool-results' },
        { guard: 'isBlocked', target: 'awaiting-approval' },
        { guard: 'onlyAwaitsResults', target: 'awaiting-result' },
      ],
    },

    'awaiting-result': {
      description: 'All that is left of the batch waits for respond().',
      always: { guard: 'waitIsOver', target: 'tool-batch' },
      initial: 'settling',
      states: {
        settling: { description: 'A listener may still respond.', entry: 'settle', on: { settled: 'suspended' } },
        suspended: {
          description: 'The caller gets control back. A result resumes the run.',
          tags: 'suspended',
          entry: 'suspend',
        },
      },
    },

    'tool-results': {
      description: "Add the results to the history, in the model's order.",
      entry: 'deliver',
      on: { delivered: [{ guard: 'hasCallsLeft', target: 'tool-preflight' }, { target: 'turn-end' }] },
    },

    'turn-end': {
      description: 'Ask shouldStopAfterTurn, and honour stop() and a workflow that has ended.',
      entry: ['stopCalls', 'endTurn'],
      on: {
        'turn.ended': [
          { guard: 'stopWasCalled', target: 'closing', actions: stoppedBy('stop') },
          { guard: 'hookSaysStop', target: 'closing', actions: stoppedBy('hook') },
          { guard: 'workflowEnded', target: 'closing', actions: stoppedBy('workflow') },
          { guard: 'cutTooOften', target: 'closing', actions: as('truncated') },
          { target: 'steering-drain', actions: 'noteTurn' },
        ],
      },
    },

    'follow-up-check': {
      description: 'Nothing else continues the run. Is there a follow-up?',
      entry: 'peek',
      on: {
        peeked: [
          { guard: 'hasSteering', target: 'steering-drain' },
          { guard: 'followUpWouldPassLimit', target: 'closing', actions: 'noteLimit' },
          { guard: 'hasFollowUp', ...take('followUp') },
          { guard: 'wantsOutput', target: 'output-check' },
          { target: 'closing' },
        ],
      },
    },

    'output-check': {
      description: 'Validate the final answer, and ask for a correction if it does not fit.',
      entry: 'checkOutput',
      on: {
        'output.checked': [
          { guard: 'isValid', target: 'closing' },
          { guard: 'outOfCorrections', target: 'closing', actions: as('error') },
          { guard: 'correctionWouldPassLimit', target: 'closing', actions: 'noteLimit' },
          { actions: 'correct' },
        ],
        corrected: { target: 'steering-drain', actions: 'noteCorrection' },
      },
    },

    closing: {
      description: 'The run is over. Input from now on belongs to the next.',
      entry: 'tellAgent',
      always: 'ending',
    },

    aborting: {
      description: 'Signal everything in flight, and give it the grace period to finish.',
      entry: ['cancel', 'tellAgent', 'abortCalls', 'startGrace', 'windDown', 'forgetTurn'],
      on: {
        'wound-down': 'ending', // After an error, listeners keep all the time they need.
        'grace.elapsed': [{ guard: 'wasAborted', target: 'ending', actions: 'abandon' }, { target: 'ending' }],
        abort: { actions: 'noteAbort' },
        failed: {},
      },
    },

    ending: {
      description: 'Answer the open calls, close the turn, and wait for the listeners.',
      entry: ['end', 'forgetTurn'],
      on: {
        ended: 'done',
        abort: { actions: ['noteAbort', 'startGrace'] },
        'grace.elapsed': { guard: 'wasAborted', actions: 'abandon' },
        failed: {},
        release: {},
      },
    },

    done: { type: 'final', description: 'The result is ready.' },
    released: { type: 'final', description: 'Let go with its calls open, to be resumed elsewhere.', entry: 'release' },
  },
});

/** The same chart, as the Agent and `runLoop` run it. */
export const quickRunMachine = withKnownPaths(runMachine);
