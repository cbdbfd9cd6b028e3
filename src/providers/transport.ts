// How a body reaches the SDK, which builds the request around it, calls its fetch and judges the response.

import { bodyWriter, type BodyFormat, type BodySettings, type Fields } from './body.ts';
import type { ModelRequest } from '../kernel/model/model.ts';

/**
 * Text by default, and bytes for a dispatcher. A ready client gets an object, since Azure's reads the deployment from
 * it, and any subclass may.
 */
export type BodyForm = 'text' | 'bytes' | 'object';

export interface SendOptions {
  signal: AbortSignal;
  maxRetries: 0;
  /** The SDKs send this as it is, in place of the parameters. */
  body?: string | Uint8Array;
  headers?: Record<string, string>;
}

/** An SDK's `create` method. */
export type Create = (params: Fields, options: SendOptions) => { asResponse(): Promise<Response> };

export type Send = (head: Fields, request: ModelRequest, signal: AbortSignal) => Promise<Response>;

const headers = { 'content-type': 'application/json' };

export function sender(
  create: Create,
  form: BodyForm,
  format: BodyFormat,
  settings: Omit<BodySettings<unknown>, 'encode'>,
): Send {
  const sendEncoded = (head: Fields, body: string | Uint8Array, signal: AbortSignal): Promise<Response> =>
    create({ ...head, [format.historyField]: [] }, { signal, maxRetries: 0, body, headers }).asResponse();

  if (form === 'bytes') {
    // Only Node has dispatchers.
    const write = bodyWriter(format, { ...settings, encode: (json) => new TextEncoder().encode(json) });
    return (head, request, signal) => sendEncoded(head, globalThis.Buffer.concat(write(head, request)), signal);
  }
  const write = bodyWriter(format, { ...settings, encode: (json) => json });
  return (head, request, signal) => {
    const text = write(head, request).join('');
    if (form === 'text') return sendEncoded(head, text, signal);
    return create(JSON.parse(text) as Fields, { signal, maxRetries: 0 }).asResponse();
  };
}

export type Fetch = (url: string, init?: RequestInit) => Promise<Response>;

/**
 * Anthropic's SDK reads a request's model from its parameters, for its spans, and finds none in a body that is encoded.
 * So there the body goes past the SDK, among the options that it hands on to `boundedFetch`.
 */
export const withBodyAside = ({ body, ...options }: SendOptions): object =>
  body === undefined ? options : { ...options, fetchOptions: { encodedBody: body } };

/** It looks the global fetch up each time. An SDK would keep the one that it found, and miss a later mock or tracer. */
export const boundedFetch =
  (given: Fetch | undefined): Fetch =>
  async (url, options) => {
    const { encodedBody, ...init } = (options ?? {}) as RequestInit & { encodedBody?: BodyInit };
    return boundError(await (given ?? fetch)(url, encodedBody ? { ...init, body: encodedBody } : init));
  };

const MAX_ERROR_BYTES = 1_000_000;

/** The SDKs read the body of a failure whole, however long it is. This one ends after its start. */
export function boundError(response: Response): Response {
  if (response.ok || !response.body) return response;
  let left = MAX_ERROR_BYTES;
  const start = new TransformStream<Uint8Array, Uint8Array>({
    transform(bytes, controller) {
      controller.enqueue(bytes.subarray(0, left));
      left -= bytes.length;
      if (left <= 0) controller.terminate();
    },
  });
  return new Response(response.body.pipeThrough(start), response);
}
