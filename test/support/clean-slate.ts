// The unit tests' files share a process. This runs around each, so that it leaves nothing for the next.

import { afterAll, vi } from 'vitest';

const { setTimeout, setInterval } = globalThis;
const ownTimers: NodeJS.Timeout[] = [];

/** Node and the packages keep timers that outlive a file, such as the one that all of undici's connections share. */
const isOwnCode = (file: string) => !/node:|node_modules/.test(file);

/** The file that called `callee`. It takes one raw frame, since a whole stack with source maps is slow to make. */
function callerOf(callee): string {
  const { stackTraceLimit, prepareStackTrace } = Error;
  Error.stackTraceLimit = 1;
  Error.prepareStackTrace = (_, [frame]) => frame?.getFileName() ?? '';
  const trace = { stack: '' };
  Error.captureStackTrace(trace, callee);
  const file = trace.stack;
  Object.assign(Error, { stackTraceLimit, prepareStackTrace });
  return file;
}

function tracked(start) {
  function apply(_, receiver, args) {
    const timer = Reflect.apply(start, receiver, args);
    if (isOwnCode(callerOf(apply))) ownTimers.push(timer);
    return timer;
  }
  return new Proxy(start, { apply });
}

// A conversation that is left open goes on polling its store, and would move onto a later file's fake clock.
globalThis.setTimeout = tracked(setTimeout);
globalThis.setInterval = tracked(setInterval);

afterAll(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
  vi.unstubAllGlobals();
  Object.assign(globalThis, { setTimeout, setInterval });
  for (const timer of ownTimers) clearTimeout(timer);
});
