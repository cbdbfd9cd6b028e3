// The past that the graph forgets. Carried along a path, it tells which of the graph's guesses are true. It keeps only
// what it is told to, so that a search pays for no more of the past than its question needs.

import type { Spent } from '../../../machines/run-context.ts';
import { copy } from '../../kernel/json.ts';
import { addUsage, NO_USAGE, type AgentMessage, type Usage } from '../../kernel/messages/messages.ts';
import { allowance } from '../subject/bounds.ts';
import { Inconclusive } from '../explore/budget.ts';
import { COUNTERS, type ChartSteps, type Counter, type Counts } from '../control/chart-steps.ts';
import type { Mark, Transition } from '../control/control-states.ts';
import { callHook, guardArguments, verdictOf, type Question } from '../watch/hooks.ts';
import { Interner } from '../explore/interner.ts';
import type { Past } from '../properties.ts';
import { covers, project, tailOf, type Reads } from '../watch/reads.ts';
import type { InputKind } from '../subject/steps.ts';
import type { Subject } from '../subject/subject.ts';
import type { TaskResult } from '../data/data-states.ts';
import type { PastChange } from '../data/past-change.ts';

export type Tracked = Counter | 'repeats' | 'abandoned' | 'input';

export interface Precision {
  reads: Reads;
  tracked: ReadonlySet<Tracked>;
  /** Lowers the limit of one counter by so much. */
  headStart?: Partial<Record<Counter, number>>;
}

interface History {
  message: AgentMessage;
  before: History | undefined;
  length: number;
  /** Equal for messages, and for whole histories, that look the same. */
  looks: number;
  allLook: number;
}

interface Facts {
  turn: number;
  usage: Usage;
  spent: Counts;
  asked: Readonly<Record<string, number>>;
  repeats: readonly boolean[];
  abandoned: readonly string[];
  ran: readonly string[];
  succeeded: readonly string[];
  sent: Readonly<Record<InputKind, number>>;
  history: History | undefined;
}

export interface KnownPast extends Readonly<Facts> {
  /** Null where the guess is wrong. */
  readonly next: Map<PastChange | TaskResult | Mark, KnownPast | null>;
  /** It only rises in the course of a run. */
  readonly age: number;
}

const NEW_RUN = { turn: 0, usage: NO_USAGE, spent: {}, asked: {}, repeats: [], abandoned: [] };

const plus = (names: readonly string[], more: readonly string[]): string[] =>
  [...new Set([...names, ...more])].toSorted();

export class KnownPasts {
  readonly first: KnownPast;
  readonly #subject: Subject;
  readonly #charts: ChartSteps;
  readonly #precision: Precision;
  readonly #learned: Reads;
  readonly #readsTools: boolean;
  readonly #pasts = new Interner<KnownPast>();
  readonly #looks = new Interner<number>();

  constructor(subject: Subject, charts: ChartSteps, precision: Precision, learned: Reads) {
    [this.#subject, this.#charts, this.#precision, this.#learned] = [subject, charts, precision, learned];
    this.#readsTools = precision.reads.has('ran') || precision.reads.has('succeeded');
    const history = precision.reads.has('messages') ? this.#append(undefined, subject.history) : undefined;
    this.first = this.#known({
      ...NEW_RUN,
      ran: [],
      succeeded: [],
      sent: { steering: 0, followUp: 0, cancel: 0 },
      history,
    });
  }

  /** The ledger after an edge: null if no real run takes that edge, and undefined if `prepare` has to come first. */
  after(known: KnownPast, done: TaskResult | undefined, { mark }: Transition): KnownPast | null | undefined {
    let now: KnownPast | null | undefined = done?.entry ? known.next.get(done.entry) : known;
    if (now && this.#readsTools && done?.findings.length) now = this.#remembered(now, done, this.#afterFindings);
    if (now && mark) now = this.#remembered(now, mark, this.#afterMark);
    return now;
  }

  async prepare(known: KnownPast, entry: PastChange): Promise<void> {
    const { reads, tracked } = this.#precision;
    const facts: Facts = { ...known };
    if (reads.has('turn')) facts.turn += entry.turns;
    else if (tracked.has('turns')) facts.turn = this.#capped('turns', facts.turn + entry.turns);
    if (reads.has('usage') || tracked.has('tokens')) facts.usage = addUsage(facts.usage, entry.usage);
    if (reads.has('messages')) facts.history = this.#append(facts.history, entry.messages);
    if (entry.resumes) facts.spent = this.#trackedOf(entry.resumes(facts.turn, facts.usage));
    let isTrue = true;
    if (tracked.has('abandoned')) {
      isTrue = !entry.twin || entry.twin.exists === (await entry.twin.isAmong(facts.abandoned));
      facts.abandoned = plus(facts.abandoned, entry.abandoned);
    }
    if (tracked.has('repeats') && entry.repeats) {
      if (entry.asked) Object.assign(facts, this.#count(facts.asked, entry.asked));
      isTrue &&= entry.repeats.every((tooOften, call) => tooOften === facts.repeats[call]);
    }
    for (const question of entry.questions) isTrue &&= await this.#agrees(facts, question);
    known.next.set(entry, isTrue ? this.#known(facts) : null);
  }

  /** What a hook or a predicate may look at. Only the parts that the precision names are true. */
  pastOf(facts: Facts): Past {
    const messages: AgentMessage[] = [];
    let replies = 0;
    for (let at = facts.history; at; at = at.before) {
      // Every turn of the graph uses the same call ids, and no real history does.
      const { message } = at;
      const turn = replies;
      const isOld = turn > 0 && at.length > this.#subject.history.length;
      messages.push(isOld ? copy(message, (text) => (/^check_0_\d+$/.test(text) ? `${text}_${turn}` : text)) : message);
      if (message.role === 'assistant') replies++;
    }
    const { turn, usage, ran, succeeded } = facts;
    return { turn, usage, ran, succeeded, messages: messages.toReversed() };
  }

  /** Whether something that read so much saw only what is true. */
  knows(reads: Reads): boolean {
    return covers(this.#precision.reads, reads);
  }

  /** Whether two ledgers differ only by one more spent from `counter`. */
  isOneMore(before: KnownPast, after: KnownPast, counter: Counter): boolean {
    const spent = { ...before.spent, [counter]: (before.spent[counter] ?? 0) + 1 };
    return after === this.#known({ ...before, spent, turn: before.turn + (counter === 'turns' ? 1 : 0) });
  }

  async #agrees(facts: Facts, { hook, fields, verdict }: Question): Promise<boolean> {
    const { turn, usage, messages } = this.pastOf(facts);
    const past = { ...(facts.history && { messages }), ...(hook === 'shouldStopAfterTurn' && { turn, usage }) };
    const reads: Reads = new Set();
    const needSameArguments = guardArguments(fields);
    const real = await verdictOf(hook, callHook(this.#subject.options, hook, { ...fields, ...past }, reads));
    for (const path of reads) this.#learned.add(path);
    if (this.knows(reads)) needSameArguments();
    return real === verdict || !this.knows(reads);
  }

  #count(before: Facts['asked'], signatures: readonly string[]): Pick<Facts, 'asked' | 'repeats'> {
    const limit = this.#subject.settings.policy.limits.repeatedCalls as number;
    const asked = { ...before };
    const repeats = signatures.map((signature) => {
      const count = asked[signature] ?? 0;
      asked[signature] = Math.min(count + 1, limit);
      return count >= limit;
    });
    return { asked, repeats };
  }

  #remembered<K extends TaskResult | Mark>(
    known: KnownPast,
    key: K,
    work: (from: KnownPast, key: K) => KnownPast | null,
  ) {
    let next = known.next.get(key);
    if (next === undefined) known.next.set(key, (next = work.call(this, known, key)));
    return next;
  }

  #afterFindings(known: KnownPast, { findings }: TaskResult): KnownPast {
    const { reads } = this.#precision;
    const names = (kind: 'ran' | 'succeeded'): string[] =>
      plus(
        known[kind],
        findings.flatMap((found) =>
          reads.has(kind) && found.startsWith(`${kind}:`) ? found.slice(kind.length + 1) : [],
        ),
      );
    return this.#known({ ...known, ran: names('ran'), succeeded: names('succeeded') });
  }

  /** The chart itself is given the true counts, so that no limit is judged by other code than its own. */
  #afterMark(known: KnownPast, { counted, endsRun, input }: Mark): KnownPast | null {
    const { tracked, headStart = {} } = this.#precision;
    const [spent, sent] = [{ ...known.spent }, { ...known.sent }];
    // A history outlasts its run, so with no count of the input there would be no end to it.
    const countsInput = tracked.has('input') || known.history !== undefined;
    if (input && countsInput && ++sent[input] > allowance(this.#subject.bounds)[input]) return null;
    for (const outcome of counted) {
      const counters = [...outcome.step.counters].filter((counter) => tracked.has(counter));
      if (counters.length === 0) continue;
      const counts: Counts = tracked.has('tokens') ? { total: known.usage.total } : {};
      for (const counter of counters) counts[counter] = (spent[counter] ?? 0) + (headStart[counter] ?? 0);
      const allowed = this.#charts.given(outcome.step, counts);
      if (!allowed) throw new Inconclusive('the run chart uses a counter for more than to compare it with its limit');
      const after = allowed.get(outcome);
      if (!after) return null;
      for (const counter of counters)
        spent[counter] = Math.max(0, this.#capped(counter, after[counter] ?? 0) - (headStart[counter] ?? 0));
    }
    return this.#known({ ...known, spent, sent, ...(endsRun && NEW_RUN) });
  }

  /** Beyond its limit, all values of a counter are alike. */
  #capped(counter: Counter, count: number): number {
    return Math.min(count, (this.#subject.settings.policy.limits[counter] ?? Infinity) + 1);
  }

  #trackedOf(spent: Spent): Counts {
    return Object.fromEntries(Object.entries(spent).filter(([key]) => this.#precision.tracked.has(key as Counter)));
  }

  #append(history: History | undefined, messages: readonly AgentMessage[]): History | undefined {
    const idOf = (key: unknown): number => this.#looks.get(JSON.stringify(key), (id) => id);
    return messages.reduce((before: History | undefined, message) => {
      const looks = idOf({ is: project(message, 'messages.*', this.#precision.reads) });
      return { message, before, length: (before?.length ?? 0) + 1, looks, allLook: idOf([before?.allLook, looks]) };
    }, history);
  }

  #known(facts: Facts): KnownPast {
    const { turn, usage, spent, asked, repeats, abandoned, ran, succeeded, sent, history } = facts;
    const tail = tailOf(this.#precision.reads);
    const looks = [history?.length, tail === Infinity && history?.allLook];
    for (let at = history, left = tail; at && left > 0 && left < Infinity; at = at.before, left--) looks.push(at.looks);
    const counts = [...COUNTERS.map((counter) => spent[counter] ?? 0), usage.input, usage.output];
    const calls = Object.entries(asked).toSorted(([a], [b]) => (a < b ? -1 : 1));
    const key = JSON.stringify([turn, counts, calls, repeats, abandoned, ran, succeeded, sent, looks]);
    const age = calls.reduce((sum, [, count]) => sum + count, turn + usage.total + (history?.length ?? 0));
    return this.#pasts.get(key, () => ({ ...facts, next: new Map(), age }));
  }
}
