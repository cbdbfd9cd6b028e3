// What the run chart, the tool chart and their effects say to one another about a call.

/** Why a chart answers a call in the tool's place. */
export type Refusal =
  | 'cut'
  | 'toolChoice'
  | 'repeated'
  | 'afterAbandoned'
  | 'denied'
  | 'timeout'
  | 'unknown'
  | 'skipped'
  | 'aborted';

/**
 * What the run knows of a call. `blocked` is a running tool that waits for an approval of its own, `outside` a call that
 * waits for `respond()`, and `answering` one that needs no tool and no person any more to get its result.
 */
export type CallStatus =
  | 'checking'
  | 'held'
  | 'asking'
  | 'waiting'
  | 'ready'
  | 'running'
  | 'blocked'
  | 'outside'
  | 'answering'
  | 'done';

export interface CallOutcome {
  terminate: boolean;
  /** The call may still take effect, and is not safe to repeat. */
  abandoned: boolean;
}

/** How far a call had come when its run was interrupted. */
export type CallResumePoint =
  | { at: 'new' | 'approved' | 'denied' | 'started' | 'aborted' }
  | { at: 'asked'; deadline?: number }
  | ({ at: 'answered' } & CallOutcome);

/** News of a call that no effect was waiting for. It enters at the root and is passed down. */
export type CallEvent =
  /** `pending` counts the call's other approvals, and `until` is the first of their deadlines. */
  | { type: 'call.decided'; call: number; approved: boolean; pending: number; until?: number; edited?: true }
  /** From outside the run: `respond()`, the end of the time for that, and `abortCall()`. */
  | { type: 'call.responded' | 'call.expired' | 'call.aborted'; call: number }
  | { type: 'call.asked' | 'call.returned' | 'call.lost'; call: number };
