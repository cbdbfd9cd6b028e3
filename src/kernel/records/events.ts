// What a run reports.

import type { Ending } from '../../../machines/run-context.ts';
import type { Failure } from '../errors.ts';
import type { Json } from '../json.ts';
import type { AgentMessage, AssistantMessage, ToolResultMessage, Usage } from '../messages/messages.ts';
import type { ReplyEvent } from '../model/reply.ts';
import type { Decision } from '../tools/tool.ts';
import type { ApplicationEvent, WorkflowTransition, WorkflowView } from '../workflow/types.ts';

export interface ApprovalRequest {
  approvalId: string;
  /** The call that waits: the one to be approved, or the running one that asks. */
  toolCallId: string;
  toolName: string;
  /** The validated arguments, as JSON. */
  args: Json;
  /** In milliseconds since the epoch. */
  deadline?: number;
  /** A running tool asks, and not a call that waits to start. */
  fromTool?: true;
  /** For a nested agent's request: the id of that agent's own call. */
  childToolCallId?: string;
  /**
   * An identical call has run before, with an unknown outcome or on a branch that was left. That needs approval whatever
   * the tool's `needsApproval` says, so a standing "always allow" should not answer it.
   */
  repeats?: 'unknownOutcome' | 'leftBranch';
}

/** A call to a tool without `execute`, which waits for `respond()`. */
export interface ResultRequest {
  toolCallId: string;
  toolName: string;
  /** The validated arguments, as JSON. */
  args: Json;
  /** In milliseconds since the epoch. */
  deadline?: number;
}

interface OfCall {
  toolCallId: string;
  toolName: string;
}

/** Why a call was answered without being run. */
export type RefusalCause =
  | 'unknownTool'
  | 'invalidArguments'
  | 'blocked'
  | 'workflow'
  | 'denied'
  | 'cut'
  | 'toolChoice'
  | 'repeated'
  | 'afterAbandoned'
  | 'skipped'
  | 'aborted';

interface CallEnd extends OfCall {
  isError: boolean;
  result: ToolResultMessage;
  /** The call never ran. `refusal` says why. */
  refused: boolean;
  refusal?: RefusalCause;
  /** For a refusal by the workflow, the transitions that did not allow the call. */
  forbiddenBy?: readonly WorkflowTransition[];
  /** The call was given up, and may have taken effect or may still. */
  abandoned: boolean;
  /** `afterToolCall` changed what the tool gave. */
  rewritten?: true;
}

export type CompactionReason = 'threshold' | 'overflow' | 'manual';

export interface CompactionStart {
  reason: CompactionReason;
  /** Those of the model that writes the summary. */
  provider: string;
  model: string;
}

/** With neither `summary` nor `error`, the run ended first. */
export interface CompactionOutcome {
  usage: Usage;
  summary?: string;
  /** How many messages, from the first, the summary stands for. */
  messages?: number;
  error?: Failure;
}

interface WorkflowChange extends WorkflowView {
  /** The type of the event that caused it. */
  event: string;
  transitions: readonly WorkflowTransition[];
  /** If that event was about a call. */
  toolCallId?: string;
  /** The whole event, if it was given to `send`. */
  sent?: ApplicationEvent;
}

export type AgentEvent =
  | { type: 'agent_start'; runId: string }
  | { type: 'turn_start' }
  | { type: 'message_start'; message: AgentMessage }
  | ReplyEvent
  | { type: 'message_end'; message: AgentMessage; ticketId?: string }
  /** `fallback` says that the next attempt is the fallback model's, and `switched` that the last one was not. */
  | { type: 'retry'; attempt: number; delayMs: number; fallback: boolean; switched: boolean; error: Failure }
  | ({ type: 'compaction_start' } & CompactionStart)
  | ({ type: 'compaction_end' } & CompactionStart & CompactionOutcome)
  | ({ type: 'tool_execution_start'; args: Json } & OfCall)
  /** The call has passed preflight and approval, and starts. `args` are those that its tool gets. */
  | ({ type: 'tool_run_start'; args: Json } & OfCall)
  | ({ type: 'tool_execution_update'; update: unknown } & OfCall)
  | ({ type: 'tool_execution_end' } & CallEnd)
  | ({ type: 'approval_request' } & ApprovalRequest)
  | ({ type: 'approval_end'; approvalId: string } & Decision & OfCall)
  | ({ type: 'result_request' } & ResultRequest)
  /** The call waits no more. Its `tool_execution_end` follows. */
  | ({ type: 'result_end'; how: 'responded' | 'timedOut' | 'aborted'; by?: string } & OfCall)
  | ({ type: 'workflow_change' } & WorkflowChange)
  | { type: 'turn_end'; message: AssistantMessage; toolResults: ToolResultMessage[] }
  | ({ type: 'agent_end'; messages: AgentMessage[]; usage: Usage; error?: Failure } & Ending);

/** A promise that it returns is awaited before the loop's next step. */
export type Listener = (event: AgentEvent) => unknown;
