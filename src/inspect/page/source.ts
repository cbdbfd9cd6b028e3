// Where the page's trace comes from: the server's stream, or a file that the user opens.

import { decodeTrace, parseTrace } from '../parse.ts';
import { toText, type Entry, type Header } from '../trace.ts';
import { html } from './dom.ts';
import { Session } from './session.ts';

export class Source {
  session: Session | undefined;
  status: 'connecting' | 'live' | 'file' | 'disconnected' = 'connecting';
  readonly #onChange: () => void;
  readonly #connection = new AbortController();
  /** This page's clock when the trace's was 0. */
  #origin = 0;
  #lost = 0;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  /** The trace's clock. It stands still unless the stream is live. */
  get now(): number {
    const clock = this.status === 'live' ? performance.now() - this.#origin : this.#lost;
    return Math.max(clock, this.session?.entries.at(-1)?.t ?? 0);
  }

  async connect(): Promise<void> {
    try {
      const { ok, body } = await fetch(`trace${location.search}`, { signal: this.#connection.signal });
      const reader = ok ? body?.pipeThrough(new TextDecoderStream()).getReader() : undefined;
      let rest = '';
      for (let chunk; (chunk = (await reader?.read())?.value) !== undefined;) {
        const lines = chunk.split('\n');
        lines[0] = rest + lines[0];
        rest = lines.pop() ?? '';
        for (const line of lines) this.#take(JSON.parse(line) as Header | Entry);
        this.#onChange();
      }
    } catch (error) {
      // A TypeError is the network's: the program has ended, and the page keeps what it has.
      if (!(error instanceof TypeError) && !this.#connection.signal.aborted) reportError(error);
    }
    if (this.status === 'file') return;
    this.#lost = this.now;
    this.status = 'disconnected';
    this.#onChange();
  }

  /** Throws, and leaves the page as it is, if the file is no whole trace. */
  async open(file: File): Promise<void> {
    const { header, entries } = parseTrace(decodeTrace(new Uint8Array(await file.arrayBuffer())));
    this.#connection.abort();
    this.#take({ ...header, title: header.title ?? file.name, now: undefined });
    for (const entry of entries) this.#take(entry);
    this.#onChange();
  }

  /** From the page's own copy, so that it also works once the program has ended. */
  save(): void {
    if (!this.session) return;
    const href = URL.createObjectURL(new Blob([toText(this.session)], { type: 'application/jsonl' }));
    html('a', { href, download: 'trace.jsonl' }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  #take(line: Header | Entry): void {
    if (!('format' in line)) return this.session?.add(line);
    this.session = new Session(line);
    this.status = line.now === undefined ? 'file' : 'live';
    [this.#origin, this.#lost] = [performance.now() - (line.now ?? 0), 0];
  }
}
