// What the run chart remembers and hears. Counters, positions and statuses only: never a message or an argument.

import type { CallEvent, CallOutcome, CallResumePoint, CallStatus } from './calls.ts';

/** Every way round the loop spends from one of these. */
export interface Spent {
  turns: number;
  tokens: number;
  /** The most times that one identical call was asked for again. */
  repeatedCalls: number;
  /** Failed attempts at this turn's reply. */
  attempts: number;
  /** Times that this turn's request was shrunk. */
  overflows: number;
  /** Replies in a row that the token limit cut. */
  cuts: number;
  corrections: number;
}

/** The options that the charts read, as JSON. What is absent is unlimited. */
export interface Policy {
  limits: Partial<Spent>;
  sequential: boolean;
  maxConcurrentTools?: number;
  takeAll: Record<Queue, boolean>;
  baseDelayMs: number;
  maxDelayMs: number;
  hasFallback: boolean;
  /** Summaries are written. */
  compacts?: boolean;
  /** Calls are counted as they start, so their starts must be committed in the model's order. */
  hasWorkflow?: boolean;
  /** Approvals are answered in process, so the run never suspends. */
  hasApprover: boolean;
  approvalMs?: number;
  graceMs?: number;
}

/** What a provider refused about a request's images and files: their number or total size, one of them, or their type. */
export type MediaFault = 'amount' | 'item' | 'type';

/** How often one request is sent again with other images and files left out. */
export const MAX_MEDIA_CUTS = 6;

export type Queue = 'steering' | 'followUp';
export type Limit = 'turns' | 'tokens' | 'repeatedCalls' | 'callsPerReply';

/** `shouldStopAfterTurn`, `stop()`, or the workflow's final state. */
export type StopCause = 'hook' | 'stop' | 'workflow';

export interface Ending {
  reason:
    | 'completed'
    | 'terminated'
    | 'stopped'
    | 'limit'
    | 'truncated'
    | 'refused'
    | 'aborted'
    | 'suspended'
    | 'error';
  limit?: Limit;
  stoppedBy?: StopCause;
}

export interface ReplyFacts {
  stopReason: 'stop' | 'toolUse' | 'paused' | 'length' | 'refusal' | 'unknown';
  calls: number;
  /** `afterReply` did not let it through. */
  blocked?: boolean;
  /** It was asked for with `toolChoice: 'none'`, which not every server enforces. */
  areCallsForbidden?: boolean;
  /** One of the calls names a sequential tool. */
  sequential: boolean;
  /** For each call, how often the run had asked for it before. Only counted under a limit. */
  repeats?: readonly number[];
}

export interface ResumePoint {
  spent: Spent;
  /** The reply of a turn that had not ended. */
  reply?: ReplyFacts;
  calls: readonly CallResumePoint[];
  /** A turn had begun, and had no reply yet. */
  awaitsReply: boolean;
  fallback: boolean;
  compactOnly?: boolean;
}

/** What the model still has to send: nothing, a reply, or the rest of one that the provider paused. */
export type Owed = 'nothing' | 'reply' | 'rest';

export interface RunInput {
  policy: Policy;
  owed: Owed;
  /** The final answer must fit a schema. */
  wantsOutput?: boolean;
  /** The run writes a summary, and asks the model nothing else. */
  compactOnly?: boolean;
  resume?: ResumePoint;
  /** An agent chart is the parent. */
  hasAgent?: boolean;
}

export interface RunContext extends RunInput {
  spent: Spent;
  stopRequested: boolean;
  abortRequested: boolean;
  fallback: boolean;
  dropThinking: boolean;
  /** How often this turn's images and files were refused, and why the last time. */
  mediaCut?: { count: number; fault: MediaFault };
  /** `spent.overflows` when this turn's request was last compacted for this model, if it has been. */
  compactedAt?: number;
  delayMs: number;
  tickets: readonly string[];
  /** This turn's reply, and the status of each of its calls that has begun. */
  reply?: ReplyFacts;
  calls: readonly CallStatus[];
  /** `terminate` if all of the batch's results have it, `abandoned` if any has. */
  outcome: CallOutcome;
  ending: Ending;
}

/** Token counts in events are the run's total so far. */
export type RunEvent =
  | CallEvent
  | { type: 'abort' | 'stop' | 'release' | 'failed' }
  | { type: 'peeked'; steering: readonly string[]; followUp: readonly string[] }
  | { type: 'admitted'; count: number }
  | { type: 'replied'; reply: ReplyFacts }
  | {
      type: 'attempt.failed';
      code: string;
      retryable: boolean;
      retryAfterMs?: number;
      mediaFault?: MediaFault;
      jitter: number;
      tokens: number;
    }
  | { type: 'status'; call: number; status: CallStatus }
  | { type: `xstate.done.actor.${string}`; actorId: string; output: CallOutcome }
  | { type: 'turn.ended'; shouldStop: boolean; workflowEnded?: boolean; tokens: number }
  | { type: 'context.full' | 'compacted' }
  | { type: 'compaction.failed'; canWait: boolean }
  | { type: 'output.checked'; valid: boolean }
  | { type: 'begun' | 'model.changed' | 'retry.noted' | 'delivered' | 'corrected' | 'settled' | 'wound-down' | 'ended' }
  | { type: 'backoff.elapsed' | 'grace.elapsed' };

export const NOTHING_SPENT: Spent = {
  turns: 0,
  tokens: 0,
  repeatedCalls: 0,
  attempts: 0,
  overflows: 0,
  cuts: 0,
  corrections: 0,
};

export const NO_OUTCOME: CallOutcome = { terminate: false, abandoned: false };

export const initialRunContext = (input: RunInput): RunContext => ({
  ...input,
  compactOnly: input.compactOnly ?? input.resume?.compactOnly,
  spent: input.resume?.spent ?? NOTHING_SPENT,
  owed: input.resume?.awaitsReply && input.owed === 'nothing' ? 'reply' : input.owed,
  stopRequested: false,
  abortRequested: false,
  fallback: input.resume?.fallback ?? false,
  dropThinking: false,
  delayMs: 0,
  tickets: [],
  reply: input.resume?.reply,
  calls: [],
  outcome: NO_OUTCOME,
  ending: { reason: 'completed' },
});
