// The lines that wait for the client to read them, in order.

import type { Writable } from 'node:stream';

const MIB = 2 ** 20;
/** Lines are gathered up to this length, because a write costs far more than a delta does. */
const BATCH_CHARS = 64 * 1024;
/** With this much unread, runs wait before their next step. */
const HOLD_BYTES = MIB;
/** With this much unread, what cannot wait is merged, and no more requests are read. */
const FULL_BYTES = 16 * MIB;
const MAX_DEFERRED_LINES = 1_000;

/** JSON may hold these as they are, but Python's `splitlines` and Node's `readline` end a line at them. */
const LINE_BREAKS = /[\u0085\u2028\u2029]/g;
const escapeChar = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;
const toBytes = (text: string): Buffer => Buffer.from(text.replace(LINE_BREAKS, escapeChar));

export class Outbox {
  readonly #stream: Writable;
  /** A function is a deferred line: its text is made only when the stream can take it. */
  #queue: (Buffer | (() => string))[] = [];
  #queuedBytes = 0;
  #deferredLines = 0;
  /** The newest lines, which are not in the queue yet. */
  #batch = '';
  #isFlushPlanned = false;
  #isDiscarding = false;
  #emptied: { promise: Promise<void>; resolve: () => void } | undefined;

  constructor(stream: Writable) {
    this.#stream = stream;
    stream.on('drain', () => this.flush());
  }

  get isBehind(): boolean {
    return this.#queuedBytes >= HOLD_BYTES || this.isFull;
  }

  get isFull(): boolean {
    return this.#queuedBytes >= FULL_BYTES || this.#deferredLines >= MAX_DEFERRED_LINES;
  }

  /** The line is written with the next `flush`, or at the end of this turn of the event loop. */
  add(line: string): void {
    this.#batch += `${line}\n`;
    if (this.#batch.length >= BATCH_CHARS) {
      this.flush();
    } else if (!this.#isFlushPlanned) {
      this.#isFlushPlanned = true;
      setImmediate(() => {
        this.#isFlushPlanned = false;
        this.flush();
      });
    }
  }

  /** Keeps a line's place, and no text: a hundred unread answers to `state` must not hold a hundred histories. */
  defer(makeLine: () => string): void {
    this.#queueBatch();
    this.#queue.push(makeLine);
    this.#deferredLines++;
    this.flush();
  }

  flush(): void {
    this.#queueBatch();
    if (this.#isDiscarding) {
      this.#queue = [];
      this.#queuedBytes = 0;
      this.#deferredLines = 0;
    }
    while (!this.#stream.writableNeedDrain) {
      const next = this.#queue.shift();
      if (!next) break;
      if (typeof next === 'function') this.#deferredLines--;
      else this.#queuedBytes -= next.length;
      this.#stream.write(typeof next === 'function' ? toBytes(`${next()}\n`) : next);
    }
    if (this.#queue.length > 0) return;
    this.#emptied?.resolve();
    this.#emptied = undefined;
  }

  /** Resolves once the stream has taken every line. */
  emptied(): Promise<void> {
    this.flush();
    if (this.#queue.length === 0) return Promise.resolve();
    if (!this.#emptied) {
      let resolve!: () => void;
      const promise = new Promise<void>((done) => (resolve = done));
      this.#emptied = { promise, resolve };
    }
    return this.#emptied.promise;
  }

  /** Nobody reads any more, so nothing is kept and nothing waits. */
  discard(): void {
    this.#isDiscarding = true;
    this.flush();
  }

  #queueBatch(): void {
    if (!this.#batch) return;
    const bytes = toBytes(this.#batch);
    this.#batch = '';
    this.#queue.push(bytes);
    this.#queuedBytes += bytes.length;
  }
}
