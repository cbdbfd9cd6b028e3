// A request to Chat Completions, in the plainest form that compatible servers share.

import {
  callsOf,
  NO_USAGE,
  seal,
  textBlock,
  textOf,
  type AssistantMessage,
  type ContentBlock,
  type Message,
} from '../../kernel/messages/messages.ts';
import type { Fields } from '../body.ts';
import { fitId, nineCharacterId } from '../call-ids.ts';
import { dataUrl, joinText, liftImages, withErrorInText, type Exchange } from '../exchanges.ts';
import type { Wire } from '../wire.ts';
import { effortOf, type Dialect } from './dialects.ts';

const MAX_ID_LENGTH = 40;

export function chatWire(
  id: string,
  dialect: Dialect,
  maxTokens: number | undefined,
): Omit<Wire, 'provider' | 'create' | 'reader'> {
  return {
    historyField: 'messages',
    ...(dialect === 'mistral' && { mend: bridgeResults }),
    fields({ thinkingLevel }) {
      const effort = effortOf(id, thinkingLevel);
      const off = effort === 'none';
      return {
        // Mistral reports usage unasked.
        ...(dialect !== 'mistral' && { stream_options: { include_usage: true } }),
        ...(maxTokens && { [dialect === 'openai' ? 'max_completion_tokens' : 'max_tokens']: maxTokens }),
        ...(effort && dialect === 'deepseek' && { thinking: { type: off ? 'disabled' : 'enabled' } }),
        ...(effort && !(dialect === 'deepseek' && off) && { reasoning_effort: effort }),
      };
    },
    preamble: (systemPrompt) => (systemPrompt.trim() ? [{ role: 'system', content: systemPrompt }] : []),
    user,
    exchange: (part) => exchange(part, dialect),
    tool: ({ name, description, jsonSchema }) => ({
      type: 'function',
      function: { name, description, parameters: jsonSchema },
    }),
  };
}

function user(blocks: ContentBlock[]): object {
  if (blocks.every(({ type }) => type === 'text')) return { role: 'user', content: joinText(blocks) };
  const content = blocks.map((block) =>
    block.type === 'text'
      ? { type: 'text', text: block.text }
      : { type: 'image_url', image_url: { url: dataUrl(block) } },
  );
  return { role: 'user', content };
}

/** Mistral refuses a user message straight after a tool's. */
const BRIDGE = 'I have the tool results.';
const BRIDGE_REPLY: AssistantMessage = seal({
  role: 'assistant',
  content: [textBlock(BRIDGE)],
  stopReason: 'stop',
  usage: NO_USAGE,
});

const isSilent = (message: Message): boolean =>
  message.role === 'assistant' && !message.content.some(({ type }) => type === 'text' || type === 'toolCall');

const bridgeResults = (messages: readonly Message[]): Message[] =>
  messages
    .filter((message) => !isSilent(message))
    .flatMap((message, at, all) =>
      message.role === 'user' && all[at - 1]?.role === 'toolResult' ? [BRIDGE_REPLY, message] : [message],
    );

/** Reasoning goes back to the model that wrote it, under the name that it came by. */
function reasoningFields(reply: AssistantMessage, text: string): Fields {
  const block = reply.content.find((candidate) => candidate.type === 'thinking');
  const { field, details } = block?.providerData ?? {};
  if (!block || !(field || details)) return {};
  if (details) return { reasoning_details: details };
  if (field !== 'content') return { [field as string]: block.thinking };
  const thinking = { type: 'thinking', thinking: [textBlock(block.thinking)] };
  return { content: text ? [thinking, textBlock(text)] : [thinking] };
}

function exchange({ reply, results, own }: Exchange, dialect: Dialect): object[] {
  if (isSilent(reply)) return [];
  const callId = (id: string): string => {
    if (dialect === 'mistral') return nineCharacterId(id);
    // Some models read their own ids, as in `functions.read:0`.
    return own && id.length <= MAX_ID_LENGTH && /[.:]/.test(id) ? id : fitId(id, MAX_ID_LENGTH);
  };
  const text = textOf(reply);
  const calls = callsOf(reply).map(({ id, name, arguments: args, providerData }) => ({
    ...(own && providerData),
    id: callId(id),
    type: 'function',
    function: { name, arguments: JSON.stringify(args) },
  }));
  const messages: object[] = [
    {
      role: 'assistant',
      content: text || (dialect === 'openai' ? null : ''),
      ...(dialect === 'deepseek' && { reasoning_content: '' }),
      ...(own && reasoningFields(reply, text)),
      ...(calls.length && { tool_calls: calls }),
    },
  ];

  const images: ContentBlock[] = [];
  for (const result of results) {
    const id = callId(result.toolCallId);
    const { text: content, lifted } = liftImages(withErrorInText(result), id);
    messages.push({ role: 'tool', tool_call_id: id, content });
    images.push(...lifted);
  }
  if (images.length && dialect === 'mistral') messages.push({ role: 'assistant', content: BRIDGE });
  if (images.length) messages.push(user(images));
  return messages;
}
