// The shape of `handle.state`.

import type { Json } from '../json.ts';
import type { AssistantMessage, HistoryMessage } from '../messages/messages.ts';
import type { Model, ThinkingLevel } from '../model/model.ts';
import type { ApprovalRequest, ResultRequest } from '../records/events.ts';
import type { QueuedInput } from '../records/records.ts';
import type { Tool } from '../tools/tool.ts';
import type { WorkflowView } from '../workflow/types.ts';
import type { UsageByModel } from '../messages/usage.ts';

/**
 * The key of the run chart's state while a run is open here, and else that of the agent chart's. A run that waits for
 * an approval is `awaiting-approval` on every handle, and one that waits only for `respond()` is `awaiting-result`.
 * On Temporal, any other open run is `running`.
 */
export type Status =
  | 'idle'
  | 'interrupted'
  | 'running'
  | 'running-elsewhere'
  | 'starting'
  | 'steering-drain'
  | 'admitting'
  | 'compacting'
  | 'streaming'
  | 'retrying'
  | 'tool-preflight'
  | 'awaiting-approval'
  | 'tool-batch'
  | 'awaiting-result'
  | 'tool-results'
  | 'turn-end'
  | 'follow-up-check'
  | 'output-check'
  | 'aborting'
  | 'ending';

/** What `configure` sets. It lives in the process that drives the runs, so a handle on Temporal has none of it. */
export interface ConfiguredState<Context = unknown> {
  readonly model: Model;
  readonly systemPrompt: string;
  readonly thinkingLevel: ThinkingLevel | undefined;
  readonly tools: readonly Tool<unknown, Context>[];
}

/** The state of any handle: a frozen snapshot, which stays the same object until something in it changes. */
export interface HandleState<Context = unknown> extends Partial<ConfiguredState<Context>> {
  readonly context: Context;
  /** Finished messages only. */
  readonly messages: readonly HistoryMessage[];
  /** Where the open run's messages begin in `messages`. */
  readonly runStart: number | undefined;
  readonly status: Status;
  /** From the start of a run to its `agent_end`. */
  readonly isStreaming: boolean;
  readonly streamingMessage: AssistantMessage | undefined;
  /** The ids of the calls that have started and not ended. */
  readonly pendingToolCalls: readonly string[];
  readonly pendingApprovals: readonly ApprovalRequest[];
  /** The calls that wait for `respond()`. */
  readonly pendingResults: readonly ResultRequest[];
  readonly queued: readonly QueuedInput[];
  /** Why the latest run failed. */
  readonly errorMessage: string | undefined;
  /** What the application has stored with `note`. */
  readonly notes: Readonly<Record<string, Json>>;
  /** All the tokens that the conversation has spent, by model id. */
  readonly usage: UsageByModel;
  /** The size of the next request: the provider's last count, and an estimate of what it does not cover. */
  readonly contextTokens: number;
  /** Undefined without a workflow. On Temporal also until a worker has first stepped it. */
  readonly workflow: WorkflowView | undefined;
}

export interface AgentState<Context = unknown>
  extends Omit<HandleState<Context>, keyof ConfiguredState>, ConfiguredState<Context> {}

/** The key of a chart's top-level state. */
export const statusOf = (value: unknown): Status =>
  (typeof value === 'string' ? value : Object.keys(value as object)[0]) as Status;
