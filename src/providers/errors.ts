// Turns whatever went wrong into a ModelError. Codes and status decide; wording only tells one refusal from another.

import { causesOf, describeWithCauses } from '../kernel/errors.ts';
import { isObject } from '../kernel/json.ts';
import { isMedia } from '../kernel/messages/media.ts';
import type { Message } from '../kernel/messages/messages.ts';
import { ModelError, type ModelErrorCode, type ModelErrorOptions } from '../kernel/model/model.ts';
import { STATUSES, STREAM_CODES, WAITS, WORDINGS, type Wording } from './wordings.ts';

/** Sending the same request again cannot mend these, whatever a header says. */
const FINAL: readonly ModelErrorCode[] = ['quota', 'context_overflow', 'thinking_rejected', 'content_filter'];
const MESSAGE_CHARS = 2_000;

/** What a server said. */
interface Answer {
  status: number | undefined;
  /** The error's `code` and `type`. */
  codes: string;
  words: string;
}

/** An error that the server reported. Its answer is private, since it may quote a key. */
export class ServerError extends ModelError {
  readonly #answer: Answer;

  constructor(code: ModelErrorCode, message: string, options: ModelErrorOptions, answer: Answer) {
    super(code, message, options);
    this.#answer = answer;
  }

  get answer(): Answer {
    return this.#answer;
  }
}

function classify({ status, codes, words }: Answer, hasMedia: boolean): Wording {
  const broad = status
    ? (STATUSES[status] ?? (status >= 500 ? 'server_error' : 'invalid_request'))
    : STREAM_CODES.find(([, pattern]) => pattern.test(codes))?.[0];
  const fits = (row: Wording): boolean => {
    if (row.mediaFault && !hasMedia) return false;
    if (row.codes?.test(codes)) return true;
    const wordsCount = !broad || broad === 'invalid_request' || row.alsoUnder?.includes(broad);
    return Boolean(wordsCount && row.words?.some((pattern) => pattern.test(words)));
  };
  return WORDINGS.find(fits) ?? { code: broad ?? 'server_error' };
}

interface HttpFailure {
  status: number;
  headers: Headers | undefined;
  message: string;
  cause: unknown;
}

/** An error that the provider reported: an error event, or with `http` the body of a failed response. */
export function providerError(given: unknown, http?: HttpFailure): ModelError {
  // Gemini puts its error in a list.
  const body: unknown = Array.isArray(given) ? given[0] : given;
  const inner = isObject(body) ? (body.error ?? body) : body;
  const error = isObject(inner) ? inner : { message: inner };
  const json = JSON.stringify(inner) ?? '';
  const codes = [error.code, error.type, isObject(error.details) && error.details.error_code];
  const status = http?.status ?? [error.status_code, error.code].map(Number).find((code) => code >= 400 && code < 600);
  // The JSON is searched too, since gateways nest the words of the provider behind them.
  const words = [http?.message ?? '', json].map((text) => text.slice(0, 5 * MESSAGE_CHARS)).join(' ');
  const answer = { status, codes: codes.join(' ').toLowerCase(), words };
  const { code } = classify(answer, false);

  const message =
    http?.message ?? `The provider sent an error: ${typeof error.message === 'string' ? error.message : json}`;
  // A wait may also stand beside the error.
  const wait = isObject(body) ? waitIn(`${words} ${JSON.stringify({ ...body, error: undefined })}`) : waitIn(words);
  const shouldRetry = http?.headers?.get('x-should-retry');
  const isFinal = FINAL.includes(code);
  const options = {
    cause: http ? http.cause : inner,
    status,
    retryable: isFinal || !/^(true|false)$/.test(shouldRetry ?? '') ? undefined : shouldRetry === 'true',
    retryAfterMs: (http?.headers && retryAfterMs(http.headers)) ?? (isFinal ? undefined : wait),
  };
  return new ServerError(code, message, options, answer);
}

/** The error as it reads once it is known what the request held. */
export function inViewOfMedia(error: ServerError, messages: readonly Message[]): ModelError {
  let mediaChars = 0;
  let textChars = 0;
  for (const message of messages) {
    if (message.role === 'assistant') continue;
    for (const block of message.content) {
      const { length } = block.type === 'text' ? block.text : block.data;
      if (isMedia(block)) mediaChars += length;
      else textChars += length;
    }
  }
  if (mediaChars === 0) return error;
  const { status, cause, answer } = error;
  // A body can be too large in bytes long before it is in tokens, and a summary would then not be written.
  const isTooLarge =
    error.code === 'context_overflow' && (status === 413 || /request_too_large|payload size/.test(answer.words));
  const mediaFault = isTooLarge && mediaChars > textChars ? 'amount' : classify(answer, true).mediaFault;
  return mediaFault ? new ModelError('media_rejected', error.message, { status, cause, mediaFault }) : error;
}

function waitIn(words: string): number | undefined {
  const found = WAITS.map((pattern) => pattern.exec(words)?.groups).find(Boolean);
  const duration = `${found?.duration ?? ''}${found?.unit ?? ''}`;
  let ms = 0;
  for (const [, amount, unit = ''] of duration.toLowerCase().matchAll(/([\d.]+) ?([a-z]*)/g))
    ms += Number(amount) * (/^(ms|milli)/.test(unit) ? 1 : ({ h: 3_600_000, m: 60_000 }[unit.charAt(0)] ?? 1_000));
  return ms > 0 ? Math.ceil(ms) : undefined;
}

function retryAfterMs(headers: Headers): number | undefined {
  const after = headers.get('retry-after') ?? '';
  const waits = [Number(headers.get('retry-after-ms')), Number(after) * 1000];
  if (Number.isNaN(Number(after))) waits.push(Date.parse(after) - Date.now());
  return waits.find((wait) => wait > 0);
}

/** What an attempt threw. SDK errors are known by their fields, since a user's client may be of another SDK copy. */
export function requestError(cause: unknown, modelId: string, keyAdvice: string): ModelError {
  if (cause instanceof ModelError) return cause;
  const { status, headers, error, name } = Object(cause) as Partial<HttpFailure> & { error?: unknown; name?: string };
  if (typeof status === 'number') {
    const moved = status < 400 ? 'The server redirects. Put its new address in "baseURL".' : undefined;
    const advice = { 401: keyAdvice, 404: `Check the model id "${modelId}" and "baseURL".` }[status] ?? moved;
    const message = [(cause as Error).message, advice].filter(Boolean).join('\n');
    return providerError(error, { status, headers, message, cause });
  }
  const message = describeWithCauses(cause);
  if (name === 'CredentialsError') return new ModelError('authentication', `${message}\n${keyAdvice}`, { cause });
  // Both SDKs give their connection errors a `status` that is undefined.
  if (!isObject(cause) || !('status' in cause)) return new ModelError('model_error', message, { cause });
  return new ModelError(/timed out/i.test(message) ? 'timeout' : 'network', message, { cause });
}

export const badReply = (message: string, cause?: unknown): ModelError =>
  new ModelError('bad_reply', message, { cause });

/** Servers echo a key that they refuse, and fetch quotes a header that it refuses. A cause that holds one is dropped. */
export function withoutSecrets(error: ModelError, secrets: readonly string[]): ModelError {
  const shown = causesOf(error).flatMap((link) => {
    const { headers, error: body, message } = Object(link) as { headers?: unknown; error?: unknown; message?: string };
    const data = [link instanceof Error ? body : link, headers instanceof Headers && [...headers]];
    return [message, JSON.stringify(data)];
  });
  const leaked = secrets.filter((secret) => shown.some((text) => String(text).includes(secret)));
  if (!leaked.length && error.message.length <= MESSAGE_CHARS) return error;
  const message = leaked.reduce((text, secret) => text.replaceAll(secret, '[redacted]'), error.message);
  const { status, retryable, retryAfterMs: wait, mediaFault } = error;
  return new ModelError(error.code, message.slice(0, MESSAGE_CHARS).toWellFormed(), {
    ...(!leaked.length && { cause: error.cause }),
    status,
    retryable,
    retryAfterMs: wait,
    mediaFault,
  });
}
