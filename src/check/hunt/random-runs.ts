// Seeded random runs of a real Agent, with the real hooks. They find short bugs at once, also those of hooks that a
// search cannot trust, and they show which hooks are not pure.

import { seeded } from '../arguments/index.ts';
import type { Budget } from '../explore/budget.ts';
import { confirm, exampleOf, narrator, perform } from '../replay/example.ts';
import type { Confirmation, Example, Script } from '../replay/example.ts';
import { Replay } from '../replay/replay.ts';
import { condense } from '../replay/story.ts';
import { Testimony } from '../replay/testimony.ts';
import type { Goal } from '../search/goals.ts';
import { isLoopStep, type PathStep } from '../subject/steps.ts';
import type { Subject } from '../subject/subject.ts';
import { ChanceSteps, type Style } from './chance-steps.ts';

/** A real run that has met a goal. */
export interface Catch {
  subject: Subject;
  steps: readonly PathStep[];
  message: string;
  lines: readonly string[];
}

export interface RunPlan extends Omit<Style, 'random'> {
  seed: number;
  isFirst?: boolean;
  /** Steps for the agent at the top to follow. Only the agents that it starts then act at random. */
  lead?: readonly PathStep[];
}

const STEPS_PER_TURN = 120;
/** An invariant may read the whole history at every step, so it is not asked in the later turns of a long run. */
const MOST_STEPS_FOR_STATES = 1_500;

function* randomSteps(chance: ChanceSteps, replay: Replay): Generator<PathStep> {
  for (let step = chance.next(undefined); step; step = chance.next(replay)) yield step;
}

function* ledSteps(chance: ChanceSteps, replay: Replay, lead: readonly PathStep[], seed: number): Generator<PathStep> {
  const random = seeded(seed);
  const running = (): number[] => replay.effects.waiters.flatMap(({ call = -1 }) => (replay.childAt(call) ? call : []));
  function* runChildren(isDone: () => boolean): Generator<PathStep> {
    while (!isDone()) {
      const calls = running();
      const step = chance.nextInChild(replay, calls[Math.floor(random() * calls.length)] ?? -1);
      if (!step) return;
      yield step;
    }
  }
  for (const step of lead) {
    // The path does not say how far a child got before its call was cut short.
    const cutsShort = step.type === 'abort' || step.type === 'timer' || step.type === 'crash';
    if (cutsShort) yield* runChildren(() => random() < 0.03);
    if (step.type === 'tool' && step.outcome.is === 'return' && replay.childAt(step.call))
      yield* runChildren(() => !replay.childAt(step.call));
    else yield step;
  }
  yield* runChildren(() => false);
}

/** Adds each goal that it meets to `caught`, and gives the tools that started. */
export async function randomRun(
  subject: Subject,
  plan: RunPlan,
  goals: readonly Goal[],
  caught: Map<Goal, Catch>,
  budget: Budget,
) {
  const { seed, isFirst, lead, turns } = plan;
  const lines: string[] = [];
  const steps: PathStep[] = [];
  const listener = narrator((line) => lines.push(line), false);
  const testimony = new Testimony({ isFirst });
  const replay = new Replay({ subject, options: subject.options, listener, testimony });
  const chance = new ChanceSteps(subject, { ...plan, random: seeded(seed) });
  const mostSteps = STEPS_PER_TURN * (turns + 2) * subject.bounds.prompts;
  try {
    for (const step of lead ? ledSteps(chance, replay, lead, seed) : randomSteps(chance, replay)) {
      budget.enforce();
      if (await replay.take(step)) steps.push(step);
      else if (!lead) break;
      for (const goal of goals) {
        const isAsked = steps.length < MOST_STEPS_FOR_STATES || !goal.reads.has('messages');
        const message = isAsked && !caught.has(goal) && (!testimony.doubt || goal.takesAnyRun) && goal.shows(replay);
        if (message) caught.set(goal, { subject, steps: [...steps], message, lines: [...lines] });
      }
      if (steps.length > mostSteps || (goals.length > 0 && goals.every((goal) => caught.has(goal)))) break;
    }
    return testimony.toolLists.ran;
  } finally {
    replay.freeze();
  }
}

const MOST_TRIES = 80;

const pathOf = (step: PathStep): string => (step.type === 'child' ? `${step.call}/${pathOf(step.step)}` : '');
const innermost = (step: PathStep): PathStep => (step.type === 'child' ? innermost(step.step) : step);

/** The steps without one turn of one agent, or without one thing that the user or the application does. */
function without(steps: readonly PathStep[], at: number): PathStep[] | undefined {
  const first = steps[at] as PathStep;
  const { type } = innermost(first);
  if (['queue', 'send', 'stop'].includes(type)) return steps.toSpliced(at, 1);
  if (type !== 'reply') return undefined;
  const agent = pathOf(first);
  const next = steps.findIndex(
    (step, later) => later > at && innermost(step).type === 'reply' && pathOf(step) === agent,
  );
  return next < 0 ? undefined : steps.filter((step, one) => one < at || one >= next || !pathOf(step).startsWith(agent));
}

/** Leaves out the turns that the run can do without. A hook that is not pure would not go along again, so then none is. */
export async function exampleFrom(
  property: string,
  goal: Goal,
  { subject, steps, message, lines }: Catch,
): Promise<Example> {
  const { shows, takesAnyRun } = goal;
  let shortest = [...steps];
  const again = await perform(subject, { steps, shows });
  for (let at = shortest.length - 1, tries = 0; again.reproduced && at >= 0 && tries < MOST_TRIES; at--) {
    const fewer = at < shortest.length && !isLoopStep(shortest[at] as PathStep) && without(shortest, at);
    if (!fewer) continue;
    tries += Math.ceil(fewer.length / 1000);
    const { reproduced, doubt, taken } = await perform(subject, { steps: fewer, shows });
    if (reproduced && (!doubt || takesAnyRun)) shortest = fewer.slice(0, taken);
  }
  const { example } = await confirm(subject, property, { steps: shortest, shows, takesAnyRun });
  return example ?? exampleOf(subject, { steps, shows }, { property, message, trace: condense(lines).trace });
}

const LED_RUNS = 60;

/** Follows a path of a parent's, with its children acting at random. */
export async function huntInChildren(
  subject: Subject,
  found: { property: string; goal: Goal; script: Script; childCalls: readonly string[] },
  budget: Budget,
): Promise<Confirmation> {
  const { property, goal, script, childCalls } = found;
  const caught = new Map<Goal, Catch>();
  for (let seed = 1; seed <= LED_RUNS && caught.size === 0; seed++) {
    const style = { turns: 20, noise: seed > LED_RUNS / 2 ? 0.1 : 0, focus: childCalls, counts: [] };
    await randomRun(
      subject,
      { ...style, seed, lead: script.steps, onlyExamples: goal.isWitness },
      [goal],
      caught,
      budget,
    );
  }
  const run = caught.get(goal);
  return run ? { example: await exampleFrom(property, goal, run) } : {};
}
