// abort() and stop().

import type { Parts } from '../parts.ts';
import { track } from './write.ts';

/** A write that takes longer has been held up, and the run that it then finds may be a later one. */
const HELD_UP_MS = 200;

/** Asks the open run to end, wherever it is driven. With `runId`, only if it is that run. Never throws. */
export function askToEnd(parts: Parts, type: 'abort' | 'stop', runId?: string): Promise<void> {
  const { log, view, runner } = parts;
  const askedAt = Date.now();
  const knownSince = log.busySince;

  /** Two machines' clocks can differ, so they are compared only after a delay, and of work that was not known here. */
  function hasBegunSinceAsked(): boolean {
    const { busySince } = log;
    if (busySince === undefined || busySince === knownSince) return false;
    return Date.now() - askedAt > HELD_UP_MS && busySince > askedAt;
  }

  async function store(): Promise<void> {
    if (view.closedBy) throw view.closedBy;
    const stored = await log.write({
      records({ run, waking }) {
        if (runId === undefined && hasBegunSinceAsked()) return undefined;
        // Input has been stored, and the run that it wakes has not. The abort parks that input.
        if (!run && type === 'abort' && runId === undefined && waking.size > 0) return [{ type }];
        const isMeant = run !== undefined && (runId === undefined || runId === run.runId);
        return isMeant ? [{ type, runId: run.runId }] : undefined;
      },
      anywhere: true,
      untilStored: true,
      after: type === 'abort' ? runner.prepare?.({ type }) : undefined,
    });
    // A stop is only looked at when a turn ends, and whoever ends the turn reads the log.
    if (stored && type === 'abort') await runner.actOn?.({ type });
  }

  // The record comes first, so that input which a listener of the abort gives comes after it.
  const asked = track(parts, store());
  runner.interrupt(type);
  // Most callers do not wait for it. To abort what has been closed is no fault.
  if (view.closedBy) asked.catch(() => {});
  else asked.catch(parts.report);
  return asked;
}
