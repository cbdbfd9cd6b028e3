// A recording in bounded memory. The oldest lines go first, except those that describe something still open.

import { FORMAT, toLine, VERSION, type Fact, type Header } from './trace.ts';

/** Deltas of one block that come within this time share an entry. */
const MERGE_MS = 40;
const CHUNK_CHARS = 256_000;
const IDLE_AGENTS_KEPT = 100;

interface Line {
  text: string;
  agent: number;
  /** The open thing that the line is about. */
  subject: string | undefined;
  /** `latest` replaces the subject's previous such line. */
  role: 'opens' | 'latest' | 'closes';
}

function classify(entry: Fact): [subject: string | undefined, role: Line['role']] {
  switch (entry.type) {
    case 'agent':
      return ['self', 'opens'];
    case 'actor':
      return [`actor ${entry.actor}`, 'opens'];
    case 'step':
      return [`actor ${entry.actor}`, entry.final ? 'closes' : 'latest'];
    case 'run_start':
    case 'run_end':
      return ['run', entry.type === 'run_start' ? 'opens' : 'closes'];
    case 'reply_start':
    case 'message':
    case 'retry':
      return ['reply', entry.type === 'reply_start' ? 'opens' : 'closes'];
    case 'call_start':
    case 'call_end':
      return [`call ${entry.call}`, entry.type === 'call_start' ? 'opens' : 'closes'];
    case 'approval_request':
    case 'queued':
      return [entry.id, 'opens'];
    case 'approval_end':
    case 'unqueued':
      return [entry.id, 'closes'];
    default:
      return [undefined, 'latest'];
  }
}

interface Kept {
  text: string;
  position: number;
}

export class Log {
  readonly #header: Header;
  readonly #maxChars: number;
  readonly #origin = performance.now();
  #lines: Line[] = [];
  #chars = 0;
  /** How many lines were dropped, which is the position of the first that is left. */
  #first = 0;
  /** The dropped lines that still matter, by agent and subject. */
  readonly #kept = new Map<number, Map<string, Kept[]>>();
  #delta: { t: number; agent: number; kind: string; index: number; text: string } | undefined;

  constructor(maxChars: number, title?: string) {
    this.#maxChars = maxChars;
    this.#header = { format: FORMAT, version: VERSION, startedAt: new Date().toISOString(), title };
  }

  add(agent: number, fact: Fact): void {
    this.#flush();
    this.#push(this.#now(), agent, fact);
  }

  addDelta(agent: number, kind: string, index: number, text: string): void {
    const [open, t] = [this.#delta, this.#now()];
    if (open?.agent === agent && open.index === index && t - open.t < MERGE_MS) open.text += text;
    else {
      this.#flush();
      this.#delta = { t, agent, kind, index, text };
    }
  }

  text(): string {
    this.#flush();
    const lines = [...this.#preamble(), ...this.#lines.map(({ text }) => text)];
    return toLine({ ...this.#header, entries: lines.length }) + lines.join('');
  }

  /**
   * Gives a function that returns the next lines, or '' when there are none yet. It starts again with a header when
   * its reader has missed lines, or holds twice as many as the log does.
   */
  follow(): () => string {
    let [start, next] = [0, -1];
    return () => {
      this.#flush();
      let chunk = '';
      if (next < this.#first || this.#first - start > this.#lines.length) {
        start = next = this.#first;
        chunk = toLine({ ...this.#header, now: this.#now() }) + this.#preamble().join('');
      }
      for (let line; chunk.length < CHUNK_CHARS && (line = this.#lines[next - this.#first]); next++) chunk += line.text;
      return chunk;
    };
  }

  #now(): number {
    return Math.round((performance.now() - this.#origin) * 100) / 100;
  }

  #flush(): void {
    if (!this.#delta) return;
    const { t, agent, kind, index, text } = this.#delta;
    this.#delta = undefined;
    this.#push(t, agent, { type: 'delta', kind, index, text });
  }

  #push(t: number, agent: number, fact: Fact): void {
    // Joined as text, since spreading facts of so many shapes into one object is slow.
    const text = `{"t":${t},"agent":${agent},${JSON.stringify(fact).slice(1)}\n`;
    const [subject, role] = classify(fact);
    this.#lines.push({ text, agent, subject, role });
    this.#chars += text.length;
    if (this.#chars > this.#maxChars) this.#shrink();
  }

  // A quarter goes at once, so that the cost of moving the rest is spread over many entries.
  #shrink(): void {
    let count = 0;
    for (const line of this.#lines) {
      if (this.#chars <= this.#maxChars * 0.75) break;
      this.#chars -= line.text.length;
      this.#keep(line, this.#first + count++);
    }
    this.#lines = this.#lines.slice(count);
    this.#first += count;
    const idle = [...this.#kept].filter(([, open]) => !open.has('actor run'));
    for (const [agent] of idle.slice(0, -IDLE_AGENTS_KEPT)) this.#kept.delete(agent);
  }

  #keep({ text, agent, subject, role }: Line, position: number): void {
    if (subject === undefined) return;
    const open = this.#kept.get(agent) ?? new Map<string, Kept[]>();
    // Set anew, so that the agent that was quiet for longest comes first.
    this.#kept.delete(agent);
    this.#kept.set(agent, open);
    if (role === 'closes') open.delete(subject);
    else if (role === 'opens') open.set(subject, [{ text, position }]);
    else open.get(subject)?.splice(1, 1, { text, position });
  }

  #preamble(): string[] {
    if (this.#first === 0) return [];
    const kept = [...this.#kept.values()].flatMap((open) => [...open.values()].flat());
    const gap = toLine({ t: 0, agent: 0, type: 'gap', dropped: this.#first - kept.length });
    return [gap, ...kept.toSorted((a, b) => a.position - b.position).map(({ text }) => text)];
  }
}
