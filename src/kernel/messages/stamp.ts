// Giving each message the id and the time that it keeps for good.

import type { RunRecord } from '../records/records.ts';
import { isModelMessage, seal, type AgentMessage, type HistoryMessage } from './messages.ts';

export interface Stamper {
  newId(): string;
  now(): number;
}

/** A message with a custom role is the application's own data, so an `id` that it has is never replaced. */
export function stamp<M extends AgentMessage>(message: M, id: string, now: number): M & HistoryMessage {
  const ownId = isModelMessage(message) ? undefined : (message as AgentMessage).id;
  return seal({ ...message, id: ownId ?? id, timestamp: message.timestamp ?? now }) as M & HistoryMessage;
}

/** A starting history keeps the ids that it has, as far as they are unique. */
export function stampAll(messages: readonly AgentMessage[], stamper: Stamper): HistoryMessage[] {
  const used = new Set<string>();
  return messages.map((message) => {
    const { id } = message;
    const isUsable = typeof id === 'string' && id !== '' && !used.has(id);
    if (isUsable) used.add(id);
    if (isUsable && message.timestamp !== undefined) return message as HistoryMessage;
    return stamp(message, isUsable ? id : stamper.newId(), stamper.now());
  });
}

/** The record, with an id on the message that it adds to the history. */
export function stampRecord(record: RunRecord, stamper: Stamper): RunRecord {
  const stamped = <M extends AgentMessage>(message: M): M =>
    message.id === undefined ? stamp(message, stamper.newId(), stamper.now()) : message;
  if (record.type === 'message') return { ...record, message: stamped(record.message) };
  if (record.type === 'tool_result') return { ...record, result: stamped(record.result) };
  if (record.type === 'run_start' && record.prompt) return { ...record, prompt: stamped(record.prompt) };
  return record;
}
