// A request as an AI SDK prompt.

import type { LanguageModelV4Message, LanguageModelV4Prompt, SharedV4ProviderOptions } from '@ai-sdk/provider';
import { copy, type JsonObject } from '../kernel/json.ts';
import type { AssistantMessage, ContentBlock } from '../kernel/messages/messages.ts';
import type { ModelRequest } from '../kernel/model/model.ts';
import { fitId } from '../providers/call-ids.ts';
import { endWithInput, liftImages, sendable, wrote, type Author } from '../providers/exchanges.ts';

type Parts<Role> = Extract<LanguageModelV4Message, { role: Role }>['content'];
type Version = 'v3' | 'v4';

/** The lowest limit on a call id among the providers that we know. */
const ID_LENGTH = 40;

const fileData = (data: string, version: Version) => (version === 'v3' ? data : { type: 'data', data }) as never;

const userParts = (content: ContentBlock[], version: Version): Parts<'user'> =>
  content
    .map(sendable)
    .map((block) =>
      block.type === 'text'
        ? { type: 'text', text: block.text }
        : { type: 'file', mediaType: block.mimeType, data: fileData(block.data, version) },
    );

function assistantParts(reply: AssistantMessage, own: boolean, version: Version): Parts<'assistant'> {
  // OpenAI refuses an item's id without the reasoning that came with it, which compaction or a rejection removes.
  const lostThinking = reply.providerData?.thought === true && !reply.content.some(({ type }) => type === 'thinking');
  const optionsOf = (data: JsonObject | undefined) => {
    const providerOptions = own ? (copy(data?.metadata) as SharedV4ProviderOptions | undefined) : undefined;
    if (lostThinking) for (const options of Object.values(providerOptions ?? {})) delete options.itemId;
    return providerOptions && { providerOptions };
  };
  return reply.content.flatMap((block): Parts<'assistant'> => {
    const options = optionsOf(block.providerData);
    if (block.type === 'text') return [{ type: 'text', text: block.text, ...options }];
    if (block.type === 'toolCall') {
      const toolCallId = own ? block.id : fitId(block.id, ID_LENGTH);
      return [{ type: 'tool-call', toolCallId, toolName: block.name, input: copy(block.arguments), ...options }];
    }
    if (!own) return [];
    if (block.type === 'thinking') return [{ type: 'reasoning', text: block.thinking, ...options }];
    const { part, base64 } = block.providerData as { part?: object; base64?: string };
    if (!part) return [];
    const data = base64 !== undefined && { data: fileData(base64, version) };
    return [{ ...copy(part), ...data, ...options } as Parts<'assistant'>[number]];
  });
}

export function toPrompt(
  { systemPrompt, messages }: ModelRequest,
  author: Author,
  version: Version,
): LanguageModelV4Prompt {
  const prompt: LanguageModelV4Prompt = systemPrompt ? [{ role: 'system', content: systemPrompt }] : [];
  const all = endWithInput(messages, author);
  let own = false;
  let results: Parts<'tool'> = [];
  let images: ContentBlock[] = [];
  for (const [index, message] of all.entries()) {
    if (message.role === 'user') prompt.push({ role: 'user', content: userParts(message.content, version) });
    else if (message.role === 'assistant') {
      own = wrote(author, message);
      const content = assistantParts(message, own, version);
      if (content.length > 0) prompt.push({ role: 'assistant', content });
    } else {
      const toolCallId = own ? message.toolCallId : fitId(message.toolCallId, ID_LENGTH);
      // Several providers would send an image inside a result as base64 text. Each takes one from the user.
      const { text, lifted } = liftImages(message, toolCallId);
      const output = { type: message.isError ? 'error-text' : 'text', value: text } as const;
      results.push({ type: 'tool-result', toolCallId, toolName: message.toolName, output });
      images.push(...lifted);
      if (all[index + 1]?.role === 'toolResult') continue;
      prompt.push({ role: 'tool', content: results });
      if (images.length > 0) prompt.push({ role: 'user', content: userParts(images, version) });
      [results, images] = [[], []];
    }
  }
  return prompt;
}
