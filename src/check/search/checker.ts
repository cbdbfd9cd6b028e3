// Decides whether a goal can be reached. It first forgets the past: if no path leads there even so, none does. If one
// does, a real Agent tries it. If that fails, the search remembers what the path had guessed wrong, and looks again.

import type { Counter } from '../control/chart-steps.ts';
import type { Transition } from '../control/control-states.ts';
import { Inconclusive, ShareSpent, type Budget } from '../explore/budget.ts';
import { readsGrowing, samplesIn } from '../hooks/reads.ts';
import { countsMessages } from '../hooks/sifting.ts';
import type { Observer } from '../past/observers.ts';
import type { Pasts } from '../past/pasts.ts';
import { NO_PAST, sizeOf, withMore, type Precision } from '../past/precision.ts';
import type { Confirmation, Example, Script } from '../replay/example.ts';
import type { CheckedOptions, Subject } from '../subject/subject.ts';
import { childCallsIn, stepsOf } from './bind.ts';
import { GrowsByRepeats, searchBreadthFirst, type Progress } from './breadth.ts';
import { endlessCycles, keepsTurnLimit, needsSpent } from './cycles.ts';
import type { Explorer, PastOptions } from './explorer.ts';
import { everywhere, type Goal } from './goals.ts';
import type { Graph } from './graph.ts';
import { findPath, type PathSearch } from './paths.ts';
import { finite, isWithinBounds, limitedCounters, refine, type FailedPath } from './refine.ts';
import { findsAt, spaceOf, type Hop, type Place, type Space } from './space.ts';
import { Together } from './together.ts';
import { findCycle } from './sweep.ts';

/** A limit above this is not walked up to. A loop is shown to lead there, and a replay has a limit of `LOWERED`. */
const LONGEST_WALK = 1_000;
const LOWERED = 12;
/** A search for a run of more turns than this dives. */
const SHALLOW = 10;
/** In states. Beyond it, the path is the shortest with the pasts that the breadth-first search went through. */
const MOST_FOR_THE_SHORTEST = 20_000;

/** Tries a path on a real Agent. */
export interface Confirmer {
  confirm(property: string, script: Script): Promise<Confirmation>;
  /** For a path on which nested agents act. It names the tools that matter, and does not spell their steps out. */
  huntWith(property: string, goal: Goal, script: Script, childCalls: readonly string[]): Promise<Confirmation>;
}

/** A goal cannot be reached, and the search needed this much of the past to show it. */
export interface Unreachable {
  precision: Precision;
}

export const isExample = (found: object): found is Example => 'trace' in found;

export class Checker {
  readonly subject: Subject;
  readonly explorer: Explorer;
  readonly #budget: Budget;
  readonly #confirmer: Confirmer;
  /** Where the search for each goal had got to when its share of the budget was spent. */
  readonly #begun = new WeakMap<Goal, { precision: Precision; progress: Progress }>();
  #keepsTurnLimit: boolean | undefined;

  constructor(explorer: Explorer, confirmer: Confirmer) {
    this.explorer = explorer;
    this.subject = explorer.setup.setting.subject;
    this.#budget = explorer.setup.budget;
    this.#confirmer = confirmer;
  }

  /** A confirmed run that reaches the goal, if there is one. Throws `Inconclusive` if it cannot tell. */
  async reach(property: string, goal: Goal, options: PastOptions = {}): Promise<Example | Unreachable> {
    // What a predicate has read in a real run cannot be left out.
    const start = withMore(NO_PAST, { reads: goal.reads, tracked: goal.isWitness ? ['workflow'] : [] });
    const progress = { safeTurns: 0, countsInput: false };
    const state = this.#begun.get(goal) ?? { precision: finite(this.subject, start), progress };
    this.#begun.set(goal, state);
    try {
      for (;;) {
        const found = await this.#budget.borrow(() => this.#reachAt(property, goal, state, options));
        if ('reads' in found) state.precision = found;
        else return found;
      }
    } catch (error) {
      const { safeTurns, countsInput } = state.progress;
      const { trust } = this.subject;
      const [sample] = samplesIn(trust.learned);
      const filterHint = countsMessages(state.precision.reads) ? FILTERS : undefined;
      const hint = sample ? `a hook reads ${sample}` : (trust.onesidednessOfPasts() ?? filterHint);
      if (
        error instanceof Error &&
        error.message.startsWith('the budget') &&
        hint &&
        readsGrowing(state.precision.reads)
      )
        error.message += `, and ${hint}`;
      const isBreach = !goal.isWitness && !goal.takesAnyRun && !goal.isSurvey;
      if (error instanceof Inconclusive && isBreach && safeTurns > 0 && !this.subject.trust.unsureArguments)
        error.safeFor = `${safeTurns} turn${safeTurns === 1 ? '' : 's'}${countsInput ? ' and inputs' : ''}`;
      throw error;
    }
  }

  /** Gives a higher precision if this one was not enough. */
  async #reachAt(
    property: string,
    goal: Goal,
    { precision, progress }: { precision: Precision; progress: Progress },
    options: PastOptions,
  ): Promise<Example | Unreachable | Precision> {
    const graph = await this.explorer.graph(precision);
    if (goal.mayBeIn?.(graph) === false) return this.#concludeNone(graph, precision);
    const pastOptions = { ...options, observer: goal.observerFor?.(precision), avoidsSamples: goal.isWitness };
    const pasts = await this.explorer.pasts(graph, precision, pastOptions);
    const space = spaceOf(graph, pasts, goal);
    const dives = this.#turnsNeeded(goal, space, precision) > SHALLOW;
    const shortcut = await this.#shortcut(property, goal, graph, precision);
    if (shortcut) return shortcut;
    let path: Hop[] | undefined;
    try {
      path = await this.#pathIn({ ...space, dives }, progress);
    } catch (error) {
      if (error instanceof GrowsByRepeats) return withMore(precision, { guarded: pasts.steps.guessedRepeats });
      throw error;
    }
    if (!path) return this.#concludeNone(graph, precision, goal.isSurvey ? undefined : pasts);

    const steps = stepsOf(graph, path).flat();
    const script = { steps, shows: goal.shows, isWitness: goal.isWitness, takesAnyRun: goal.takesAnyRun };
    const childCalls = childCallsIn(path);
    // A predicate that has looked further than the search remembers tells nothing of this path.
    const isGuess = sizeOf(withMore(precision, { reads: goal.reads })) > sizeOf(precision);
    const failed = { graph, path, steps, goalReads: goal.reads };
    if (childCalls.length > 0 && !isGuess) return this.#throughChildren(property, goal, script, precision, failed);
    const { example, doubt } = await this.#confirm(property, script);
    if (example) return example;
    return refine(this.subject, precision, { ...failed, doubt });
  }

  /** To try such a path takes many real runs, so whatever may rule it out comes first. */
  async #throughChildren(
    property: string,
    goal: Goal,
    script: Script,
    precision: Precision,
    failed: Omit<FailedPath, 'doubt'>,
  ) {
    const childCalls = childCallsIn(failed.path);
    const tracked = this.subject.settings.workflow ? (['workflow'] as const) : [];
    const higher = withMore(precision, { tracked, guarded: this.explorer.setup.setting.isProof ? childCalls : [] });
    if (sizeOf(higher) > sizeOf(precision)) return higher;
    const { example, doubt } = await this.#confirmer.huntWith(property, goal, script, childCalls);
    return example ?? refine(this.subject, precision, { ...failed, doubt });
  }

  /** A search for a path is quick to find a deep one, and the automaton is quick to show that there is none. */
  async #pathIn(search: PathSearch, progress: Progress): Promise<Hop[] | undefined> {
    const budget = this.#budget;
    const deep = search.dives ? await findPath(search, 150_000 + 2 * search.graph.size) : null;
    if (deep !== null) return deep;
    const onlyPasts = await searchBreadthFirst(search, progress);
    if (!onlyPasts) return undefined;
    const shortest = search.dives ? null : await budget.borrow(() => findPath(search, MOST_FOR_THE_SHORTEST));
    const path = shortest ?? (await findPath({ ...search, onlyPasts }));
    if (!path) throw new Error('The automaton has a way to the goal that its graph has not.');
    return path;
  }

  /** Those of these goals that one search with the workflow shows to be unreachable. Each is met by its observer. A hunt
   * is content with as far as its share takes it. */
  async ruleOutTogether(goals: readonly Goal[]): Promise<Map<Goal, Unreachable>> {
    const precision = withMore(NO_PAST, { tracked: ['workflow'] });
    const graph = await this.explorer.graph();
    const { isProof } = this.explorer.setup.setting;
    return this.#budget.borrow(async () => {
      const observers = goals.map((goal) => goal.observerFor?.(precision) as Observer);
      const together = new Together(observers, this.#budget);
      const pasts = await this.explorer.pasts(graph, precision, { observer: together });
      const space = spaceOf(graph, pasts, { test: everywhere().test });
      await searchBreadthFirst(space, { safeTurns: 0, countsInput: false }).catch((error: unknown) => {
        if (isProof || !(error instanceof ShareSpent)) throw error;
      });
      const proof = isProof ? this.#concludeNone(graph, precision, pasts) : { precision };
      return new Map(goals.filter((_, at) => together.kept[at]).map((goal) => [goal, proof]));
    });
  }

  /** Whether no run has more replies than `turns`, for a reason that needs no counting. */
  async isCappedAt(turns: number): Promise<boolean> {
    const graph = await this.explorer.graph();
    const limit = this.subject.settings.policy.limits.turns ?? Infinity;
    const isCapped = limit <= turns && (this.#keepsTurnLimit ??= keepsTurnLimit(graph, limit));
    if (isCapped) this.#concludeNone(graph, NO_PAST);
    return isCapped;
  }

  /** A confirmed run that never ends, or else what it is that ends every run. */
  async runForEver(property: string): Promise<Example | (Unreachable & { restsOn: string[] })> {
    const { subject } = this;
    // That a loop went round a few hundred times says nothing of a workflow that counts.
    let precision = withMore(NO_PAST, { tracked: [...limitedCounters(subject), 'workflow'] });
    for (;;) {
      const graph = await this.explorer.graph(precision);
      const { endless, restsOn, spansRuns } = endlessCycles(graph, subject);
      if (endless.length === 0) return { ...this.#concludeNone(graph, NO_PAST), restsOn: [...restsOn] };
      const space = spaceOf(graph, await this.explorer.pasts(graph, precision));
      const nodes = graph.leadingTo(endless);
      const place = await this.#budget.borrow(() => findCycle(space, nodes, spansRuns));
      if (!place) return { ...this.#concludeNone(graph, precision, space.pasts), restsOn: [...restsOn, 'rules'] };
      const { prefix, loop } = await this.#lasso({ ...space, nodes }, place);
      // A call's choice may be made in the round after the one that has its reply.
      const bound = stepsOf(graph, [...prefix, ...loop, ...loop]);
      const steps = bound.slice(0, prefix.length).flat();
      const round = bound.slice(prefix.length, prefix.length + loop.length).flat();
      const { example, doubt } = await this.#confirm(property, {
        steps,
        loop: round,
        shows: () => 'A run never ends.',
      });
      if (example) return example;
      const path = [...prefix, ...loop];
      precision = refine(this.subject, precision, { graph, path, steps, goalReads: new Set(), doubt });
    }
  }

  /** The shortest loop through a place that is on one, and the shortest way to that loop. */
  async #lasso(search: PathSearch, place: Place): Promise<{ prefix: Hop[]; loop: Hop[] }> {
    const toOneOf = async (places: readonly Place[], how?: Partial<PathSearch>): Promise<Hop[]> => {
      const isGoal = (at: Place): boolean => places.some((one) => isAt(one, at));
      return (await this.#budget.borrow(() => findPath({ ...search, ...how, isGoal }))) ?? [];
    };
    const round = await toOneOf([place], { from: place, byItself: true });
    const prefix = await toOneOf(round);
    const joinsAt = round.findIndex((hop) => isAt(hop, prefix.at(-1) as Hop)) + 1;
    return { prefix, loop: [...round.slice(joinsAt), ...round.slice(0, joinsAt)] };
  }

  async #confirm(property: string, script: Script): Promise<Confirmation> {
    return isWithinBounds(this.subject, script.steps) ? this.#confirmer.confirm(property, script) : {};
  }

  /** To find nothing shows nothing, unless all that the search went by was covered in full. */
  #concludeNone({ shortage }: Graph, precision: Precision, pasts?: Pasts): Unreachable {
    const [doubt] = pasts?.steps.doubts ?? [];
    const { trust } = this.subject;
    const asksHooks = [...trust.learned].some((path) => precision.reads.has(path));
    const cause =
      shortage ??
      doubt ??
      (asksHooks ? trust.onesidednessOfPasts() : undefined) ??
      (precision.tracked.has('repeats') ? RESTS_ON_REPEATS : undefined);
    if (cause) throw new Inconclusive(cause);
    return { precision };
  }

  /** The fewest turns in which the goal can be met, as far as is known without a search. */
  #turnsNeeded(goal: Goal, space: Space, { tracked }: Precision): number {
    const { graph } = space;
    if (!goal.finding || !tracked.has('turns')) return goal.turns ?? 0;
    const early = new Set([0]);
    for (const node of early)
      for (let edge = graph.first[node] as number; edge < (graph.first[node + 1] as number); edge++) {
        if (needsSpent(graph.transition[edge] as Transition, 'turns')) continue;
        if (findsAt(space, edge)) return 0;
        early.add(graph.to[edge] as number);
      }
    return this.subject.settings.policy.limits.turns ?? 0;
  }

  #farCounter(tracked: Precision['tracked']): Counter | undefined {
    const { limits } = this.subject.settings.policy;
    return (['turns', 'attempts'] as const).find((one) => tracked.has(one) && (limits[one] ?? 0) > LONGEST_WALK);
  }

  /** A path that reaches a lowered limit, with a loop in it that changes nothing but the count, reaches any limit. */
  async #shortcut(property: string, goal: Goal, graph: Graph, precision: Precision): Promise<Example | undefined> {
    const counter = this.#farCounter(precision.tracked);
    if (!counter || !goal.finding) return undefined;
    const { limits } = this.subject.settings.policy;
    const limit = limits[counter] as number;
    const tracked = [...limitedCounters(this.subject), 'input', 'workflow'] as const;
    const exact = withMore(precision, { tracked: limits.repeatedCalls ? [...tracked, 'repeats'] : tracked });
    const pasts = await this.explorer.pasts(graph, { ...exact, headStart: { [counter]: limit - LOWERED } });
    const search = { ...spaceOf(graph, pasts, goal), dives: true };
    const path = (await this.#pathIn(search, { safeTurns: 0, countsInput: false })) ?? [];
    const isRound = (from: Hop, to: Hop): boolean =>
      to.node === from.node &&
      to.past.memory === from.past.memory &&
      pasts.runs.isOneMore(from.past.run, to.past.run, counter);
    if (!path.some((from) => path.some((to) => isRound(from, to)))) return undefined;
    const lower = (options: CheckedOptions): CheckedOptions =>
      counter === 'turns'
        ? { ...options, limits: { ...options.limits, turns: LOWERED } }
        : { ...options, retry: { ...options.retry, attempts: LOWERED } };
    const note = `The trace has a limit of ${LOWERED} ${counter}. More rounds of its loop reach ${limit.toLocaleString('en')}.`;
    const shows: Script['shows'] = (replay) => goal.shows(replay) && `${goal.shows(replay)} ${note}`;
    return (await this.#confirm(property, { steps: stepsOf(graph, path).flat(), lower, shows })).example;
  }
}

const FILTERS = 'a hook filters the messages, and each count of those is a state: use some() where one is enough';

const RESTS_ON_REPEATS =
  'it rests on limits.repeatedCalls, which ends a run only if the model runs out of new arguments: set limits.turns';

const isAt = (a: Place, b: Place): boolean => a.node === b.node && a.past === b.past;
