// A request to Chat Completions, in the plainest form that compatible servers share.

import type OpenAI from 'openai';
import {
  callsOf,
  textBlock,
  textOf,
  type AssistantMessage,
  type ContentBlock,
} from '../../kernel/messages/messages.ts';
import type { ToolChoice } from '../../kernel/model/model.ts';
import type { BodyFormat, Fields } from '../body.ts';
import { cacheMarker, markLastBlock, type Cache } from '../cache.ts';
import { fitId, nineCharacterId } from '../call-ids.ts';
import { nearestEffort } from '../efforts.ts';
import { joinText, liftMedia, turnsAfter, withErrorInText, type Exchange } from '../exchanges.ts';
import { dataUrl, pdfName } from '../files.ts';
import { isForced, NO_REASONING, PLACEHOLDER_SIGNATURE, rulesFor, type Rules } from '../rules.ts';
import { THINK_TAGS } from '../think-tags.ts';
import type { Wire } from '../wire.ts';
import type { Dialect } from './dialects.ts';

const MAX_ID_LENGTH = 40;

interface Settings {
  dialect: Dialect;
  cache: Cache;
  maxTokens: number | undefined;
}

const USUAL_RULES: Record<Dialect, Partial<Rules>> = {
  openai: {},
  generic: { roles: 'merged' },
  deepseek: { roles: 'merged', reasoning: 'required', forcing: 'without-thinking' },
  mistral: { roles: 'alternating' },
};

export function chatWire(id: string, settings: Settings): Omit<Wire, 'provider' | 'create' | 'reader'> {
  const { dialect, maxTokens } = settings;
  return {
    rules: rulesFor(id, USUAL_RULES[dialect]),
    takes: { pdf: dialect !== 'deepseek' },
    format: (rules) => chatFormat(settings, rules),
    fields({ thinkingLevel }, { efforts, unknownFields }) {
      const effort = nearestEffort(thinkingLevel, efforts);
      const off = effort === 'none';
      // Mistral reports usage unasked.
      const asksForUsage = dialect !== 'mistral' && !unknownFields.includes('stream_options');
      return {
        ...(asksForUsage && { stream_options: { include_usage: true } }),
        ...(maxTokens && { [dialect === 'openai' ? 'max_completion_tokens' : 'max_tokens']: maxTokens }),
        ...(effort && dialect === 'deepseek' && { thinking: { type: off ? 'disabled' : 'enabled' } }),
        ...(effort && !(dialect === 'deepseek' && off) && { reasoning_effort: effort }),
      };
    },
    choiceFields: (choice, _request, rules) => ({
      tool_choice: toolChoice(choice),
      ...(isForced(choice) && rules.forcing !== 'allowed' && thinkingOff(id, rules)),
    }),
  };
}

const toolChoice = (choice: ToolChoice): OpenAI.ChatCompletionToolChoiceOption =>
  typeof choice === 'string' ? choice : { type: 'function', function: { name: choice.name } };

/** Claude thinks only when asked. Kimi and DeepSeek do unless told not to, in their own field or in a gateway's. */
function thinkingOff(id: string, rules: Rules): Fields {
  const unasked = { reasoning_effort: undefined, reasoning: undefined, thinking: undefined };
  if (rules.reasoning !== 'required') return unasked;
  if (!id.includes('/')) return { ...unasked, thinking: { type: 'disabled' } };
  return { ...unasked, reasoning_effort: nearestEffort('off', rules.efforts) };
}

function chatFormat({ dialect, cache }: Settings, rules: Rules): BodyFormat {
  const marker = cacheMarker(cache, rules);
  const mark = marker && ((entry: object): object => markLastBlock(entry, marker));
  return {
    historyField: 'messages',
    preamble(content) {
      if (!content.trim()) return [];
      const system = { role: 'system', content };
      return [mark ? mark(system) : system];
    },
    entries: (exchange) => entriesOf(exchange, dialect, rules),
    mark,
    tool: ({ name, description, jsonSchema }) => ({
      type: 'function',
      function: { name, description, parameters: jsonSchema },
    }),
  };
}

function userPart(block: ContentBlock, dialect: Dialect): object {
  if (block.type === 'text') return { type: 'text', text: block.text };
  if (block.type === 'image') return { type: 'image_url', image_url: { url: dataUrl(block) } };
  if (dialect === 'mistral')
    return { type: 'document_url', document_url: dataUrl(block), document_name: pdfName(block) };
  return {
    type: 'file',
    file: { filename: pdfName(block), file_data: dataUrl(block) },
  } satisfies OpenAI.ChatCompletionContentPart;
}

/** Reasoning goes back to the model that wrote it, in the way that it came. */
function reasoningFields(reply: AssistantMessage, text: string): Fields {
  const block = reply.content.find((candidate) => candidate.type === 'thinking');
  const { field, details } = block?.providerData ?? {};
  if (!block || !(field || details)) return {};
  if (details) return { reasoning_details: details };
  if (field === THINK_TAGS) return { content: `<think>\n${block.thinking}</think>\n\n${text}` };
  if (field !== 'content') return { [field as string]: block.thinking };
  const thinking = { type: 'thinking', thinking: [textBlock(block.thinking)] };
  return { content: text ? [thinking, textBlock(text)] : [thinking] };
}

const SIGNED = { extra_content: { google: { thought_signature: PLACEHOLDER_SIGNATURE } } };

function entriesOf(exchange: Exchange, dialect: Dialect, rules: Rules): object[] {
  const { reply, results, own } = exchange;
  const callId = (id: string): string => {
    if (dialect === 'mistral') return nineCharacterId(id);
    // Some models read their own ids, as in `functions.read:0`.
    return own && id.length <= MAX_ID_LENGTH && /[.:]/.test(id) ? id : fitId(id, MAX_ID_LENGTH);
  };
  const assistant = (text: string): object => ({
    role: 'assistant',
    content: text || (dialect === 'openai' ? null : ''),
    ...(rules.reasoning === 'required' && { reasoning_content: NO_REASONING }),
  });

  const entries: object[] = [];
  if (reply) {
    const text = textOf(reply);
    const reasoning = own && rules.reasoning !== 'refused' ? reasoningFields(reply, text) : {};
    // OpenRouter keeps Gemini's signatures in the details of its reasoning.
    const needsSignature = rules.signatures && !reasoning.reasoning_details;
    const keepsSignatures = own && !reply.providerData?.thinkingRejected;
    const calls = callsOf(reply).map(({ id, name, arguments: args, providerData }, at) => ({
      ...(needsSignature && at === 0 && SIGNED),
      ...(keepsSignatures && providerData),
      id: callId(id),
      type: 'function',
      function: { name, arguments: JSON.stringify(args) },
    }));
    entries.push({ ...assistant(text), ...reasoning, ...(calls.length && { tool_calls: calls }) });
  }

  const lifted: ContentBlock[] = [];
  for (const result of results) {
    const id = callId(result.toolCallId);
    entries.push({ role: 'tool', tool_call_id: id, content: liftMedia(withErrorInText(result), id, lifted) });
  }

  for (const { role, content } of turnsAfter(exchange, lifted, rules.roles)) {
    if (role === 'assistant') entries.push(assistant(joinText(content)));
    else if (content.every(({ type }) => type === 'text')) entries.push({ role, content: joinText(content) });
    else entries.push({ role, content: content.map((block) => userPart(block, dialect)) });
  }
  return entries;
}
