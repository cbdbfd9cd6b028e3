// Turns the parts of an AI SDK stream into writes.

import type { LanguageModelV4FinishReason, LanguageModelV4StreamPart } from '@ai-sdk/provider';
import { toJson, type JsonObject } from '../kernel/json.ts';
import { ModelError, type BlockFields, type ReplyEnd, type ReplyWriter } from '../kernel/model/model.ts';
import { badReply } from '../providers/errors.ts';

type Part = LanguageModelV4StreamPart;

const STOP_REASONS: Partial<Record<LanguageModelV4FinishReason['unified'], ReplyEnd['stopReason']>> = {
  stop: 'stop',
  'tool-calls': 'toolUse',
  length: 'length',
  'content-filter': 'refusal',
};

const closedEarly = (): ModelError => new ModelError('network', 'The stream closed before the reply had finished.');

export async function readParts(
  stream: ReadableStream<Part>,
  reply: ReplyWriter,
  signal: AbortSignal,
): Promise<ReplyEnd> {
  const parts = stream.getReader();
  const close = (): void => void parts.cancel().catch(() => {});
  signal.addEventListener('abort', close);
  const writer = new PartWriter(reply);
  try {
    signal.throwIfAborted();
    for (;;) {
      const { value: part } = await parts.read();
      if (!part) throw closedEarly();
      if (part.type === 'finish') return writer.finish(part);
      writer.write(part);
    }
  } finally {
    signal.removeEventListener('abort', close);
    close();
  }
}

/** As in the AI SDK, a block's latest metadata replaces the earlier. */
const dataOf = ({ providerMetadata: metadata }: { providerMetadata?: unknown }, more?: object): BlockFields =>
  metadata || more ? { providerData: toJson({ metadata, ...more }) as JsonObject } : {};

class PartWriter {
  readonly #reply: ReplyWriter;
  /** The open blocks, by the id of their parts. */
  readonly #open = { text: new Map<string, number>(), thinking: new Map<string, number>() };
  readonly #calls = new Map<string, { index: number; streamed: boolean }>();
  #thought = false;
  #providerCalled = false;

  constructor(reply: ReplyWriter) {
    this.#reply = reply;
  }

  write(part: Exclude<Part, { type: 'finish' }>): void {
    const reply = this.#reply;
    switch (part.type) {
      case 'text-start':
      case 'text-delta':
      case 'text-end':
        return this.#words('text', part);
      case 'reasoning-start':
      case 'reasoning-delta':
      case 'reasoning-end':
        this.#thought = true;
        return this.#words('thinking', part);
      case 'tool-input-start': {
        if (part.providerExecuted) return reply.alive();
        const index = reply.open('toolCall', { id: part.id, name: part.toolName, ...dataOf(part) });
        this.#calls.set(part.id, { index, streamed: false });
        return;
      }
      case 'tool-input-delta': {
        const call = this.#calls.get(part.id);
        if (!call) return reply.alive();
        call.streamed = true;
        return reply.append(call.index, part.delta);
      }
      case 'tool-call':
        return this.#call(part);
      case 'tool-result': {
        if (part.preliminary) return reply.alive();
        const { type, toolCallId, toolName, result: value, isError } = part;
        const output = { type: isError ? 'error-json' : typeof value === 'string' ? 'text' : 'json', value };
        return this.#keep(part, { part: { type, toolCallId, toolName, output } });
      }
      case 'file':
      case 'reasoning-file':
        return this.#keep(part, fileOf(part));
      case 'custom':
        return this.#keep(part, { part: { type: part.type, kind: part.kind } });
      case 'source':
        return this.#keep({}, { source: part });
      case 'tool-approval-request':
        throw new ModelError(
          'model_error',
          'The provider asks for approval of a tool that it runs itself. Turn that off, or use mcpTools with needsApproval.',
        );
      case 'error':
        throw part.error;
      default:
    }
  }

  finish({ usage, finishReason: { unified, raw } }: Extract<Part, { type: 'finish' }>): ReplyEnd {
    const { total: input, cacheRead, cacheWrite } = usage.inputTokens;
    this.#reply.usage({ input, output: usage.outputTokens.total, cacheRead, cacheWrite });
    if (unified === 'error') throw badReply(`The model failed to finish its reply (${raw ?? 'no reason given'}).`);
    // Providers add a finish part of their own to a stream that broke off.
    if (unified === 'interrupted' || (unified === 'other' && raw === undefined)) throw closedEarly();
    let stopReason = raw === 'pause_turn' ? 'paused' : (STOP_REASONS[unified] ?? 'unknown');
    // The provider may have run every call itself. If some are ours, the loop makes this toolUse again.
    if (stopReason === 'toolUse' && this.#providerCalled) stopReason = 'stop';
    if (this.#calls.size > 0 && (stopReason === 'stop' || stopReason === 'toolUse' || stopReason === 'paused'))
      throw badReply('The reply ended in the middle of a tool call.');
    return { stopReason, rawStopReason: raw, ...(this.#thought && { providerData: { thought: true } }) };
  }

  #words(
    type: 'text' | 'thinking',
    part: Extract<Part, { type: `${'text' | 'reasoning'}-${string}`; id: string }>,
  ): void {
    const open = this.#open[type];
    // An id may be used again once its block has ended.
    let index = part.type.endsWith('-start') ? undefined : open.get(part.id);
    if (index === undefined) open.set(part.id, (index = this.#reply.open(type)));
    if (part.providerMetadata) this.#reply.update(index, dataOf(part));
    if ('delta' in part) this.#reply.append(index, part.delta);
  }

  #call(part: Extract<Part, { type: 'tool-call' }>): void {
    const { type, toolCallId, toolName, input, providerExecuted } = part;
    if (providerExecuted) {
      this.#providerCalled = true;
      return this.#keep(part, { part: { type, toolCallId, toolName, input: parsed(input), providerExecuted } });
    }
    const call = this.#calls.get(toolCallId);
    this.#calls.delete(toolCallId);
    const index = call?.index ?? this.#reply.open('toolCall', { id: toolCallId, name: toolName });
    if (!call?.streamed) this.#reply.append(index, input);
    this.#reply.update(index, { name: toolName, text: input, ...dataOf(part) });
  }

  #keep(part: { providerMetadata?: unknown }, data: object): void {
    const fields = dataOf(part, data);
    // The writer keeps no text of such a block, but counts it towards the limit on a reply.
    this.#reply.append(this.#reply.open('provider', fields), JSON.stringify(fields));
  }
}

function parsed(input: string): unknown {
  try {
    return JSON.parse(input);
  } catch {
    return {};
  }
}

/** A file that the model made. One that is only a link is kept, but not sent back. */
function fileOf({ type, mediaType, data: given }: Extract<Part, { type: 'file' | 'reasoning-file' }>): object {
  const file = given as typeof given | string | Uint8Array;
  const data =
    typeof file === 'string' || file instanceof Uint8Array ? file : file.type === 'data' ? file.data : file.url;
  if (data instanceof URL) return { file: { mediaType, url: data.href } };
  const base64 = typeof data === 'string' ? data : btoa(Array.from(data, (byte) => String.fromCharCode(byte)).join(''));
  return { part: { type, mediaType }, base64 };
}
