// What a failure looks like on the wire.

import { describe } from '../kernel/errors.ts';
import { RunError } from '../kernel/records/result.ts';
import { ConversationError } from '../kernel/handle/errors.ts';

/** The first five are JSON-RPC's own. */
export const CODES = {
  parseError: -32_700,
  invalidRequest: -32_600,
  methodNotFound: -32_601,
  invalidParams: -32_602,
  internalError: -32_603,
  runFailed: -32_000,
  refused: -32_001,
} as const;

export interface ErrorObject {
  code: number;
  message: string;
  data?: object;
}

/** A fault in a message itself, before any verb is called. */
export class ProtocolError extends Error {
  readonly code: number;

  constructor(code: keyof typeof CODES, message: string) {
    super(message);
    this.code = CODES[code];
  }
}

/** An error's `cause` is never sent: a provider's may hold the request, with its key. */
export function toErrorObject(error: unknown): ErrorObject {
  const message = describe(error);
  if (error instanceof ProtocolError) return { code: error.code, message };
  if (error instanceof RunError)
    return { code: CODES.runFailed, message, data: { code: error.code, result: error.result } };
  if (error instanceof ConversationError) return { code: CODES.refused, message, data: { code: error.code } };
  // These two are what the verbs throw for arguments that they cannot use.
  const isBadArgument = error instanceof TypeError || error instanceof RangeError;
  return { code: isBadArgument ? CODES.invalidParams : CODES.internalError, message };
}
