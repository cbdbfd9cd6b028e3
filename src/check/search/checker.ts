// Decides whether a goal can be reached. It first forgets the past: if no path leads there even so, none does. If one
// does, a real Agent tries it. If that fails, the search remembers what the path had guessed wrong, and looks again.

import { allowance } from '../subject/bounds.ts';
import { Inconclusive, type Budget } from '../explore/budget.ts';
import { ChartSteps, COUNTERS, type Counter } from '../control/chart-steps.ts';
import { ControlStates, type Transition } from '../control/control-states.ts';
import { Coverage } from '../control/coverage.ts';
import { endlessCycles, keepsTurnLimit, needsSpent } from './cycles.ts';
import { confirm, type Example, type Script } from '../replay/example.ts';
import type { Goal } from './goals.ts';
import { forEachEdge, Graph } from './graph.ts';
import { KnownPasts, type Precision, type Tracked } from './known-pasts.ts';
import { findPath, type Hop, type Place, type Search } from './paths.ts';
import { UNKNOWN_REASON, type Reads } from '../watch/reads.ts';
import { inputKindOf, type PathStep } from '../subject/steps.ts';
import type { CheckedOptions, Subject } from '../subject/subject.ts';
import { sweep } from './sweep.ts';

/** A limit above this is not walked up to. A loop is shown to lead there, and a replay has a limit of `LOWERED`. */
const LONGEST_WALK = 1_000;
const LOWERED = 12;
/** A search for a run of more turns than this dives. */
const SHALLOW = 10;

const NO_PAST: Precision = { reads: new Set(), tracked: new Set() };

const more = (
  { reads, tracked }: Precision,
  moreReads: Iterable<string>,
  moreTracked: Iterable<Tracked>,
): Precision => ({
  reads: new Set([...reads, ...moreReads]),
  tracked: new Set([...tracked, ...moreTracked]),
});
const sizeOf = ({ reads, tracked }: Precision): number => reads.size + tracked.size;

export class Checker {
  readonly subject: Subject;
  readonly coverage = new Coverage();
  readonly #budget: Budget;
  readonly #charts: ChartSteps;
  readonly #controls: ControlStates;
  /** All that the hooks have been seen to read. */
  readonly #learned: Reads = new Set();
  readonly #graphs = new Map<string, Graph>();
  readonly #limited: Counter[];
  #keepsTurnLimit: boolean | undefined;

  constructor(subject: Subject, budget: Budget) {
    const { policy } = subject.settings;
    [this.subject, this.#budget] = [subject, budget];
    this.#charts = new ChartSteps(policy, this.coverage);
    this.#controls = new ControlStates(subject, this.#charts);
    this.#limited = COUNTERS.filter((counter) => policy.limits[counter] !== undefined);
  }

  /** A confirmed run that reaches the goal, or undefined if there is none. Throws `Inconclusive` if it cannot tell. */
  async reach(property: string, goal: Goal): Promise<Example | undefined> {
    for (let precision = this.#finite(more(NO_PAST, goal.turns ? goal.reads : [], [])); ;) {
      const graph = await this.#graph(precision);
      const search = goal.mayBeIn(graph) && this.#searchFor(goal, graph, precision);
      const shortcut = search && (await this.#shortcut(property, goal, search, precision));
      if (shortcut) return shortcut;
      const path = search && (await this.#pathFor(search));
      if (!path) return concludeNone(graph);
      const example = await this.#confirm(property, { steps: stepsOf(graph, path), shows: goal.shows });
      if (example) return example;
      precision = this.#refine(precision, graph, path, goal.reads);
    }
  }

  /** Whether no run has more replies than `turns`, for a reason that needs no counting. */
  async isCappedAt(turns: number): Promise<boolean> {
    const graph = await this.#graph(NO_PAST);
    const limit = this.subject.settings.policy.limits.turns ?? Infinity;
    const isCapped = limit <= turns && (this.#keepsTurnLimit ??= keepsTurnLimit(graph, limit));
    if (isCapped) concludeNone(graph);
    return isCapped;
  }

  /** A confirmed run that never ends, or else what it is that ends every run. */
  async runForEver(property: string): Promise<Example | string[]> {
    const budget = this.#budget;
    for (let precision = more(NO_PAST, [], [...this.#limited, 'repeats']); ;) {
      const graph = await this.#graph(precision);
      const { endless, restsOn, spansRuns } = endlessCycles(graph, this.subject.settings.policy.limits);
      const within = graph.leadingTo(endless);
      const search: Search = { graph, pasts: this.#pasts(precision), budget, within, isGoal: () => false };
      const place = endless.length > 0 && (await budget.borrow(() => sweep(search, { spansRuns })));
      if (!place) {
        concludeNone(graph);
        return [...restsOn, ...(endless.length > 0 ? ['repeatedCalls', 'hooks'] : [])];
      }
      const toOneOf = async (places: readonly Place[], how?: Partial<Search>): Promise<Hop[]> => {
        const isGoal: Search['isGoal'] = (_, node, known) => places.some((one) => isAt(one, { node, known }));
        return (await budget.borrow(() => findPath({ ...search, ...how, isGoal }))) ?? [];
      };
      const round = await toOneOf([place], { from: place, byItself: true });
      const prefix = await toOneOf(round);
      const joinsAt = round.findIndex((hop) => isAt(hop, prefix.at(-1) as Hop)) + 1;
      const loop = [...round.slice(joinsAt), ...round.slice(0, joinsAt)];
      const script = { steps: stepsOf(graph, prefix), loop: stepsOf(graph, loop), shows: () => 'A run never ends.' };
      const example = await this.#confirm(property, script);
      if (example) return example;
      precision = this.#refine(precision, graph, [...prefix, ...loop], new Set());
    }
  }

  /** A search for a path is quick to find a short one, and a sweep is quick to show that there is none. */
  async #pathFor(search: Search): Promise<Hop[] | undefined> {
    const budget = this.#budget;
    const path = await budget.borrow(() => findPath(search, search.dives ? 250_000 + 4 * search.graph.size : 30_000));
    if (path !== null) return path;
    if (!(await budget.borrow(() => sweep(search)))) return undefined;
    return (await budget.borrow(() => findPath(search))) ?? undefined;
  }

  async #graph({ reads }: Precision): Promise<Graph> {
    const kept = [...reads].filter((path) => /^(messages?|toolResults)(\.|$)/.test(path)).toSorted();
    let graph = this.#graphs.get(kept.join());
    if (!graph) {
      graph = new Graph(this.subject, this.#controls, this.#budget, new Set(kept), this.#learned);
      this.#graphs.set(kept.join(), await graph.build());
    }
    return graph;
  }

  #isWithinBounds(steps: readonly PathStep[]): boolean {
    return Object.entries(allowance(this.subject.bounds)).every(
      ([kind, most]) => steps.filter((step) => inputKindOf(step) === kind).length <= most,
    );
  }

  #pasts(precision: Precision): KnownPasts {
    return new KnownPasts(this.subject, this.#charts, precision, this.#learned);
  }

  async #confirm(property: string, script: Script): Promise<Example | undefined> {
    return this.#isWithinBounds(script.steps) ? confirm(this.subject, property, script, this.#learned) : undefined;
  }

  #searchFor(goal: Goal, graph: Graph, precision: Precision): Search {
    const blind = this.#pasts(NO_PAST);
    const mayBeGoal = goal.test(graph, blind);
    const sources: number[] = [];
    const candidates = new Uint8Array(graph.to.length);
    const early = new Set([0]);
    forEachEdge(graph, (edge, from, to) => {
      if (!mayBeGoal(edge, to, blind.first)) return;
      sources.push(from);
      candidates[edge] = 1;
    });
    // Can the goal be had without using up the turns?
    let isEarly = !precision.tracked.has('turns');
    for (const node of early)
      for (let edge = graph.first[node] as number; !isEarly && edge < (graph.first[node + 1] as number); edge++) {
        if (needsSpent(graph.transition[edge] as Transition, 'turns')) continue;
        isEarly = candidates[edge] === 1;
        early.add(graph.to[edge] as number);
      }
    const turns = Math.max(goal.turns ?? 0, isEarly ? 0 : (this.subject.settings.policy.limits.turns ?? 0));
    const pasts = this.#pasts(precision);
    const within = graph.leadingTo(sources);
    const test = goal.test(graph, pasts);
    const isGoal: Search['isGoal'] = (edge, node, known) => candidates[edge] === 1 && test(edge, node, known);
    return { graph, pasts, budget: this.#budget, within, isGoal, dives: turns > SHALLOW };
  }

  /** A path that reaches a lowered limit, with a loop in it that changes nothing but the count, reaches any limit. */
  async #shortcut(property: string, goal: Goal, search: Search, precision: Precision): Promise<Example | undefined> {
    const { limits } = this.subject.settings.policy;
    const isFar = (one: Counter): boolean => precision.tracked.has(one) && (limits[one] ?? 0) > LONGEST_WALK;
    const counter = (['turns', 'attempts'] as const).find(isFar);
    if (!counter || goal.reads.size > 0) return undefined;
    const limit = limits[counter] as number;
    const { graph } = search;
    const pasts = this.#pasts({
      ...more(precision, [], [...this.#limited, 'repeats', 'input']),
      headStart: { [counter]: limit - LOWERED },
    });
    const path = (await this.#pathFor({ ...search, pasts, isGoal: goal.test(graph, pasts) })) ?? [];
    const loops = ({ node, known }: Hop): boolean =>
      path.some((later) => later.node === node && pasts.isOneMore(known, later.known, counter));
    if (!path.some(loops)) return undefined;
    const lower = (options: CheckedOptions): CheckedOptions =>
      counter === 'turns'
        ? { ...options, limits: { ...options.limits, turns: LOWERED } }
        : { ...options, retry: { ...options.retry, attempts: LOWERED } };
    const note = `The trace has a limit of ${LOWERED} ${counter}. More rounds of its loop reach ${limit.toLocaleString('en')}.`;
    const shows: Script['shows'] = (replay) => goal.shows(replay) && `${goal.shows(replay)} ${note}`;
    return this.#confirm(property, { steps: stepsOf(graph, path), lower, shows });
  }

  /** What grows with the run is only bounded if the limits are kept too. */
  #finite(precision: Precision): Precision {
    const grows = ['turn', 'usage', 'messages'].some((field) => precision.reads.has(field));
    return more(precision, [], grows ? this.#limited : []);
  }

  /** Remembers as little more as can explain why a real Agent did not follow the path. */
  #refine(precision: Precision, graph: Graph, path: readonly Hop[], goalReads: Reads): Precision {
    const guessed = new Set<Tracked>();
    let asksHooks = false;
    for (const { edge } of path) {
      const entry = graph.done[edge]?.entry;
      for (const counter of this.#limited)
        if (needsSpent(graph.transition[edge] as Transition, counter)) guessed.add(counter);
      if (entry?.twin?.exists) guessed.add('abandoned');
      if (entry?.repeats?.includes(true)) guessed.add('repeats');
      asksHooks ||= (entry?.questions.length ?? 0) > 0;
    }
    // A path that really uses up the turns will pass the stop condition in each, and counts are cheap to keep.
    const isCount = (read: string): boolean => guessed.has('turns') && /^(turn|usage)/.test(read);
    const learned = [...this.#learned].filter((read) => asksHooks || isCount(read));
    const refined = [
      more(precision, [], this.#isWithinBounds(stepsOf(graph, path)) ? [] : ['input']),
      more(precision, goalReads, []),
      more(precision, learned, guessed),
      ...[...this.#limited, 'repeats' as const, 'abandoned' as const]
        .toReversed()
        .map((tracked) => more(precision, [], [tracked])),
    ].find((candidate) => sizeOf(candidate) > sizeOf(precision));
    if (refined) return this.#finite(refined);
    if (precision.reads.has(UNKNOWN_REASON))
      throw new Inconclusive('it depends on the wording of a block by a beforeToolCall that reads the messages');
    throw new Inconclusive('a real Agent did not follow the path that was found, as happens if a hook is not pure');
  }
}

/** To find nothing shows nothing, if the graph is not whole. */
function concludeNone({ shortage }: Graph): undefined {
  if (shortage) throw new Inconclusive(shortage);
}

const isAt = (a: Place, b: Place): boolean => a.node === b.node && a.known === b.known;

const stepsOf = (graph: Graph, path: readonly Hop[]) => path.map(({ edge }) => graph.stepOf(edge));
