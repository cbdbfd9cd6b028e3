// Leaving a request in the log for a process that can check it, and waiting for what that makes of it.

import type { LeftRequest } from '../../records/records.ts';
import type { RecordOf } from '../log-records.ts';
import type { Parts } from '../parts.ts';
import { refuseIfClosed, track } from './write.ts';

type Answered = RecordOf<'request_answered'> | undefined;

/** Undefined if nobody answers it: `isWanted` says no, or what it is about has been closed. */
export function leave(parts: Parts, request: LeftRequest, isWanted?: () => boolean): Promise<Answered> {
  return track(parts, leaveAndWait(parts, request, isWanted));
}

async function leaveAndWait(parts: Parts, request: LeftRequest, isWanted?: () => boolean): Promise<Answered> {
  const { log, runner } = parts;
  const id = parts.newId();
  const cause = { type: 'left' } as const;
  const records = [{ type: 'request_left', id, request: runner.withhold?.(request) ?? request } as const];
  const isStored = await log.write({
    records: isWanted ? () => (isWanted() ? records : undefined) : records,
    after: runner.prepare?.(cause),
  });
  if (isStored) await runner.actOn?.(cause);
  while (log.data.leftRequests.waiting.has(id) && isWanted?.() !== false) {
    refuseIfClosed(parts);
    await runner.nextLook?.();
  }
  return log.data.leftRequests.answered.get(id);
}
