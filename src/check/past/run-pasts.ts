// The counters and the history that the graph forgets. Carried along a path, they tell which of the charts' guesses
// about a limit are true, and which of the guessed answers of a hook.

import { createHash } from 'node:crypto';
import type { Spent } from '../../../machines/run-context.ts';
import { copy } from '../../kernel/json.ts';
import { addUsage, NO_USAGE, type AgentMessage, type Usage } from '../../kernel/messages/messages.ts';
import { COUNTERS, type ChartSteps, type Counter, type Counts, type Outcome } from '../control/chart-steps.ts';
import type { Mark } from '../control/control-states.ts';
import type { Setting } from '../data/consult.ts';
import type { PastChange } from '../data/past-change.ts';
import { Inconclusive, type Budget } from '../explore/budget.ts';
import { Interner } from '../explore/interner.ts';
import type { Question } from '../hooks/hooks.ts';
import { covers, growsEachTurn, projectMessage, readsGrowing, tailOf } from '../hooks/reads.ts';
import { countsMessages, isPassedOver, keepsLength, MessageKinds, SIFTS, type Sifted } from '../hooks/sifting.ts';
import { allowance } from '../subject/bounds.ts';
import { refusedCalls } from '../subject/replies.ts';
import type { InputKind } from '../subject/steps.ts';
import type { Precision } from './precision.ts';

interface History {
  message: AgentMessage;
  before: History | undefined;
  length: number;
  /** Equal for messages, and for whole histories, that look the same. */
  kind: string;
  allLook: number;
  sifted: Sifted;
}

interface Facts {
  turn: number;
  usage: Usage;
  spent: Counts;
  sent: Readonly<Record<InputKind, number>>;
  history: History | undefined;
}

export interface RunPast extends Readonly<Facts> {
  readonly id: number;
  /** Null where a guess is wrong. */
  readonly next: Map<RunChange, RunPast | null>;
  /** It only rises in the course of a run. */
  readonly age: number;
}

/** What an edge means to a run's past, at one precision. */
export interface RunChange {
  readonly id: number;
  readonly change: PastChange | undefined;
  readonly counted: readonly Outcome[];
  readonly endsRun: boolean;
  readonly input: InputKind | undefined;
}

const NEW_RUN = { turn: 0, usage: NO_USAGE, spent: {} };
const NOTHING_SENT = { prompt: 0, steering: 0, followUp: 0, cancel: 0 };
const BYTES = { past: 900, history: 500, next: 80 };

export class RunPasts {
  readonly first: RunPast;
  readonly #setting: Setting;
  readonly #charts: ChartSteps;
  readonly #precision: Precision;
  readonly #budget: Budget;
  readonly #pasts = new Interner<RunPast>();
  readonly #looks = new Interner<number>();
  readonly #changes = new Interner<RunChange>();
  readonly #changeIds = new Interner<number, PastChange>();
  readonly #kindsOfMessages = new WeakMap<AgentMessage, string>();
  /** It has them all once each of the graph's edges has been given to `changeFor`. */
  readonly #kinds: MessageKinds;

  constructor(setting: Setting, charts: ChartSteps, precision: Precision, budget: Budget) {
    this.#setting = setting;
    this.#charts = charts;
    this.#precision = precision;
    this.#budget = budget;
    const { subject } = setting;
    const earlier = subject.history.flatMap((message) => (message.role === 'toolResult' ? message.toolName : []));
    const called = [...subject.calls, ...refusedCalls(subject)].map(({ name }) => name);
    this.#kinds = new MessageKinds([...new Set([...earlier, ...called])], precision.reads);
    const history = precision.reads.has('messages') ? this.#append(undefined, subject.history) : undefined;
    this.first = this.#intern({ ...NEW_RUN, sent: NOTHING_SENT, history });
  }

  /** Undefined if the edge changes nothing that is remembered. */
  changeFor(change: PastChange | undefined, mark: Mark | undefined): RunChange | undefined {
    const { reads, tracked } = this.#precision;
    for (const message of change?.messages ?? []) this.#kindOf(message);
    const counts = readsGrowing(reads) || COUNTERS.some((counter) => tracked.has(counter));
    const countsTokens = reads.has('usage') || tracked.has('tokens');
    const isOwn = change && (change.messages.length + change.questions.length > 0 || change.resumes);
    const added = change && [change.turns, countsTokens && change.usage, isOwn && this.#changeIds.get(change, Number)];
    const counted = mark?.counted.filter(({ step }) => [...step.counters].some((one) => tracked.has(one))) ?? [];
    const endsRun = counts && mark?.endsRun === true;
    // A history outlasts its run, so with no count of the input there would be no end to it.
    const keepsMessages = reads.has('messages') && (growsEachTurn(reads) || countsMessages(reads));
    const input = tracked.has('input') || keepsMessages ? mark?.input : undefined;
    if (!(counts && change) && counted.length === 0 && !endsRun && !input) return undefined;
    const key = JSON.stringify([counts && added, counted.map(({ id }) => id), endsRun, input]);
    return this.#changes.get(key, (id) => ({ id, change: counts ? change : undefined, counted, endsRun, input }));
  }

  /** Null if no real run goes on so, and undefined if `prepare` has to come first. */
  after(past: RunPast, runChange: RunChange): RunPast | null | undefined {
    let next = past.next.get(runChange);
    if (next !== undefined || runChange.change?.questions.length) return next;
    next = this.#afterMark(this.#afterChange(past, runChange.change), runChange);
    this.#remember(past, runChange, next);
    return next;
  }

  /** Puts the edge's questions to the hooks. */
  async prepare(past: RunPast, runChange: RunChange): Promise<void> {
    const facts = this.#afterChange(past, runChange.change);
    let isTrue = true;
    for (const question of runChange.change?.questions ?? []) isTrue &&= await this.#agrees(facts, question);
    this.#remember(past, runChange, isTrue ? this.#afterMark(facts, runChange) : null);
  }

  #remember(past: RunPast, runChange: RunChange, next: RunPast | null): void {
    past.next.set(runChange, next);
    this.#budget.bytes += BYTES.next;
  }

  /** What a hook or a predicate may look at. Only the parts that the precision names are true. */
  viewOf({ turn, usage, history }: Facts): { turn: number; usage: Usage; messages: AgentMessage[] } {
    const messages: AgentMessage[] = [];
    let replies = 0;
    for (let at = history; at; at = at.before) {
      // Every turn of the graph uses the same call ids, and no real history does.
      const { message } = at;
      const suffix = `_${replies}`;
      const isOld = replies > 0 && at.length > this.#setting.subject.history.length && message.role !== 'user';
      messages.push(isOld ? copy(message, (text) => (/^check_0_\d+$/.test(text) ? text + suffix : text)) : message);
      if (message.role === 'assistant') replies++;
    }
    return { turn, usage, messages: messages.toReversed() };
  }

  /** Whether two pasts differ only by one more spent from `counter`. */
  isOneMore(before: RunPast, after: RunPast, counter: Counter): boolean {
    const spent = { ...before.spent, [counter]: (before.spent[counter] ?? 0) + 1 };
    return after === this.#intern({ ...before, spent, turn: before.turn + (counter === 'turns' ? 1 : 0) });
  }

  #afterChange(past: RunPast, change: PastChange | undefined): Facts {
    const { reads, tracked } = this.#precision;
    const facts: Facts = { ...past };
    if (!change) return facts;
    if (reads.has('turn')) facts.turn += change.turns;
    else if (tracked.has('turns')) facts.turn = this.#capped('turns', facts.turn + change.turns);
    if (reads.has('usage') || tracked.has('tokens')) facts.usage = addUsage(facts.usage, change.usage);
    if (reads.has('messages')) facts.history = this.#append(facts.history, change.messages);
    if (change.resumes) facts.spent = this.#trackedOf(change.resumes(facts.turn, facts.usage));
    return facts;
  }

  async #agrees(facts: Facts, { call, verdict }: Question): Promise<boolean> {
    const { isProof } = this.#setting;
    const { trust } = this.#setting.subject;
    const { reads } = this.#precision;
    const { turn, usage, messages } = this.viewOf(facts);
    const past = { ...(facts.history && { messages }), ...(call.hook === 'shouldStopAfterTurn' && { turn, usage }) };
    const kinds = reads.has(SIFTS) && tailOf(reads) < Infinity ? this.#kinds : undefined;
    const real = await trust.askInSearch({ ...call, kinds, fields: { ...call.fields, ...past } }, isProof);
    if (!covers(reads, real.reads)) return true;
    if (isProof) trust.tallyPast(call, real);
    return real.verdict === verdict;
  }

  /** The chart itself is given the true counts, so that no limit is judged by other code than its own. */
  #afterMark(facts: Facts, { counted, endsRun, input }: RunChange): RunPast | null {
    const { tracked, headStart = {} } = this.#precision;
    const spent = { ...facts.spent };
    const sent = { ...facts.sent };
    if (input && ++sent[input] > allowance(this.#setting.subject.bounds)[input]) return null;
    for (const outcome of counted) {
      const counters = [...outcome.step.counters].filter((counter) => tracked.has(counter));
      const counts: Counts = tracked.has('tokens') ? { total: facts.usage.total } : {};
      for (const counter of counters) counts[counter] = (spent[counter] ?? 0) + (headStart[counter] ?? 0);
      const allowed = this.#charts.given(outcome.step, counts);
      if (!allowed) throw new Inconclusive('the run chart uses a counter for more than to compare it with its limit');
      const after = allowed.get(outcome);
      if (!after) return null;
      for (const counter of counters)
        spent[counter] = Math.max(0, this.#capped(counter, after[counter] ?? 0) - (headStart[counter] ?? 0));
    }
    return this.#intern({ ...facts, spent, sent, ...(endsRun && NEW_RUN) });
  }

  /** Beyond its limit, all values of a counter are alike. */
  #capped(counter: Counter, count: number): number {
    return Math.min(count, (this.#setting.subject.settings.policy.limits[counter] ?? Infinity) + 1);
  }

  #trackedOf(spent: Spent): Counts {
    return Object.fromEntries(Object.entries(spent).filter(([key]) => this.#precision.tracked.has(key as Counter)));
  }

  /** Short, and the same in every search that reads the same, since it becomes a part of a read. */
  #kindOf(message: AgentMessage): string {
    let kind = this.#kindsOfMessages.get(message);
    if (kind === undefined) {
      const looks = JSON.stringify(projectMessage(message, this.#precision.reads));
      kind = createHash('sha256').update(looks).digest('hex').slice(0, 16);
      this.#kindsOfMessages.set(message, kind);
      if (!isPassedOver(message, this.#precision.reads)) this.#kinds.examples.set(kind, message);
    }
    return kind;
  }

  #append(history: History | undefined, messages: readonly AgentMessage[]): History | undefined {
    let last = history;
    for (const message of messages) {
      const kind = this.#kindOf(message);
      const allLook = this.#looks.get(`${last?.allLook} ${kind}`, Number);
      const sifted = this.#kinds.siftedWith(last?.sifted ?? [], kind);
      last = { message, before: last, length: (last?.length ?? 0) + 1, kind, allLook, sifted };
      this.#budget.bytes += BYTES.history;
    }
    return last;
  }

  #intern({ turn, usage, spent, sent, history }: Facts): RunPast {
    const { reads } = this.#precision;
    const tail = tailOf(reads);
    const picked = history?.sifted ?? [];
    const length = keepsLength(reads) ? (history?.length ?? 0) : picked.flat().length;
    const looks = [length, tail === Infinity ? history?.allLook : picked.join(';')];
    for (let at = history, left = tail; at && left > 0 && left < Infinity; at = at.before, left--) looks.push(at.kind);
    const counts = COUNTERS.map((counter) => spent[counter] ?? 0);
    const key = [turn, counts, usage.input, usage.output, Object.values(sent), looks].join(' ');
    return this.#pasts.get(key, (id) => {
      this.#budget.bytes += BYTES.past;
      const age = turn + usage.total + length;
      return { id, turn, usage, spent, sent, history, next: new Map(), age };
    });
  }
}
