// The unit tests' files share a process. This runs around each, so that it leaves nothing for the next.

import { afterAll, vi } from 'vitest';

const { setTimeout, setInterval } = globalThis;
const ownTimers: NodeJS.Timeout[] = [];

/** Node and the packages keep timers that outlive a file, such as the one that all of undici's connections share. */
const isOwnCode = (frame: string) => !/node:|node_modules/.test(frame);

const tracked = (start) =>
  new Proxy(start, {
    apply(_, receiver, args) {
      const timer = Reflect.apply(start, receiver, args);
      const [, , caller = ''] = new Error().stack.split('\n');
      if (isOwnCode(caller)) ownTimers.push(timer);
      return timer;
    },
  });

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
