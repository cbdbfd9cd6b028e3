import { expect, test, vi } from 'vitest';
import { StoppableClock } from '../../src/inspect/debugger/clock.ts';
import { systemClock } from '../../src/kernel/run/timers.ts';

test('a paused clock rings late by as long as it stood still', () => {
  vi.useFakeTimers();
  const clock = new StoppableClock(systemClock);
  const ring = vi.fn();
  const start = clock.now();
  clock.after(100, ring);
  vi.advanceTimersByTime(60);
  for (const verb of ['stop', 'stop', 'start', 'start']) {
    clock[verb]();
    vi.advanceTimersByTime(13);
  }
  vi.advanceTimersByTime(26);
  expect([clock.now() - start, ring.mock.calls.length]).toEqual([99, 0]);
  vi.advanceTimersByTime(1);
  vi.useRealTimers();
  expect(ring).toHaveBeenCalledOnce();
});
