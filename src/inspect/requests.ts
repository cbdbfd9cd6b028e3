// Records requests so that a trace grows with the conversation, and not with its square. A request is a list of
// numbered parts, in the order in which providers cache them: the tools, the system prompt, the messages. Each part is
// written once, and each request as its difference from the one before.

import { digestOf, digestOfPart } from '../kernel/digest.ts';
import { isModelMessage, type AgentMessage, type Message } from '../kernel/messages/messages.ts';
import type { Model, ModelRequest, ToolDefinition } from '../kernel/model/model.ts';
import type { Content } from './content.ts';
import type { Log } from './log.ts';
import type { Fact, Stretch } from './trace.ts';

type Source = Message | ToolDefinition | string;

const isMessage = (source: Source): source is Message => typeof source !== 'string' && 'role' in source;

function stretchesOf(parts: number[], before: number[], shared: number): Stretch[] {
  const stretches: Stretch[] = shared > 0 ? [[0, shared]] : [];
  const positions = new Map<number, number>();
  for (let index = before.length - 1; index >= shared; index--) positions.set(before[index] as number, index);
  for (const part of parts.slice(shared)) {
    const last = stretches.at(-1);
    const position = positions.get(part);
    if (typeof last === 'object' && before[last[0] + last[1]] === part) last[1]++;
    else stretches.push(position === undefined ? part : [position, 1]);
  }
  return stretches;
}

export class Requests {
  readonly #log: Log;
  readonly #content: Content;
  readonly #add: (fact: Fact) => void;
  #partCount = 0;
  #requestCount = 0;
  /** By a message's `content`, since a request has copies of the history's messages, without their ids. */
  #byIdentity = new WeakMap<object, number>();
  #byDigest = new Map<string, number>();
  /** A hook or the repair has made a message of its own, so from now on an equal copy may stand for any. */
  #seesCopies = false;
  #sources: Source[] = [];
  #parts: number[] = [];
  /** Where in the log the entries begin that the next request may refer to, and how long the first of them were. */
  #base: { from: number; length: number };

  constructor(log: Log, content: Content, add: (fact: Fact) => void) {
    this.#log = log;
    this.#content = content;
    this.#add = add;
    this.#base = { from: log.written, length: 0 };
  }

  /** Numbers a message that is being recorded as part of the history. */
  number(message: AgentMessage): number {
    this.#partCount++;
    if (isModelMessage(message)) this.#byIdentity.set(message.content, this.#partCount);
    return this.#partCount;
  }

  add(model: Model, { tools, systemPrompt, messages, thinkingLevel, toolChoice }: ModelRequest): void {
    const before = this.#parts;
    const sources: Source[] = [...tools, systemPrompt, ...messages];
    let shared = 0;
    while (shared < sources.length && sources[shared] === this.#sources[shared]) shared++;
    const parts = before.slice(0, shared);
    for (const source of sources.slice(shared)) parts.push(this.#numberOf(source));
    while (shared < parts.length && parts[shared] === before[shared]) shared++;
    this.#sources = sources;
    this.#parts = parts;

    const isAfresh = this.#isBaseOld();
    if (isAfresh) this.#writeAllAgain();
    this.#add({
      type: 'request',
      number: ++this.#requestCount,
      model: model.id,
      thinkingLevel,
      toolChoice: JSON.stringify(toolChoice),
      parts: isAfresh ? parts : stretchesOf(parts, before, shared),
      changedAt: shared < before.length ? shared : undefined,
    });
  }

  /** A full log drops its oldest entries, so the parts in use are written again before it comes to that. */
  #isBaseOld(): boolean {
    const { written, maxBytes } = this.#log;
    // Never so often that it more than doubles the work, which matters when one request is larger than the log.
    return written - this.#base.from > Math.max(maxBytes / 2, 2 * this.#base.length);
  }

  #writeAllAgain(): void {
    const from = this.#log.written;
    const inUse = new Map(this.#parts.map((part, index) => [part, this.#sources[index] as Source]));
    this.#byDigest = new Map([...this.#byDigest].filter(([, part]) => inUse.has(part)));
    this.#byIdentity = new WeakMap();
    for (const [part, source] of inUse) {
      if (isMessage(source)) this.#byIdentity.set(source.content, part);
      this.#add({ type: 'part', part, ...this.#content.part(source) });
    }
    this.#base = { from, length: this.#log.written - from };
  }

  #numberOf(source: Source): number {
    const recorded = isMessage(source) ? this.#byIdentity.get(source.content) : undefined;
    if (recorded !== undefined && !this.#seesCopies) return recorded;
    if (isMessage(source) && !this.#seesCopies) this.#expectCopies();
    const digest = typeof source === 'string' ? digestOf(source) : digestOfPart(source);
    const part = this.#byDigest.get(digest) ?? recorded ?? this.#write(source);
    this.#byDigest.set(digest, part);
    return part;
  }

  #expectCopies(): void {
    this.#seesCopies = true;
    for (const [index, source] of this.#sources.entries())
      if (typeof source !== 'string') this.#byDigest.set(digestOfPart(source), this.#parts[index] as number);
  }

  #write(source: Source): number {
    const part = ++this.#partCount;
    this.#add({ type: 'part', part, ...this.#content.part(source) });
    return part;
  }
}
