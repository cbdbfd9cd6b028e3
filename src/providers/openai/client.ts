// The SDK's client, made to report the errors of compatible servers in each of its major versions.

import { OpenAI as Base, type APIError } from 'openai';
import { isObject } from '../../kernel/json.ts';

/** The SDK keeps only a body's `error`. Mistral's and Gemini's have none, and others give a wait beside it. */
function allUnderError(body: object): object {
  const { error, ...beside } = body as { error?: unknown; message?: unknown };
  if (!error) return { error: body };
  if (isObject(error)) return { error: { ...beside, ...error } };
  // Some servers give only the status's name as the error, and the cause as a message beside it.
  const texts = [error, beside.message].filter((text) => typeof text === 'string');
  return { error: { ...beside, message: texts.length > 0 ? texts.join(': ') : error } };
}

// The class's name goes into the User-Agent header.
export class OpenAI extends Base {
  protected override makeStatusError(
    status: number,
    body: object,
    text: string | undefined,
    headers: Headers,
  ): APIError {
    return super.makeStatusError(status, body && allUnderError(body), text, headers);
  }
}
