// An in-process Agent on a script, whose requests are checked when its test ends.

import { Agent, type AgentOptions } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { onTestFinished, vi } from 'vitest';
import { assertValidRequest } from './contract.ts';
import { watch } from './script.ts';

/** `errors` has what reached `onError`. */
export function scripted(script: Parameters<typeof scriptedModel>[0], options: Partial<AgentOptions> = {}) {
  const model = scriptedModel(script);
  const errors: unknown[] = [];
  const agent = new Agent({ model, onError: (error) => errors.push(error), ...options });
  onTestFinished(() => model.requests.forEach(assertValidRequest));
  return { agent, model, errors, seen: watch(agent) };
}

/** A model that is only its `stream`. */
export const modelOf = (stream: AgentOptions['model']['stream']) => ({ provider: 'test', id: 'test', stream });

/** Fakes the clock until the test ends. */
export function fakeClock(): void {
  vi.useFakeTimers({ now: 0 });
  onTestFinished(() => void vi.useRealTimers());
}

/** Lets `ms` pass on the fake clock. With 0, it lets everything happen that needs no time. */
export const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms);

/** Runs the fake clock until no timer is left. Gives the outcome of `promise`, and when it settled. */
export async function timed<T>(promise: Promise<T>): Promise<{ result?: T; error?: unknown; ms?: number }> {
  const start = Date.now();
  let outcome = {};
  promise.then(
    (result) => (outcome = { result, ms: Date.now() - start }),
    (error) => (outcome = { error, ms: Date.now() - start }),
  );
  await vi.runAllTimersAsync();
  return outcome;
}

export const after = <T>(ms: number, value?: T) => new Promise<T>((resolve) => setTimeout(resolve, ms, value));
