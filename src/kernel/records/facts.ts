// What the charts are told about a run's data: about a reply, and about where an interrupted run left off.

import { NOTHING_SPENT, type Owed, type ReplyFacts, type ResumePoint } from '../../../machines/run-context.ts';
import type { CallResumePoint } from '../../../machines/calls.ts';
import { callsOf, isModelMessage, isUnfinished, type AgentMessage } from '../messages/messages.ts';
import type { Config, Settings } from '../options/settings.ts';
import { signatureOf } from './carried.ts';
import { approvalOf, callAt, type RunData } from './run-data.ts';

/** How often each call has been asked for, in the messages of a run that have been read so far. */
interface Tally {
  read: number;
  counts: Map<string, number>;
  /** For each call of the latest reply, how often it had been asked for before. */
  latest: number[];
}

const tallies = new WeakMap<RunData, Tally>();

function repeatsIn(data: RunData): number[] {
  const tally = tallies.get(data) ?? { read: data.first, counts: new Map<string, number>(), latest: [] };
  tallies.set(data, tally);
  for (const message of data.messages.slice(tally.read)) {
    if (message.role !== 'assistant') continue;
    tally.latest = callsOf(message).map((call) => {
      const signature = signatureOf(call.name, call.arguments);
      const before = tally.counts.get(signature) ?? 0;
      tally.counts.set(signature, before + 1);
      return before;
    });
  }
  tally.read = data.messages.length;
  return tally.latest;
}

export function replyFacts(data: RunData, { policy }: Settings, { toolsByName }: Config): ReplyFacts {
  return {
    stopReason: data.reply?.stopReason as ReplyFacts['stopReason'],
    calls: data.calls.length,
    ...(data.reply?.blocked && { blocked: true }),
    ...(data.toolChoice === 'none' && data.turns === 1 && { areCallsForbidden: true }),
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
  const { result, terminate = false, abandoned = false, starts, aborted } = callAt(data, call);
  const approval = approvalOf(data, call);
  if (result) return { at: 'answered', terminate, abandoned };
  if (aborted) return { at: 'aborted' };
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
  return {
    spent,
    reply,
    calls,
    awaitsReply: data.turnOpen && !reply,
    fallback: data.fallback === true,
    ...(data.compact && { compactOnly: true }),
  };
}
