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

const ANY_KIND = '*';

/** For each thing that a hook may ask about the messages that it picks, what a search keeps as one more of them comes. */
const KEPT = {
  some: (): Kinds => [ANY_KIND],
  first: (kinds: Kinds, kind: string): Kinds => [kinds[0] ?? kind],
  last: (_: Kinds, kind: string): Kinds => [kind],
  count: (kinds: Kinds): Kinds => [...kinds, ANY_KIND],
  list: (kinds: Kinds, kind: string): Kinds => [...kinds, kind],
};

type Way = keyof typeof KEPT;
type Callback = (message: unknown) => unknown;

const WAYS = Object.keys(KEPT) as Way[];
/** What `filter` asks depends on what is done with its answer. */
const WAY_OF_METHOD = { some: 'some', every: 'some', find: 'first', findLast: 'last', filter: undefined } as const;

/** The read that says that a callback picks these kinds of message, and no others. */
const picks = (way: Way, kinds: Kinds): string => `${SIFTS}${way} ${kinds.toSorted().join()}`;

const picksBy = (way: Way, reads: Iterable<string>): string[] =>
  [...reads].filter((path) => path.startsWith(picks(way, [])));

const siftsBy = (way: Way, reads: Iterable<string>): boolean => picksBy(way, reads).length > 0;

export const countsMessages = (reads: ReadonlySet<string>): boolean =>
  siftsBy('count', reads) || siftsBy('list', reads);

/** The read that says that a callback picks a result of this tool, or looks at more than its name and `isError`. */
const heeds = (tool: string): string => `${SIFTS}heeds ${tool}`;

/** The results of all tools that no callback heeds are of one kind, so the graph need not tell those tools apart. */
export const isPassedOver = (message: AgentMessage, reads: ReadonlySet<string>): boolean =>
  message.role === 'toolResult' && !keepsLength(reads) && !reads.has(heeds(message.toolName));

/** Those of the reads that say which messages are passed over. */
export const readsOfSifting = (reads: ReadonlySet<string>): string[] =>
  keepsLength(reads) ? [] : [SIFTS, ...[...reads].filter((path) => path.startsWith(heeds('')))];

/** All that a sifting hook can tell of a history: what is kept for each of its callbacks. */
export type Sifted = readonly Kinds[];

/** One message of each kind that a history of one search can have. */
export class MessageKinds {
  readonly examples = new Map<string, AgentMessage>();
  /** The names that a result can have. */
  readonly tools: readonly string[];
  /** By the source of a callback, since a hook makes it anew each time. */
  readonly #plain = new Map<string, boolean>();
  readonly #picks: readonly { way: Way; kinds: Kinds }[];

  constructor(tools: readonly string[], reads: ReadonlySet<string>) {
    this.tools = tools;
    this.#picks = WAYS.flatMap((way) =>
      picksBy(way, reads).map((read) => ({ way, kinds: read.slice(picks(way, []).length).split(',') })),
    );
  }

  siftedWith(before: Sifted, kind: string): Sifted {
    return this.#picks.map(({ way, kinds }, at) => {
      const kept = before[at] ?? [];
      return kinds.includes(kind) ? KEPT[way](kept, kind) : kept;
    });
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
  /** Another copy of a message that the hook has. */
  twinOf(message: unknown): unknown;
}

/** What a list can have in any history: these kinds of message, and results of these tools. */
interface Choice {
  kinds: Kinds;
  tools: readonly string[];
}

/** Whether a result of this tool may pass the test. */
function mayPick(toolName: string, isPicked: Callback, reads: Set<string>): boolean {
  const heed = (): boolean => Boolean(reads.add(heeds(toolName)));
  try {
    return (
      [false, true].filter((isError) => isPicked(tripwire({}, heed, { role: 'toolResult', toolName, isError })))
        .length > 0
    );
  } catch {
    return heed();
  }
}

function note(way: Way, { kinds, tools }: Choice, reads: Set<string>): void {
  for (const tool of tools) reads.add(heeds(tool));
  if (kinds.length > 0) reads.add(picks(way, kinds));
}

/** The part of a choice that passes the test. Undefined if the test throws, or tells a message from its copy. */
function narrowed(from: Choice, isPicked: Callback, all: readonly unknown[], sieve: Sieve): Choice | undefined {
  const { reads } = sieve;
  const tools = from.tools.filter((tool) => mayPick(tool, isPicked, reads));
  const sampled: string[] = [];
  try {
    const kinds = from.kinds.filter((kind) => {
      const own = new Set<string>();
      const isTaken = isPicked(sieve.watch(sieve.kinds?.examples.get(kind) as AgentMessage, own));
      const paths = [...own].filter((path) => causeOf(path) === undefined);
      for (const path of paths) reads.add(path);
      if (paths.length < own.size) sampled.push(kind);
      return isTaken;
    });
    note('some', { kinds: sampled, tools: [] }, reads);
    // A sample counts wherever it stands, so this goes on past the message at which the method would stop.
    const isByContent = all.every((message) => isPicked(message) === isPicked(sieve.twinOf(message)));
    return isByContent ? { kinds, tools } : undefined;
  } catch {
    return undefined;
  }
}

interface List {
  /** Undefined if the search keeps no kinds. */
  choice: Choice | undefined;
  /** Its items, for a method that sifts and for one that does not. */
  toSift(): unknown[];
  inOrder(): unknown[];
}

function siftingMethods(list: List, sieve: Sieve): object {
  const sifting = (method: string, way: Way | undefined) => (callback: Callback, self?: unknown) => {
    const apply = (items: unknown[]): unknown =>
      Reflect.apply(Reflect.get(Array.prototype, method), items, [callback, self]);
    sieve.reads.add(SIFTS);
    if (self !== undefined || sieve.kinds?.isPlain(callback) === false) return apply(list.inOrder());
    const all = list.toSift();
    if (!list.choice) return apply(all);
    const choice = narrowed(list.choice, (one) => Boolean(callback(one)) !== (method === 'every'), all, sieve);
    if (!choice) return apply(list.inOrder());
    if (!way) return filtered(apply(all) as unknown[], choice, sieve);
    note(way, choice, sieve.reads);
    return apply(all);
  };
  return Object.fromEntries(Object.entries(WAY_OF_METHOD).map(([method, way]) => [method, sifting(method, way)]));
}

/** What `filter` gives. It can be sifted again, and only a look at it says what has to be kept. */
function filtered(items: unknown[], choice: Choice, sieve: Sieve): unknown[] {
  function askedFor(way: Way): unknown[] {
    note(way, choice, sieve.reads);
    return items;
  }
  const inOrder = (): unknown[] => askedFor('list');
  return tripwire(items, inOrder, {
    ...siftingMethods({ choice, toSift: () => items, inOrder }, sieve),
    at: (index: number) => askedFor(index === -1 ? 'last' : 'list').at(index),
    get length() {
      return askedFor('count').length;
    },
  });
}

/** The same messages, in a list whose methods that sift are no look at any position. */
export function siftable(
  messages: unknown[],
  originals: readonly AgentMessage[],
  given: Omit<Sieve, 'twinOf'>,
): unknown[] {
  const { reads, kinds } = given;
  const originalOf = new Map<unknown, AgentMessage | undefined>();
  function twinOf(message: unknown): unknown {
    const original = originalOf.get(message);
    return original ? given.watch(original, new Set()) : message;
  }
  function toSift(): unknown[] {
    const known = new Set(reads);
    const all = [...messages];
    if (kinds) for (const [at, message] of all.entries()) originalOf.set(message, originals[at]);
    for (const path of reads) if (path.startsWith('messages#') && !known.has(path)) reads.delete(path);
    return all;
  }
  function inOrder(): unknown[] {
    reads.add(LENGTH);
    return messages;
  }
  const choice = kinds && { kinds: [...kinds.examples.keys()], tools: kinds.tools };
  const methods = siftingMethods({ choice, toSift, inOrder }, { ...given, twinOf });
  if (kinds) return tripwire(messages, inOrder, methods);
  // No proxy where none is needed, so that the list can be cloned and printed.
  const list = Object.defineProperties([], Object.getOwnPropertyDescriptors(messages) as never) as unknown[];
  for (const [method, value] of Object.entries(methods)) Object.defineProperty(list, method, { value });
  return Object.freeze(list) as unknown[];
}

export const keepsLength = (reads: ReadonlySet<string>): boolean => !reads.has(SIFTS) || reads.has(LENGTH);

/** It may tell two messages of one kind apart: by an id, or by comparing one with another that it holds. */
export function seesPastKinds(reads: ReadonlySet<string>): boolean {
  const readsIds = [...reads].some((path) => /^messages\..*\.(id|toolCallId|usage)$/.test(path));
  const holdsBothEnds = siftsBy('first', reads) && siftsBy('last', reads);
  return readsIds || holdsBothEnds || reads.has('message') || reads.has('toolResults');
}
