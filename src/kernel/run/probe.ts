// What a debugger needs to know of a run, and no event tells. With no probe attached it costs one check of a size.

import type { Model, ModelRequest } from '../model/model.ts';

/** Its methods must not throw. */
export interface Probe {
  /** A request, just as it is given to the model. */
  request?(model: Model, request: ModelRequest): void;
  /** The request, which every probe has seen, is not sent until this promise has resolved. */
  holdRequest?(): Promise<void> | undefined;
  /** The run begins to wait for the user's code, such as a hook. Gives the function to call when the wait is over. */
  wait?(name: string, toolCallId?: string): () => void;
}

/** Gives a promise only if a probe holds the request back. */
export function showRequest(
  probes: ReadonlySet<Probe> | undefined,
  model: Model,
  request: ModelRequest,
): Promise<unknown> | undefined {
  if (!probes?.size) return undefined;
  for (const probe of probes) probe.request?.(model, request);
  const holds = [...probes].flatMap((probe) => probe.holdRequest?.() ?? []);
  return holds.length > 0 ? Promise.all(holds) : undefined;
}

/** Calls `code`, and tells the probes how long it takes until its result has settled. */
export function probed<T>(probes: ReadonlySet<Probe> | undefined, name: string, code: () => T, toolCallId?: string): T {
  if (!probes?.size) return code();
  const endings = Array.from(probes, (probe) => probe.wait?.(name, toolCallId));
  const end = (): void => {
    for (const ending of endings) ending?.();
  };
  let result: T;
  try {
    result = code();
  } catch (error) {
    end();
    throw error;
  }
  if (typeof (result as Partial<PromiseLike<unknown>> | undefined)?.then !== 'function') {
    end();
    return result;
  }
  // A thenable may do its work each time it is awaited, so it is awaited once, here.
  const promise = Promise.resolve(result);
  promise.then(end, end);
  return promise as T;
}
