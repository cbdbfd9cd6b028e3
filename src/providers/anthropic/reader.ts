// Reads the events of the Messages API.

import type Anthropic from '@anthropic-ai/sdk';
import { isObject, type Json, type JsonObject } from '../../kernel/json.ts';
import type { ReplyEnd, ReplyWriter } from '../../kernel/model/model.ts';
import { stringOf } from '../deltas.ts';
import { badReply, providerError } from '../errors.ts';
import { count, optionalText, type EventReader } from '../events.ts';
import { MESSAGES_DELTA } from './deltas.ts';

const STOP_REASONS = new Map<string, ReplyEnd['stopReason']>([
  ['end_turn', 'stop'],
  ['stop_sequence', 'stop'],
  ['tool_use', 'toolUse'],
  ['pause_turn', 'paused'],
  ['compaction', 'paused'],
  ['max_tokens', 'length'],
  ['model_context_window_exceeded', 'length'],
  ['refusal', 'refusal'],
]);

type Data = Record<string, Json | undefined>;

interface Block {
  /** The API's type, or `server` for any block that is only passed back. */
  type: 'text' | 'thinking' | 'redacted_thinking' | 'tool_use' | 'server';
  /** Its place in the reply. */
  index: number;
  /** What goes back with it. */
  data: Data;
  /** The input that the opening event held, until pieces replace it. */
  input?: Json | undefined;
  /** The pieces of a server call's input. */
  json: string;
}

/** Where `MESSAGES_DELTA` captures a piece of each type of block. It has no fifth capture. */
const CAPTURE_FOR = { text: 2, tool_use: 3, thinking: 4, redacted_thinking: 5, server: 5 };

type Ending = Partial<Pick<Anthropic.Message, 'stop_reason' | 'stop_details' | 'container'>>;

export function messagesReader(reply: ReplyWriter): EventReader {
  const blocks = new Map<number, Block>();
  const closed = new Set<number>();
  const tokens: Data = {};
  const ending: Ending = {};
  let started = false;
  let stopped = false;

  function open(at: number, content: unknown): void {
    if (blocks.has(at)) throw badReply('The stream opened one block twice.');
    if (!isObject(content) || typeof content.type !== 'string') throw badReply('The stream opened a block of no type.');
    const fields = content as Data;
    const { type } = fields;
    const add = (kind: Block['type'], index: number, data: Data, input?: Json): Block => {
      const block = { type: kind, index, data, input, json: '' };
      blocks.set(at, block);
      return block;
    };
    if (type === 'text') {
      const { citations, text } = fields;
      const block = add(type, reply.open('text'), Array.isArray(citations) && citations.length ? { citations } : {});
      reply.append(block.index, optionalText(text, 'text'));
    } else if (type === 'thinking') {
      const signature = optionalText(fields.signature, 'signature');
      const block = add(type, reply.open('thinking'), signature ? { signature } : {});
      reply.append(block.index, optionalText(fields.thinking, 'thinking'));
    } else if (type === 'redacted_thinking') {
      add(type, reply.open('thinking'), { redacted: optionalText(fields.data, 'data') });
    } else if (type === 'tool_use') {
      const { id, name, input, caller, toolset_name } = fields;
      const index = reply.open('toolCall', { id: optionalText(id, 'id'), name: optionalText(name, 'name') });
      const indirect = isObject(caller) && caller.type !== 'direct';
      add(type, index, { ...(indirect && { caller }), ...(toolset_name ? { toolset_name } : {}) }, input);
    } else add('server', reply.open('provider'), content as Data);
  }

  function extend(block: Block, delta: Anthropic.RawContentBlockDelta): void {
    const { type, index, data } = block;
    if (delta.type === 'text_delta' && type === 'text') return reply.append(index, delta.text);
    if (delta.type === 'thinking_delta' && type === 'thinking') return reply.append(index, delta.thinking);
    if (delta.type === 'input_json_delta' && type === 'tool_use') {
      if (delta.partial_json) block.input = undefined;
      return reply.append(index, delta.partial_json);
    }
    // A delta that has only its type is a keep-alive.
    if (Object.values(delta).filter(Boolean).length > 1) reply.alive();
    if (delta.type === 'signature_delta' && type === 'thinking') {
      const piece = optionalText(delta.signature, 'signature');
      if (piece && piece !== data.signature) data.signature = optionalText(data.signature, 'signature') + piece;
    } else if (delta.type === 'citations_delta' && type === 'text') {
      ((data.citations ??= []) as unknown[]).push(delta.citation);
    } else if (delta.type === 'input_json_delta' && type === 'server') {
      block.json += optionalText(delta.partial_json, 'partial_json');
    } else if (type === 'server') {
      const { type: _type, ...fields } = delta;
      Object.assign(data, fields);
    } else if (typeof delta.type !== 'string' || /^(text|thinking|input_json|signature)_delta$/.test(delta.type))
      throw badReply(`The stream sent a delta that does not belong in a ${type} block.`);
  }

  function close({ index, data, input, json }: Block): void {
    if (input !== undefined) reply.update(index, { text: JSON.stringify(input) });
    try {
      if (json) data.input = JSON.parse(json) as Json;
    } catch {
      // A server call that was cut is never sent back.
      return;
    }
    if (Object.keys(data).length) reply.update(index, { providerData: data });
  }

  /** Both the counters and the ending come twice, and what comes later replaces what is not null. */
  function note(fields: Ending, usage: object | undefined): void {
    for (const [name, value] of Object.entries(usage ?? {})) tokens[name] = (value as Json) ?? tokens[name];
    const cacheRead = count(tokens.cache_read_input_tokens);
    const cacheWrite = count(tokens.cache_creation_input_tokens);
    const input = count(tokens.input_tokens) + cacheRead + cacheWrite;
    reply.usage({ input, output: count(tokens.output_tokens), cacheRead, cacheWrite });
    ending.stop_reason = fields.stop_reason ?? ending.stop_reason;
    ending.stop_details = fields.stop_details ?? ending.stop_details;
    ending.container = fields.container ?? ending.container;
  }

  return {
    deltaPattern: MESSAGES_DELTA,
    readDelta(found) {
      const block = blocks.get(Number(found[1]));
      const json = block && found[CAPTURE_FOR[block.type]];
      if (!json) return false;
      if (json !== '""') block.input = undefined;
      reply.append(block.index, stringOf(json));
      return true;
    },
    eventsOf: (message) =>
      Array.isArray(message.content) ? [{ type: 'message_start', message }, { type: 'message_stop' }] : [],
    read(json) {
      const event = json as Anthropic.RawMessageStreamEvent;
      switch (event.type) {
        case 'content_block_delta': {
          const block = blocks.get(event.index);
          if (!block) throw badReply('The stream added to a block that it had not opened.');
          extend(block, event.delta);
          break;
        }
        case 'content_block_start':
          open(event.index, event.content_block);
          break;
        case 'content_block_stop':
          if (!closed.has(event.index)) reply.alive();
          closed.add(event.index);
          break;
        case 'message_start':
          if (started && blocks.size) throw badReply('The stream began a second message inside the first.');
          if (!started) reply.alive();
          started = true;
          for (const [at, content] of (event.message.content ?? []).entries()) open(at, content);
          note(event.message, event.message.usage);
          break;
        case 'message_delta':
          note(event.delta, event.usage);
          break;
        case 'message_stop':
          stopped = true;
          break;
        default:
          if ('error' in json && json.error) throw providerError(json);
      }
      return stopped;
    },

    end() {
      if (!stopped) return undefined;
      const raw = optionalText(ending.stop_reason, 'stop_reason');
      if (!raw) throw badReply('The stream ended without a stop reason.');
      if (raw === 'schema_enforcement_failed') throw badReply('The model could not keep to the schema.');
      for (const block of blocks.values()) close(block);
      const { stop_details: details, container } = ending;
      const data = { ...(details && { stop_details: details }), ...(container?.id && { container: container.id }) };
      return {
        stopReason: STOP_REASONS.get(raw) ?? 'unknown',
        rawStopReason: raw,
        refusal: optionalText(details?.explanation ?? details?.category, 'explanation') || undefined,
        providerData: Object.keys(data).length ? (data as JsonObject) : undefined,
      };
    },
  };
}
