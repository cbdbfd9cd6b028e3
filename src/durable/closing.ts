// Closing a stored conversation: start what was approved here, let running tools finish, and leave the rest in the log.

import type { ConversationData } from '../kernel/handle/conversation-data.ts';
import { awaitsResult } from '../kernel/records/run-data.ts';
import { alarm } from '../kernel/run/timers.ts';
import { storeUsageNow } from '../kernel/work/progress.ts';
import { closedError } from './errors.ts';
import type { Journal } from './journal.ts';
import { within } from './patience.ts';
import type { StoredRunner } from './stored-runner.ts';

/** An approved call can be kept from starting by a listener, or by the calls before it. */
const START_WAIT_MS = 5_000;
/** For a write that is under way, or a run that is ending, however short the grace period is. */
const LEAST_WAIT_MS = 1_000;

const hasRunningCall = ({ run }: ConversationData): boolean =>
  run?.calls.some((call) => call.starts > 0 && !call.result && !awaitsResult(call)) === true;

export async function closeStored(runner: StoredRunner, journal: Journal, graceMs: number): Promise<void> {
  const { local, view } = runner;
  const closed = closedError(journal.copy.id, 'openConversation');

  function hasApprovedCallToStart(): boolean {
    const { run } = local;
    if (!run || run.halted || journal.data.pendingApprovals.size > 0) return false;
    return run.data.calls.some(({ approvalId = '', starts, result }) => {
      const isApproved = runner.decidedHere.has(approvalId) && run.data.approvals[approvalId]?.decision?.approved;
      return isApproved && starts === 0 && !result;
    });
  }

  /** Waits for as long as `isUnderWay` holds, but `ms` at most. */
  async function waitWhile(isUnderWay: () => boolean, ms: number): Promise<void> {
    if (!isUnderWay()) return;
    const until = Date.now() + ms;
    const stops: (() => void)[] = [];
    await new Promise<void>((resolve) => {
      // A run applies a record a moment after the log has it.
      const look = (): void =>
        void (local.run?.commits.none() ?? Promise.resolve()).then(() => isUnderWay() || resolve());
      runner.onMove = look;
      stops.push(
        alarm(() => until, resolve),
        view.watchers.add(look),
      );
    });
    for (const stop of stops) stop();
  }

  view.closedBy ??= closed;
  journal.isClosing = true;
  runner.isHeld = (step) => step === 'reply_start' || !hasApprovedCallToStart();
  // An edit or a response that a hook has not passed by then is not stored.
  const checksEnd = Date.now() + Math.max(graceMs, LEAST_WAIT_MS);
  const stopAlarm = alarm(
    () => checksEnd,
    () => journal.data.beingChecked.forEach((giveUp) => giveUp()),
  );
  await runner.requests.none();
  stopAlarm();
  await waitWhile(hasApprovedCallToStart, START_WAIT_MS);
  // A start that is on its way to the store is that of a tool which is about to run.
  await within(LEAST_WAIT_MS, journal.flush()).catch(() => {});
  await waitWhile(() => local.isBusy && !local.isSuspended && hasRunningCall(journal.data), graceMs);
  // A run that is ending has a result for its caller.
  await waitWhile(() => local.run?.halted === true && !local.hasReportedEnd, LEAST_WAIT_MS);
  if (local.run) storeUsageNow(local.run);
  local.release();
  await journal.flush();
  journal.end(closed);
}
