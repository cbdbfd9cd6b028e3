// Why a handle refuses a verb.

import type { Status } from './state.ts';

export type ConversationErrorCode =
  /** A run is open, here or in another process. */
  | 'busy'
  /** The conversation has been deleted, or was never created. */
  | 'deleted'
  /** This handle has been closed. */
  | 'closed'
  /** No message has that id. */
  | 'unknown_message'
  /** The history cannot end there, because a tool call would lose its result. */
  | 'splits_call'
  /** No message awaits a reply. */
  | 'nothing_to_do'
  /** The id is that of another conversation, or of a message that no run answers. */
  | 'id_taken'
  /** The arguments given to `approve` did not pass the schema, `beforeToolCall` or the workflow. */
  | 'edit_refused'
  /** The value given to `respond` does not fit the tool's `resultSchema`. */
  | 'invalid_result'
  /** The conversation was started with another `context`. */
  | 'wrong_context'
  /** The store has failed, or not answered, for as long as it is waited for. */
  | 'store_unavailable'
  /** The log is damaged, or was written by a newer loopchart. */
  | 'unreadable';

export class ConversationError extends Error {
  override readonly name: string = 'ConversationError';
  readonly code: ConversationErrorCode;

  constructor(code: ConversationErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

const WAITS: Partial<Record<Status, string>> = {
  'awaiting-approval': ' This run waits for approve(), deny() or abort().',
  'awaiting-result': ' This run waits for respond(), abortCall() or abort().',
};

export function busyError(verb: string, status?: Status): ConversationError {
  const instead = verb === 'fork' ? 'Name a message with { before }' : 'Add input with steer() or followUp()';
  const advice = `${instead}, or await waitForIdle() first.`;
  const wait = (status && WAITS[status]) ?? '';
  return new ConversationError('busy', `${verb}() cannot be called during a run. ${advice}${wait}`);
}

/** A write that was given up while the store could not say whether it had arrived. */
export class WriteInDoubt extends ConversationError {}

export const mayBeStored = (error: unknown): error is WriteInDoubt => error instanceof WriteInDoubt;
