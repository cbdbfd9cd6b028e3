// The workflow of one conversation. It keeps nothing that the log does not have, so it can always start again from
// there: when it begins, when it continues as new, and when it finds that the log has gone on without it.

import {
  ActivityFailure,
  ApplicationFailure,
  CancellationScope,
  condition,
  continueAsNew,
  defineQuery,
  defineSignal,
  rootCause,
  setHandler,
} from '@temporalio/workflow';
import type { Status } from '../kernel/handle/state.ts';
import { EXPECT, NUDGE, STATUS } from './protocol.ts';
import { isHistoryLong, local } from './workflow/dispatch.ts';
import { ExpectedWrites } from './workflow/expected-writes.ts';
import { WorkflowHost } from './workflow/host.ts';

/** An idle conversation's workflow completes after this long. The next verb starts another. */
const LINGER_MS = 60_000;

export async function loopchartConversation(id: string, expectedTokens: string[] = []): Promise<void> {
  let host: WorkflowHost | undefined;
  let status: Status = 'starting';
  let nudged = false;
  let cancelled: unknown;
  const hasNews = (): boolean => nudged || cancelled !== undefined;

  setHandler(defineQuery<Status>(STATUS), () => host?.status ?? status);
  function nudge(): void {
    nudged = true;
    host?.nudge();
  }
  const expected = new ExpectedWrites(nudge);
  for (const token of expectedTokens) expected.add(token);
  setHandler(defineSignal<[string]>(EXPECT), (token) => expected.add(token));
  setHandler(defineSignal<[string[]?]>(NUDGE), (tokens = []) => {
    expected.remove(tokens);
    nudge();
  });
  CancellationScope.current().cancelRequested.catch((reason: unknown) => {
    cancelled = reason;
    host?.cancel();
  });

  // Cancelling the workflow aborts the run, which needs its activities and timers to close the history.
  await CancellationScope.nonCancellable(async () => {
    for (let lingered = false; ;) {
      nudged = false;
      const loaded = await local.load(id);
      status = loaded.rivalMs === undefined ? 'idle' : 'running-elsewhere';
      if (loaded.rivalMs === undefined && (loaded.run || (loaded.queues.waking.length > 0 && !cancelled))) {
        host = new WorkflowHost(id, loaded);
        if (nudged) host.nudge();
        if (cancelled) host.cancel();
        await host.drive();
        host = undefined;
        lingered = false;
      } else if (cancelled) throw cancelled;
      else if (loaded.rivalMs !== undefined) await condition(hasNews, loaded.rivalMs);
      else if (lingered && !nudged && expected.tokens.length === 0) return;
      else lingered = !(await condition(hasNews, LINGER_MS));
      if (!cancelled && isHistoryLong(loaded.maxHistoryEvents)) await continueAsNew(id, expected.tokens);
    }
  }).catch((error: unknown) => {
    // Activities are retried without end, so one fails only for good: its conversation has been deleted.
    if (!(error instanceof ApplicationFailure || error instanceof ActivityFailure)) throw error;
    // The signal may have come from a new conversation with the same id.
    if (nudged || expected.tokens.length > 0) return continueAsNew(id, expected.tokens);
    throw ApplicationFailure.nonRetryable(rootCause(error));
  });
}
