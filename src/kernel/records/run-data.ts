// A run's own copy of the conversation: plain JSON, which only apply.ts changes.

import type { Failure } from '../errors.ts';
import { nothingCarried } from './carried.ts';
import type { Carried, RepeatGuard } from './carried.ts';
import type { ApprovalRequest, CompactionStart, ResultRequest } from './events.ts';
import { copy, type Json, type JsonObject } from '../json.ts';
import { NO_USAGE } from '../messages/messages.ts';
import type {
  AgentMessage,
  AssistantMessage,
  ContentBlock,
  ToolCall,
  ToolResultMessage,
  Usage,
} from '../messages/messages.ts';
import type { StoredResponse } from './records.ts';
import type { ToolChoice } from '../model/model.ts';
import type { Decision } from '../tools/tool.ts';

export interface CallData {
  toolCall: ToolCall;
  open?: boolean;
  /** The arguments as they passed preflight, if a hook or a person has seen them. */
  bound?: Json;
  /** The arguments that the approver gave in place of the model's. `bound` is what they came to. */
  edit?: Json;
  /** The approval that lets the call start. */
  approvalId?: string;
  /** The guard that an earlier, identical call left. */
  repeats?: RepeatGuard;
  /** The ids of its approvals that are not decided yet. */
  undecided?: readonly string[];
  starts: number;
  /** What `starts` was when a worker last took the call. */
  takenAt?: number;
  /** What `execute` got, where that differs from what the model wrote. */
  executedArgs?: Json;
  /** The batch's `finished` when the call first started. */
  startedAfter?: number;
  idempotencyKey?: string;
  /** Its tool may be running still, in a process that no longer drives the run. */
  mayStillRun?: boolean;
  /** It started as a call to a tool without `execute`. */
  awaited?: { deadline?: number; hasHook?: true };
  response?: StoredResponse;
  /** No response came before the deadline. */
  expired?: true;
  /** `abortCall()` has ended it, though it may not have its result yet. */
  aborted?: true;
  lastUpdate?: ContentBlock[];
  /** Digests of the calls that its nested agents have started. */
  nestedCalls?: readonly string[];
  result?: ToolResultMessage;
  terminate?: boolean;
  abandoned?: boolean;
}

export interface ApprovalData {
  call: number;
  request: ApprovalRequest;
  decision?: Decision;
}

export interface RunData {
  runId?: string;
  messages: AgentMessage[];
  /** Where this run's messages begin. */
  first: number;
  carried: Carried;
  usage: Usage;
  outputSchema?: JsonObject;
  /** For the run's first reply. */
  toolChoice?: ToolChoice;
  /** The run only writes a summary. */
  compact?: { instructions?: string };
  /** The summary that is being written. */
  compacting?: CompactionStart;
  turns: number;
  corrections: number;
  /** The fallback model has taken over. */
  fallback?: true;
  /** The model that the fallback would stand in for, as `nameOfModel` gives it. */
  mainModel?: string;
  /** Input that is in the history, and that the workflow has yet to be told of. */
  untold?: readonly AgentMessage[];
  /** The workflow reached its final state during this run. */
  workflowEnded?: true;
  turnOpen: boolean;
  /** A reply's `message_start` has been reported, and its end has not. */
  streaming: boolean;
  /** The latest turn's reply, until the next turn starts. */
  reply?: AssistantMessage;
  calls: CallData[];
  /** How many of the calls have started and got their result. */
  finished: number;
  /** How many of the calls' results are in `messages`. */
  delivered: number;
  /** This turn's approvals, by id. */
  approvals: Record<string, ApprovalData>;
  failure?: Failure;
  /** What is left of the attempt that failed. */
  remains?: AssistantMessage;
}

/** Takes `messages` and `carried` over, and changes them. */
export const newRunData = (messages: AgentMessage[], carried: Carried = nothingCarried()): RunData => ({
  messages,
  first: messages.length,
  carried,
  usage: NO_USAGE,
  turns: 0,
  corrections: 0,
  turnOpen: false,
  streaming: false,
  calls: [],
  finished: 0,
  delivered: 0,
  approvals: {},
});

export const nameOfModel = (provider: string, id: string): string => `${provider}/${id}`;

export function callAt(data: RunData, position: number): CallData {
  const call = data.calls[position];
  if (!call) throw new RangeError(`The reply has no call ${position}.`);
  return call;
}

export const approvalOf = (data: RunData, call: number): ApprovalData | undefined =>
  data.approvals[callAt(data, call).approvalId ?? ''];

/** Those of one call, or of all. */
export function pendingApprovals(data: RunData, call?: number): ApprovalRequest[] {
  const ids = call === undefined ? Object.keys(data.approvals) : (callAt(data, call).undecided ?? []);
  return ids.flatMap((id) => {
    const approval = data.approvals[id];
    return approval && !approval.decision ? approval.request : [];
  });
}

/** The call that is asked to run: the model's, or the approver's edit of it. */
export const askedCall = ({ toolCall, edit }: CallData): ToolCall =>
  edit === undefined ? toolCall : { ...toolCall, arguments: edit as ToolCall['arguments'] };

/** The arguments that a call has started with, as JSON. */
export const startedArgs = ({ toolCall, executedArgs }: CallData): Json => executedArgs ?? toolCall.arguments;

export const awaitsResult = ({ awaited, response, expired, aborted, result }: CallData): boolean =>
  awaited !== undefined && !response && !expired && !aborted && !result;

export function resultRequestOf(call: CallData): ResultRequest {
  const { id: toolCallId, name: toolName } = call.toolCall;
  const deadline = call.awaited?.deadline;
  return { toolCallId, toolName, args: copy(startedArgs(call)), ...(deadline !== undefined && { deadline }) };
}

export const pendingResults = (data: RunData): ResultRequest[] => data.calls.filter(awaitsResult).map(resultRequestOf);

export const resultsOf = (data: RunData): ToolResultMessage[] => data.calls.flatMap(({ result }) => result ?? []);
