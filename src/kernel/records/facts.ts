// What the charts are told about a run's data: about a reply, and about where an interrupted run left off.

import { NOTHING_SPENT, type Owed, type ReplyFacts, type ResumePoint } from '../../../machines/run-context.ts';
import type { CallResumePoint } from '../../../machines/tool.ts';
import { canonical } from '../json.ts';
import { callsOf, isModelMessage, isUnfinished, type AgentMessage, type ToolCall } from '../messages/messages.ts';
import type { Config, Settings } from '../options/settings.ts';
import { approvalOf, callAt, type RunData } from './run-data.ts';

const signatures = new WeakMap<ToolCall, string>();

/** Equal for identical calls. */
export function signatureOf(call: ToolCall): string {
  const signature = signatures.get(call) ?? canonical([call.name, call.arguments]);
  signatures.set(call, signature);
  return signature;
}

function repeatsIn({ messages, first, calls }: RunData): number[] {
  const counts = new Map<string, number>();
  const repeats = messages
    .slice(first)
    .flatMap((message) => (message.role === 'assistant' ? callsOf(message) : []))
    .map((call) => {
      const before = counts.get(signatureOf(call)) ?? 0;
      counts.set(signatureOf(call), before + 1);
      return before;
    });
  return repeats.slice(repeats.length - calls.length);
}

export function replyFacts(data: RunData, { policy }: Settings, { toolsByName }: Config): ReplyFacts {
  return {
    stopReason: data.reply?.stopReason as ReplyFacts['stopReason'],
    calls: data.calls.length,
    sequential: data.calls.some(({ toolCall }) => toolsByName.get(toolCall.name)?.executionMode === 'sequential'),
    ...(policy.limits.repeatedCalls !== undefined && { repeats: repeatsIn(data) }),
  };
}

/** What a history still awaits from the model. */
export function owedBy(messages: readonly AgentMessage[]): Owed {
  const last = messages.findLast((message) => isModelMessage(message) && !isUnfinished(message));
  // Input with a custom role is a question too, if its reply failed.
  const failed = messages.length > 0 && isUnfinished(messages.at(-1) as AgentMessage);
  if (last?.role === 'assistant' && callsOf(last).length === 0)
    return last.stopReason === 'paused' ? 'rest' : failed ? 'reply' : 'nothing';
  return last || failed ? 'reply' : 'nothing';
}

function callResumePoint(data: RunData, call: number): CallResumePoint {
  const { result, terminate = false, abandoned = false, starts } = callAt(data, call);
  const approval = approvalOf(data, call);
  if (result) return { at: 'answered', terminate, abandoned };
  if (starts > 0) return { at: 'started' };
  if (approval?.decision) return { at: approval.decision.approved ? 'approved' : 'denied' };
  return approval ? { at: 'asked', deadline: approval.request.deadline } : { at: 'new' };
}

/** A turn that had ended is walked again, with nothing left to run, so that its stop conditions are asked again. */
export function resumePoint(data: RunData, settings: Settings, config: Config): ResumePoint {
  const reply = data.reply && !isUnfinished(data.reply) ? replyFacts(data, settings, config) : undefined;
  const replies = data.messages.slice(data.first).filter((message) => message.role === 'assistant');
  const spent = {
    ...NOTHING_SPENT,
    turns: data.turns,
    tokens: data.usage.total,
    corrections: data.corrections,
    cuts: replies.length - 1 - replies.findLastIndex(({ stopReason }) => stopReason !== 'length'),
    repeatedCalls: Math.max(0, ...(reply?.repeats ?? [])),
  };
  const calls = data.calls.map((_, call) => callResumePoint(data, call));
  return { spent, reply, calls, awaitsReply: data.turnOpen && !reply, fallback: data.fallback === true };
}
