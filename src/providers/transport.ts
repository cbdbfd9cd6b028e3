// Sends a body through the SDK, by one of two paths.
//
// The plain path gives the SDK an object, as any caller would. The tuned path gives it bytes that are already encoded,
// and spares Node's fetch its copies of them. Code between the SDK and the socket may expect a string or an object, so
// the tuned path is taken only where there is none.

import type { Body, Fields } from './body.ts';
import { causesOf } from './errors.ts';

export interface SendOptions {
  signal: AbortSignal;
  maxRetries: 0;
  body?: unknown;
  headers?: Record<string, string>;
  fetchOptions?: { redirect: 'error'; window: null };
}

/** An SDK's `create` method. */
export type Create = (params: Fields, options: SendOptions) => { asResponse(): Promise<Response> };

/** An SDK keeps the fetch that it found when it was built, and would miss a mock or tracer that comes later. */
export const currentFetch: typeof fetch = (url, init) => fetch(url, init);

export function transport(create: Create, tunable: boolean): (body: Body, signal: AbortSignal) => Promise<Response> {
  let redirects = false;
  return async (body, signal) => {
    if (tunable && !redirects && isNodeFetch()) {
      try {
        return await create(body.outline, { signal, maxRetries: 0, ...tuned(body.bytes()) }).asResponse();
      } catch (error) {
        if (!causesOf(error).some(({ message }) => message === 'unexpected redirect')) throw error;
        // A redirect means that the request was not served, so sending it again is no retry.
        redirects = true;
      }
    }
    return create(body.object(), { signal, maxRetries: 0 }).asResponse();
  };
}

/** Fetch copies a body that is not a stream, and clones a request that it might have to send a second time. */
const tuned = (bytes: Uint8Array): Partial<SendOptions> => ({
  body: new ReadableStream({
    start(controller) {
      controller.enqueue(bytes);
      controller.close();
    },
  }),
  headers: { 'content-type': 'application/json', 'content-length': String(bytes.length) },
  fetchOptions: { redirect: 'error', window: null },
});

const DISPATCHER = Symbol.for('undici.globalDispatcher.1');

/** False in a browser, and where fetch is patched or undici's MockAgent answers it. */
function isNodeFetch(): boolean {
  const dispatcher = Reflect.get(globalThis, DISPATCHER) as { isMockActive?: boolean } | undefined;
  return !dispatcher?.isMockActive && Function.prototype.toString.call(fetch).includes('internal/deps/undici');
}
