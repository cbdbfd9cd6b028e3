// Reads the events of the Responses API. Deltas are for display, and each finished item has the last word.

import type OpenAI from 'openai';
import { isObject, type JsonObject } from '../../kernel/json.ts';
import type { AssistantBlock } from '../../kernel/messages/messages.ts';
import type { ReplyEnd, ReplyWriter } from '../../kernel/model/model.ts';
import { stringOf } from '../deltas.ts';
import { badReply, providerError } from '../errors.ts';
import { count, optionalText, type EventReader } from '../events.ts';
import { RESPONSES_DELTA } from './deltas.ts';

type BlockType = AssistantBlock['type'];
type Outcome = OpenAI.Responses.Response;

/** The fields that are read here, of some sixty kinds of event. */
interface Event {
  type?: string;
  output_index?: number;
  item_id?: string;
  item?: JsonObject;
  content_index?: number;
  summary_index?: number;
  annotation_index?: number;
  partial_image_index?: number;
  delta: string;
  response: Outcome;
  error?: unknown;
}

interface Slot {
  type: BlockType;
  /** Its place in the reply. */
  index: number;
  streamed: boolean;
  /** The finished item. */
  item?: JsonObject;
}

const BLOCK_TYPES = new Map<unknown, BlockType>([
  ['message', 'text'],
  ['reasoning', 'thinking'],
  ['function_call', 'toolCall'],
]);

const INCOMPLETE = new Map<string, ReplyEnd['stopReason']>([
  ['max_output_tokens', 'length'],
  ['max_messages', 'length'],
  ['reasoning_deadline_exceeded', 'length'],
  ['content_filter', 'refusal'],
]);

function blockType(item: unknown): BlockType {
  if (!isObject(item) || typeof item.type !== 'string') throw badReply('The stream holds an item of no type.');
  return BLOCK_TYPES.get(item.type) ?? 'provider';
}

const partsOf = (parts: unknown): JsonObject[] => (parts ?? []) as JsonObject[];

const joinParts = (parts: unknown, field: string): string =>
  partsOf(parts)
    .map((part) => optionalText(part[field], field))
    .join('');

/** The fields that are there. */
const pick = (item: JsonObject, ...names: string[]): JsonObject =>
  Object.fromEntries(names.filter((name) => item[name]).map((name) => [name, item[name]]));

export function responsesReader(reply: ReplyWriter): EventReader {
  // Keyed by position, since Copilot changes an item's id from one event to the next.
  const slots = new Map<unknown, Slot>();
  const seen = new Set<string>();
  let reasoned = false;
  let end: ReplyEnd | undefined;

  function slotAt(key: unknown, type: BlockType, item: JsonObject = {}): Slot {
    const known = slots.get(key);
    if (known && known.type !== type) throw badReply('The stream changed the type of an item.');
    if (known) return known;
    if (typeof key !== 'number' && typeof key !== 'string') throw badReply('The stream holds an item with no place.');
    const call = { id: optionalText(item.call_id, 'call_id'), name: optionalText(item.name, 'name') };
    const slot = { type, index: reply.open(type, type === 'toolCall' ? call : {}), streamed: false };
    slots.set(key, slot);
    reasoned ||= type === 'thinking';
    return slot;
  }

  function addPiece(slot: Slot, piece: string): void {
    if (slot.item) return;
    reply.append(slot.index, piece);
    slot.streamed ||= piece !== '';
  }

  const stream = (event: Event, type: BlockType): void =>
    addPiece(slotAt(event.output_index ?? event.item_id, type), event.delta);

  /** A keep-alive has a type outside the family, or says once more what was said of the same part. */
  function isProgress(event: Event): boolean {
    if (!event.type?.startsWith('response.')) return false;
    if ('delta' in event) return Boolean(event.delta);
    const { type, output_index, content_index, summary_index, annotation_index, partial_image_index } = event;
    const news = [type, output_index, content_index, summary_index, annotation_index, partial_image_index].join();
    return seen.size < seen.add(news).size;
  }

  function finish(key: unknown, item: JsonObject): void {
    const slot = slotAt(key, blockType(item), item);
    const { type, index } = slot;
    slot.item = item;
    let text = '';
    if (type === 'text') {
      text = joinParts(item.content, 'text');
      const annotations = partsOf(item.content).flatMap((part) => partsOf(part.annotations));
      const providerData = { ...pick(item, 'id', 'status', 'phase'), ...(annotations.length && { annotations }) };
      reply.update(index, { providerData });
    } else if (type === 'thinking') {
      text = joinParts(item.summary, 'text') + joinParts(item.content, 'text');
      const kept = pick(item, 'type', 'id', 'encrypted_content', ...(partsOf(item.content).length ? ['content'] : []));
      reply.update(index, { providerData: { item: { ...kept, summary: item.summary ?? [] } } });
    } else if (type === 'toolCall') {
      text = optionalText(item.arguments, 'arguments');
      const id = optionalText(item.call_id, 'call_id');
      const name = optionalText(item.name, 'name');
      const providerData = pick(item, 'id', 'status', 'namespace');
      reply.update(index, { id: id || undefined, name: name || undefined, providerData });
    } else reply.update(index, { providerData: { item, ...(reasoned && { followsReasoning: true }) } });

    if (!text) return;
    if (slot.streamed) reply.update(index, { text });
    else reply.append(index, text);
    slot.streamed = true;
  }

  /** The final event repeats the items. It supplies what never finished, and Azure's encrypted reasoning. */
  function fillIn(output: JsonObject[]): void {
    const agrees = [...slots].every(([key, { type }]) => {
      const item = typeof key === 'number' ? output[key] : undefined;
      return item && blockType(item) === type;
    });
    if (!agrees) return;
    for (const [at, item] of output.entries()) {
      const done = slots.get(at)?.item;
      if (!done || (item.encrypted_content && !done.encrypted_content)) finish(at, item);
    }
  }

  function conclude(response: Outcome, status: string): ReplyEnd {
    const { usage } = response;
    const details = usage?.input_tokens_details as JsonObject | undefined;
    reply.usage({
      input: count(usage?.input_tokens),
      output: count(usage?.output_tokens),
      cacheRead: count(details?.cached_tokens),
      cacheWrite: count(details?.cache_write_tokens),
    });
    if (status === 'failed' || response.error) throw providerError(response.error ?? 'the response failed.');
    fillIn(partsOf(response.output));

    const all = [...slots.values()];
    const refusal = all.map(({ type, item }) => (type === 'text' ? joinParts(item?.content, 'refusal') : '')).join('');
    if (status !== 'completed') {
      const reason = optionalText(response.incomplete_details?.reason, 'reason') || status;
      return { stopReason: INCOMPLETE.get(reason) ?? 'unknown', rawStopReason: reason, refusal: refusal || undefined };
    }
    if (refusal) return { stopReason: 'refusal', rawStopReason: status, refusal };
    const calls = all.filter(({ type }) => type === 'toolCall');
    if (calls.some(({ item }) => !item)) throw badReply('The response ended before one of its tool calls did.');
    const cut = calls.some(({ item }) => item?.status === 'incomplete');
    return { stopReason: cut ? 'length' : 'stop', rawStopReason: status };
  }

  return {
    deltaPattern: RESPONSES_DELTA,
    readDelta(found) {
      const slot = slots.get(Number(found[3] ?? found[6]));
      if (slot?.type !== (found[1] ? 'text' : found[2] ? 'toolCall' : 'thinking')) return false;
      addPiece(slot, stringOf(found[4] ?? (found[5] as string)));
      return true;
    },
    eventsOf: (response) => (Array.isArray(response.output) ? [{ type: 'response.completed', response }] : []),
    read(json) {
      const event = json as Event;
      switch (event.type) {
        case 'response.output_text.delta':
          stream(event, 'text');
          break;
        case 'response.function_call_arguments.delta':
          stream(event, 'toolCall');
          break;
        case 'response.reasoning_summary_text.delta':
        case 'response.reasoning_text.delta':
          stream(event, 'thinking');
          break;
        case 'response.output_item.added':
          slotAt(event.output_index ?? event.item?.id, blockType(event.item), event.item);
          break;
        case 'response.output_item.done':
          finish(event.output_index ?? event.item?.id, event.item as JsonObject);
          break;
        case 'response.completed':
        case 'response.incomplete':
        case 'response.failed':
          if (!isObject(event.response)) throw badReply('The final event holds no response.');
          end = conclude(event.response, optionalText(event.response.status, 'status') || event.type.slice(9));
          return true;
        default:
          if (event.error) throw providerError(event);
          if (isProgress(event)) reply.alive();
      }
      return false;
    },
    end: () => end,
  };
}
