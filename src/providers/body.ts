// A request's body. Each request repeats the whole history, so each part of it is encoded once and its bytes are kept.

import { isObject } from '../kernel/json.ts';
import { isSealed, type ContentBlock, type Message, type ToolResultMessage } from '../kernel/messages/messages.ts';
import type { ModelRequest, ToolDefinition } from '../kernel/model/model.ts';
import { sendable, withinSize, wrote, type Author, type Exchange } from './exchanges.ts';
import { withPlainRoot } from './tool-schema.ts';

export type Fields = Record<string, unknown>;

/** How one API spells a conversation. What these give may depend on their arguments only, since it is kept. */
export interface BodyFormat {
  readonly historyField: 'messages' | 'input';
  /** The longest base64 that one image may have. */
  readonly maxImageChars?: number;
  /** Entries that go before the history. */
  preamble?(systemPrompt: string): object[];
  user(content: ContentBlock[]): object;
  exchange(exchange: Exchange): object[];
  tool(tool: ToolDefinition): object;
}

/** One body in two forms. Only the form that is asked for is built. */
export interface Body {
  /** The body with an empty history and no tools. */
  readonly outline: Fields;
  object(): Fields;
  /** In pieces, most of which later requests share. */
  bytes(): Uint8Array[];
}

const encoder = new TextEncoder();
const COMMA = 0x2c;
const END = encoder.encode(']}');

/** The entries of a JSON array, each after a comma. */
const encodeEntries = (entries: readonly unknown[]): Uint8Array =>
  encoder.encode(JSON.stringify(entries)).subarray(0, -1).fill(COMMA, 0, 1);

export function bodyWriter(
  format: BodyFormat,
  author: Author,
  extra: Fields = {},
): (fields: Fields, request: ModelRequest) => Body {
  const { tools: serverTools = [], ...extraFields } = extra as Fields & { tools?: object[] };
  const keptTools = new WeakMap<object, Uint8Array>();
  const keptParts = new WeakMap<Message, { part: readonly Message[]; bytes: Uint8Array }>();

  const toolEntries = (tools: ModelRequest['tools']): object[] => [
    ...tools.map((tool) => format.tool(withPlainRoot(tool))),
    ...serverTools,
  ];

  function entries(part: readonly Message[]): object[] {
    const [first, ...results] = part.map((message) => withinSize(message, format.maxImageChars ?? Infinity));
    if (first?.role === 'user') return [format.user(first.content.map(sendable))];
    if (first?.role !== 'assistant') return [];
    return format.exchange({ reply: first, results: results as ToolResultMessage[], own: wrote(author, first) });
  }

  function toolBytes(tools: ModelRequest['tools']): Uint8Array {
    const bytes = keptTools.get(tools) ?? encodeEntries(toolEntries(tools));
    // A model that wraps this one may pass a list of its own, and change it later.
    if (Object.isFrozen(tools) && tools.every((tool) => Object.isFrozen(tool))) keptTools.set(tools, bytes);
    return bytes;
  }

  function partBytes(messages: readonly Message[], start: number, end: number): Uint8Array {
    const first = messages[start] as Message;
    const kept = keptParts.get(first);
    if (kept?.part.length === end - start && kept.part.every((message, at) => message === messages[start + at]))
      return kept.bytes;
    const part = messages.slice(start, end);
    const bytes = encodeEntries(entries(part));
    if (part.every(isSealed)) keptParts.set(first, { part, bytes });
    return bytes;
  }

  return (fields, { messages, tools, systemPrompt }) => {
    const head = merge(fields, extraFields);
    const preamble = format.preamble?.(systemPrompt) ?? [];
    const hasTools = tools.length + serverTools.length > 0;
    return {
      outline: { ...head, [format.historyField]: [] },
      object: () => ({
        ...head,
        ...(hasTools && { tools: toolEntries(tools) }),
        [format.historyField]: [
          ...preamble,
          ...mapParts(messages, (start, end) => entries(messages.slice(start, end))).flat(),
        ],
      }),
      bytes() {
        const open = JSON.stringify(head).slice(0, -1);
        const history = `,"${format.historyField}":[`;
        const chunks = hasTools
          ? [encoder.encode(`${open},"tools":[`), toolBytes(tools).subarray(1), encoder.encode(`]${history}`)]
          : [encoder.encode(open + history)];
        const opening = chunks.length;
        const add = (part: Uint8Array): unknown =>
          part.length > 1 && chunks.push(chunks.length > opening ? part : part.subarray(1));
        if (preamble.length) add(encodeEntries(preamble));
        mapParts(messages, (start, end) => add(partBytes(messages, start, end)));
        chunks.push(END);
        return chunks;
      },
    };
  };
}

/** A part is a user message, or a reply with its results. */
function mapParts<T>(messages: readonly Message[], map: (start: number, end: number) => T): T[] {
  const mapped: T[] = [];
  for (let start = 0, end = 1; start < messages.length; start = end++) {
    while (messages[end]?.role === 'toolResult') end++;
    mapped.push(map(start, end));
  }
  return mapped;
}

/** The user's fields win. An object adds to ours, unless it has a `type` and so is a whole setting of its own. */
function merge(ours: Fields, theirs: Fields): Fields {
  const merged = { ...ours, ...theirs };
  for (const [name, value] of Object.entries(theirs)) {
    const base = ours[name];
    if (isObject(base) && isObject(value) && !('type' in value)) merged[name] = { ...base, ...value };
    if (Array.isArray(base) && Array.isArray(value)) merged[name] = [...new Set<unknown>([...base, ...value])];
  }
  return merged;
}
