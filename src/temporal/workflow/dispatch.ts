// How the workflow calls its activities.

import { ActivityCancellationType, proxyActivities, proxyLocalActivities, workflowInfo } from '@temporalio/workflow';
import type { Activities } from '../protocol.ts';

// Temporal only brings a task back to a worker. The task then finds out from the log what is left to do, so this
// repeats no tool and no request: whether to is the charts' decision.
const retry = { initialInterval: 100, maximumInterval: 10_000, nonRetryableErrorTypes: ['ConversationDeleted'] };

/** For work that only reads and writes the log. It costs one history event and no trip through a task queue. */
export const local = proxyLocalActivities<Activities>({
  startToCloseTimeout: '1 minute',
  retry,
  // Later attempts wait on a timer of the server's, so that a worker whose store is down can stop.
  localRetryThreshold: 150,
});

/** For work that runs the user's code. Heartbeats tell a slow task from a lost one, so its length has no limit. */
export const remote = (leaseMs: number): Activities =>
  proxyActivities<Activities>({
    startToCloseTimeout: '3650 days',
    heartbeatTimeout: leaseMs,
    cancellationType: ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
    retry,
  });

export function isHistoryLong(maxEvents: number): boolean {
  const { historyLength, continueAsNewSuggested } = workflowInfo();
  return continueAsNewSuggested || historyLength >= maxEvents;
}

/** Temporal ends a workflow at 51,200 events or 50 MiB. */
export function isHistoryNearItsEnd(): boolean {
  const { historyLength, historySize } = workflowInfo();
  return historyLength >= 20_000 || historySize >= 20 * 2 ** 20;
}
