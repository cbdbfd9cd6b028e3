// Our data under the names of OpenTelemetry's GenAI conventions.

import type { Attributes } from '@opentelemetry/api';
import {
  isModelMessage,
  type AgentMessage,
  type Message,
  type StopReason,
  type Usage,
} from '../kernel/messages/messages.ts';
import { joinText } from '../providers/exchanges.ts';

/** The conventions' names for the providers that we call something else. */
const PROVIDERS: [prefix: string, name: string][] = [
  ['openai', 'openai'],
  ['anthropic', 'anthropic'],
  ['google.vertex', 'gcp.vertex_ai'],
  ['google', 'gcp.gemini'],
  ['amazon-bedrock', 'aws.bedrock'],
  ['azure', 'azure.ai.openai'],
  ['mistral', 'mistral_ai'],
  ['xai', 'x_ai'],
  ['moonshot', 'moonshot_ai'],
];

export function modelAttributes(provider: string | undefined, model: string | undefined): Attributes {
  if (provider === undefined) return {};
  const name = provider.replace(/^ai-sdk:/, '');
  return {
    'gen_ai.provider.name': PROVIDERS.find(([prefix]) => name.startsWith(prefix))?.[1] ?? name.split('.')[0],
    'gen_ai.request.model': model,
  };
}

export const usageAttributes = ({ input, output, cacheRead, cacheWrite }: Usage): Attributes => ({
  'gen_ai.usage.input_tokens': input,
  'gen_ai.usage.output_tokens': output,
  'gen_ai.usage.cache_read.input_tokens': cacheRead,
  'gen_ai.usage.cache_write.input_tokens': cacheWrite,
});

const FINISH_REASONS: Partial<Record<StopReason, string>> = { toolUse: 'tool_call', refusal: 'content_filter' };

export const finishReasonOf = (reason: StopReason): string => FINISH_REASONS[reason] ?? reason;

// Images and files are named and not copied: collectors drop spans that large.
function partsOf(block: Message['content'][number]): object[] {
  if (block.type === 'text') return [{ type: 'text', content: block.text }];
  if (block.type === 'thinking') return [{ type: 'reasoning', content: block.thinking }];
  if (block.type === 'image' || block.type === 'file')
    return [
      { type: 'blob', modality: block.type === 'image' ? 'image' : 'document', mime_type: block.mimeType, content: '' },
    ];
  if (block.type === 'toolCall')
    return [{ type: 'tool_call', id: block.id, name: block.name, arguments: block.arguments }];
  return [];
}

function chatMessage(message: Message): object {
  if (message.role === 'toolResult')
    return {
      role: 'tool',
      parts: [{ type: 'tool_call_response', id: message.toolCallId, response: joinText(message.content) }],
    };
  return {
    role: message.role,
    parts: message.content.flatMap(partsOf),
    ...(message.role === 'assistant' && { finish_reason: finishReasonOf(message.stopReason) }),
  };
}

export const messagesJson = (messages: readonly AgentMessage[]): string =>
  JSON.stringify(messages.filter(isModelMessage).map(chatMessage));
