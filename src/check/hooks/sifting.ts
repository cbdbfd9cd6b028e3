// Most hooks that read the whole history sift it, as `messages.some(isVerified)` does. Such an answer depends only on
// the kinds of message that the callback picks, so a search need remember nothing of the others.

import type { AgentMessage } from '../../kernel/messages/messages.ts';
import { effectsOf } from '../code/follow.ts';
import { sourceOf, treeOf } from '../code/syntax.ts';
import { cached } from '../code/values.ts';
import { causeOf, tripwire } from './samples.ts';

/** The read of a hook that sifts, and that of one which looks at the list in any other way. */
export const SIFTS = 'messages?';
export const LENGTH = 'messages#length';

type Kinds = readonly string[];

/** For each method, how a search keeps the kinds that its callback has picked, as one more message comes. */
const KEPT = {
  some: (kinds: Kinds, kind: string): Kinds => [...new Set([...kinds, kind])].toSorted(),
  find: (kinds: Kinds, kind: string): Kinds => [...new Set([...kinds, kind])],
  findLast: (kinds: Kinds, kind: string): Kinds => [...kinds.filter((other) => other !== kind), kind],
  filter: (kinds: Kinds, kind: string): Kinds => [...kinds, kind],
};

type Way = keyof typeof KEPT;
type Method = Way | 'every';
type Callback = (message: unknown) => unknown;

const WAYS = Object.keys(KEPT) as Way[];

/** The read that says that a callback picks this kind of message. */
const picks = (way: Way, kind: string): string => `${SIFTS}${way} ${kind}`;

export const siftsBy = (way: Way, reads: Iterable<string>): boolean =>
  [...reads].some((path) => path.startsWith(picks(way, '')));

/** The read that says that a callback picks a result of this tool, or looks at more than its name and `isError`. */
const heeds = (tool: string): string => `${SIFTS}heeds ${tool}`;

/** The results of all tools that no callback heeds are of one kind, so the graph need not tell those tools apart. */
export const isPassedOver = (message: AgentMessage, reads: ReadonlySet<string>): boolean =>
  message.role === 'toolResult' && !keepsLength(reads) && !reads.has(heeds(message.toolName));

/** Those of the reads that say which messages are passed over. */
export const readsOfSifting = (reads: ReadonlySet<string>): string[] =>
  keepsLength(reads) ? [] : [SIFTS, ...[...reads].filter((path) => path.startsWith(heeds('')))];

/** All that a sifting hook can tell of a history. */
export type Sifted = Readonly<Partial<Record<Way, Kinds>>>;

export function siftedWith(before: Sifted, kind: string, reads: ReadonlySet<string>): Sifted {
  const ways = WAYS.filter((way) => reads.has(picks(way, kind)));
  return { ...before, ...Object.fromEntries(ways.map((way) => [way, KEPT[way](before[way] ?? [], kind)])) };
}

/** One message of each kind that a history of one search can have. */
export class MessageKinds {
  readonly examples = new Map<string, AgentMessage>();
  /** By the source of a callback, since a hook makes it anew each time. */
  readonly #plain = new Map<string, boolean>();
  /** The names that a result can have. */
  readonly tools: readonly string[];

  constructor(tools: readonly string[]) {
    this.tools = tools;
  }

  /** Whether it judges each message by itself: it takes no position, and keeps no count. */
  isPlain(callback: Callback): boolean {
    return cached(this.#plain, sourceOf(callback), () => {
      const params = treeOf(callback)?.params;
      if (!params || params.length > 1 || params[0]?.type === 'RestElement') return false;
      const { changed, isUnfinished } = effectsOf(callback, { self: undefined, parameters: [''], known: new Map() });
      return changed.size === 0 && !isUnfinished && !/\barguments\[/.test(sourceOf(callback));
    });
  }
}

export interface Sieve {
  reads: Set<string>;
  /** Given in a search that keeps only what was picked. */
  kinds: MessageKinds | undefined;
  watch(message: AgentMessage, reads: Set<string>): unknown;
}

/** Whether all the results of a tool fail the test, whatever else is in them. */
function passesOver(toolName: string, isPicked: Callback): boolean {
  return [false, true].every((isError) => {
    let looksFurther = false;
    const result = tripwire({}, () => (looksFurther = true), { role: 'toolResult', toolName, isError });
    try {
      return !isPicked(result) && !looksFurther;
    } catch {
      return false;
    }
  });
}

/** Notes each kind that the callback picks, or may pick. False if that is not all that its answers depend on. */
function notePicked(method: Method, callback: Callback, all: readonly unknown[], sieve: Sieve): boolean {
  const { kinds, reads } = sieve;
  if (!kinds) return true;
  if (!kinds.isPlain(callback)) return false;
  const isPicked = (message: unknown): boolean => Boolean(callback(message)) !== (method === 'every');
  for (const tool of kinds.tools) if (!passesOver(tool, isPicked)) reads.add(heeds(tool));
  try {
    for (const [kind, message] of kinds.examples) {
      const own = new Set<string>();
      const isTaken = isPicked(sieve.watch(message, own));
      const paths = [...own].filter((path) => causeOf(path) === undefined);
      for (const path of paths) reads.add(path);
      if (isTaken || paths.length < own.size) reads.add(picks(method === 'every' ? 'some' : method, kind));
    }
    // A sample counts wherever it stands, also behind the message at which the method would stop.
    for (const message of all) callback(message);
    return true;
  } catch {
    return false;
  }
}

/** The same messages, in a list whose methods that sift are no look at any position. */
export function siftable(messages: unknown[], sieve: Sieve): unknown[] {
  const { reads, kinds } = sieve;
  function withoutPositions(): unknown[] {
    const known = new Set(reads);
    const all = [...messages];
    for (const path of reads) if (path.startsWith('messages#') && !known.has(path)) reads.delete(path);
    return all;
  }
  const sifting = (method: Method) => (callback: Callback, self?: unknown) => {
    const all = withoutPositions();
    reads.add(SIFTS);
    const isSifted = self === undefined && notePicked(method, callback, all, sieve);
    if (!isSifted) reads.add(LENGTH);
    return Reflect.apply(Reflect.get(Array.prototype, method), isSifted ? all : messages, [callback, self]) as unknown;
  };
  const methods = Object.fromEntries([...WAYS, 'every' as const].map((method) => [method, sifting(method)]));
  if (kinds) return tripwire(messages, () => reads.add(LENGTH), methods);
  // No proxy where none is needed, so that the list can be cloned and printed.
  const list = Object.defineProperties([], Object.getOwnPropertyDescriptors(messages) as never) as unknown[];
  for (const [method, value] of Object.entries(methods)) Object.defineProperty(list, method, { value });
  return Object.freeze(list) as unknown[];
}

export const keepsLength = (reads: ReadonlySet<string>): boolean => !reads.has(SIFTS) || reads.has(LENGTH);

/** It may tell two messages of one kind apart: by an id, or by comparing one with another that it holds. */
export function seesPastKinds(reads: ReadonlySet<string>): boolean {
  const readsIds = [...reads].some((path) => /^messages\..*\.(id|toolCallId|usage)$/.test(path));
  const holdsBothEnds = siftsBy('find', reads) && siftsBy('findLast', reads);
  return readsIds || holdsBothEnds || reads.has('message') || reads.has('toolResults');
}
