// The conversation's data. Every message is plain JSON, and frozen once it is in a history.

import { freeze, isObject, toJson, type Json, type JsonObject } from '../json.ts';

export interface TextBlock {
  type: 'text';
  text: string;
  /** What the provider that wrote this block needs back with it. */
  providerData?: JsonObject;
}

export interface ImageBlock {
  type: 'image';
  /** Base64, without a `data:` prefix. */
  data: string;
  mimeType: string;
}

/** A document, such as a PDF or a text file. */
export interface FileBlock {
  type: 'file';
  /** Base64, without a `data:` prefix. That goes for a text file too. */
  data: string;
  mimeType: string;
  /** The model sees it. */
  name?: string;
}

export interface ThinkingBlock {
  type: 'thinking';
  thinking: string;
  providerData?: JsonObject;
}

export interface ToolCall {
  type: 'toolCall';
  id: string;
  name: string;
  arguments: JsonObject;
  /** Why the model's arguments could not be read. `arguments` is then empty, and the call never runs. */
  invalid?: string;
  providerData?: JsonObject;
}

/** Something that only its provider understands, such as a server tool's call or result. */
export interface ProviderBlock {
  type: 'provider';
  providerData: JsonObject;
}

export type ContentBlock = TextBlock | ImageBlock | FileBlock;
export type AssistantBlock = TextBlock | ThinkingBlock | ToolCall | ProviderBlock;

/** Token counts, with the same meaning on every provider. */
export interface Usage {
  /** All input tokens, cached ones included. */
  input: number;
  /** All output tokens, thinking included. */
  output: number;
  /** The part of `input` that was read from the cache. */
  cacheRead: number;
  /** The part of `input` that was written to the cache. */
  cacheWrite: number;
  /** `input` plus `output`. */
  total: number;
}

export type StopReason = 'stop' | 'toolUse' | 'paused' | 'length' | 'refusal' | 'unknown' | 'error' | 'aborted';

/** Every message in a history has both. No provider is sent either. */
export interface Stamp {
  /** Unique in its conversation, and the same in every process. */
  id: string;
  /** When it was written, in milliseconds since the epoch. */
  timestamp: number;
}

export interface UserMessage extends Partial<Stamp> {
  role: 'user';
  content: ContentBlock[];
}

export interface AssistantMessage extends Partial<Stamp> {
  role: 'assistant';
  content: AssistantBlock[];
  stopReason: StopReason;
  usage: Usage;
  provider?: string;
  model?: string;
  /** The provider's own word for why the reply ended. */
  rawStopReason?: string;
  /** The provider's explanation of a refusal. */
  refusal?: string;
  /** `afterReply` blocked the reply. Nothing of it is kept, and `refusal` is the hook's reason. */
  blocked?: true;
  /** `afterReply` put a text of its own in place of the model's. */
  rewritten?: true;
  errorMessage?: string;
  /** The provider rejected the thinking before this reply, so that thinking is never sent again. */
  thinkingReset?: true;
  /** Names the images and files that the provider refused before this reply. This model gets notes in their place. */
  mediaLeftOut?: string[];
  providerData?: JsonObject;
}

export interface ToolResultMessage extends Partial<Stamp> {
  role: 'toolResult';
  toolCallId: string;
  toolName: string;
  content: ContentBlock[];
  isError: boolean;
  /** For the application. The model never sees it, nor any of the fields below. */
  details?: Json;
  /** False if the call was refused. Absent from results that were stored by 0.1, or written by hand. */
  started?: boolean;
  /** What `execute` got, where that differs from what the model wrote. */
  executedArgs?: Json;
  /** Set if a nested agent started calls. It has digests of those that are not `repeatable`, which going back guards. */
  nestedCalls?: string[];
  /** The call started with an approval. */
  approved?: true;
  /** Its approval was denied, or timed out. */
  denied?: true;
  /** The approver edited its arguments. The last block of `content` tells the model so, and is not the tool's. */
  edited?: true;
  /** It ran under the idempotency key of an earlier call. */
  repeat?: true;
  /** How many of its batch's calls had run to their end when it started, if any had. */
  startedAfter?: number;
  /** What `execute` returned, if that was not a string and there are no `details`. */
  returned?: 'json' | 'toolResult';
  /** Why a call that started counts as neither a success nor a failure. */
  outcome?: 'unknown' | 'withheld';
}

/** A message that a model understands. */
export type Message = UserMessage | AssistantMessage | ToolResultMessage;

/** Add your own roles here by declaration merging: `interface CustomMessages { note: { role: 'note' } }`. */
export interface CustomMessages {}

export type AgentMessage = Message | WithStamp<CustomMessages[keyof CustomMessages], Partial<Stamp>>;

/** A message as `state.messages` has it. */
export type HistoryMessage = (Message & Stamp) | WithStamp<CustomMessages[keyof CustomMessages], Stamp>;

/** A custom message keeps the types of its own fields of these names. */
type WithStamp<Custom, Fields> = Custom extends unknown ? Custom & Omit<Fields, keyof Custom> : never;

/** Text, the blocks of one user message, or a whole message. */
export type Input = string | readonly ContentBlock[] | AgentMessage | { role: 'user'; content: string };

export const NO_USAGE: Usage = freeze({ input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 });

export function addUsage(a: Usage, b: Partial<Usage> = {}): Usage {
  const sum = (key: keyof Usage): number => a[key] + (Number.isFinite(b[key]) ? Math.max(0, b[key] ?? 0) : 0);
  const input = sum('input');
  const output = sum('output');
  return { input, output, cacheRead: sum('cacheRead'), cacheWrite: sum('cacheWrite'), total: input + output };
}

export const textBlock = (text: string): TextBlock => ({ type: 'text', text });

/** A message's text blocks, joined. */
export function textOf(message: AgentMessage | undefined): string {
  const content = (message as Partial<Message> | undefined)?.content;
  return Array.isArray(content) ? content.map((block) => (block.type === 'text' ? block.text : '')).join('') : '';
}

export const callsOf = (message: AssistantMessage): ToolCall[] =>
  message.content.filter((block) => block.type === 'toolCall');

export const isModelMessage = (message: { role: string }): message is Message =>
  message.role === 'user' || message.role === 'assistant' || message.role === 'toolResult';

/** A reply that never finished. */
export const isUnfinished = (message: AgentMessage): boolean =>
  message.role === 'assistant' && (message.stopReason === 'error' || message.stopReason === 'aborted');

const BLOCK_FIELDS: Record<string, Record<string, string>> = {
  text: { text: 'string' },
  image: { data: 'string', mimeType: 'string' },
  file: { data: 'string', mimeType: 'string' },
  thinking: { thinking: 'string' },
  toolCall: { id: 'string', name: 'string', arguments: 'object' },
  provider: { providerData: 'object' },
};

/** Checks blocks that come from outside. A string is one text block. */
export function toBlocks(content: unknown, types = ['text', 'image', 'file']): ContentBlock[] {
  if (typeof content === 'string') return [textBlock(content)];
  if (!Array.isArray(content)) throw new TypeError('Content must be a string or an array of blocks.');
  for (const [index, block] of content.entries()) {
    if (!isObject(block) || !types.includes(block.type as string))
      throw new TypeError(`Content block ${index} needs one of these types: ${types.join(', ')}.`);
    for (const [field, type] of Object.entries(BLOCK_FIELDS[block.type as string] ?? {}))
      if (type === 'object' ? !isObject(block[field]) : typeof block[field] !== type)
        throw new TypeError(`Content block ${index} (${String(block.type)}) needs "${field}", of type ${type}.`);
    if (block.type === 'file' && typeof (block.name ?? '') !== 'string')
      throw new TypeError(`Content block ${index} (file) needs a "name" of type string, or none.`);
    if (block.type === 'image' || block.type === 'file') mendBase64(block as unknown as ImageBlock | FileBlock, index);
  }
  return content as ContentBlock[];
}

/** Wrapped lines and the URL alphabet are base64 too, but no provider takes them. */
function mendBase64(block: ImageBlock | FileBlock, index: number): void {
  // Without its spaces, a file's plain text could pass for base64.
  const ignored = block.type === 'file' ? /[\r\n]/g : /\s/g;
  let { data } = block;
  if (/[^A-Za-z\d+/=]/.test(data)) data = data.replaceAll(ignored, '').replaceAll('-', '+').replaceAll('_', '/');
  const isWrong = block.type === 'file' ? !isWholeBase64(data) : data === '';
  if (isWrong || /[^A-Za-z\d+/=]/.test(data))
    throw new TypeError(
      `Content block ${index} (${block.type}) needs its bytes in "data" as base64, and not as a URL or plain text.`,
    );
  block.data = data + '='.repeat(-data.length & 3);
}

/** Padding comes only at the end, and fills up a group of at least two digits. */
function isWholeBase64(data: string): boolean {
  const digits = data.includes('=') ? data.indexOf('=') : data.length;
  return digits % 4 !== 1 && '='.repeat(-digits & 3).startsWith(data.slice(digits));
}

const sealed = new WeakSet<object>();

/** Freezes a message that nothing else can change. Work done on a sealed message can be kept and used again. */
export function seal<T extends object>(message: T): T {
  sealed.add(freeze(message));
  return message;
}

export const isSealed = (message: object): boolean => sealed.has(message);

// Roles from other libraries. Taken as custom ones, they would be dropped from each request without a word.
const FOREIGN_ROLES = new Map([
  ['system', 'the option "systemPrompt"'],
  ['developer', 'the option "systemPrompt"'],
  ['tool', 'the role "toolResult"'],
]);

/** A checked, sealed copy of a message that comes from outside. */
export function toMessage(input: Input): AgentMessage {
  if (isSealed(input as object)) return input as AgentMessage;
  const message = toJson(typeof input === 'string' || Array.isArray(input) ? { role: 'user', content: input } : input);
  if (!isObject(message) || typeof message.role !== 'string')
    throw new TypeError(
      'A message must be a string, an array of text, image and file blocks, or an object with a "role".',
    );
  const fields: Record<string, unknown> = message;
  const instead = FOREIGN_ROLES.get(message.role);
  if (instead) throw new TypeError(`There is no role "${message.role}". Use ${instead}.`);
  if (fields.role === 'toolResult' && typeof fields.toolCallId !== 'string')
    throw new TypeError('A tool result needs the "toolCallId" of its call.');
  if (fields.role === 'assistant') {
    fields.content = toBlocks(fields.content, ['text', 'thinking', 'toolCall', 'provider']);
    fields.stopReason ??= 'stop';
    fields.usage ??= NO_USAGE;
  } else if (fields.role === 'user' || fields.role === 'toolResult') fields.content = toBlocks(fields.content);
  return seal(fields as unknown as AgentMessage);
}

/** The part of a model that says which input it takes. */
interface InputTaker {
  readonly id: string;
  cannotTake?(block: Exclude<ContentBlock, TextBlock>): string | undefined;
}

/** A prompt, steering or a follow-up. It is refused if it holds a file that `model` cannot take. */
export function toInputMessage(input: Input, model?: InputTaker): AgentMessage {
  const message = toMessage(input);
  if (message.role === 'assistant' || message.role === 'toolResult')
    throw new TypeError(`Input cannot have the role "${message.role}". Put earlier turns in the "messages" option.`);
  if (message.role === 'user' && message.content.every((block) => block.type === 'text' && !block.text.trim()))
    throw new TypeError(
      'The input is empty. Give text, an image or a file, or call continue() to run with no new input.',
    );
  for (const block of message.role === 'user' ? message.content : []) {
    const problem = block.type === 'text' ? undefined : model?.cannotTake?.(block);
    if (problem) throw new TypeError(`The model "${model?.id}" cannot take this input. ${problem}`);
  }
  return message;
}
