// A request to the Messages API.

import type Anthropic from '@anthropic-ai/sdk';
import type { Json } from '../../kernel/json.ts';
import { isTextFile } from '../../kernel/messages/media.ts';
import type { AssistantBlock, AssistantMessage, ContentBlock, Message } from '../../kernel/messages/messages.ts';
import type { ModelRequest, ToolChoice } from '../../kernel/model/model.ts';
import type { BodyFormat, Fields } from '../body.ts';
import { cacheMarker, markLastBlock, type Cache } from '../cache.ts';
import { fitId } from '../call-ids.ts';
import { liftMedia, turnsAfter, wrote, type Author, type Exchange } from '../exchanges.ts';
import { decodeText } from '../files.ts';
import { isForced, type Rules } from '../rules.ts';
import { defaultMaxTokens, thinkingFields } from './thinking.ts';

export interface Settings {
  author: Author;
  cache: Cache;
  maxTokens: number | undefined;
  /** The user's own request fields. */
  extra: Fields;
  /** Bedrock or Vertex serves the model. */
  onCloud: boolean;
}

/** The reply that opened the tool loop that is under way, and the container of the code that the server runs for it. */
function openTurnOf(messages: readonly Message[], author: Author): { opener?: AssistantMessage; container?: Json } {
  let opener: AssistantMessage | undefined;
  let container: Json | undefined;
  for (let at = messages.length - 1; at >= 0; at--) {
    const message = messages[at] as Message;
    if (message.role === 'user') break;
    if (message.role !== 'assistant') continue;
    opener = message;
    if (message.providerData && wrote(author, message)) container ||= message.providerData.container;
  }
  if (opener) return { opener, container };
  // Steering comes after a batch's results and does not end its tool loop.
  const lastReply = messages.findLast((message) => message.role === 'assistant');
  return lastReply?.content.some(({ type }) => type === 'toolCall') ? { opener: lastReply } : {};
}

export function messagesFields(
  { messages, systemPrompt, thinkingLevel }: ModelRequest,
  settings: Settings,
  rules: Rules,
): Fields {
  const { author, cache, maxTokens = defaultMaxTokens(author.id) } = settings;
  const { opener, container } = openTurnOf(messages, author);
  const canThink = !opener || (wrote(author, opener) && opener.content.some((block) => signed(block) !== undefined));

  // A marker on the system prompt lets other conversations share the tools and that prompt.
  const marker = cacheMarker(cache, rules);
  return {
    max_tokens: maxTokens,
    ...(systemPrompt.trim() && { system: [{ type: 'text', text: systemPrompt, ...marker }] }),
    ...(thinkingLevel && thinkingFields(author.id, thinkingLevel, maxTokens, canThink)),
    ...(container && { container }),
  };
}

export function choiceFields(choice: ToolChoice, request: ModelRequest, { extra }: Settings, rules: Rules): Fields {
  const type = choice === 'required' ? 'any' : choice;
  const chosen: Anthropic.ToolChoice = typeof type === 'string' ? { type } : { type: 'tool', name: type.name };
  const { disable_parallel_tool_use: serial } = (extra.tool_choice ?? {}) as Anthropic.ToolChoiceAuto;
  const mayThink = request.thinkingLevel !== undefined || 'thinking' in extra || rules.reasoning === 'required';
  return {
    tool_choice: { ...chosen, ...(serial && type !== 'none' && { disable_parallel_tool_use: true }) },
    ...(isForced(choice) && mayThink && rules.forcing !== 'allowed' && { thinking: { type: 'disabled' } }),
  };
}

const callId = (id: string): string => fitId(id, 64);

function inputBlock(
  block: ContentBlock,
): Anthropic.TextBlockParam | Anthropic.ImageBlockParam | Anthropic.DocumentBlockParam {
  if (block.type === 'text') return { type: 'text', text: block.text };
  const { data, mimeType } = block;
  if (block.type === 'image')
    return {
      type: 'image',
      source: { type: 'base64', media_type: mimeType as Anthropic.Base64ImageSource['media_type'], data },
    };
  return {
    type: 'document',
    source: isTextFile(block)
      ? { type: 'text', media_type: 'text/plain', data: decodeText(block) }
      : { type: 'base64', media_type: 'application/pdf', data },
    ...(block.name && { title: block.name.slice(0, MAX_TITLE_LENGTH).toWellFormed() }),
  };
}

const MAX_TITLE_LENGTH = 200;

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

function entriesOf(exchange: Exchange, { roles }: Rules): object[] {
  const { reply, results, own } = exchange;
  const entries: object[] = [];
  const content = (reply?.content ?? []).map((block) => replyBlock(block, own)).filter((block) => block !== undefined);
  // The API refuses a message that ends in thinking, as one does that was cut there.
  while (content.at(-1)?.type === 'thinking' || content.at(-1)?.type === 'redacted_thinking') content.pop();
  if (content.length > 0) entries.push({ role: 'assistant', content });

  const lifted: ContentBlock[] = [];
  const answers: object[] = results.map((result) => {
    const id = callId(result.toolCallId);
    if (!result.isError) return { type: 'tool_result', tool_use_id: id, content: result.content.map(inputBlock) };
    const text = liftMedia(result, id, lifted);
    return { type: 'tool_result', tool_use_id: id, content: [{ type: 'text', text }], is_error: true };
  });
  if (roles !== 'alternating') answers.push(...lifted.splice(0).map(inputBlock));
  if (answers.length > 0) entries.push({ role: 'user', content: answers });

  for (const turn of turnsAfter(exchange, lifted, roles))
    entries.push({ role: turn.role, content: turn.content.map(inputBlock) });
  return entries;
}

/** On Bedrock and Vertex, a beta streams long arguments. A model there that refuses it gets the field that replaced it. */
export const usesEagerBeta = ({ onCloud }: Settings, { unknownFields }: Rules): boolean =>
  onCloud && !unknownFields.includes('anthropic-beta');

export function messagesFormat(settings: Settings, rules: Rules): BodyFormat {
  const { cache, extra } = settings;
  // A marker at the top of the request follows the end of the history by itself, but Bedrock and Vertex refuse it.
  const marker = 'cache_control' in extra ? undefined : cacheMarker(cache, rules);
  // Otherwise the API sends nothing while the model writes a long argument, and the stream times out as idle.
  const isEager = !usesEagerBeta(settings, rules) && !rules.unknownFields.includes('eager_input_streaming');
  return {
    historyField: 'messages',
    entries: (exchange) => entriesOf(exchange, rules),
    mark: marker && ((entry) => markLastBlock(entry, marker)),
    tool: ({ name, description, jsonSchema }) => ({
      name,
      description,
      input_schema: jsonSchema,
      ...(isEager && { eager_input_streaming: true }),
    }),
  };
}
