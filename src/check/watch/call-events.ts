// What a property about calls hears of a run. The search and the replays tell it by the same code.

import type { Json } from '../../kernel/json.ts';
import { textOf, type AgentMessage } from '../../kernel/messages/messages.ts';
import { isCounted } from '../../kernel/records/carried.ts';
import { callAt, type RunData } from '../../kernel/records/run-data.ts';
import { returnedValue } from '../../kernel/work/answer.ts';
import type { CallArguments, Observation } from '../policies/index.ts';
import { wasApproved, type BatchMemory, type Fact } from './rules.ts';

export type CallEvent =
  | Observation
  /** A call reaches its tool, also as a repeat; a call gets a result without `isError`. */
  | { readonly type: 'execute' | 'succeed'; readonly name: string; readonly args: CallArguments };

export type HeardEvent = CallEvent | { readonly type: 'user'; readonly text: string };

/** A custom role may hold its words as a string. */
export function wordsOf(message: AgentMessage): string {
  const { content } = message as { content?: unknown };
  return typeof content === 'string' ? content : textOf(message);
}

/** The user's message that a record adds to the history. */
export function inputIn(fact: Fact): AgentMessage | undefined {
  if (fact.type === 'run_start') return fact.prompt;
  return fact.type === 'message' && (fact.ticketId || fact.isPrompt) ? fact.message : undefined;
}

/** A tool without `execute` runs from the moment at which its result is asked for. */
export function factsAfter(record: Fact, data: RunData | undefined): Fact[] {
  if (record.type !== 'tool_start' || !record.awaited || !data) return [];
  const { name, arguments: written } = callAt(data, record.call).toolCall;
  return [{ type: 'executed', call: record.call, name, args: record.args ?? written, isOutside: true }];
}

/** `data` and `batch` are as they were before the fact. */
export function callEventsOf(fact: Fact, data: RunData, batch: BatchMemory): CallEvent[] {
  if (fact.type === 'executed') return [{ type: 'execute', name: fact.name, args: fact.args as CallArguments }];
  if (fact.type !== 'tool_start' && fact.type !== 'tool_result') return [];
  const { toolCall, starts, executedArgs } = callAt(data, fact.call);
  const { name } = toolCall;
  const args = ((fact.type === 'tool_start' ? fact.args : executedArgs) ?? toolCall.arguments) as CallArguments;
  if (fact.type === 'tool_start') {
    const isNew = starts === 0 && !isCounted(fact.repeats);
    return isNew ? [{ type: 'call', name, args, approved: wasApproved(batch, fact.call, args as Json) }] : [];
  }
  const { result } = fact;
  const isKnown = result.started === true && !result.outcome;
  if (result.isError) return isKnown ? [{ type: 'failure', name, args }] : [];
  const success = { type: 'succeed', name, args } as const;
  if (!isKnown) return [success];
  // The last block of an edited call's result is the note to the model.
  const given = result.edited ? { ...result, content: result.content.slice(0, -1) } : result;
  return [{ type: 'result', name, args, result: returnedValue(given, result.returned ?? 'text') }, success];
}
