// What each record does to a run's data. Replaying a run's records rebuilds it exactly, along with the events that it
// reported.

import type { Failure } from '../errors.ts';
import { addRepeatGuard, removeRepeatGuard, signaturesOf } from './carried.ts';
import type { Carried } from './carried.ts';
import type { AgentEvent, CompactionStart } from './events.ts';
import { copy, freeze } from '../json.ts';
import { addUsage, callsOf, isUnfinished, NO_USAGE, seal } from '../messages/messages.ts';
import type { AgentMessage, AssistantMessage, ToolResultMessage } from '../messages/messages.ts';
import type { RunRecord, WorkflowEventRecord } from './records.ts';
import type { Decision } from '../tools/tool.ts';
import type { WorkflowStep } from '../workflow/steps.ts';
import {
  type CallData,
  type RunData,
  nameOfModel,
  callAt,
  askedCall,
  startedArgs,
  awaitsResult,
  resultRequestOf,
  pendingResults,
  resultsOf,
} from './run-data.ts';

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
    finished: 0,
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

function startCall(data: RunData, record: Extract<RunRecord, { type: 'tool_start' }>, emit?: Emit): void {
  const call = callAt(data, record.call);
  call.starts++;
  call.idempotencyKey = record.idempotencyKey;
  call.executedArgs = record.args;
  call.repeats ??= record.repeats;
  call.startedAfter ??= data.finished;
  if (record.awaited) call.awaited = record.awaited;
  const { id: toolCallId, name: toolName } = call.toolCall;
  emit?.({ type: 'tool_run_start', toolCallId, toolName, args: copy(startedArgs(call)) });
  if (awaitsResult(call)) emit?.({ type: 'result_request', ...resultRequestOf(call) });
}

function decideApproval(data: RunData, approvalId: string, decision: Decision, emit?: Emit): void {
  const approval = data.approvals[approvalId];
  if (!approval || approval.decision) return;
  approval.decision = decision;
  const call = callAt(data, approval.call);
  call.undecided = call.undecided?.filter((id) => id !== approvalId);
  // An edited call is another call, so it repeats nothing that the model's did.
  if (decision.args !== undefined && approvalId === call.approvalId)
    Object.assign(call, { edit: freeze(decision.rawArgs), bound: decision.args, repeats: undefined });
  const { toolCallId, toolName } = approval.request;
  emit?.({ type: 'approval_end', approvalId, toolCallId, toolName, ...copy(decision) });
}

const endOfWait = ({ toolCall }: CallData, how: 'responded' | 'timedOut' | 'aborted', by?: string): AgentEvent => ({
  type: 'result_end',
  toolCallId: toolCall.id,
  toolName: toolCall.name,
  how,
  ...(by !== undefined && { by }),
});

function respondToCall(data: RunData, record: Extract<RunRecord, { type: 'call_response' }>, emit?: Emit): void {
  const call = data.calls[record.call];
  if (call?.toolCall.id !== record.toolCallId || !awaitsResult(call)) return;
  if (record.response) call.response = record.response;
  else call.expired = true;
  emit?.(endOfWait(call, record.response ? 'responded' : 'timedOut', record.by));
}

function abortCall(data: RunData, record: Extract<RunRecord, { type: 'call_abort' }>, emit?: Emit): void {
  const call = data.calls[record.call];
  if (call?.toolCall.id !== record.toolCallId || call.result) return;
  if (awaitsResult(call)) emit?.(endOfWait(call, 'aborted'));
  call.aborted = true;
  for (const approvalId of call.undecided ?? [])
    decideApproval(data, approvalId, { approved: false, reason: 'The call was aborted.' }, emit);
}

function answerCall(data: RunData, record: Extract<RunRecord, { type: 'tool_result' }>, emit?: Emit): void {
  const { result, terminate, abandoned, refusal, forbiddenBy, rewritten } = record;
  const call = callAt(data, record.call);
  if (awaitsResult(call)) emit?.(endOfWait(call, 'aborted'));
  Object.assign(call, { open: false, result: seal(result), terminate, abandoned });
  const started = result.started ?? call.starts > 0;
  if (started) data.finished++;
  if (record.usage) data.usage = addUsage(data.usage, record.usage);
  // A repeat settles an unknown outcome. It does not undo a call on a branch that was left, so that guard stays.
  if (started && call.repeats?.idempotencyKey !== undefined) removeRepeatGuard(data.carried, call.repeats);
  if (abandoned) {
    const signatures = signaturesOf(askedCall(call), call.executedArgs ?? call.bound);
    const all = new Set([...signatures, ...(call.repeats?.signatures ?? [])]);
    addRepeatGuard(data.carried, { signatures: [...all], idempotencyKey: call.idempotencyKey });
  }
  const { toolCallId, toolName, isError } = result;
  emit?.({
    type: 'tool_execution_end',
    toolCallId,
    toolName,
    isError,
    result,
    refused: !started,
    ...(refusal && { refusal }),
    ...(forbiddenBy && { forbiddenBy }),
    ...(rewritten && { rewritten }),
    abandoned: abandoned || result.outcome === 'unknown',
  });
}

type StepCause = { toolCallId: string } | { sent: WorkflowEventRecord['event'] };

function causeOfStep(data: RunData, record: RunRecord): StepCause | undefined {
  if (record.type === 'workflow_event') return { sent: record.event };
  return 'call' in record ? { toolCallId: callAt(data, record.call).toolCall.id } : undefined;
}

/** Takes a workflow's step, in a run or between two. */
export function applyStep(carried: Carried, step: WorkflowStep, emit?: Emit, cause?: StepCause): void {
  const { state, changed, event, transitions = [] } = freeze(step);
  if (!state) return;
  // A run can hear of another process's next step before it has applied its own.
  if (step.revision >= (carried.workflow?.revision ?? 0)) carried.workflow = { revision: step.revision + 1, state };
  if (!changed) return;
  const { value, context } = state;
  emit?.({ type: 'workflow_change', value, context, event, transitions, ...cause });
}

export function apply(data: RunData, record: RunRecord, emit?: Emit): void {
  applyToRun(data, record, emit);
  if (!('workflow' in record) || !record.workflow) return;
  if (record.workflow.ends) data.workflowEnded = true;
  applyStep(data.carried, record.workflow, emit, causeOfStep(data, record));
}

function applyToRun(data: RunData, record: RunRecord, emit?: Emit): void {
  switch (record.type) {
    case 'run_start':
      data.runId = record.runId;
      data.outputSchema = record.outputSchema;
      data.toolChoice = record.toolChoice;
      data.compact = record.compact;
      emit?.({ type: 'agent_start', runId: record.runId });
      if (!record.prompt) return;
      if (record.untold) data.untold = [record.prompt];
      startTurn(data, emit);
      return addMessage(data, record.prompt, emit);

    case 'run_resume':
      // The listeners of this process have seen nothing yet, so what is still open is opened again.
      Object.assign(data, { streaming: false, compacting: undefined, failure: undefined, remains: undefined });
      emit?.({ type: 'agent_start', runId: data.runId ?? '' });
      if (data.turnOpen) emit?.({ type: 'turn_start' });
      for (const call of data.calls) if (call.open) emit?.(opening(call));
      for (const { call, request, decision } of Object.values(data.approvals))
        if (!decision && callAt(data, call).starts === 0) emit?.({ type: 'approval_request', ...copy(request) });
      for (const request of pendingResults(data)) emit?.({ type: 'result_request', ...request });
      return;

    case 'turn_start':
      return startTurn(data, emit);

    case 'reply_start': {
      const { provider, model } = record;
      data.streaming = true;
      data.fallback = record.fallback;
      if (!record.fallback) data.mainModel = nameOfModel(provider, model);
      return emit?.({
        type: 'message_start',
        message: { role: 'assistant', content: [], stopReason: 'stop', usage: NO_USAGE, provider, model },
      });
    }

    case 'message': {
      const { message } = record;
      if (record.untold) data.untold = [...(data.untold ?? []), message];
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

    case 'input_told':
      data.untold = data.untold && data.untold.length > 1 ? data.untold.slice(1) : undefined;
      return;

    case 'workflow_event':
      return;

    case 'failure':
      data.failure = record.error;
      data.remains = record.remains;
      data.usage = addUsage(data.usage, record.remains?.usage);
      return;

    case 'retry': {
      const error = data.failure as Failure;
      const switched = record.fallback && !data.fallback;
      if (record.fallback) data.fallback = true;
      Object.assign(data, { streaming: false, failure: undefined, remains: undefined });
      return emit?.({ ...record, switched, error });
    }

    case 'compaction_start': {
      const { reason, provider, model } = record;
      data.compacting = { reason, provider, model };
      return emit?.({ type: 'compaction_start', ...data.compacting });
    }

    case 'compaction_end': {
      const start = data.compacting as CompactionStart;
      data.compacting = undefined;
      data.failure = record.error;
      data.usage = addUsage(data.usage, record.usage);
      return emit?.({ ...start, ...copy(record) });
    }

    case 'call_open':
      callAt(data, record.call).open = true;
      return emit?.(opening(callAt(data, record.call)));

    case 'call_bound':
      callAt(data, record.call).bound = record.args;
      callAt(data, record.call).repeats = record.repeats;
      return;

    case 'approval_request': {
      const call = callAt(data, record.call);
      data.approvals[record.request.approvalId] = { call: record.call, request: record.request };
      call.undecided = [...(call.undecided ?? []), record.request.approvalId];
      if (call.starts === 0) call.approvalId = record.request.approvalId;
      return emit?.({ type: 'approval_request', ...copy(record.request) });
    }

    case 'approval_decision': {
      const { type: _, approvalId, ...decision } = record;
      return decideApproval(data, approvalId, decision, emit);
    }

    case 'call_response':
      return respondToCall(data, record, emit);

    case 'call_abort':
      return abortCall(data, record, emit);

    case 'call_update':
      callAt(data, record.call).lastUpdate = record.content;
      return;

    case 'call_progress': {
      const call = callAt(data, record.call);
      if (record.nestedCalls) call.nestedCalls = [...(call.nestedCalls ?? []), ...record.nestedCalls];
      data.usage = addUsage(data.usage, record.usage);
      return;
    }

    case 'tool_start':
      return startCall(data, record, emit);

    case 'tool_taken':
      callAt(data, record.call).takenAt = callAt(data, record.call).starts;
      return;

    case 'tool_adrift':
      for (const call of data.calls) if (call.idempotencyKey === record.idempotencyKey) call.mayStillRun = true;
      return;

    case 'tool_result':
      return answerCall(data, record, emit);

    case 'results':
      while (data.delivered < record.upTo)
        addMessage(data, callAt(data, data.delivered++).result as ToolResultMessage, emit);
      return;

    case 'turn_end':
      data.turnOpen = false;
      return emit?.({ type: 'turn_end', message: data.reply as AssistantMessage, toolResults: resultsOf(data) });

    case 'note':
      data.carried.notes = { ...data.carried.notes, [record.key]: record.value };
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
