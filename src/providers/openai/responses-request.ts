// A request to the Responses API. Nothing is stored there by default, so every item goes back with each request.

import type OpenAI from 'openai';
import type { JsonObject } from '../../kernel/json.ts';
import type { AssistantBlock, ContentBlock, ToolResultMessage } from '../../kernel/messages/messages.ts';
import type { ModelRequest, ToolChoice } from '../../kernel/model/model.ts';
import type { BodyFormat, Fields } from '../body.ts';
import { fitId } from '../call-ids.ts';
import { nearestEffort } from '../efforts.ts';
import { joinText, turnsAfter, withErrorInText, type Exchange } from '../exchanges.ts';
import { dataUrl, pdfName } from '../files.ts';
import type { Rules } from '../rules.ts';

const MIN_OUTPUT_TOKENS = 16;

export function responsesFields(request: ModelRequest, maxTokens: number | undefined, rules: Rules): Fields {
  const effort = nearestEffort(request.thinkingLevel, rules.efforts);
  const takes = (field: string): boolean => !rules.unknownFields.includes(field);
  // OpenAI's older models refuse every field about reasoning.
  const returnsReasoning = rules.efforts.length > 0 && takes('reasoning.encrypted_content');
  return {
    store: false,
    ...(request.systemPrompt.trim() && { instructions: request.systemPrompt }),
    ...(maxTokens && { max_output_tokens: Math.max(MIN_OUTPUT_TOKENS, maxTokens) }),
    ...(returnsReasoning && { include: ['reasoning.encrypted_content'] }),
    ...(effort && {
      reasoning: { effort, ...(effort !== 'none' && takes('reasoning.summary') && { summary: 'auto' }) },
    }),
  };
}

export const responsesChoice = (choice: ToolChoice): Pick<OpenAI.Responses.ResponseCreateParams, 'tool_choice'> => ({
  tool_choice: typeof choice === 'string' ? choice : { type: 'function', name: choice.name },
});

const callId = (id: string): string => fitId(id, 64);

function inputPart(block: ContentBlock): OpenAI.Responses.ResponseInputContent {
  if (block.type === 'text') return { type: 'input_text', text: block.text };
  if (block.type === 'image') return { type: 'input_image', image_url: dataUrl(block), detail: 'auto' };
  return { type: 'input_file', filename: pdfName(block), file_data: dataUrl(block) };
}

function resultItem(result: ToolResultMessage): object {
  const blocks = withErrorInText(result).content;
  const output = blocks.some(({ type }) => type !== 'text') ? blocks.map(inputPart) : joinText(blocks);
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

function entriesOf(exchange: Exchange, store: boolean, { roles }: Rules): object[] {
  const { reply, results, own } = exchange;
  const items: object[] = [];
  // Reasoning waits here for the item that it led to, and is left out if none comes.
  let reasoning: object[] = [];
  let tied = false;
  let lost = false;
  for (const block of reply?.content ?? []) {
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
  const turns = turnsAfter(exchange, [], roles).map(({ role, content }) =>
    role === 'user' ? { role, content: content.map(inputPart) } : { type: 'message', role, content: joinText(content) },
  );
  return [...items, ...results.map(resultItem), ...turns];
}

export const responsesFormat = (store: boolean, rules: Rules): BodyFormat => ({
  historyField: 'input',
  entries: (exchange) => entriesOf(exchange, store, rules),
  // Strict mode takes only a subset of JSON Schema, and the agent validates arguments itself.
  tool: ({ name, description, jsonSchema }) => ({
    type: 'function',
    name,
    description,
    parameters: jsonSchema,
    strict: false,
  }),
});
