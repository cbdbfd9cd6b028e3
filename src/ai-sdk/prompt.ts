// A request as an AI SDK prompt.

import type { LanguageModelV4Message, LanguageModelV4Prompt, SharedV4ProviderOptions } from '@ai-sdk/provider';
import { copy, type JsonObject } from '../kernel/json.ts';
import type { AssistantMessage, ContentBlock } from '../kernel/messages/messages.ts';
import type { ModelRequest } from '../kernel/model/model.ts';
import { fitId } from '../providers/call-ids.ts';
import { exchangeOf, liftMedia, splitExchanges, turnsAfter, type Author } from '../providers/exchanges.ts';
import { pdfName, type Takes } from '../providers/files.ts';
import { NO_REASONING, PLACEHOLDER_SIGNATURE, type Rules } from '../providers/rules.ts';

type Parts<Role> = Extract<LanguageModelV4Message, { role: Role }>['content'];
type Version = 'v3' | 'v4';

export const TAKES: Takes = { pdf: true };

/** The lowest limit on a call id among the providers that we know. */
const ID_LENGTH = 40;

const fileData = (data: string, version: Version) => (version === 'v3' ? data : { type: 'data', data }) as never;

const userParts = (content: readonly ContentBlock[], version: Version): Parts<'user'> =>
  content.map((block) =>
    block.type === 'text'
      ? { type: 'text', text: block.text }
      : {
          type: 'file',
          mediaType: block.mimeType,
          data: fileData(block.data, version),
          ...(block.type === 'file' && { filename: pdfName(block) }),
        },
  );

function assistantParts(reply: AssistantMessage, own: boolean, version: Version): Parts<'assistant'> {
  // OpenAI refuses an item's id without the reasoning that came with it, which compaction or a rejection removes.
  const lostThinking = reply.providerData?.thought === true && !reply.content.some(({ type }) => type === 'thinking');
  const optionsOf = (data: JsonObject | undefined) => {
    const providerOptions = own ? (copy(data?.metadata) as SharedV4ProviderOptions | undefined) : undefined;
    for (const options of Object.values(providerOptions ?? {})) {
      if (lostThinking) delete options.itemId;
      if (reply.providerData?.thinkingRejected) delete options.thoughtSignature;
    }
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

/** Adds to a reply what its server wants of every reply, and takes away what it refuses. */
function fitToRules(parts: Parts<'assistant'>, { reasoning, signatures }: Rules): Parts<'assistant'> {
  const call = parts.find((part) => part.type === 'tool-call');
  const isSigned = Object.values(call?.providerOptions ?? {}).some((options) => options.thoughtSignature);
  if (signatures && call && !isSigned) {
    const google = { ...call.providerOptions?.google, thoughtSignature: PLACEHOLDER_SIGNATURE };
    call.providerOptions = { ...call.providerOptions, google };
  }
  if (reasoning === 'refused') return parts.filter(({ type }) => type !== 'reasoning');
  const lacksReasoning = !parts.some((part) => part.type === 'reasoning' && part.text);
  return reasoning === 'required' && lacksReasoning ? [{ type: 'reasoning', text: NO_REASONING }, ...parts] : parts;
}

export function toPrompt(
  { systemPrompt, messages }: ModelRequest,
  author: Author,
  version: Version,
  rules: Rules,
): LanguageModelV4Prompt {
  const prompt: LanguageModelV4Prompt = systemPrompt ? [{ role: 'system', content: systemPrompt }] : [];
  for (const part of splitExchanges(messages)) {
    const exchange = exchangeOf(part, author, TAKES);
    const { reply, own } = exchange;
    const said = reply ? assistantParts(reply, own, version) : [];
    if (said.length > 0) prompt.push({ role: 'assistant', content: fitToRules(said, rules) });

    // Several providers would send an image inside a result as base64 text. Each takes one from the user.
    const lifted: ContentBlock[] = [];
    const results = exchange.results.map((result) => {
      const toolCallId = own ? result.toolCallId : fitId(result.toolCallId, ID_LENGTH);
      const output = {
        type: result.isError ? 'error-text' : 'text',
        value: liftMedia(result, toolCallId, lifted),
      } as const;
      return { type: 'tool-result', toolCallId, toolName: result.toolName, output } as const;
    });
    if (results.length > 0) prompt.push({ role: 'tool', content: results });

    for (const { role, content } of turnsAfter(exchange, lifted, rules.roles)) {
      const parts = userParts(content, version);
      prompt.push(role === 'user' ? { role, content: parts } : { role, content: fitToRules(parts, rules) });
    }
  }
  return prompt;
}
