// The questions that the run chart asks. Each is a pure function of its context and the last event.

import type { CallStatus } from './calls.ts';
import { MAX_MEDIA_CUTS, type Limit, type RunContext, type RunEvent, type Spent } from './run-context.ts';

interface Facts {
  context: RunContext;
  event: RunEvent;
}

/** The only place where a counter meets its limit. */
export const isSpent = (context: RunContext, counter: keyof Spent, amount = context.spent[counter]): boolean =>
  amount >= (context.policy.limits[counter] ?? Infinity);

export const spentLimit = (context: RunContext): Limit | undefined =>
  (['repeatedCalls', 'tokens', 'turns'] as const).find((counter) => isSpent(context, counter));

export const isSequential = ({ policy, reply }: RunContext): boolean => policy.sequential || reply?.sequential === true;

const takesSlot = (status: CallStatus): boolean =>
  status === 'running' || status === 'blocked' || status === 'answering';

/** The calls that may start now, in the model's order. */
export function startable({ calls, policy }: RunContext): number[] {
  const ready: number[] = [];
  let free = policy.maxConcurrentTools ?? Infinity;
  if (!calls.includes('ready')) return ready;
  if (free < Infinity) free -= calls.filter(takesSlot).length;
  for (let call = calls.indexOf('ready'); call >= 0 && ready.length < free; call = calls.indexOf('ready', call + 1))
    ready.push(call);
  return ready;
}

const hasCallsLeft = ({ context: { calls, reply } }: Facts): boolean => calls.length < (reply?.calls ?? 0);
const isChecked = ({ context }: Facts): boolean => context.calls.at(-1) !== 'checking';
const isUndecided = ({ context: { calls } }: Facts): boolean =>
  calls.includes('held') || calls.includes('asking') || calls.includes('waiting');
const isBlocked = ({ context }: Facts): boolean =>
  context.calls.includes('blocked') && !context.calls.includes('running') && startable(context).length === 0;
const onlyWaits = ({ context: { calls } }: Facts): boolean => !calls.includes('asking') && !calls.includes('answering');
const onlyAwaitsResults = ({ context: { calls } }: Facts): boolean =>
  calls.includes('outside') && calls.every((status) => status === 'outside' || status === 'done');

const hasSteering = ({ event }: Facts): boolean => event.type === 'peeked' && event.steering.length > 0;
const hasFollowUp = ({ event }: Facts): boolean => event.type === 'peeked' && event.followUp.length > 0;

const failure = ({ event }: Facts) => (event.type === 'attempt.failed' ? event : undefined);

const canShrink = (facts: Facts): boolean =>
  failure(facts)?.code === 'context_overflow' && !isSpent(facts.context, 'overflows');
const canDropThinking = (facts: Facts): boolean =>
  failure(facts)?.code === 'thinking_rejected' && !facts.context.dropThinking;
const canCutMedia = (facts: Facts): boolean =>
  failure(facts)?.code === 'media_rejected' && (facts.context.mediaCut?.count ?? 0) < MAX_MEDIA_CUTS;
const canRetry = (facts: Facts): boolean =>
  failure(facts)?.retryable === true &&
  (failure(facts)?.retryAfterMs ?? 0) <= facts.context.policy.maxDelayMs &&
  !isSpent(facts.context, 'attempts', facts.context.spent.attempts + 1);
const canFallBack = (facts: Facts): boolean =>
  failure(facts)?.retryable === true && facts.context.policy.hasFallback && !facts.context.fallback;

export const runGuards = {
  resumesReply: ({ context }: Facts): boolean => context.reply !== undefined,

  nextTurnWouldPassLimit: (facts: Facts): boolean =>
    (hasSteering(facts) || facts.context.owed !== 'nothing') && spentLimit(facts.context) !== undefined,
  followUpWouldPassLimit: (facts: Facts): boolean => hasFollowUp(facts) && spentLimit(facts.context) !== undefined,
  wasPaused: ({ context }: Facts): boolean => context.owed === 'rest',
  owesReply: ({ context }: Facts): boolean => context.owed === 'reply',
  hasSteering,
  hasFollowUp,
  tookInput: ({ event }: Facts): boolean => event.type === 'admitted' && event.count > 0,

  tooManyCalls: (facts: Facts): boolean => failure(facts)?.code === 'too_many_calls',
  retryWouldPassLimit: (facts: Facts): boolean =>
    isSpent(facts.context, 'tokens', failure(facts)?.tokens) &&
    [canShrink, canDropThinking, canCutMedia, canRetry, canFallBack].some((guard) => guard(facts)),
  canShrink,
  canDropThinking,
  canCutMedia,
  canRetry,
  canFallBack,
  mustWait: ({ context }: Facts): boolean => context.delayMs > 0,

  onlyCompacts: ({ context }: Facts): boolean => context.compactOnly === true,
  hasOverflowedSinceSummary: ({ context: { policy, spent, compactedAt = 0 } }: Facts): boolean =>
    policy.compacts === true && spent.overflows > compactedAt,
  summaryCanWait: ({ event }: Facts): boolean => event.type === 'compaction.failed' && event.canWait,

  wasBlocked: ({ context }: Facts): boolean => context.reply?.blocked === true,
  wasRefused: ({ context }: Facts): boolean => context.reply?.stopReason === 'refusal',
  isIncomplete: ({ context: { reply } }: Facts): boolean =>
    reply?.stopReason === 'unknown' || (reply?.stopReason === 'length' && reply.calls === 0),
  hasCallsLeft,
  canCheckNext: (facts: Facts): boolean => isChecked(facts) && hasCallsLeft(facts) && !isSequential(facts.context),
  needsApproval: (facts: Facts): boolean => isChecked(facts) && isUndecided(facts),
  isChecked,
  allDecided: (facts: Facts): boolean => !isUndecided(facts) && !isBlocked(facts),
  onlyAPersonCanHelp: (facts: Facts): boolean => !facts.context.policy.hasApprover && onlyWaits(facts),
  isAsking: (facts: Facts): boolean => !onlyWaits(facts),
  canStart: ({ context }: Facts): boolean => startable(context).length > 0,
  allAnswered: ({ context }: Facts): boolean => context.calls.findLast((status) => status !== 'done') === undefined,
  isBlocked,
  onlyAwaitsResults,
  waitIsOver: (facts: Facts): boolean => !onlyAwaitsResults(facts),

  stopWasCalled: ({ context }: Facts): boolean => context.stopRequested,
  hookSaysStop: ({ event }: Facts): boolean => event.type === 'turn.ended' && event.shouldStop,
  workflowEnded: ({ event }: Facts): boolean => event.type === 'turn.ended' && event.workflowEnded === true,
  cutTooOften: ({ context }: Facts): boolean => isSpent(context, 'cuts'),

  wasAborted: ({ context }: Facts): boolean => context.abortRequested,

  wantsOutput: ({ context }: Facts): boolean => context.wantsOutput === true,
  isValid: ({ event }: Facts): boolean => event.type === 'output.checked' && event.valid,
  outOfCorrections: ({ context }: Facts): boolean => isSpent(context, 'corrections'),
  correctionWouldPassLimit: ({ context }: Facts): boolean => spentLimit(context) !== undefined,
};
