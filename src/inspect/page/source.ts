// Where the page's trace comes from: the server's stream, or a file that the user opens.

import type { Command } from '../debugger/index.ts';
import { decodeTrace, parseTrace } from '../parse.ts';
import type { Listed } from '../server.ts';
import { toText, type Entry, type Header, type Trace } from '../trace.ts';
import { html } from './dom.ts';
import { Session } from './session.ts';

const KEY = 'conversation';

const urlOf = (path: string, query: Record<string, string>): string =>
  `${path}${location.search}&${new URLSearchParams(query).toString()}`;

export class Source {
  session: Session | undefined;
  status: 'connecting' | 'live' | 'file' | 'disconnected' = 'connecting';
  readonly #onChange: () => void;
  readonly #onProblem: (problem: string) => void;
  #connection = new AbortController();
  #commands: Promise<unknown> = Promise.resolve();
  /** This page's clock when the trace's was 0. */
  #origin = 0;
  #stoppedAt = 0;

  constructor(onChange: () => void, onProblem: (problem: string) => void) {
    this.#onChange = onChange;
    this.#onProblem = onProblem;
  }

  /** The trace's clock. It stands still unless the stream is live. */
  get now(): number {
    const clock = this.status === 'live' ? performance.now() - this.#origin : this.#stoppedAt;
    return Math.max(clock, this.session?.timeline.at(-1)?.t ?? 0);
  }

  async connect(): Promise<void> {
    this.#connection.abort();
    this.#connection = new AbortController();
    const { signal } = this.#connection;
    const conversation = sessionStorage.getItem(KEY);
    try {
      const response = await fetch(urlOf('trace', conversation === null ? {} : { conversation }), { signal });
      if (!response.ok) return await this.#refused(response);
      await this.#read(response, signal);
    } catch (error) {
      // A TypeError is the network's: the program has ended, and the page keeps what it has.
      if (!(error instanceof TypeError) && !signal.aborted) reportError(error);
    }
    if (this.status === 'file' || signal.aborted) return;
    this.#stoppedAt = this.now;
    this.status = 'disconnected';
    this.#onChange();
  }

  /** Shows another conversation of the database. */
  choose(conversation: string): void {
    sessionStorage.setItem(KEY, conversation);
    void this.connect();
  }

  async list(find: string): Promise<Listed | undefined> {
    const response = await fetch(urlOf('conversations', { find })).catch(() => undefined);
    return response?.ok ? ((await response.json()) as Listed) : undefined;
  }

  /** One after another, so that they take effect in the order of the clicks. */
  command(command: Command): void {
    const url = urlOf('control', { page: this.session?.header.page ?? '' });
    // If the program has ended, the stream says so.
    const send = (): Promise<unknown> => fetch(url, { method: 'POST', body: JSON.stringify(command) }).catch(() => {});
    this.#commands = this.#commands.then(send);
  }

  /** Throws, and leaves the page as it is, if the file is no whole trace. */
  async open(file: File): Promise<void> {
    this.show(parseTrace(decodeTrace(new Uint8Array(await file.arrayBuffer()))), file.name);
  }

  show({ header, entries }: Trace, name: string): void {
    this.#connection.abort();
    this.#take({ ...header, title: header.title ?? name, now: undefined, page: undefined, library: undefined });
    for (const entry of entries) this.#take(entry);
    this.#onChange();
  }

  /** From the page's own copy, so that it also works once the program has ended. */
  save(): void {
    if (!this.session) return;
    const { header, entries } = this.session;
    const text = toText({ header: { ...header, savedAt: Math.round(this.now) }, entries });
    const href = URL.createObjectURL(new Blob([text], { type: 'application/jsonl' }));
    html('a', { href, download: 'trace.jsonl' }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  async #refused(response: Response): Promise<void> {
    this.#onProblem(await response.text());
    const wasChosen = sessionStorage.getItem(KEY) !== null;
    sessionStorage.removeItem(KEY);
    if (wasChosen && !this.session) await this.connect();
  }

  async #read({ body }: Response, signal: AbortSignal): Promise<void> {
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    let rest = '';
    for (let chunk; (chunk = (await reader?.read())?.value) !== undefined && !signal.aborted;) {
      const lines = chunk.split('\n');
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? '';
      for (const line of lines) this.#take(JSON.parse(line) as Header | Entry);
      // A busy page reads the header late, which sets its clock back. The latest entry corrects it.
      this.#origin = performance.now() - this.now;
      this.#onChange();
    }
  }

  #take(line: Header | Entry): void {
    if (!('format' in line)) return this.session?.add(line);
    this.session = new Session(line);
    this.status = line.now === undefined ? 'file' : 'live';
    this.#origin = performance.now() - (line.now ?? 0);
    this.#stoppedAt = line.savedAt ?? 0;
  }
}
