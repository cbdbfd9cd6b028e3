// Every change to a conversation is one of these records. Each is committed first and applied after.

import type { Ending, Queue } from '../../../machines/run-context.ts';
import type { CallOutcome } from '../../../machines/calls.ts';
import type { RequestDigest } from '../digest.ts';
import type { Failure } from '../errors.ts';
import type { Carried, RepeatGuard } from './carried.ts';
import type { ApprovalRequest, CompactionOutcome, CompactionStart, RefusalCause } from './events.ts';
import type { Json, JsonObject } from '../json.ts';
import type { AgentMessage, AssistantMessage, ContentBlock, ToolResultMessage, Usage } from '../messages/messages.ts';
import type { ToolChoice } from '../model/model.ts';
import type { ReturnForm } from '../tools/tool-output.ts';
import type { Decision, ToolResultFields } from '../tools/tool.ts';
import type { WorkflowStep } from '../workflow/steps.ts';
import type { ApplicationEvent, WorkflowTransition } from '../workflow/types.ts';

/** What the record's event did to the workflow. Such a record may be stored only while `workflow.revision` is current. */
interface Stepped {
  workflow?: WorkflowStep;
}

/** `untold` marks input whose writer does not have the workflow's machine. The run tells the workflow of it. */
interface OfInput extends Stepped {
  untold?: true;
}

/** An event for the workflow that no other record causes. It needs no open run. */
export interface WorkflowEventRecord {
  type: 'workflow_event';
  event: ApplicationEvent;
  workflow: WorkflowStep;
}

/** What `respond` was given, as JSON: a value, or else the fields of a `toolResult` or of an error. */
export interface OutsideResult {
  value?: Json;
  fields?: ToolResultFields<Json>;
}

/** A response as it is stored. With `passed`, its `fields` are what `afterToolCall` left of it. */
export interface StoredResponse extends OutsideResult {
  passed?: { outcome?: ToolResultMessage['outcome']; rewritten?: true; returned?: ReturnForm };
}

/** An edit or a result that has yet to be checked. With `isWithheld`, the handle that gave it has kept `response` back. */
export type GivenAnswer = { by?: string } & (
  | { verb: 'approve'; approvalId: string; args: Json }
  | { verb: 'respond'; toolCallId: string; response: OutsideResult; isWithheld?: true }
);

export type LeftRequest = GivenAnswer | { verb: 'send'; event: ApplicationEvent };

/** `call` is a position in the latest reply's calls. */
export type RunRecord =
  | ({
      type: 'run_start';
      runId: string;
      prompt?: AgentMessage;
      outputSchema?: JsonObject;
      toolChoice?: ToolChoice;
      compact?: { instructions?: string };
    } & OfInput)
  | { type: 'run_resume' }
  | { type: 'turn_start' }
  | { type: 'reply_start'; provider: string; model: string; fallback?: true; sent?: RequestDigest }
  | ({ type: 'message'; message: AgentMessage; ticketId?: string; correction?: true; isPrompt?: true } & OfInput)
  | ({ type: 'input_told' } & Stepped)
  | WorkflowEventRecord
  | { type: 'failure'; error: Failure; remains?: AssistantMessage }
  | { type: 'retry'; attempt: number; delayMs: number; fallback: boolean }
  | ({ type: 'compaction_start' } & CompactionStart)
  | ({ type: 'compaction_end' } & CompactionOutcome)
  | { type: 'call_open'; call: number }
  | { type: 'call_bound'; call: number; args: Json; repeats?: RepeatGuard }
  | { type: 'approval_request'; call: number; request: ApprovalRequest }
  | ({ type: 'approval_decision'; approvalId: string } & Decision)
  /** `args` are those that `execute` gets, where they differ from the model's. */
  | ({
      type: 'tool_start';
      call: number;
      toolCallId: string;
      idempotencyKey: string;
      args?: Json;
      repeats?: RepeatGuard;
      /** The tool has no `execute`, so the call now waits for `respond()`. Temporal's workers say if they have `afterToolCall`. */
      awaited?: { deadline?: number; hasHook?: true };
    } & Stepped)
  /** Ends that wait. Without a `response`, its deadline has passed. */
  | { type: 'call_response'; call: number; toolCallId: string; response?: StoredResponse; by?: string }
  /** `abortCall()`. It also denies the call's open approvals, and ends its wait for a result. */
  | { type: 'call_abort'; call: number; toolCallId: string }
  /** A tool's last update, for another process that is about to close its aborted run. */
  | { type: 'call_update'; call: number; content: ContentBlock[] }
  /** What a running tool has added since its last such record. Its `tool_result` has only the tokens that came later. */
  | {
      type: 'call_progress';
      call: number;
      toolCallId: string;
      usage?: Usage;
      usageByModel?: Readonly<Record<string, Usage>>;
      nestedCalls?: string[];
    }
  | ({
      type: 'tool_result';
      call: number;
      result: ToolResultMessage;
      usage?: Usage;
      usageByModel?: Readonly<Record<string, Usage>>;
      refusal?: RefusalCause;
      rewritten?: true;
      forbiddenBy?: readonly WorkflowTransition[];
    } & CallOutcome &
      Stepped)
  /** A worker has taken a call whose start another task committed. No other worker may run it now. */
  | { type: 'tool_taken'; call: number }
  /** The tool was still running when its process let go of the run. */
  | { type: 'tool_adrift'; idempotencyKey: string }
  | { type: 'results'; upTo: number }
  | { type: 'turn_end' }
  | { type: 'note'; key: string; value: Json; usage?: Partial<Usage> }
  | ({ type: 'run_end'; error?: Failure } & Ending);

export interface QueuedInput {
  id: string;
  queue: Queue;
  message: AgentMessage;
}

export type AgentRecord =
  | RunRecord
  | ({ type: 'queued'; wake: boolean } & QueuedInput)
  | { type: 'unqueued'; id: string }
  /** The history now ends just before the message with one id, or at that with another. */
  | ({ type: 'switch' } & ({ before: string } | { upTo: string }))
  /** From a handle that lacks the code to check it. A process that has that code answers, along with what it stores. */
  | { type: 'request_left'; id: string; request: LeftRequest }
  | { type: 'request_answered'; id: string; outcome?: 'accepted' | 'duplicate'; error?: string }
  /** Without a value, it removes the note. */
  | { type: 'app_note'; key: string; value?: Json }
  | { type: 'reset'; kept?: KeptByReset };

/** All that outlasts a reset. A stored record may hold it, so that opening the log need not read what came before. */
export interface KeptByReset {
  context?: Json;
  carried: Carried;
  notes: Readonly<Record<string, Json>>;
  usage: Readonly<Record<string, Usage>>;
}

/**
 * Stores a record. The loop waits for the promise, and ends the run with `commit_failed` if it rejects. Records must
 * be stored in the order of the calls, which can overlap.
 */
export type Commit = (record: AgentRecord) => void | Promise<void>;

export async function commitEach(commit: Commit, records: readonly AgentRecord[]): Promise<true> {
  await Promise.all(records.map(async (record) => commit(record)));
  return true;
}
