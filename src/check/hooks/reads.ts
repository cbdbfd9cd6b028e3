// Which parts of its argument a hook or a predicate looks at. A pure function cannot tell two values apart that agree
// on all that it read, so only those parts have to be remembered.

import { isObject, sameJson } from '../../kernel/json.ts';
import type { AgentMessage } from '../../kernel/messages/messages.ts';
import type { BeforeToolCall, TurnContext } from '../../kernel/options/hooks.ts';
import { causeOf, CAUSES, isDeeplyFrozen, isReportOfChild, sampleOf, tripwire } from './samples.ts';
import { isPassedOver, keepsLength, LENGTH, siftable, type MessageKinds } from './sifting.ts';

/**
 * Paths such as `toolResults.*.toolName`. To reach an object or an array is to read its keys or its length. A message of
 * the history is named by its role, as in `messages.user.content`. A sample that was read is there as itself.
 */
export type Reads = Set<string>;

/** The fields that grow with the run. The graph leaves them out. */
const GROWING = ['turn', 'usage', 'messages'];
const WATCHED_IN_DEPTH = ['message', 'toolResults', 'running', 'pendingApprovals', 'queued', ...GROWING];
const WATCHED_AS_A_WHOLE = ['status', 'workflow'];
const LISTS_OF_TOOLS = ['ran', 'succeeded'];
/** The options that hooks share with tools, and that a tool can therefore change. */
const SHARED_WITH_TOOLS = ['context', 'deps'];

/** Up to so many of the last messages are told apart from a look at all of them. */
const TAIL = 4;
/** The reads of a look at every message, each in its place. */
export const WHOLE_HISTORY = [`messages#${TAIL + 1}`, LENGTH];

/** The kernel freezes these, so a hook that changes one throws. */
const FROZEN = /^(message|toolResults\.)/;

const RESULT_CONTENT = /^(result|toolResults\.\*)\.content$/;

/** A real message has other values here than one in a check. */
const STAMPS = ['id', 'timestamp', 'provider', 'model'];
const MESSAGE = /^(message|(toolResults|messages)\.[^.]+)$/;

/** Gives the copy of a part, which `make` makes unless it has one already. */
type Copier = (path: string, key: string, item: unknown, make: () => unknown) => unknown;

export function watch(value: unknown, path: string, reads: Reads, copier?: Copier): unknown {
  if (typeof value !== 'object' || value === null) return value;
  // Getters and no Proxy, so that the copy can be cloned and printed like the original.
  const copy = Array.isArray(value) ? [] : {};
  const isFrozen = FROZEN.test(path);
  for (const [key, item] of Object.entries(value)) {
    let watchedItem: unknown;
    const get = (): unknown => {
      let at = `${path}.${Array.isArray(value) ? '*' : key}`;
      if (path === 'messages') {
        reads
          .add(at)
          .add(LENGTH)
          .add(`messages#${Math.min((value as []).length - Number(key), TAIL + 1)}`);
        at = `messages.${(item as AgentMessage).role}`;
      }
      reads.add(at);
      // Which blocks a result has is as unknown as its words.
      const cause = causeOf(RESULT_CONTENT.test(at) ? (item as { text?: string }[])[0]?.text : item);
      if (cause !== undefined) reads.add(sampleOf(cause));
      if (at.endsWith('.details.usage') && isReportOfChild(value)) reads.add(sampleOf(CAUSES.childUsage));
      const make = (): unknown => watch(item, at, reads, copier);
      watchedItem ??= copier ? copier(at, key, item, make) : make();
      return watchedItem;
    };
    define(copy, key, get, isFrozen);
  }
  for (const key of MESSAGE.test(path) ? STAMPS : []) {
    const get = (): unknown => {
      reads.add(sampleOf(CAUSES.stamp(key)));
      return Reflect.get(value, key);
    };
    // Not enumerable, so that to print or copy a message is not to depend on these.
    Object.defineProperty(copy, key, { get, enumerable: false });
  }
  return isFrozen ? Object.freeze(copy) : copy;
}

function define(target: object, key: string, get: () => unknown, isFrozen = false): void {
  const open = { enumerable: true, configurable: true };
  const set = (value: unknown): void => {
    Object.defineProperty(target, key, { ...open, writable: true, value });
  };
  Object.defineProperty(target, key, { ...open, get, set: isFrozen ? undefined : set });
}

/**
 * A hook's `message`, `toolResults` and `toolCall` are the very objects that its `messages` holds, and `===` tells. So
 * each has one copy, whose reads go to the path by which it was reached first.
 */
function copierFor(fields: object, reads: Reads, toolCall: unknown): Copier {
  const given = fields as Partial<TurnContext & BeforeToolCall>;
  const ofThisTurn: unknown[] = [];
  function placeOf(path: string, key: string): number {
    if (path === 'message') return 0;
    if (path === 'toolResults.*') return 1 + Number(key);
    if (!/^messages\.[^.]+$/.test(path) || !given.toolResults || !given.messages) return -1;
    return Number(key) - (given.messages.length - 1 - given.toolResults.length);
  }
  return (path, key, item, make) => {
    if (toolCall && given.toolCall && path === 'messages.assistant.content.*') {
      reads.add(`${path}.id`);
      // After an edit the history still has the call as the model made it.
      const isSame =
        isObject(item) && item.id === given.toolCall.id && sameJson(item.arguments, given.toolCall.arguments);
      if (isSame) return toolCall;
    }
    const place = placeOf(path, key);
    if (place < 0) return make();
    ofThisTurn[place] ??= make();
    return ofThisTurn[place];
  };
}

/** The read that asks only whether one tool is in `ran` or `succeeded`. */
export const asksFor = (list: string, tool: string): string => `${list}?${tool}`;

/** Most predicates ask for a tool or two by name. The search then need not tell the sets of all the others apart. */
function watchTools(names: readonly string[], list: string, reads: Reads): readonly string[] {
  const includes = (tool: string, ...from: number[]): boolean => {
    reads.add(typeof tool === 'string' && from.length === 0 ? asksFor(list, tool) : list);
    return names.includes(tool, ...from);
  };
  return tripwire([...names], () => reads.add(list), { includes });
}

const knownFrozen = new WeakMap<object, boolean>();

function watchShared(value: unknown, option: string, reads: Reads): unknown {
  if (Object(value) !== value) return value;
  const shared = value as object;
  if (!knownFrozen.has(shared)) knownFrozen.set(shared, isDeeplyFrozen(shared));
  return knownFrozen.get(shared) ? shared : tripwire(shared, () => reads.add(sampleOf(CAUSES.unfrozen(option))));
}

function watchCall(toolCall: unknown, onArguments: (() => void) | undefined): unknown {
  if (!isObject(toolCall) || !onArguments) return toolCall;
  const copy = { ...toolCall };
  const get = (): unknown => {
    onArguments();
    return toolCall.arguments;
  };
  const isFrozen = Object.isFrozen(toolCall);
  define(copy, 'arguments', get, isFrozen);
  return isFrozen ? Object.freeze(copy) : copy;
}

export interface OfHook {
  /** Is told of a look at `toolCall.arguments`. */
  onArguments: () => void;
  kinds: MessageKinds | undefined;
  ignoresIdentity: boolean | undefined;
}

function watchMessage(message: AgentMessage, reads: Reads): unknown {
  const path = `messages.${message.role}`;
  reads.add('messages.*').add(path);
  return watch(message, path, reads);
}

/** Only a hook's sifting is followed, so an invariant is taken to read the length too. */
function asHistory(
  messages: unknown[],
  originals: AgentMessage[],
  reads: Reads,
  ofHook: OfHook | undefined,
): unknown[] {
  if (ofHook) return siftable(messages, originals, { reads, kinds: ofHook.kinds, watch: watchMessage });
  reads.add(LENGTH);
  return messages;
}

/** `fields`, with every look at what the checker may have forgotten, or has only sampled, noted in `reads`. */
export function watched<T extends object>(fields: T, reads: Reads, ofHook?: OfHook): T {
  const copy: Record<string, unknown> = {};
  const toolCall = watchCall(Reflect.get(fields, 'toolCall'), ofHook?.onArguments);
  const copier = copierFor(fields, reads, ofHook?.ignoresIdentity ? undefined : toolCall);
  for (const key of Object.keys(fields)) {
    let value: unknown;
    const get = (): unknown => {
      reads.add(key);
      // Which of the messages is `message` depends on how many results follow it.
      if (reads.has('message') && reads.has('messages')) reads.add('toolResults');
      const item: unknown = Reflect.get(fields, key);
      if (WATCHED_AS_A_WHOLE.includes(key)) return item;
      if (key === 'messages')
        value ??= asHistory(watch(item, key, reads, copier) as unknown[], item as AgentMessage[], reads, ofHook);
      value ??= copier(key, key, item, () => watch(item, key, reads, copier));
      return value;
    };
    if (WATCHED_IN_DEPTH.includes(key) || WATCHED_AS_A_WHOLE.includes(key)) define(copy, key, get);
    else if (LISTS_OF_TOOLS.includes(key)) copy[key] = watchTools(Reflect.get(fields, key) as string[], key, reads);
    else if (SHARED_WITH_TOOLS.includes(key)) copy[key] = watchShared(Reflect.get(fields, key), key, reads);
    else copy[key] = key === 'toolCall' ? toolCall : Reflect.get(fields, key);
  }
  return copy as T;
}

/** The parts of `value` that `reads` names. */
export function project(value: unknown, path: string, reads: ReadonlySet<string>): unknown {
  if (!reads.has(path)) return 0;
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => project(item, `${path}.*`, reads));
  return Object.entries(value).map(([key, item]) => [key, project(item, `${path}.${key}`, reads)]);
}

/** The parts of a message in the history that `reads` names. */
export function projectMessage(message: AgentMessage | undefined, reads: ReadonlySet<string>): unknown {
  if (!message || !reads.has('messages.*') || isPassedOver(message, reads)) return 0;
  return [message.role, project(message, `messages.${message.role}`, reads)];
}

/** How many of the last messages were looked at. */
export function tailOf(reads: ReadonlySet<string>): number {
  if (reads.has(`messages#${TAIL + 1}`)) return Infinity;
  let tail = TAIL;
  while (tail > 0 && !reads.has(`messages#${tail}`)) tail--;
  return tail;
}

/** What was read that the check only samples. */
export const samplesIn = (reads: Iterable<string>): string[] => [...reads].flatMap((path) => causeOf(path) ?? []);

export const readsUnfrozen = (reads: Reads): string | undefined =>
  SHARED_WITH_TOOLS.map(CAUSES.unfrozen).find((cause) => reads.has(sampleOf(cause)));

export function covers(known: ReadonlySet<string>, reads: Reads): boolean {
  for (const path of reads) if (!known.has(path) || causeOf(path) !== undefined) return false;
  return true;
}

export const readsGrowing = (reads: ReadonlySet<string>): boolean => GROWING.some((field) => reads.has(field));

/** Whether it has a new value in every turn. What a hook sifts out of a history has not. */
export function growsEachTurn(reads: ReadonlySet<string>): boolean {
  if (reads.has('turn') || reads.has('usage')) return true;
  return reads.has('messages') && keepsLength(reads);
}

export const readsContentOfResults = (reads: ReadonlySet<string>): boolean =>
  reads.has('toolResults.*.content') || reads.has('messages.toolResult.content');

const EXAMPLE = /\.(text|thinking|arguments|executedArgs|details)(\.|$)/;

/** Whether any of it is what the model wrote or a tool returned, as opposed to names, counts and kinds. */
export const readsExamples = (reads: Reads): boolean =>
  [...reads].some((path) => EXAMPLE.test(path) && !path.startsWith('messages.user.'));
