// Reads a response as server-sent events. One network chunk costs one promise, however many events it holds.

import { createParser } from 'eventsource-parser';
import { isObject } from '../kernel/json.ts';
import { ModelError, type ReplyEnd } from '../kernel/model.ts';
import { badReply, describe, providerError } from './errors.ts';

/** Turns the events of one response into writes. */
export interface EventReader {
  /** Takes one event's JSON. True if that was the final marker. */
  read(event: object): boolean;
  /** How the reply ended, or undefined if it has not. `sawDone` says that the line `[DONE]` came. */
  end(sawDone: boolean): ReplyEnd | undefined;
  /** Set once the reply is whole though no final marker came: how long more events are worth waiting for. */
  lingerMs?(): number | undefined;
}

/** How long a body may stay open after its final marker before its connection is given up. */
const DRAIN_MS = 250;
const EXCERPT_CHARS = 4_000;

type BodyReader = ReadableStreamDefaultReader<Uint8Array>;

export async function readEvents(response: Response, reader: EventReader, signal: AbortSignal): Promise<ReplyEnd> {
  if (!response.body) throw badReply('The response has no body.');
  const body = response.body.getReader();
  const close = (): void => void body.cancel().catch(() => {});
  signal.addEventListener('abort', close);
  if (signal.aborted) close();

  const decoder = new TextDecoder();
  let [events, finished, sawDone, closed] = [0, false, false, false];
  let excerpt = '';
  let linger: ReturnType<typeof setTimeout> | undefined;
  let failure: unknown;

  const parser = createParser({
    onEvent({ event: name, data }) {
      if (finished || signal.aborted || !data || name === 'ping') return;
      events++;
      if (data.startsWith('[DONE]')) return void (finished = sawDone = true);
      const event = parse(data);
      if (name === 'error' || event?.type === 'error') throw providerError(event ?? data);
      if (event) finished = reader.read(event);
      // The last event of a cut stream is only a stump.
      else if (!closed) throw badReply('The stream holds an event that is not a JSON object.');
    },
  });

  try {
    while (!finished && !closed) {
      let chunk: Uint8Array | undefined;
      try {
        chunk = (await body.read()).value;
      } catch (error) {
        failure = error;
      }
      closed = !chunk;
      const before = events;
      // Servers may leave out the last blank line.
      const text = chunk ? decoder.decode(chunk, { stream: true }) : '\n\n';
      if (!events && excerpt.length < EXCERPT_CHARS) excerpt += text.slice(0, EXCERPT_CHARS);
      parser.feed(text);
      const lingerMs = events > before && !finished ? reader.lingerMs?.() : undefined;
      if (lingerMs === undefined) continue;
      clearTimeout(linger);
      linger = setTimeout(close, lingerMs);
    }
    signal.throwIfAborted();
    const end = reader.end(sawDone);
    if (!end) throw events || failure ? closedEarly(failure) : notAStream(response, excerpt);
    if (!closed) void drain(body, close);
    return end;
  } catch (error) {
    close();
    if (error instanceof ModelError || signal.aborted) throw error;
    throw badReply(`The stream holds an event of the wrong shape (${describe(error)}).`, error);
  } finally {
    clearTimeout(linger);
  }
}

function parse(json: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(json);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Cancelling a body closes its connection, while one that is read to its end can be used again. */
async function drain(body: BodyReader, close: () => void): Promise<void> {
  const timer = setTimeout(close, DRAIN_MS);
  try {
    while (!(await body.read()).done);
  } catch {
    // The reply is whole, so only the connection is lost.
  }
  clearTimeout(timer);
}

const closedEarly = (cause: unknown): ModelError =>
  new ModelError('network', `The stream closed before the reply was finished${cause ? ` (${describe(cause)})` : ''}.`, {
    cause,
  });

function notAStream(response: Response, excerpt: string): ModelError {
  const json = parse(excerpt);
  if (json?.error) return providerError(json);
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
