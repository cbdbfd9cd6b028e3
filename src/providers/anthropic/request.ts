// A request to the Messages API.

import type { AssistantBlock, ContentBlock } from '../../kernel/messages/messages.ts';
import type { ModelRequest } from '../../kernel/model/model.ts';
import type { BodyFormat, Fields } from '../body.ts';
import { fitId } from '../call-ids.ts';
import { liftImages, sendable, wrote, type Author, type Exchange } from '../exchanges.ts';
import { defaultMaxTokens, thinkingFields } from './thinking.ts';

export type Cache = '5m' | '1h' | false;

interface Settings {
  author: Author;
  cache: Cache;
  maxTokens: number | undefined;
}

export function messagesFields({ messages, systemPrompt, thinkingLevel }: ModelRequest, settings: Settings): Fields {
  const { author, cache, maxTokens = defaultMaxTokens(author.id) } = settings;
  const openTurn = messages
    .slice(messages.findLastIndex(({ role }) => role === 'user') + 1)
    .filter((message) => message.role === 'assistant');
  // Steering comes after a batch's results and does not end its tool loop.
  const lastReply = messages.findLast((message) => message.role === 'assistant');
  const opener = openTurn[0] ?? (lastReply?.content.some(({ type }) => type === 'toolCall') ? lastReply : undefined);
  const canThink = !opener || (wrote(author, opener) && opener.content.some((block) => signed(block) !== undefined));
  // Code that the server is running for this turn lives in a container.
  const container = openTurn.findLast((reply) => wrote(author, reply) && reply.providerData?.container);

  // The marker at the top follows the end of the history, so no message changes from one request to the next. The one
  // on the system prompt lets other conversations share the tools and that prompt.
  const marker = cache && { cache_control: { type: 'ephemeral', ...(cache === '1h' && { ttl: cache }) } };
  return {
    max_tokens: maxTokens,
    ...marker,
    ...(systemPrompt.trim() && { system: [{ type: 'text', text: systemPrompt, ...marker }] }),
    ...(thinkingLevel && thinkingFields(author.id, thinkingLevel, maxTokens, canThink)),
    ...(container && { container: container.providerData?.container }),
  };
}

const callId = (id: string): string => fitId(id, 64);

const inputBlock = (block: ContentBlock): object =>
  block.type === 'text'
    ? { type: 'text', text: block.text }
    : { type: 'image', source: { type: 'base64', media_type: block.mimeType, data: block.data } };

/** A thinking block as the API sent it. Undefined for any other block, and for one whose signature never came. */
function signed(block: AssistantBlock): Fields | undefined {
  if (block.type !== 'thinking') return undefined;
  const { signature, redacted } = block.providerData ?? {};
  if (redacted) return { type: 'redacted_thinking', data: redacted };
  return signature ? { type: 'thinking', thinking: block.thinking, signature } : undefined;
}

function replyBlock(block: AssistantBlock, own: boolean): Fields | undefined {
  const data = own ? block.providerData : undefined;
  if (block.type === 'text') return { ...data, type: 'text', text: block.text };
  if (block.type === 'toolCall')
    return { ...data, type: 'tool_use', id: callId(block.id), name: block.name, input: block.arguments };
  if (block.type === 'thinking') return data && signed(block);
  return data?.type ? data : undefined;
}

function exchange({ reply, results, own }: Exchange): object[] {
  const content = reply.content.map((block) => replyBlock(block, own)).filter((block) => block !== undefined);
  // The API refuses a message that ends in thinking, as one does that was cut there.
  while (content.at(-1)?.type === 'thinking' || content.at(-1)?.type === 'redacted_thinking') content.pop();
  if (!content.length) return [];
  if (!results.length) return [{ role: 'assistant', content }];

  const after: ContentBlock[] = [];
  const answers = results.map((result) => {
    const id = callId(result.toolCallId);
    if (!result.isError)
      return { type: 'tool_result', tool_use_id: id, content: result.content.map(sendable).map(inputBlock) };
    const { text, lifted } = liftImages(result, id);
    after.push(...lifted);
    return { type: 'tool_result', tool_use_id: id, content: [{ type: 'text', text }], is_error: true };
  });
  return [
    { role: 'assistant', content },
    { role: 'user', content: [...answers, ...after.map(inputBlock)] },
  ];
}

export const messagesFormat: BodyFormat = {
  historyField: 'messages',
  user: (content) => ({ role: 'user', content: content.map(inputBlock) }),
  exchange,
  tool: ({ name, description, jsonSchema }) => ({ name, description, input_schema: jsonSchema }),
};
