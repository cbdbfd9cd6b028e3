// How a run fails.

import { isObject } from './json.ts';
import type { ModelErrorCode } from './model/model.ts';

export type ErrorCode =
  | ModelErrorCode
  | 'hook_error'
  | 'workflow_error'
  | 'commit_failed'
  | 'invalid_output'
  | 'internal';

export interface Failure {
  code: ErrorCode;
  message: string;
  /** The wait that the provider asked for. */
  retryAfterMs?: number;
}

/** Thrown inside an effect to end the run with `error`. */
export class Fatal extends Error {
  readonly code: ErrorCode;

  constructor(code: ErrorCode, what: string, cause: unknown) {
    super(`${what}: ${describe(cause)}`, { cause });
    this.code = code;
  }
}

/** Runs a hook whose failure ends the run. */
export async function callHook<T>(name: string, hook: () => T): Promise<Awaited<T>> {
  try {
    return await hook();
  } catch (error) {
    // One hook may call another, which is then the one to blame.
    throw error instanceof Fatal ? error : new Fatal('hook_error', `${name} failed`, error);
  }
}

/** Calls user code whose failure must harm nothing. If it is asynchronous, gives a promise that never rejects. */
export function shield<Value = void>(
  call: (value: Value) => unknown,
  report: (error: unknown) => void,
  value?: Value,
): Promise<unknown> | undefined {
  try {
    const result = call(value as Value) as PromiseLike<unknown> | undefined;
    return typeof result?.then === 'function' ? Promise.resolve(result).catch(report) : undefined;
  } catch (error) {
    report(error);
    return undefined;
  }
}

/** An error and the errors behind it. */
export function causesOf(error: unknown): unknown[] {
  const chain = [error];
  for (let at = error; isObject(at) && chain.length < 8; chain.push(at)) {
    // A failed connection to a host with several addresses has no words but those of its first error.
    at = at.cause ?? (at instanceof AggregateError ? (at.errors[0] as unknown) : undefined);
    if (at === undefined || at === null || chain.includes(at)) break;
  }
  return chain;
}

/** `describe`, with the causes: "fetch failed" alone says nothing. */
export function describeWithCauses(error: unknown): string {
  let text = describe(error);
  try {
    for (const cause of causesOf(error).slice(1)) {
      // A cause that is plain data, such as a request with its headers, is not for the model's eyes.
      if (typeof cause !== 'string' && !(isObject(cause) && cause.message)) continue;
      if (!text.includes(describe(cause))) text = `${text.replace(/\.$/, '')}: ${describe(cause)}`;
    }
  } catch {
    // A cause that cannot be read adds nothing.
  }
  return text;
}

/** Words for anything that was thrown. */
export function describe(error: unknown): string {
  try {
    if (!isObject(error)) return Array.isArray(error) ? JSON.stringify(error) : String(error);
    if (typeof error.message === 'string' && error.message) return error.message;
    return error instanceof Error ? error.name : JSON.stringify(error);
  } catch {
    return 'an error that cannot be printed';
  }
}

/** Stands in for `onError`. */
export const logError = (error: unknown): void => console.error(error);
