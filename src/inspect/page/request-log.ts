// An agent's requests, put together again from their numbered parts.

import { partsIn, type Block } from '../trace.ts';
import type { At } from './logs.ts';

export interface Part {
  role: string;
  blocks: Block[];
  name?: string;
  isError?: boolean;
}

/** Undefined stands for a part that the trace has lost. */
export type PartNumber = number | undefined;

/** To keep every request whole would take memory by the square of the conversation. */
const KEEP_EVERY = 64;

export class RequestLog {
  readonly all: At<'request'>[] = [];
  readonly parts = new Map<PartNumber, Part>();
  readonly #whole = new Map<number, PartNumber[]>();
  /** The last that was asked for, since the page asks each time that it draws. */
  #systemPrompt: { request: object; text: string | undefined } | undefined;

  /** The request that came right before, if the trace has it. */
  before(request: At<'request'>): At<'request'> | undefined {
    const other = this.all[this.all.lastIndexOf(request) - 1];
    return other?.number === request.number - 1 ? other : undefined;
  }

  systemPromptOf(request: At<'request'>): string | undefined {
    if (this.#systemPrompt?.request !== request) {
      const number = this.numbersOf(request).find((one) => this.parts.get(one)?.role === 'system');
      this.#systemPrompt = { request, text: this.parts.get(number)?.blocks[0]?.text };
    }
    return this.#systemPrompt.text;
  }

  numbersOf(request: At<'request'>): PartNumber[] {
    const position = this.all.lastIndexOf(request);
    let known = position;
    while (known >= 0 && !this.#whole.has(known)) known--;
    let numbers = this.#whole.get(known) ?? [];
    for (let index = known + 1; index <= position; index++) {
      const { number, parts } = this.all[index] as At<'request'>;
      numbers = partsIn(parts, this.all[index - 1]?.number === number - 1 ? numbers : []);
      if (index % KEEP_EVERY === 0) this.#whole.set(index, numbers);
    }
    return numbers;
  }
}

export interface Difference {
  status: 'same' | 'added' | 'removed' | 'changed';
  part: Part | undefined;
  /** What a changed part was before. */
  was?: Part;
}

/** A part that was taken out where one of its kind was put in has been changed. */
function paired(removed: Difference[], added: Difference[]): Difference[] {
  const left = [...removed];
  const changed = added.map((one): Difference => {
    const { role, name } = one.part ?? {};
    const isTwin = ({ part }: Difference): boolean => part?.role === role && part?.name === name;
    const isMessage = role !== 'tool' && role !== 'system';
    // Where many messages make way for a few, as for a summary, none of them is a new form of another.
    if (isMessage && removed.length > added.length) return one;
    const index = (isMessage ? left.slice(0, 1) : left).findIndex(isTwin);
    return index < 0 ? one : { ...one, status: 'changed', was: left.splice(index, 1)[0]?.part };
  });
  // In the request's own order: the tools, the system prompt, the messages.
  const sectionOf = ({ part }: Difference): number => ({ tool: 0, system: 1 })[part?.role ?? ''] ?? 2;
  return [...left, ...changed].toSorted((a, b) => sectionOf(a) - sectionOf(b));
}

/** The parts of a request, with those of the one before it that are gone. */
export function differences(before: PartNumber[], now: PartNumber[], parts: RequestLog['parts']): Difference[] {
  const lastPlaces = new Map(now.map((number, position) => [number, position]));
  const all: Difference[] = [];
  let old = 0;
  let position = 0;
  while (old < before.length || position < now.length) {
    const removed: Difference[] = [];
    const added: Difference[] = [];
    const isMatch = (): boolean => old < before.length && position < now.length && before[old] === now[position];
    while (!isMatch() && (old < before.length || position < now.length)) {
      const isGone = old < before.length && (lastPlaces.get(before[old]) ?? -1) < position;
      if (isGone) removed.push({ status: 'removed', part: parts.get(before[old++]) });
      else added.push({ status: 'added', part: parts.get(now[position++]) });
    }
    for (const one of paired(removed, added)) all.push(one);
    for (; isMatch(); old++, position++) all.push({ status: 'same', part: parts.get(now[position]) });
  }
  return all;
}
