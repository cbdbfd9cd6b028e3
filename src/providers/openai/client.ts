// The SDK's client, made to report the errors of compatible servers in both of its major versions.

import { OpenAI as Base, type APIError } from 'openai';
import { isObject } from '../../kernel/json.ts';

// The class's name goes into the User-Agent header.
export class OpenAI extends Base {
  /** Version 6 discards a body that has no `error` key, such as Mistral's, and the cause with it. */
  protected override makeStatusError(
    status: number,
    body: object,
    text: string | undefined,
    headers: Headers,
  ): APIError {
    return super.makeStatusError(status, isObject(body) && !body.error ? { error: body } : body, text, headers);
  }
}
