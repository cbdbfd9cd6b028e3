// A server tool's call and its result may lie in different replies. The API refuses either without the other.

import { isObject } from '../../kernel/json.ts';
import type { AssistantBlock, Message } from '../../kernel/messages/messages.ts';
import { wrote, type Author } from '../exchanges.ts';

/** Leaves out the halves that an abort, a cut reply, a switch of model or a trimmed history left alone. */
export function pairServerTools(messages: readonly Message[], author: Author): readonly Message[] {
  if (!messages.some((message) => usesServerTool(message, author))) return messages;
  const called = new Set<unknown>();
  const whole = new Set<unknown>();
  const lastInput = messages.findLastIndex(({ role }) => role === 'user');
  for (const [at, message] of messages.entries()) {
    if (message.role !== 'assistant' || !wrote(author, message)) continue;
    // The server still owes the result of a call in the open turn.
    const open = at > lastInput && (message.stopReason === 'paused' || message.stopReason === 'toolUse');
    for (const block of message.content) {
      const id = serverCallOf(block);
      if (id === undefined) continue;
      const isCall = block.type === 'provider' && block.providerData.id === id;
      if (isCall) called.add(id);
      if (isCall ? open : block.type === 'provider' && called.has(id)) whole.add(id);
    }
  }

  const isStray = (block: AssistantBlock): boolean => {
    const id = serverCallOf(block);
    return id !== undefined && !whole.has(id);
  };
  return messages.map((message) => {
    if (message.role !== 'assistant' || !message.content.some(isStray)) return message;
    const content = message.content.flatMap((block): AssistantBlock[] => {
      if (!isStray(block)) return [block];
      return block.type === 'toolCall' ? [{ ...block, providerData: {} }] : [];
    });
    return { ...message, content };
  });
}

const concernsServerCall = (block: AssistantBlock): boolean => serverCallOf(block) !== undefined;

/** Another model's server calls are never sent, so they need no mending. */
const usesServerTool = (message: Message, author: Author): boolean =>
  message.role === 'assistant' && message.content.some(concernsServerCall) && wrote(author, message);

/** The id of the server call that a block is, answers, or was made by. */
function serverCallOf({ type, providerData: data }: AssistantBlock): unknown {
  if (!data) return undefined;
  if (type === 'toolCall') return isObject(data.caller) ? data.caller.tool_id : undefined;
  if (type !== 'provider') return undefined;
  return typeof data.type === 'string' && data.type.endsWith('_tool_use') ? data.id : data.tool_use_id;
}
