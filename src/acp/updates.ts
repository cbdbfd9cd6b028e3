// What an editor is shown: a run's events as they come, and a stored history when a session is loaded.

import type { SessionUpdate, ToolCallContent } from '@agentclientprotocol/sdk';
import { randomId, stringify, type Json } from '../kernel/json.ts';
import type { AssistantBlock, HistoryMessage, ToolResultMessage } from '../kernel/messages/messages.ts';
import type { AgentEvent } from '../kernel/records/events.ts';
import { toAcp } from './content.ts';

export const textContent = (text: string): ToolCallContent[] => [{ type: 'content', content: { type: 'text', text } }];

export function chunk(type: 'text' | 'thinking', text: string, messageId: string): SessionUpdate {
  const sessionUpdate = type === 'text' ? 'agent_message_chunk' : 'agent_thought_chunk';
  return { sessionUpdate, messageId, content: { type: 'text', text } };
}

/** The kind is never guessed from the name: clients approve some kinds without asking. */
export const newCall = (toolCallId: string, name: string, rawInput?: Json): SessionUpdate => ({
  sessionUpdate: 'tool_call',
  toolCallId,
  title: name,
  name,
  kind: 'other',
  status: 'pending',
  rawInput,
});

const callEnd = ({ toolCallId, isError, content, details }: ToolResultMessage): SessionUpdate => ({
  sessionUpdate: 'tool_call_update',
  toolCallId,
  status: isError ? 'failed' : 'completed',
  content: content.map((block) => ({ type: 'content', content: toAcp(block) })),
  rawOutput: details,
});

function wordsOf(block: AssistantBlock, messageId: string): SessionUpdate[] {
  if (block.type === 'text' && block.text) return [chunk('text', block.text, messageId)];
  if (block.type === 'thinking' && block.thinking) return [chunk('thinking', block.thinking, messageId)];
  return [];
}

/** Messages with a role of the application's own are not shown. */
export function replayOf(message: HistoryMessage): SessionUpdate[] {
  const messageId = message.id;
  switch (message.role) {
    case 'user':
      return message.content.map((block) => ({
        sessionUpdate: 'user_message_chunk',
        messageId,
        content: toAcp(block),
      }));
    case 'assistant':
      return message.content.flatMap((block) =>
        block.type === 'toolCall' ? newCall(block.id, block.name, block.arguments) : wordsOf(block, messageId),
      );
    case 'toolResult':
      return [callEnd(message)];
    default:
      return [];
  }
}

function describeUpdate(update: unknown): string {
  try {
    return typeof update === 'string' ? update : (stringify(update) ?? '');
  } catch {
    return '';
  }
}

/** Follows one session's events. */
export class LiveUpdates {
  #messageId = '';
  /** The positions of the present reply's blocks that have come as deltas. */
  #streamed = new Set<number>();
  /** The calls that the editor shows as not finished. */
  readonly #openCalls: Set<string>;

  /** `history` is what the editor has been shown already. */
  constructor(history: readonly HistoryMessage[]) {
    this.#openCalls = new Set();
    for (const message of history) {
      if (message.role === 'toolResult') this.#openCalls.delete(message.toolCallId);
      if (message.role !== 'assistant') continue;
      for (const block of message.content) if (block.type === 'toolCall') this.#openCalls.add(block.id);
    }
  }

  of(event: AgentEvent): SessionUpdate[] {
    switch (event.type) {
      case 'message_start':
        this.#messageId = randomId();
        this.#streamed = new Set();
        return [];
      case 'message_update': {
        const { type, index, text } = event.delta;
        if (type === 'toolArguments') return [];
        this.#streamed.add(index);
        return [chunk(type, text, this.#messageId)];
      }
      case 'message_end': {
        const { message } = event;
        // After a restart, the end event of a call that had finished before it does not come again.
        if (message.role === 'toolResult') return this.#openCalls.delete(message.toolCallId) ? [callEnd(message)] : [];
        if (message.role !== 'assistant') return [];
        return message.content.flatMap((block, at) => (this.#streamed.has(at) ? [] : wordsOf(block, this.#messageId)));
      }
      case 'retry': {
        // The protocol cannot take text back, so the reader is told that it does not count.
        const note = '\n\n*(This reply was cut off. Trying again.)*\n\n';
        return [...(this.#streamed.size > 0 ? [chunk('text', note, this.#messageId)] : []), ...this.#failOpenCalls()];
      }
      case 'tool_call_start':
        this.#openCalls.add(event.toolCallId);
        return [newCall(event.toolCallId, event.toolName)];
      case 'tool_execution_start': {
        const { toolCallId, toolName, args } = event;
        if (this.#openCalls.has(toolCallId)) return [{ sessionUpdate: 'tool_call_update', toolCallId, rawInput: args }];
        this.#openCalls.add(toolCallId);
        return [newCall(toolCallId, toolName, args)];
      }
      case 'tool_run_start': {
        const { toolCallId, args } = event;
        return [{ sessionUpdate: 'tool_call_update', toolCallId, status: 'in_progress', rawInput: args, content: [] }];
      }
      case 'tool_execution_update': {
        const content = textContent(describeUpdate(event.update));
        return [{ sessionUpdate: 'tool_call_update', toolCallId: event.toolCallId, content }];
      }
      case 'tool_execution_end':
        this.#openCalls.delete(event.toolCallId);
        return [callEnd(event.result)];
      case 'agent_end':
        return event.reason === 'suspended' ? [] : this.#failOpenCalls();
      default:
        return [];
    }
  }

  /** A reply that did not finish has announced calls that will never be made. */
  #failOpenCalls(): SessionUpdate[] {
    const ids = [...this.#openCalls];
    this.#openCalls.clear();
    return ids.map((toolCallId) => ({ sessionUpdate: 'tool_call_update', toolCallId, status: 'failed' }));
  }
}
