// The SDK's client, made to report the errors of compatible servers in each of its major versions.

import { OpenAI as Base, type APIError } from 'openai';

// The class's name goes into the User-Agent header.
export class OpenAI extends Base {
  /** Before version 7, the SDK discards a body that has no `error` key, such as Mistral's or Gemini's list, and the cause with it. */
  protected override makeStatusError(
    status: number,
    body: object,
    text: string | undefined,
    headers: Headers,
  ): APIError {
    return super.makeStatusError(
      status,
      body && !(body as { error?: unknown }).error ? { error: body } : body,
      text,
      headers,
    );
  }
}
