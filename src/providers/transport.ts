// Sends a body through the SDK, by one of two paths.
//
// The plain path gives the SDK an object, as any caller would, and the SDK calls fetch. On the direct path the SDK still
// builds the request and judges the response, but bytes that are already encoded go out on Node's HTTP client. That
// path is taken only where nothing has been set up to see or steer what fetch does.

import type { Body, Fields } from './body.ts';
import { webChunks, type Chunks } from './chunks.ts';
import { causesOf } from './errors.ts';
import { bodies, post, Redirected } from './node-http.ts';

export interface SendOptions {
  signal: AbortSignal;
  maxRetries: 0;
  /** The SDKs hand these to their fetch. */
  fetchOptions?: { parts: readonly Uint8Array[] };
}

/** An SDK's `create` method. */
export type Create = (params: Fields, options: SendOptions) => { asResponse(): Promise<Response> };

/** It looks fetch up each time. An SDK would keep the one that it found, and miss a mock or tracer that comes later. */
export function sdkFetch(url: string, init?: RequestInit & SendOptions['fetchOptions']): Promise<Response> {
  return init?.parts ? post(url, init, init.parts) : fetch(url, init);
}

export const chunksOf = (response: Response): Chunks | undefined =>
  bodies.get(response) ?? (response.body ? webChunks(response.body) : undefined);

/** `ownFetch` says that the SDK's client calls `sdkFetch`, and no code of the user's before it. */
export function transport(create: Create, ownFetch: boolean): (body: Body, signal: AbortSignal) => Promise<Response> {
  let redirects = false;
  return async (body, signal) => {
    if (ownFetch && !redirects && isPlainNodeFetch()) {
      try {
        return await create(body.outline, {
          signal,
          maxRetries: 0,
          fetchOptions: { parts: body.bytes() },
        }).asResponse();
      } catch (error) {
        if (!causesOf(error).some((cause) => cause instanceof Redirected)) throw error;
        // A redirect means that the request was not served, so sending it again is no retry.
        redirects = true;
      }
    }
    return create(body.object(), { signal, maxRetries: 0 }).asResponse();
  };
}

const TRACED = ['undici:request:create', 'undici:request:headers', 'undici:client:sendHeaders'];
const DISPATCHERS = [Symbol.for('undici.globalDispatcher.1'), Symbol.for('undici.globalDispatcher.2')];

/** False outside Node, and where fetch is patched, traced, or given a proxy, a mock or other settings. */
function isPlainNodeFetch(): boolean {
  if (!Function.prototype.toString.call(fetch).includes('internal/deps/undici')) return false;
  const channels = globalThis.process?.getBuiltinModule?.('node:diagnostics_channel');
  if (!channels || TRACED.some((name) => channels.hasSubscribers(name))) return false;
  return DISPATCHERS.every((key) => {
    const dispatcher = Reflect.get(globalThis, key) as object | undefined;
    return !dispatcher || isDefaultDispatcher(dispatcher);
  });
}

/** Undici has no public way to ask this. Whatever is not known to be its `new Agent()` is taken for a user's own. */
function isDefaultDispatcher(dispatcher: object): boolean {
  if (dispatcher.constructor?.name !== 'Agent' || dispatch(dispatcher) !== dispatch(Object.getPrototypeOf(dispatcher)))
    return false;
  const field = (name: string): unknown => {
    const key = Object.getOwnPropertySymbols(dispatcher).find(({ description }) => description === name);
    return key && Reflect.get(dispatcher, key);
  };
  const [options, factory] = [field('options'), field('factory') as { name?: string } | undefined];
  const isUnset = ([name, value]: [string, unknown]): boolean =>
    value === undefined || (name === 'maxOrigins' && value === Infinity);
  return factory?.name === 'defaultFactory' && !!options && Object.entries(options).every(isUnset);
}

const dispatch = (owner: unknown): unknown => (owner as { dispatch?: unknown }).dispatch;
