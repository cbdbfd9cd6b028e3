// A request's body. Each request repeats the whole history, so each exchange is encoded once and its encoding is kept.

import { isObject } from '../kernel/json.ts';
import { isSealed, type Message } from '../kernel/messages/messages.ts';
import { containsAt } from '../kernel/messages/per-history.ts';
import type { ModelRequest, ToolDefinition } from '../kernel/model/model.ts';
import { endOfExchange, exchangeOf, type Author, type Exchange } from './exchanges.ts';
import type { Takes } from './files.ts';
import { portableTool } from './tool-schema.ts';

export type Fields = Record<string, unknown>;

/** How one API spells a conversation. What these give may depend on their arguments only, since it is kept. */
export interface BodyFormat {
  readonly historyField: 'messages' | 'input';
  /** Entries that go before the history. */
  preamble?(systemPrompt: string): object[];
  entries(exchange: Exchange): object[];
  /** Marks an entry as the end of what is to be cached. */
  readonly mark?: ((entry: object) => object) | undefined;
  tool(tool: ToolDefinition): object;
}

export interface BodySettings<Piece> {
  readonly author: Author;
  readonly takes: Takes;
  /** Tools from the user's request fields, which the provider runs itself. */
  readonly hostedTools: readonly object[];
  /** Gives JSON text the form in which it is kept and sent. */
  readonly encode: (json: string) => Piece;
}

interface EncodedExchange<Piece> {
  readonly messages: readonly Message[];
  readonly plain: Piece;
  /** With its last entry marked. Only a wide exchange keeps it, as the next request is likely to mark it again. */
  marked: Piece | undefined;
}

/** Claude looks 20 blocks back from a marker for what it has cached. An exchange this wide may hide the last request's. */
const WIDE_EXCHANGE = 8;

/** Gives a function that writes a body, in pieces that later requests mostly share. `head` is all but history and tools. */
export function bodyWriter<Piece>(
  format: BodyFormat,
  { author, takes, hostedTools, encode }: BodySettings<Piece>,
): (head: Fields, request: ModelRequest) => Piece[] {
  const keptTools = new WeakMap<object, Piece>();
  const keptExchanges = new WeakMap<Message, EncodedExchange<Piece>>();
  const nothing = encode('');
  const closing = encode(']}');

  function toolsPiece(tools: ModelRequest['tools']): Piece {
    const kept = keptTools.get(tools);
    if (kept) return kept;
    const entries = [...tools.map((tool) => format.tool(portableTool(tool))), ...hostedTools];
    const piece = encode(entries.length > 0 ? `,"tools":${JSON.stringify(entries)}` : '');
    // A model that wraps this one may pass a list of its own, and change it later.
    if (Object.isFrozen(tools) && tools.every((tool) => Object.isFrozen(tool))) keptTools.set(tools, piece);
    return piece;
  }

  /** Each entry comes after a comma, unless it opens the history. */
  function encodeExchange(messages: readonly Message[], opens: boolean, withMark: boolean): EncodedExchange<Piece> {
    const entries = format.entries(exchangeOf(messages, author, takes));
    const last = entries.pop();
    if (!last) return { messages, plain: nothing, marked: nothing };
    const before = (opens ? '' : ',') + (entries.length > 0 ? `${JSON.stringify(entries).slice(1, -1)},` : '');
    const marked = withMark && format.mark ? encode(before + JSON.stringify(format.mark(last))) : undefined;
    return { messages, plain: encode(before + JSON.stringify(last)), marked };
  }

  function exchangePiece(history: readonly Message[], start: number, end: number, withMark: boolean): Piece {
    const first = history[start] as Message;
    let encoded = keptExchanges.get(first);
    const fits = encoded?.messages.length === end - start && containsAt(history, encoded.messages, start);
    if (!encoded || !fits || (withMark && encoded.marked === undefined)) {
      encoded = encodeExchange(history.slice(start, end), start === 0, withMark);
      // Only the exchange that opens the history has no reply, so a kept piece always has the comma that it needs.
      const keepsItsPlace = (start === 0) === (first.role !== 'assistant');
      if (keepsItsPlace && encoded.messages.every(isSealed)) keptExchanges.set(first, encoded);
    }
    const piece = withMark ? (encoded.marked as Piece) : encoded.plain;
    if (!withMark || end - start <= WIDE_EXCHANGE) encoded.marked = undefined;
    return piece;
  }

  return (head, { messages, tools, systemPrompt }) => {
    const preamble = (format.preamble?.(systemPrompt) ?? []).map((entry) => `${JSON.stringify(entry)},`).join('');
    const pieces = [
      encode(JSON.stringify(head).slice(0, -1)),
      toolsPiece(tools),
      encode(`,"${format.historyField}":[${preamble}`),
    ];
    const marked = format.mark ? endsToMark(messages) : [];
    for (let start = 0, end; start < messages.length; start = end) {
      end = endOfExchange(messages, start);
      pieces.push(exchangePiece(messages, start, end, marked.includes(end)));
    }
    pieces.push(closing);
    return pieces;
  };
}

/** The end of the latest input or results. A paused reply after them must go back unchanged. */
function endsToMark(messages: readonly Message[]): number[] {
  const end = messages.findLastIndex(({ role }) => role !== 'assistant') + 1;
  const start = messages.findLastIndex(({ role }, at) => at < end && role === 'assistant');
  return end - start > WIDE_EXCHANGE && messages[start - 1]?.role !== 'assistant' ? [start, end] : [end];
}

/** The user's fields win. An object adds to ours, unless it has a `type` and so is a whole setting of its own. */
export function merge(ours: Fields, theirs: Fields): Fields {
  const merged = { ...ours, ...theirs };
  for (const [name, value] of Object.entries(theirs)) {
    const base = ours[name];
    if (isObject(base) && isObject(value) && !('type' in value)) merged[name] = { ...base, ...value };
    if (Array.isArray(base) && Array.isArray(value)) merged[name] = [...new Set<unknown>([...base, ...value])];
  }
  return merged;
}
