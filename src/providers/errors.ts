// Turns whatever went wrong into a ModelError. Codes and status decide; wording only tells one bad request from another.

import { isObject } from '../kernel/json.ts';
import { ModelError, type ModelErrorCode } from '../kernel/model/model.ts';

type Rules = readonly (readonly [ModelErrorCode, RegExp])[];

/** Codes that say more than the status they come with. */
const EXACT_CODES: Rules = [
  ['quota', /insufficient_(quota|balance|credit)|billing|spend_limit|exceeded_current_quota/],
  ['context_overflow', /context_length_exceeded|request_too_large|exceed_context_size/],
  ['thinking_rejected', /invalid_encrypted_content|thinking_signature_invalid/],
  // Groq sends this with a 413 when a request is above what is left for the minute.
  ['rate_limit', /rate_limit_exceeded/],
  // Groq checks the model's arguments itself. Another sample will usually pass.
  ['bad_reply', /tool_use_failed/],
];

/** Codes that stand in for the status of an error inside a stream. */
const BROAD_CODES: Rules = [
  ['rate_limit', /rate_limit|too_many_requests/],
  ['overloaded', /overloaded|slow_down|unavailable/],
  ['timeout', /timeout/],
  ['authentication', /authentication|permission|invalid_api_key/],
  ['server_error', /api_error|server_error/],
  ['invalid_request', /invalid|not_found|bad_?request|image|policy|content_filter/],
];

/** Bad requests that have no code of their own. */
const WORDINGS: Rules = [
  ['thinking_rejected', /signature.{0,40}thinking|thought.signature|encrypted.content.{0,80}(verified|decrypted)/i],
  ['thinking_rejected', /thinking.{0,60}(cannot be modified|bound to a different)|invalid .data. in .redacted_think/i],
  ['thinking_rejected', /of type 'reasoning' was provided without|without its required 'reasoning' item|'rs_\w+' not/i],
  ['context_overflow', /(prompt|input) (is )?too long|exceeds? (the )?(available )?context (limit|size|window)/i],
  ['context_overflow', /maximum (context|prompt) length|reduce the length of the messages|too large for model with/i],
  ['context_overflow', /input token count.{0,40}exceeds the maximum|greater than the context length/i],
  ['authentication', /API_KEY_INVALID|API key not valid/],
  ['quota', /credit balance is too low|reached your specified (workspace )?API usage limits/i],
];

const STATUSES: Partial<Record<number, ModelErrorCode>> = {
  401: 'authentication',
  402: 'quota',
  403: 'authentication',
  408: 'timeout',
  409: 'server_error',
  413: 'context_overflow',
  429: 'rate_limit',
  503: 'overloaded',
  504: 'timeout',
  529: 'overloaded',
};

/** Sending the same request again cannot mend these, whatever a header says. */
const FINAL: readonly ModelErrorCode[] = ['quota', 'context_overflow', 'thinking_rejected'];
const MESSAGE_CHARS = 2_000;

const match = (rules: Rules, text: string): ModelErrorCode | undefined =>
  rules.find(([, rule]) => rule.test(text))?.[0];

function classify(status: number | undefined, codes: string, wording: string): ModelErrorCode {
  const exact = match(EXACT_CODES, codes);
  if (exact) return exact;
  const broad = status
    ? (STATUSES[status] ?? (status >= 500 ? 'server_error' : 'invalid_request'))
    : match(BROAD_CODES, codes);
  if (broad && broad !== 'invalid_request') return broad;
  return match(WORDINGS, wording) ?? broad ?? 'server_error';
}

interface HttpFailure {
  status: number;
  headers: Headers | undefined;
  message: string;
  cause: unknown;
}

/** An error that the provider reported: an error event, or with `http` the body of a failed response. */
export function providerError(body: unknown, http?: HttpFailure): ModelError {
  const inner = isObject(body) ? (body.error ?? body) : body;
  const error = isObject(inner) ? inner : { message: inner };
  const json = JSON.stringify(inner) ?? '';
  const codes = [error.code, error.type, isObject(error.details) && error.details.error_code];
  const status = http?.status ?? [error.status_code, error.code].map(Number).find((code) => code >= 400 && code < 600);
  // The JSON is searched too, since gateways nest the words of the provider behind them.
  const wording = `${http?.message ?? ''} ${json}`.slice(0, 10 * MESSAGE_CHARS);
  const code = classify(status, codes.join(' ').toLowerCase(), wording);

  const message =
    http?.message ?? `The provider sent an error: ${typeof error.message === 'string' ? error.message : json}`;
  const shouldRetry = http?.headers?.get('x-should-retry');
  return new ModelError(code, message, {
    cause: http ? http.cause : inner,
    status,
    retryable: FINAL.includes(code) || !/^(true|false)$/.test(shouldRetry ?? '') ? undefined : shouldRetry === 'true',
    retryAfterMs: http?.headers && retryAfterMs(http.headers),
  });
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
    const advice = { 401: keyAdvice, 404: `Check the model id "${modelId}" and "baseURL".` }[status];
    const message = [(cause as Error).message, advice].filter(Boolean).join('\n');
    return providerError(error, { status, headers, message, cause });
  }
  const message = describe(cause);
  if (name === 'CredentialsError') return new ModelError('authentication', `${message}\n${keyAdvice}`, { cause });
  // Both SDKs give their connection errors a `status` that is undefined.
  if (!isObject(cause) || !('status' in cause)) return new ModelError('model_error', message, { cause });
  return new ModelError(/timed out/i.test(message) ? 'timeout' : 'network', message, { cause });
}

export const badReply = (message: string, cause?: unknown): ModelError =>
  new ModelError('bad_reply', message, { cause });

/** An error and the errors behind it. */
export function causesOf(error: unknown): Error[] {
  const chain: Error[] = [];
  for (let at = error; isObject(at) && chain.length < 8; at = at.cause) chain.push(at as unknown as Error);
  return chain;
}

export function describe(error: unknown): string {
  const messages = causesOf(error).map(({ message }) => message);
  const fresh = messages.filter((message, at) => message && !messages[at - 1]?.includes(message));
  return fresh.map((message) => message.replace(/\.$/, '')).join(': ') || String(error);
}

/** Servers echo a key that they refuse, and fetch quotes a header that it refuses. A cause that holds one is dropped. */
export function withoutSecrets(error: ModelError, secrets: readonly string[]): ModelError {
  const shown = causesOf(error).flatMap((link) => {
    const { headers, error: body } = link as { headers?: unknown; error?: unknown };
    const data = [link instanceof Error ? body : link, headers instanceof Headers && [...headers]];
    return [link.message, JSON.stringify(data)];
  });
  if (typeof error.cause === 'string') shown.push(error.cause);
  const leaked = secrets.filter((secret) => shown.some((text) => String(text).includes(secret)));
  if (!leaked.length && error.message.length <= MESSAGE_CHARS) return error;
  const message = leaked.reduce((text, secret) => text.replaceAll(secret, '[redacted]'), error.message);
  const { status, retryable, retryAfterMs: wait } = error;
  return new ModelError(error.code, message.slice(0, MESSAGE_CHARS).toWellFormed(), {
    ...(!leaked.length && { cause: error.cause }),
    status,
    retryable,
    retryAfterMs: wait,
  });
}
