// When a real Agent does not follow a path, the search remembers as little more as can explain why.

import { COUNTERS, type Counter } from '../control/chart-steps.ts';
import type { Transition } from '../control/control-states.ts';
import { Inconclusive } from '../explore/budget.ts';
import { growsEachTurn, samplesIn, type Reads } from '../hooks/reads.ts';
import { causeOf } from '../hooks/samples.ts';
import { countsMessages } from '../hooks/sifting.ts';
import { sizeOf, withMore, type More, type Precision, type Tracked } from '../past/precision.ts';
import { allowance } from '../subject/bounds.ts';
import { inputKindOf, type PathStep } from '../subject/steps.ts';
import type { Subject } from '../subject/subject.ts';
import { childCallsIn } from './bind.ts';
import { needsSpent } from './cycles.ts';
import type { Graph } from './graph.ts';
import type { Hop } from './space.ts';

export const limitedCounters = ({ settings }: Subject): Counter[] =>
  COUNTERS.filter((counter) => settings.policy.limits[counter] !== undefined);

export function isWithinBounds({ bounds }: Subject, steps: readonly PathStep[]): boolean {
  const allowed = Object.entries(allowance(bounds));
  return allowed.every(([kind, most]) => steps.filter((step) => inputKindOf(step) === kind).length <= most);
}

const FEW_TURNS = 20;

/**
 * What grows with the run is only bounded if the limits are kept too. A hook that filters the history mostly bounds the
 * count itself, so for that they are kept only if they are low.
 */
export function finite(subject: Subject, precision: Precision): Precision {
  const { reads } = precision;
  const isShort = (subject.settings.policy.limits.turns ?? Infinity) <= FEW_TURNS;
  const needsLimits = growsEachTurn(reads) || (isShort && countsMessages(reads));
  return needsLimits ? withMore(precision, { tracked: limitedCounters(subject) }) : precision;
}

export interface FailedPath {
  graph: Graph;
  path: readonly Hop[];
  steps: readonly PathStep[];
  goalReads: Reads;
  /** Why the real run showed nothing, although it followed the path. */
  doubt: string | undefined;
}

const withoutSamples = (reads: Iterable<string>): string[] => [...reads].filter((path) => causeOf(path) === undefined);

/** Throws `Inconclusive` if all that could explain it is remembered already. */
export function refine(subject: Subject, precision: Precision, failed: FailedPath): Precision {
  const { trust } = subject;
  const { graph, path, steps, goalReads } = failed;
  const edges = path.flatMap(({ edge }) => edge ?? []);
  const done = edges.flatMap((edge) => graph.done[edge] ?? []);
  const notes = done.flatMap((one) => one.notes);
  const limited = limitedCounters(subject);
  const guessed: Tracked[] = limited.filter((counter) =>
    edges.some((edge) => needsSpent(graph.transition[edge] as Transition, counter)),
  );
  if (notes.some((note) => note.type === 'count' && note.tooOften)) guessed.push('callCount');
  const asksHooks = done.some(({ change }) => (change?.questions.length ?? 0) > 0);
  // A path that really uses up the turns will pass the stop condition in each, and counts are cheap to keep.
  const isCount = (read: string): boolean => guessed.includes('turns') && /^(turn|usage)/.test(read);
  const learned = withoutSamples(trust.learned).filter((read) => asksHooks || isCount(read));
  const { repeated, called } = toolsOn(graph, path);
  const countsRepeats = subject.settings.policy.limits.repeatedCalls !== undefined;
  const mayMeetGuard = notes.some((note) => note.type === 'answer' && note.guard === 'set');

  const candidates: More[] = [
    { tracked: isWithinBounds(subject, steps) ? [] : ['input'] },
    { reads: withoutSamples(goalReads) },
    { tracked: subject.settings.workflow ? ['workflow'] : [] },
    { guarded: repeated },
    { reads: learned, tracked: guessed },
    { guarded: mayMeetGuard ? called : [] },
    { tracked: countsRepeats ? ['repeats'] : [] },
    ...limited.toReversed().map((counter) => ({ tracked: [counter] })),
  ];
  // More counters cannot mend a guess that no past bears out, or one about a nested agent.
  const doubt = failed.doubt ?? done.find((one) => one.doubt)?.doubt;
  const [child] = childCallsIn(path);
  const useful = doubt || child ? candidates.slice(0, 5) : candidates;
  const refined = useful.map((more) => withMore(precision, more)).find((one) => sizeOf(one) > sizeOf(precision));
  if (refined) return finite(subject, refined);

  const [ofHook] = asksHooks ? samplesIn(trust.learned) : [];
  const [ofGoal] = samplesIn(goalReads);
  throw new Inconclusive(
    doubt ??
      (ofHook && `a hook reads ${ofHook}`) ??
      (ofGoal && `the invariant reads ${ofGoal}`) ??
      trust.unsureArguments ??
      (child && `the agent that ${child} runs may break it, but no real run was found that does`) ??
      'a real Agent did not follow the path that was found, as happens if a hook is not pure',
  );
}

/** The tools that the path calls, and those whose calls it takes for repeats. */
function toolsOn(graph: Graph, path: readonly Hop[]): { called: string[]; repeated: string[] } {
  const called = new Set<string>();
  const repeated = new Set<string>();
  let chosen = new Map<number, string>();
  // The last choice for a call is the one that holds, so the path is read backwards.
  for (const { edge, bindings } of path.toReversed()) {
    for (const binding of bindings.toReversed())
      if ('candidates' in binding && !chosen.has(binding.call))
        chosen.set(binding.call, binding.candidates.members[0]?.name as string);
    if (edge === undefined) continue;
    for (const note of graph.done[edge]?.notes ?? []) {
      if (note.type !== 'guard') continue;
      const { members } = graph.groups.all[note.group] as Graph['groups']['all'][number];
      const name = chosen.get(note.call) ?? (members[0]?.name as string);
      called.add(name);
      if (note.exists) repeated.add(name);
    }
    if (graph.stepOf(edge).type === 'reply') chosen = new Map();
  }
  return { called: [...called], repeated: [...repeated] };
}
