// What a tool has spent and done while it runs. That is stored as it goes, so that a crash does not lose it.

import type { RunRecord } from '../records/records.ts';
import { callAt } from '../records/run-data.ts';
import { Pending } from '../run/pending.ts';
import type { LiveCall, Run } from '../run/run.ts';
import { systemClock } from '../run/timers.ts';
import { liveCall } from './call.ts';

/** Writes a record that a running tool has caused. The call's result waits for it. */
export function writeForTool(run: Run, live: LiveCall, record: RunRecord): Promise<unknown> | undefined {
  const written = run.write(record);
  if (written) (live.commits ??= new Pending()).add(written);
  return written;
}

/** Stores the tokens that the tool has counted since the last time, and calls that its nested agent is about to run. */
export function storeProgress(run: Run, call: number, nestedCalls?: string[]): Promise<unknown> | undefined {
  const live = liveCall(run, call);
  const { usage, usageByModel } = live;
  if (run.closed || live.answering || (!usage && !nestedCalls)) return undefined;
  live.usage = undefined;
  live.usageByModel = undefined;
  const toolCallId = callAt(run.data, call).toolCall.id;
  const record: RunRecord = { type: 'call_progress', call, toolCallId, usage, usageByModel, nestedCalls };
  const written = writeForTool(run, live, record);
  if (!written) return undefined;
  const tokens = usage?.total ?? 0;
  live.tokensBeingStored = (live.tokensBeingStored ?? 0) + tokens;
  function noteWritten(): void {
    live.tokensBeingStored = (live.tokensBeingStored ?? 0) - tokens;
  }
  // A write that fails ends the run by itself.
  return written.then(noteWritten, noteWritten);
}

const LONGEST_USAGE_WAIT_MS = 1_000;
const usageWaits = new WeakMap<LiveCall, { ms: number; cancel?: () => void }>();

/**
 * Each wait is twice the last, so a tool that counts every chunk writes about one record a second. One that returns at
 * once writes none: its result carries the tokens.
 */
export function storeUsageSoon(run: Run, call: number): void {
  const live = liveCall(run, call);
  const { ms = 0, cancel } = usageWaits.get(live) ?? {};
  if (cancel) return;
  function store(): void {
    usageWaits.set(live, { ms: Math.min(2 * ms || 1, LONGEST_USAGE_WAIT_MS) });
    void storeProgress(run, call);
  }
  usageWaits.set(live, { ms, cancel: (run.env.clock ?? systemClock).after(ms, store) });
}

/** For a run that is about to be let go of, and so will not write its open calls' results. */
export function storeUsageNow(run: Run): void {
  for (const [call, live] of run.live.entries()) {
    if (!live?.usage) continue;
    cancelUsageWrite(live);
    void storeProgress(run, call);
  }
}

/** For a call whose result is about to be written. */
export const cancelUsageWrite = (live: LiveCall): void => usageWaits.get(live)?.cancel?.();

/** The tokens that the tool has counted, and that the run's data does not have yet. */
export const unstoredTokens = ({ usage, tokensBeingStored = 0 }: LiveCall): number =>
  (usage?.total ?? 0) + tokensBeingStored;
