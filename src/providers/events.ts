// Reads a response as server-sent events, or as one JSON reply if that is what the server sent.

import { createParser, type EventSourceMessage } from 'eventsource-parser';
import { describeWithCauses } from '../kernel/errors.ts';
import { isObject, tryParse } from '../kernel/json.ts';
import { ModelError, type ReplyEnd } from '../kernel/model/model.ts';
import { chunksOf } from './chunks.ts';
import { badReply, providerError } from './errors.ts';

/** Turns the events of one response into writes. */
export interface EventReader {
  /** Matches the commonest events: see deltas.ts. */
  readonly deltaPattern: RegExp;
  /** Takes such an event. False, with nothing done, if it does not plainly add to a block, and so needs `read`. */
  readonly readDelta: (found: RegExpExecArray) => boolean;
  /** Takes one event's JSON. True if that was the final marker. */
  read(event: object): boolean;
  /** The events that a stream would have had for this whole reply. None if it is not a reply. */
  eventsOf(whole: Record<string, unknown>): object[];
  /** How the reply ended, or undefined if it has not. `sawDone` says that the line `[DONE]` came. */
  end(sawDone: boolean): ReplyEnd | undefined;
  /** Set once the reply is whole though no final marker came: how long more events are worth waiting for. */
  lingerMs?(): number | undefined;
}

/** How long a body may stay open after its final marker before its connection is given up. */
const DRAIN_MS = 250;
const EXCERPT_CHARS = 4_000;
/** The limit on a response, whatever it holds. The first events may each add their envelope to it. */
const MAX_CHARS = 64_000_000;
const ENVELOPE_CHARS = 400;
const MAX_ENVELOPES = 400_000;

export async function readEvents(response: Response, reader: EventReader, signal: AbortSignal): Promise<ReplyEnd> {
  const body = chunksOf(response);
  if (!body) throw badReply('The response has no body.');
  const { close } = body;
  const feed = new Feed(reader);
  function onAbort(): void {
    feed.finished = true;
    close();
  }
  signal.addEventListener('abort', onAbort);
  if (signal.aborted) onAbort();

  let timer: ReturnType<typeof setTimeout> | undefined;
  let closed = false;
  let failure: unknown;

  try {
    await new Promise<void>((resolve, reject) => {
      const take = (text: string): void => {
        if (feed.finished) return;
        try {
          const before = feed.events;
          feed.add(text);
          if (feed.finished) return resolve();
          const lingerMs = feed.events > before ? reader.lingerMs?.() : undefined;
          if (lingerMs !== undefined) closeIn(lingerMs);
        } catch (error) {
          feed.finished = true;
          reject(error);
        }
      };
      const onEnd = (error: unknown): void => {
        closed = true;
        failure = error;
        clearTimeout(timer);
        resolve();
      };
      body.read(take).then(onEnd, onEnd);
    });
    if (!feed.finished) feed.end();
    signal.throwIfAborted();
    const end = reader.end(feed.sawDone);
    if (!end) throw feed.events || failure ? closedEarly(failure) : notAStream(response, feed.excerpt);
    // Closing a body closes its connection, while one that is read to its end can be used again.
    if (!closed) closeIn(DRAIN_MS);
    return end;
  } catch (error) {
    close();
    if (error instanceof ModelError || signal.aborted) throw error;
    throw badReply(`The stream holds an event of the wrong shape (${describeWithCauses(error)}).`, error);
  } finally {
    // An SDK may hold the signal until the response is collected, which this listener would prevent for good.
    signal.removeEventListener('abort', onAbort);
  }

  function closeIn(ms: number): void {
    clearTimeout(timer);
    timer = setTimeout(close, ms);
  }
}

/** Splits a body's text into events, and gives them to the reader. */
class Feed {
  events = 0;
  /** The final marker has come, or the request was aborted. */
  finished = false;
  sawDone = false;
  /** The start of a body in which no event has been found. */
  excerpt = '';
  readonly #reader: EventReader;
  readonly #parser = createParser({ onEvent: (event) => this.#parsed(event) });
  /** The parser holds no part of an event. */
  #between = true;
  /** The last text ended in a carriage return, whose line feed the parser has been given ahead. */
  #afterReturn = false;
  #ended = false;
  #chars = 0;
  /** The text so far, if the body is JSON and not a stream. */
  #whole: string | undefined;

  constructor(reader: EventReader) {
    this.#reader = reader;
  }

  add(text: string): void {
    this.#chars += text.length;
    if (this.#chars > MAX_CHARS + ENVELOPE_CHARS * Math.min(this.events, MAX_ENVELOPES))
      throw new ModelError('model_error', `The reply is longer than ${MAX_CHARS} characters.`);
    if (!this.events && !this.excerpt.trim() && /^\s*[{[]/.test(text)) this.#whole ??= '';
    if (this.#whole === undefined) this.#addToStream(text);
    else this.#whole += text;
  }

  #addToStream(text: string): void {
    let at = !this.events && !this.excerpt && text.startsWith('\ufeff') ? 1 : 0;
    if (!this.events && this.excerpt.length < EXCERPT_CHARS) this.excerpt += text.slice(0, EXCERPT_CHARS);
    if (this.#afterReturn && text.startsWith('\n')) at = 1;
    if (text) this.#afterReturn = text.endsWith('\r');
    const { deltaPattern, readDelta } = this.#reader;
    while (at < text.length && !this.finished) {
      deltaPattern.lastIndex = at;
      const found = this.#between && deltaPattern.exec(text);
      // A listener may read another stream with the same pattern.
      const end = deltaPattern.lastIndex;
      if (found && readDelta(found)) {
        at = end;
        this.events++;
      } else at = this.#parse(text, at);
    }
    // The parser would hold the line until it saw what follows, and after the final marker nothing does.
    if (text && this.#afterReturn) this.#parser.feed('\n');
  }

  end(): void {
    if (this.#whole !== undefined) return this.#readWhole(this.#whole.trim());
    this.#ended = true;
    // Servers may leave out the last blank line.
    this.#parser.feed('\n\n');
  }

  #readWhole(text: string): void {
    this.excerpt = text.slice(0, EXCERPT_CHARS);
    // Gemini puts an error in a list.
    const json = parse(text.startsWith('[') ? text.slice(1, -1) : text);
    if (!json) return;
    const events = this.#reader.eventsOf(json);
    if (events.length === 0 && (json.error || json.object === 'error')) throw providerError(json);
    // MiniMax reports a failure in this field, under status 200.
    if (events.length === 0 && isObject(json.base_resp) && json.base_resp.status_code)
      throw providerError(json.base_resp);
    for (const event of events) this.#reader.read(event);
    this.events = events.length;
    this.sawDone = true;
  }

  /** Gives the parser the text up to the next blank line, and says where that ends. */
  #parse(text: string, from: number): number {
    const blank = text.indexOf('\n\n', from);
    this.#between = blank >= 0;
    const to = this.#between ? blank + 2 : text.length;
    this.#parser.feed(text.slice(from, to));
    return to;
  }

  #parsed({ event: name, data }: EventSourceMessage): void {
    if (this.finished || !data || name === 'ping') return;
    this.events++;
    if (data.startsWith('[DONE]')) {
      this.finished = this.sawDone = true;
      return;
    }
    const event = parse(data);
    if (name === 'error' || event?.type === 'error') throw providerError(event ?? data);
    // The last event of a cut stream is only a stump.
    if (!event && !this.#ended) throw badReply('The stream holds an event that is not a JSON object.');
    if (event && this.#reader.read(event)) this.finished = true;
  }
}

function parse(json: string): Record<string, unknown> | undefined {
  const value = tryParse(json);
  return isObject(value) ? value : undefined;
}

const closedEarly = (cause: unknown): ModelError =>
  new ModelError(
    'network',
    `The stream closed before the reply was finished${cause ? ` (${describeWithCauses(cause)})` : ''}.`,
    {
      cause,
    },
  );

function notAStream(response: Response, excerpt: string): ModelError {
  const type = response.headers.get('content-type');
  if (!excerpt.trim() || type?.includes('event-stream')) return closedEarly(undefined);
  return badReply(`The server answered with ${type ?? 'a body'} and not with an event stream. Check "baseURL".`);
}

/** A field that must be text if it is there at all. */
export function optionalText(value: unknown, name: string): string {
  if (typeof value === 'string') return value;
  if (value === undefined || value === null) return '';
  throw badReply(`The stream holds a "${name}" that is not text.`);
}

/** A token count. A server that reports none, or nonsense, has not spoilt the reply. */
export const count = (value: unknown): number => (typeof value === 'number' && value > 0 ? value : 0);
