// What all verbs check before they write.

import type { Decide, Parts } from '../parts.ts';

export function refuseIfClosed({ view }: Parts): void {
  if (view.closedBy) throw view.closedBy;
}

/** Refuses at once if a run is open in this process. One that is open elsewhere is found when the log is written. */
export function refuseIfBusy(parts: Parts, verb: string): void {
  refuseIfClosed(parts);
  const { runner } = parts;
  if (runner.local?.isBusy) throw runner.busyError(verb);
}

/** `close()` and `waitForIdle()` wait for what is tracked. */
export function track<T>({ runner }: Parts, request: Promise<T>): Promise<T> {
  runner.requests?.add(request);
  return request;
}

/** Stores records that are right only while no run is open. */
export function writeBetweenRuns(parts: Parts, verb: string, decide: Decide): Promise<void> {
  const { log, runner } = parts;
  if (runner.local?.isBusy) throw runner.busyError(verb);
  if (parts.view.closedBy) return Promise.reject(parts.view.closedBy);
  const written = log.write({
    records(data) {
      if (data.run) throw runner.busyError(verb);
      return decide(data);
    },
  });
  return track(parts, written).then(() => {});
}
