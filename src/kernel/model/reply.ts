// Builds one reply from what a model writes. A delta costs one concatenation; arguments are parsed once, at the end.

import { isObject, parseJson, toJson, type JsonObject } from '../json.ts';
import { addUsage, NO_USAGE, type AssistantBlock, type AssistantMessage, type Usage } from '../messages/messages.ts';
import { ModelError, type BlockFields, type Model, type ReplyEnd, type ReplyWriter } from './model.ts';

const MAX_CALLS_PER_REPLY = 2_000;
const MAX_ARGUMENT_CHARS = 8_000_000;
/** Far above any model's output limit. It ends a stream that would never end by itself. */
const MAX_REPLY_CHARS = 64_000_000;

export interface Delta {
  type: 'text' | 'thinking' | 'toolArguments';
  /** The block's position in the message's `content`. */
  index: number;
  text: string;
}

/** What a reply reports as it streams. A call is announced once, before any of its arguments. */
export type ReplyEvent =
  | { type: 'message_update'; delta: Delta }
  | { type: 'tool_call_start'; index: number; toolCallId: string; toolName: string };

/** A block of the reply, as far as it has been streamed. */
interface PartialBlock extends BlockFields {
  /** The id that a call was announced under. It differs from the model's if that is empty or was used before. */
  finalId?: string;
  type: AssistantBlock['type'];
  text: string;
}

// The writer's methods are fields, so that a model which wraps another can spread it.
export class Reply implements ReplyWriter {
  /** The idle timeout reads this when it runs out, so that no delta has to reset a timer. */
  lastWrite = Date.now();
  readonly #partials: PartialBlock[] = [];
  readonly #model: Model;
  readonly #uniqueId: (id: string) => string;
  #emit: ((event: ReplyEvent) => void) | undefined;
  #usage = NO_USAGE;
  #calls = 0;
  #chars = 0;
  #isHeld = false;

  constructor(model: Model, emit?: (event: ReplyEvent) => void, uniqueId = (id: string) => id) {
    this.#uniqueId = uniqueId;
    this.#model = model;
    this.#emit = emit;
  }

  readonly text = (text: string): void => {
    if (text) this.append(this.#last('text'), text);
  };

  readonly thinking = (text: string): void => {
    if (text) this.append(this.#last('thinking'), text);
  };

  readonly open = (type: PartialBlock['type'], fields?: BlockFields): number => {
    if (type === 'toolCall' && ++this.#calls > MAX_CALLS_PER_REPLY)
      throw new ModelError('too_many_calls', `The reply has more than ${MAX_CALLS_PER_REPLY} tool calls.`);
    const index = this.#partials.push({ type, text: '' }) - 1;
    this.#grow(100);
    this.update(index, fields ?? {});
    return index;
  };

  readonly append = (index: number, text: string): void => {
    const partial = this.#partialAt(index);
    if (typeof text !== 'string') throw new ModelError('bad_reply', 'The model sent a delta that is not text.');
    const type = partial.type === 'toolCall' ? 'toolArguments' : partial.type;
    if (!text) return;
    this.#grow(text.length);
    if (type === 'provider' || (type === 'toolArguments' && partial.text.length > MAX_ARGUMENT_CHARS)) return;
    partial.text += text;
    if (type !== 'toolArguments' || partial.finalId !== undefined)
      this.#emit?.({ type: 'message_update', delta: { type, index, text } });
    else if (partial.name) this.#announce(partial, index);
  };

  readonly update = (index: number, { id, name, text, providerData }: BlockFields): void => {
    const partial = this.#partialAt(index);
    const isNew =
      (id ?? partial.id) !== partial.id ||
      (name ?? partial.name) !== partial.name ||
      (text ?? partial.text) !== partial.text;
    if (isNew || providerData) this.alive();
    if (typeof id === 'string') partial.id = id;
    if (typeof name === 'string') partial.name = name;
    if (typeof text === 'string') partial.text = text;
    if (providerData) partial.providerData = providerData;
    if (partial.type === 'toolCall' && partial.finalId === undefined && partial.id && partial.name)
      this.#announce(partial, index);
  };

  readonly usage = (usage: Partial<Usage>): void => {
    const before = this.#usage;
    this.#usage = addUsage(NO_USAGE, usage);
    if (this.#usage.total !== before.total) this.alive();
  };

  readonly alive = (): void => {
    this.lastWrite = Date.now();
  };

  /** Whatever the model writes from now on reaches no listener. */
  mute(): void {
    this.#emit = undefined;
  }

  /** Keeps the reply's content from everything but `finish`. */
  hold(): void {
    this.#isHeld = true;
    this.mute();
  }

  get isHeld(): boolean {
    return this.#isHeld;
  }

  get hasBegun(): boolean {
    return this.#partials.length > 0;
  }

  /** The reply so far, for display. Its calls have no arguments yet. */
  peek(): AssistantMessage {
    return this.#message(this.#shown.map(toBlock), { stopReason: 'stop' });
  }

  /** What is kept of a reply that did not finish: its words. A call in it would never get a result. */
  remains(stopReason: 'error' | 'aborted'): AssistantMessage {
    const words = this.#shown.filter(({ type, text }) => text && (type === 'text' || type === 'thinking'));
    return this.#message(
      words.map(({ type, text }) => toBlock({ type, text })),
      { stopReason },
    );
  }

  finish(end: ReplyEnd): AssistantMessage {
    if (!STOP_REASONS.includes(end?.stopReason))
      throw new ModelError('model_error', `Model.stream must resolve to { stopReason }: ${STOP_REASONS.join(', ')}.`);
    if (end.stopReason === 'toolUse' && !this.#calls)
      throw new ModelError('bad_reply', 'The model stopped to use a tool, but sent no call.');
    for (const [index, partial] of this.#partials.entries())
      if (partial.type === 'toolCall' && partial.finalId === undefined) this.#announce(partial, index);
    const content = this.#partials.map((partial) =>
      partial.type === 'toolCall' ? { ...toBlock(partial), ...parseArguments(partial.text) } : toBlock(partial),
    );
    const stopReason = end.stopReason === 'stop' && this.#calls ? 'toolUse' : end.stopReason;
    const { rawStopReason, refusal, providerData } = end;
    const more = (rawStopReason || refusal || providerData) && toJson({ rawStopReason, refusal, providerData });
    return this.#message(content, { ...(more as object | undefined), stopReason });
  }

  get #shown(): PartialBlock[] {
    return this.#isHeld ? [] : this.#partials;
  }

  /** Arguments that came before the call's name have waited for this. */
  #announce(partial: PartialBlock, index: number): void {
    partial.finalId = this.#uniqueId(partial.id ?? '');
    this.#emit?.({
      type: 'tool_call_start',
      index,
      toolCallId: partial.finalId,
      toolName: partial.name?.trim() ?? '',
    });
    if (partial.text)
      this.#emit?.({ type: 'message_update', delta: { type: 'toolArguments', index, text: partial.text } });
  }

  #message(content: AssistantBlock[], end: Pick<AssistantMessage, 'stopReason'>): AssistantMessage {
    const { provider, id: model } = this.#model;
    return { role: 'assistant', content, ...end, usage: this.#usage, provider, model };
  }

  #last(type: PartialBlock['type']): number {
    return this.#partials.at(-1)?.type === type ? this.#partials.length - 1 : this.open(type);
  }

  #partialAt(index: number): PartialBlock {
    const partial = this.#partials[index];
    if (!partial) throw new ModelError('bad_reply', 'The model wrote to a block that it had not opened.');
    return partial;
  }

  #grow(chars: number): void {
    this.lastWrite = Date.now();
    if ((this.#chars += chars) > MAX_REPLY_CHARS)
      throw new ModelError('model_error', `The reply is longer than ${MAX_REPLY_CHARS} characters.`);
  }
}

const STOP_REASONS = ['stop', 'toolUse', 'paused', 'length', 'refusal', 'unknown'];

function toBlock({ type, text, finalId, id = '', name = '', providerData }: PartialBlock): AssistantBlock {
  const data = providerData && { providerData: toJson(providerData) as JsonObject };
  if (type === 'text') return { type, text, ...data };
  if (type === 'thinking') return { type, thinking: text, ...data };
  if (type === 'toolCall') return { type, id: finalId ?? id, name: name.trim(), arguments: {}, ...data };
  return { type, providerData: {}, ...data };
}

export function parseArguments(text: string): { arguments: JsonObject } | { invalid: string } {
  if (text.length > MAX_ARGUMENT_CHARS) return { invalid: `they are longer than ${MAX_ARGUMENT_CHARS} characters` };
  try {
    let value: unknown = text.trim() ? (parseJson(text) ?? {}) : {};
    // No tool takes a string, so one that holds an object can only mean that object.
    if (typeof value === 'string' && value.trimStart().startsWith('{')) value = parseJson(value);
    if (!isObject(value)) return { invalid: 'they are not a JSON object' };
    return { arguments: value as JsonObject };
  } catch (error) {
    return { invalid: `their JSON cannot be read (${(error as Error).message})` };
  }
}
