// A request to the Responses API. Nothing is stored there by default, so every item goes back with each request.

import type { JsonObject } from '../../kernel/json.ts';
import type { AssistantBlock, ContentBlock, ToolResultMessage } from '../../kernel/messages/messages.ts';
import type { ModelRequest } from '../../kernel/model/model.ts';
import type { BodyFormat, Fields } from '../body.ts';
import { fitId } from '../call-ids.ts';
import { dataUrl, joinText, sendable, withErrorInText, type Exchange } from '../exchanges.ts';
import { canReason, effortOf } from './dialects.ts';

const MIN_OUTPUT_TOKENS = 16;

export function responsesFields(request: ModelRequest, id: string, maxTokens: number | undefined): Fields {
  const effort = effortOf(id, request.thinkingLevel);
  return {
    store: false,
    ...(request.systemPrompt.trim() && { instructions: request.systemPrompt }),
    ...(maxTokens && { max_output_tokens: Math.max(MIN_OUTPUT_TOKENS, maxTokens) }),
    ...(canReason(id) && { include: ['reasoning.encrypted_content'] }),
    ...(effort && { reasoning: { effort, ...(effort !== 'none' && { summary: 'auto' }) } }),
  };
}

const callId = (id: string): string => fitId(id, 64);

const inputPart = (block: ContentBlock): object =>
  block.type === 'text'
    ? { type: 'input_text', text: block.text }
    : { type: 'input_image', image_url: dataUrl(block), detail: 'auto' };

function resultItem(result: ToolResultMessage): object {
  const blocks = withErrorInText(result).content.map(sendable);
  const output = blocks.some(({ type }) => type === 'image') ? blocks.map(inputPart) : joinText(blocks);
  return { type: 'function_call_output', call_id: callId(result.toolCallId), output };
}

/** An item's id ties it to the reasoning before it, so it goes back only with that reasoning (`tied`). */
function outputItem(block: AssistantBlock, data: JsonObject, tied: boolean): object | undefined {
  const { id, status, phase, annotations = [] } = data;
  if (block.type === 'text') {
    if (!tied || !id) return { type: 'message', role: 'assistant', content: block.text, phase };
    const content = [{ type: 'output_text', text: block.text, annotations }];
    return { type: 'message', role: 'assistant', id, status: status ?? 'completed', content, phase };
  }
  if (block.type === 'toolCall') {
    const call = { call_id: callId(block.id), name: block.name, arguments: JSON.stringify(block.arguments) };
    const named = tied && typeof id === 'string' && id.startsWith('fc');
    return { type: 'function_call', ...(named && { id }), ...call, status, namespace: data.namespace };
  }
  // A hosted tool's item cannot do without its id.
  return tied || !data.followsReasoning ? (data.item as JsonObject | undefined) : undefined;
}

function exchange({ reply, results, own }: Exchange, store: boolean): object[] {
  const items: object[] = [];
  // Reasoning waits here for the item that it led to, and is left out if none comes.
  let reasoning: object[] = [];
  let [tied, lost] = [false, false];
  for (const block of reply.content) {
    const data = (own && block.providerData) || {};
    if (block.type === 'thinking') {
      const item = data.item as JsonObject | undefined;
      const readable =
        item && (store || item.encrypted_content || (Array.isArray(item.content) && item.content.length));
      if (readable) reasoning.push(item);
      else lost = true;
      tied = !lost;
      continue;
    }
    const item = outputItem(block, data, tied);
    if (item) items.push(...(tied ? reasoning : []), item);
    else tied = false;
    reasoning = [];
  }
  return [...items, ...results.map(resultItem)];
}

export const responsesFormat = (store: boolean): BodyFormat => ({
  historyField: 'input',
  user: (content) => ({ role: 'user', content: content.map(inputPart) }),
  exchange: (part) => exchange(part, store),
  // Strict mode takes only a subset of JSON Schema, and the agent validates arguments itself.
  tool: ({ name, description, jsonSchema }) => ({
    type: 'function',
    name,
    description,
    parameters: jsonSchema,
    strict: false,
  }),
});
