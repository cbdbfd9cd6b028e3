// A recording in bounded memory. Its lines are kept as UTF-8, which the garbage collector need not move and a socket
// takes as it is.

import { Leftovers } from './leftovers.ts';
import { FORMAT, toLine, VERSION, type Fact, type Header } from './trace.ts';

/** Deltas of one block that come within this time share an entry. */
const MERGE_MS = 40;
const CHUNK_CHARS = 32_000;
/** About what an array of bytes takes beside its contents. */
const CHUNK_OVERHEAD = 200;

const encoder = new TextEncoder();
const decoder = new TextDecoder();
const linesOf = (chunk: Uint8Array): string[] => decoder.decode(chunk).split('\n').slice(0, -1);

interface OpenDelta {
  t: number;
  agent: number;
  kind: string;
  index: number;
  text: string;
}

/** Gives the next whole lines, or nothing when there are none yet. */
export type Reader = () => Uint8Array | string | undefined;

/** The reader of a trace that is whole already. */
export function readOnce(text: string): Reader {
  const chunks = [text];
  return () => chunks.pop();
}

export class Log {
  readonly maxBytes: number;
  /** Each is called once, before the log is next read, to write what it has held back. */
  readonly beforeReading = new Set<() => void>();
  /** How many characters were ever written. */
  written = 0;
  readonly #header: Header;
  readonly #origin = performance.now();
  readonly #leftovers: Leftovers;
  readonly #chunks: Uint8Array[] = [];
  #bytes = 0;
  /** How many chunks were dropped, which is the position of the first that is left, and their size. */
  #first = 0;
  #droppedBytes = 0;
  /** The lines that are in no chunk yet. */
  #open = '';
  #delta: OpenDelta | undefined;

  constructor(maxBytes: number, about: Pick<Header, 'title' | 'content' | 'story'>) {
    this.maxBytes = maxBytes;
    this.#leftovers = new Leftovers(maxBytes);
    this.#header = { format: FORMAT, version: VERSION, startedAt: new Date().toISOString(), ...about };
  }

  /** A stored conversation brings times of its own. */
  add(agent: number, fact: Fact, t = this.now()): void {
    this.#endDelta();
    this.#write(t, agent, fact);
  }

  addDelta(agent: number, kind: string, index: number, text: string): void {
    const open = this.#delta;
    const t = this.now();
    if (open?.agent === agent && open.index === index && t - open.t < MERGE_MS) open.text += text;
    else {
      this.#endDelta();
      this.#delta = { t, agent, kind, index, text };
    }
  }

  text(): string {
    this.#flush();
    const lines = [...this.#leftovers.lines(), ...this.#chunks.flatMap(linesOf).map((line) => `${line}\n`)];
    return toLine({ ...this.#header, entries: lines.length, savedAt: this.now() }) + lines.join('');
  }

  /** It starts again with a header when it has missed lines, or has given out twice as much as the log holds. */
  follow(page?: string): Reader {
    let next = -1;
    let droppedAtStart = 0;
    return () => {
      this.#flush();
      if (next < this.#first || this.#droppedBytes - droppedAtStart > this.maxBytes) {
        next = this.#first;
        droppedAtStart = this.#droppedBytes;
        return toLine({ ...this.#header, now: this.now(), page }) + this.#leftovers.lines().join('');
      }
      return next < this.#first + this.#chunks.length ? this.#chunks[next++ - this.#first] : undefined;
    };
  }

  now(): number {
    return Math.round((performance.now() - this.#origin) * 100) / 100;
  }

  #flush(): void {
    for (const write of this.beforeReading) write();
    this.beforeReading.clear();
    this.#endDelta();
    this.#endChunk();
  }

  #write(t: number, agent: number, fact: Fact): void {
    // Joined as text, since spreading facts of so many shapes into one object is slow.
    const line = `{"t":${t},"agent":${agent},${JSON.stringify(fact).slice(1)}\n`;
    this.#open += line;
    this.written += line.length;
    if (this.#open.length > Math.min(CHUNK_CHARS, this.maxBytes / 4)) this.#endChunk();
  }

  #endDelta(): void {
    if (!this.#delta) return;
    const { t, agent, kind, index, text } = this.#delta;
    this.#delta = undefined;
    this.#write(t, agent, { type: 'delta', kind, index, text });
  }

  #endChunk(): void {
    if (!this.#open) return;
    const chunk = encoder.encode(this.#open);
    this.#open = '';
    this.#chunks.push(chunk);
    this.#bytes += chunk.length + CHUNK_OVERHEAD;
    for (let oldest; this.#bytes > this.maxBytes && (oldest = this.#chunks.shift()); this.#first++) {
      this.#bytes -= oldest.length + CHUNK_OVERHEAD;
      this.#droppedBytes += oldest.length;
      this.#leftovers.take(linesOf(oldest));
    }
  }
}
