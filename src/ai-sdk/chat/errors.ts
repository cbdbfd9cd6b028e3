// Why a request is refused, as a status and a code that a browser may see.

import { ConversationError, type ConversationErrorCode } from '../../kernel/handle/errors.ts';

/** The handle's own messages are for the programmer, and can name a store's address. These are for the browser. */
const REFUSALS = {
  bad_request: [400, 'The request cannot be read.'],
  forbidden: [403, 'You may not open this conversation.'],
  not_found: [404, 'There is no such route.'],
  unknown_message: [404, 'The conversation has no such message. Load it again.'],
  method_not_allowed: [405, 'This route does not take that method.'],
  busy: [409, 'A reply is still under way. Wait for it, or stop it first.'],
  id_taken: [409, 'Another message has that id. Load the conversation again.'],
  nothing_to_do: [409, 'No message awaits a reply.'],
  splits_call: [409, 'The conversation cannot go back to there.'],
  deleted: [410, 'This conversation has been deleted, or was never started.'],
  too_large: [413, 'The request is too large.'],
  not_json: [415, 'Send the request as application/json.'],
  invalid_result: [422, "The result does not fit the tool's schema."],
  queue_full: [429, 'Too many messages are waiting. Send this one when they have been answered.'],
  internal: [500, 'The server failed.'],
  unavailable: [503, 'The conversation cannot be reached now. Try again.'],
} as const;

export type ChatErrorCode = keyof typeof REFUSALS;

const CODES_OF_HANDLE: Record<ConversationErrorCode, ChatErrorCode> = {
  busy: 'busy',
  deleted: 'deleted',
  closed: 'unavailable',
  unknown_message: 'unknown_message',
  splits_call: 'splits_call',
  nothing_to_do: 'nothing_to_do',
  id_taken: 'id_taken',
  wrong_context: 'forbidden',
  store_unavailable: 'unavailable',
  unreadable: 'internal',
  edit_refused: 'bad_request',
  invalid_result: 'invalid_result',
};

/** Its message is sent to the browser. */
export class Refusal extends Error {
  readonly code: ChatErrorCode;
  readonly status: number;
  readonly headers: Record<string, string>;

  constructor(code: ChatErrorCode, message?: string, headers: Record<string, string> = {}) {
    const [status, usualMessage] = REFUSALS[code];
    super(message ?? usualMessage);
    this.code = code;
    this.status = status;
    this.headers = headers;
  }
}

export const hasCode = (error: unknown, code: ConversationErrorCode): boolean =>
  error instanceof ConversationError && error.code === code;

export function refusalFor(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  return new Refusal(error instanceof ConversationError ? CODES_OF_HANDLE[error.code] : 'internal');
}

/** For a verb that checks what the browser sent, and throws a TypeError that says what is wrong with it. */
export function refuseBadInput(error: unknown): never {
  throw error instanceof TypeError ? new Refusal('bad_request', error.message) : error;
}
