// What holds for every request and every run, whatever went wrong. Plain assertions, since they run very often.

import assert from 'node:assert/strict';
import type { AgentEvent, AgentMessage, ModelRequest } from 'loopchart';
import { label } from './script.ts';

const callsIn = (message: AgentMessage) =>
  message.role === 'assistant' ? message.content.filter((block) => block.type === 'toolCall') : [];

function assertWellFormed(value: unknown): void {
  if (typeof value === 'string') assert.ok(value.isWellFormed(), `ill-formed text: ${JSON.stringify(value)}`);
  else if (typeof value === 'object' && value) Object.entries(value).flat().forEach(assertWellFormed);
}

/** Each call has a unique id and one result, right after its reply and in its order. No other result exists. */
export function assertPaired(messages: readonly AgentMessage[]): void {
  const ids = new Set<string>();
  let open: string[] = [];
  for (const message of messages) {
    if (message.role === 'toolResult') {
      assert.equal(message.toolCallId, open.shift(), 'a result out of place');
      continue;
    }
    assert.equal(open.length, 0, 'a call without its result');
    open = callsIn(message).map(({ id }) => id);
    for (const id of open) {
      assert.ok(id && !ids.has(id), `the call id "${id}" is empty or repeats`);
      ids.add(id);
    }
  }
  assert.equal(open.length, 0, 'a call without its result');
}

/** What every provider demands of a request. */
export function assertValidRequest({ messages, systemPrompt, tools }: ModelRequest): void {
  assertWellFormed([messages, systemPrompt, tools]);
  assertPaired(messages);
  assert.equal(messages[0]?.role, 'user', 'the first message');
  const last = messages.at(-1);
  assert.ok(last?.role !== 'assistant' || last.stopReason === 'paused', 'the request ends on a finished reply');
  for (const { role, content } of messages) {
    assert.match(role, /^(user|assistant|toolResult)$/);
    assert.ok(content.length > 0, `an empty ${role} message`);
    for (const block of content) {
      if (block.type === 'text') assert.match(block.text, /\S/, 'a blank text block');
      if (block.type === 'toolCall') assert.match(block.name, /^[\w-]{1,64}$/);
    }
  }
}

const LETTERS: Record<string, string> = {
  agent_start: '<',
  agent_end: '>',
  turn_start: '(',
  turn_end: ')',
  'message_start assistant': 'A',
  message_update: 'd',
  tool_call_start: 'd',
  retry: 'x',
  'message_end assistant': 'a',
  'message_start toolResult': 'R',
  'message_end toolResult': 'r',
  message_start: 'I',
  message_end: 'i',
};

// Runs of turns. A turn is its input, failed attempts, the reply, then tool events ("t") and results.
const GRAMMAR = /^(?:<(?:\((?:Ii)*(?:Ad*x)*Ad*a(?:t|Rr)*\))*>)*$/;

/** Whole runs: the events come in the documented order, and whatever starts also ends, once. */
export function assertEventOrder(events: readonly AgentEvent[]): void {
  assert.match(events.map((event) => LETTERS[label(event)] ?? LETTERS[event.type] ?? 't').join(''), GRAMMAR);
  const open = new Set<string>();
  let unstarted: string[] = [];
  for (const event of events) {
    if (event.type === 'message_end' && event.message.role === 'assistant')
      unstarted = callsIn(event.message).map(({ id }) => id);
    else if (event.type === 'tool_execution_start') {
      assert.equal(event.toolCallId, unstarted.shift(), "calls start once, in the model's order");
      open.add(event.toolCallId);
    } else if (event.type === 'tool_execution_update' || event.type === 'approval_request') {
      assert.ok(open.has(event.toolCallId), `${event.type} for a call that is not open`);
      if (event.type === 'approval_request') open.add(event.approvalId);
    } else if (event.type === 'approval_end') assert.ok(open.delete(event.approvalId), 'an approval ended twice');
    else if (event.type === 'tool_execution_end') assert.ok(open.delete(event.toolCallId), 'a call ended twice');
    else if (event.type === 'turn_end') assert.deepEqual([...open, ...unstarted], [], 'left open by its turn');
  }
}
