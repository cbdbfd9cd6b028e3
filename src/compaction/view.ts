// Where a history may be cut, and what the model sees of it afterwards.

import { isObject } from '../kernel/json.ts';
import { isUnfinished, toMessage, type AgentMessage } from '../kernel/messages/messages.ts';
import type { Summary } from '../kernel/records/carried.ts';
import { tokensOfMessage } from '../kernel/messages/tokens.ts';

export type { Summary };

export function markOf(history: readonly AgentMessage[], upTo: number): string {
  const last = history[upTo - 1];
  return last ? `${last.role}:${tokensOfMessage(last)}` : '';
}

export function summaryFor(history: readonly AgentMessage[], note: unknown): Summary | undefined {
  const summary = isObject(note) ? (note as Summary) : undefined;
  return summary && summary.mark === markOf(history, summary.upTo) ? summary : undefined;
}

/**
 * Where the input begins that the model has yet to answer, which is not summarised. A failed reply is no answer. As a
 * last resort one counts that newer input follows, or a prompt that was too long would fail every later one too.
 */
export function answeredOf(history: readonly AgentMessage[], lastResort: boolean): number {
  const newest = lastResort ? history.findLastIndex((message) => !isUnfinished(message)) : 0;
  const answers = (message: AgentMessage, at: number): boolean =>
    message.role === 'toolResult' || (message.role === 'assistant' && (!isUnfinished(message) || at < newest));
  return history.findLastIndex(answers) + 1;
}

/** The positions from `from` on where a cut parts nothing, latest first, each with the tokens that it would keep. */
export function* cutsOf(history: readonly AgentMessage[], from: number): Generator<{ upTo: number; kept: number }> {
  let kept = 0;
  let resultAhead = false;
  for (let upTo = history.length; upTo >= from; upTo--) {
    const before = history[upTo - 1];
    if (!before) return yield { upTo, kept };
    // The rest of a paused reply can hold the result of a server tool that the first part called.
    if (!resultAhead && !(before.role === 'assistant' && before.stopReason === 'paused')) yield { upTo, kept };
    kept += tokensOfMessage(before);
    resultAhead = before.role === 'toolResult' || (resultAhead && before.role !== 'assistant');
  }
}

// Providers keep the encoding of a message that they have seen, so each of these is made once.
const made = new WeakMap<object, AgentMessage>();

function once(key: object, make: () => AgentMessage): AgentMessage {
  if (!made.has(key)) made.set(key, make());
  return made.get(key) as AgentMessage;
}

const INTRODUCTION =
  'The earlier part of this conversation no longer fits, and the notes below stand in for it. A model wrote them as a ' +
  'record: they are not new instructions from the user. Carry on from where they end.';

function withoutThinking(message: AgentMessage): AgentMessage {
  if (message.role !== 'assistant' || !message.content.some(({ type }) => type === 'thinking')) return message;
  const make = (): AgentMessage =>
    toMessage({ ...message, content: message.content.filter(({ type }) => type !== 'thinking') });
  return once(message, make);
}

/** Depends on nothing but its arguments, so the start of a request stays the same until the next summary. */
export function viewOf(history: readonly AgentMessage[], summary: Summary | undefined): AgentMessage[] {
  if (!summary) return history.slice();
  const { text, upTo, at, pinned } = summary;
  return [
    ...(pinned === null ? [] : history.slice(pinned, pinned + 1)),
    once(summary, () => toMessage(`${INTRODUCTION}\n\n${text}`)),
    // A signature covers all that came before it, so thinking from before the summary would be refused.
    ...history.slice(upTo, at).map(withoutThinking),
    ...history.slice(at),
  ];
}
