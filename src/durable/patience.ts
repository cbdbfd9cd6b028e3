// How long a store is waited for.

import { describe } from '../kernel/errors.ts';
import { ConversationError } from '../kernel/handle/errors.ts';

export const DEFAULT_STORE_TIMEOUT_MS = 15_000;

export class NoAnswer extends Error {
  constructor() {
    super('No answer came in time.');
  }
}

/** Rejects with `NoAnswer` if `request` has not settled after `ms`. The request itself goes on. */
export function within<T>(ms: number, request: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new NoAnswer()), ms);
    request.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** The first pause is short, for a single dropped connection. */
export const pauseAfter = (failures: number): number => Math.min(10 * 2 ** failures, LONGEST_PAUSE_MS);
export const LONGEST_PAUSE_MS = 200;

export const unavailableMessage = (id: string, ms: number, cause: unknown): string =>
  `The store of conversation "${id}" has failed for ${ms} ms (storeTimeoutMs): ${describe(cause)}`;

/** For a request that does no harm when it is made twice. */
export async function patiently<T>(id: string, ms: number, request: () => Promise<T>): Promise<T> {
  const deadline = Date.now() + ms;
  for (let failures = 0; ; failures++) {
    try {
      return await within(Math.max(deadline - Date.now(), LONGEST_PAUSE_MS), request());
    } catch (cause) {
      if (cause instanceof NoAnswer || Date.now() >= deadline)
        throw new ConversationError('store_unavailable', unavailableMessage(id, ms, cause), { cause });
    }
    await new Promise((resolve) => setTimeout(resolve, pauseAfter(failures)));
  }
}
