// A run's own copy of the conversation: plain JSON, grown only by applying records. So replaying a run's records
// rebuilds it exactly, along with the events that it reported.

import type { Failure } from '../errors.ts';
import type { AgentEvent, ApprovalRequest } from './events.ts';
import { copy, type Json, type JsonObject } from '../json.ts';
import { addUsage, callsOf, isUnfinished, NO_USAGE, seal } from '../messages/messages.ts';
import type { AgentMessage, AssistantMessage, ToolCall, ToolResultMessage, Usage } from '../messages/messages.ts';
import type { RunRecord } from './records.ts';
import type { Decision } from '../tools/tool.ts';

export interface CallData {
  toolCall: ToolCall;
  open?: boolean;
  /** The arguments as they passed preflight, if a hook or a person has seen them. */
  bound?: Json;
  /** The approval that lets the call start. */
  approvalId?: string;
  starts: number;
  idempotencyKey?: string;
  /** Its tool may be running still, in a process that no longer drives the run. */
  adrift?: boolean;
  result?: ToolResultMessage;
  terminate?: boolean;
  abandoned?: boolean;
}

export interface ApprovalData {
  call: number;
  request: ApprovalRequest;
  decision?: Decision;
}

export type Notes = Readonly<Record<string, Json>>;

export interface RunData {
  runId?: string;
  messages: AgentMessage[];
  /** Where this run's messages begin. */
  first: number;
  notes: Notes;
  usage: Usage;
  outputSchema?: JsonObject;
  turns: number;
  corrections: number;
  /** The fallback model has taken over. */
  fallback?: true;
  turnOpen: boolean;
  /** A reply's `message_start` has been reported, and its end has not. */
  streaming: boolean;
  /** The latest turn's reply, until the next turn starts. */
  reply?: AssistantMessage;
  calls: CallData[];
  /** How many of the calls' results are in `messages`. */
  delivered: number;
  /** This turn's approvals, by id. */
  approvals: Record<string, ApprovalData>;
  /** Calls that may still take effect. */
  abandoned: { toolCall: ToolCall; idempotencyKey: string }[];
  failure?: Failure;
  /** What is left of the attempt that failed. */
  remains?: AssistantMessage;
}

/** Takes `messages` over, and adds to it. */
export const newRunData = (messages: AgentMessage[], notes: Notes = {}): RunData => ({
  messages,
  first: messages.length,
  notes,
  usage: NO_USAGE,
  turns: 0,
  corrections: 0,
  turnOpen: false,
  streaming: false,
  calls: [],
  delivered: 0,
  approvals: {},
  abandoned: [],
});

export function callAt(data: RunData, position: number): CallData {
  const call = data.calls[position];
  if (!call) throw new RangeError(`The reply has no call ${position}.`);
  return call;
}

export const approvalOf = (data: RunData, call: number): ApprovalData | undefined =>
  data.approvals[callAt(data, call).approvalId ?? ''];

export const pendingApprovals = (data: RunData, call?: number): ApprovalRequest[] =>
  Object.values(data.approvals)
    .filter((approval) => !approval.decision && (call === undefined || approval.call === call))
    .map(({ request }) => request);

export const resultsOf = (data: RunData): ToolResultMessage[] => data.calls.flatMap(({ result }) => result ?? []);

type Emit = (event: AgentEvent) => void;

const opening = ({ toolCall }: CallData): AgentEvent => ({
  type: 'tool_execution_start',
  toolCallId: toolCall.id,
  toolName: toolCall.name,
  args: copy(toolCall.arguments),
});

function startTurn(data: RunData, emit?: Emit): void {
  Object.assign(data, {
    turnOpen: true,
    reply: undefined,
    failure: undefined,
    remains: undefined,
    calls: [],
    delivered: 0,
    approvals: {},
  });
  emit?.({ type: 'turn_start' });
}

function addMessage(data: RunData, message: AgentMessage, emit?: Emit, ticketId?: string): void {
  data.messages.push(seal(message));
  if (!data.streaming) emit?.({ type: 'message_start', message });
  data.streaming = false;
  emit?.(ticketId ? { type: 'message_end', message, ticketId } : { type: 'message_end', message });
}

export function apply(data: RunData, record: RunRecord, emit?: Emit): void {
  switch (record.type) {
    case 'run_start':
      data.runId = record.runId;
      data.outputSchema = record.outputSchema;
      emit?.({ type: 'agent_start', runId: record.runId });
      if (!record.prompt) return;
      startTurn(data, emit);
      return addMessage(data, record.prompt, emit);

    case 'run_resume':
      // The listeners of this process have seen nothing yet, so what is still open is opened again.
      Object.assign(data, { streaming: false, failure: undefined, remains: undefined });
      emit?.({ type: 'agent_start', runId: data.runId ?? '' });
      if (data.turnOpen) emit?.({ type: 'turn_start' });
      for (const call of data.calls) if (call.open) emit?.(opening(call));
      for (const { call, request, decision } of Object.values(data.approvals))
        if (!decision && callAt(data, call).starts === 0) emit?.({ type: 'approval_request', ...copy(request) });
      return;

    case 'turn_start':
      return startTurn(data, emit);

    case 'reply_start': {
      const { provider, model } = record;
      data.streaming = true;
      return emit?.({
        type: 'message_start',
        message: { role: 'assistant', content: [], stopReason: 'stop', usage: NO_USAGE, provider, model },
      });
    }

    case 'message': {
      const { message } = record;
      if (record.correction) data.corrections++;
      if (message.role === 'assistant') {
        // The usage of a failed attempt was counted when it failed.
        if (!data.remains) data.usage = addUsage(data.usage, message.usage);
        if (!isUnfinished(message)) data.turns++;
        data.reply = message;
        data.calls = callsOf(message).map((toolCall) => ({ toolCall, starts: 0 }));
      }
      return addMessage(data, message, emit, record.ticketId);
    }

    case 'failure':
      data.failure = record.error;
      data.remains = record.remains;
      data.usage = addUsage(data.usage, record.remains?.usage);
      return;

    case 'retry': {
      const error = data.failure as Failure;
      if (record.fallback) data.fallback = true;
      Object.assign(data, { streaming: false, failure: undefined, remains: undefined });
      return emit?.({ ...record, error });
    }

    case 'call_open':
      callAt(data, record.call).open = true;
      return emit?.(opening(callAt(data, record.call)));

    case 'call_bound':
      callAt(data, record.call).bound = record.args;
      return;

    case 'approval_request': {
      const call = callAt(data, record.call);
      data.approvals[record.request.approvalId] = { call: record.call, request: record.request };
      if (call.starts === 0) call.approvalId = record.request.approvalId;
      return emit?.({ type: 'approval_request', ...copy(record.request) });
    }

    case 'approval_decision': {
      const { type: _, approvalId, ...decision } = record;
      const approval = data.approvals[approvalId];
      if (!approval || approval.decision) return;
      approval.decision = decision;
      const { toolCallId, toolName } = approval.request;
      return emit?.({ type: 'approval_end', approvalId, toolCallId, toolName, ...decision });
    }

    case 'tool_start':
      callAt(data, record.call).starts++;
      callAt(data, record.call).idempotencyKey = record.idempotencyKey;
      return;

    case 'tool_adrift':
      for (const call of data.calls) if (call.idempotencyKey === record.idempotencyKey) call.adrift = true;
      return;

    case 'tool_result': {
      const { result, terminate, abandoned } = record;
      const call = Object.assign(callAt(data, record.call), {
        open: false,
        result: seal(result),
        terminate,
        abandoned,
      });
      if (record.usage) data.usage = addUsage(data.usage, record.usage);
      if (abandoned) data.abandoned.push({ toolCall: call.toolCall, idempotencyKey: call.idempotencyKey ?? '' });
      const { toolCallId, toolName, isError } = result;
      return emit?.({ type: 'tool_execution_end', toolCallId, toolName, isError, result });
    }

    case 'results':
      while (data.delivered < record.upTo)
        addMessage(data, callAt(data, data.delivered++).result as ToolResultMessage, emit);
      return;

    case 'turn_end':
      data.turnOpen = false;
      return emit?.({ type: 'turn_end', message: data.reply as AssistantMessage, toolResults: resultsOf(data) });

    case 'note':
      data.notes = { ...data.notes, [record.key]: record.value };
      data.usage = addUsage(data.usage, record.usage);
      return;

    case 'run_end':
      data.failure = record.error;
      return emit?.({
        ...record,
        type: 'agent_end',
        messages: data.messages.slice(data.first),
        usage: { ...data.usage },
      });
  }
}
