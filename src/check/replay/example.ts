// A path that the search found, as something to confirm, to read and to run again.

import { saveStory } from '../../inspect/story.ts';
import type { Agent } from '../../kernel/handle/agent.ts';
import type { RunResult } from '../../kernel/records/result.ts';
import { readsGrowing, samplesIn, type Reads } from '../hooks/reads.ts';
import { isOfResult } from '../hooks/samples.ts';
import { Replay, type ReplayListener } from './replay.ts';
import { isLoopStep, type PathStep } from '../subject/steps.ts';
import { condense, tellFact, tellStep, tellWorkflow, withLoop } from './story.ts';
import { Testimony } from './testimony.ts';
import type { CheckedOptions, Subject } from '../subject/subject.ts';

export interface ReplayOptions<Context = unknown, Deps = unknown> {
  /** Other options than those that were checked, such as the mended ones. */
  options?: CheckedOptions<Context, Deps>;
  /** Is given the real Agent before it starts, to subscribe or to watch it. A crash in the trace makes a second. */
  onAgent?: (agent: Agent<Context>) => void;
}

export interface Replayed<Context = unknown> {
  /** Whether the same thing happened again. */
  reproduced: boolean;
  /** As the last step left it. It takes no more input. */
  agent: Agent<Context>;
  /** Of the last run that ended. */
  result: RunResult<unknown> | undefined;
  /** What happened this time. */
  trace: string[];
}

/** A run of a real Agent that breaks a property, or that shows an ending. */
export interface Example<Context = unknown> {
  /** The property's name. */
  readonly property: string;
  /** What is wrong, or what is shown. */
  readonly message: string;
  /** Plain steps. Empty if there is nothing to show, as when `canEnd` finds no run. */
  readonly trace: readonly string[];
  /** For an endless run: the steps of `trace` that come before its loop, and those of the loop. */
  readonly cycle?: { readonly prefix: readonly string[]; readonly loop: readonly string[] };
  /** Makes the steps again on a real Agent. It calls no model and no `execute`, and waits for no timer. */
  replay<Deps = unknown>(options?: ReplayOptions<Context, Deps>): Promise<Replayed<Context>>;
  /** Writes a replay to a file that `loopchart inspect` opens. */
  saveTrace(path: string | URL): Promise<void>;
}

export interface Script {
  steps: readonly PathStep[];
  /** Steps that lead back to where they began. */
  loop?: readonly PathStep[];
  /** A limit that is too high to be reached in a replay. */
  lower?: (options: CheckedOptions) => CheckedOptions;
  /** As a goal's. */
  isWitness?: boolean | undefined;
  takesAnyRun?: boolean | undefined;
  /** Asked after each step. Gives what is wrong, or is shown, once it is. */
  shows(replay: Replay): string | undefined;
}

/** Neither field is set if a real Agent does not do what the search supposed. */
export interface Confirmation {
  example?: Example;
  /** Why the real run confirms nothing. */
  doubt?: string | undefined;
}

interface Performance extends Replayed {
  message: string | undefined;
  prefix: number;
  /** What the hooks read: in a loop, if there is one. */
  reads: Reads;
  doubt: string | undefined;
  /** How many of the script's steps it took to show it. */
  taken: number;
  /** For each line that was told, its number in `trace`. */
  numbers: number[];
}

/** More rounds than the default limit on turns would allow. */
const ROUNDS = 250;
const FEW_ROUNDS = 12;
const MOST_ROUNDS = 2_000;

function roundsFor({ limits, retry }: CheckedOptions): number {
  const finite = [limits?.turns, retry?.attempts, limits?.repeatedCalls].filter(
    (limit = Infinity) => limit <= MOST_ROUNDS,
  );
  return Math.max(ROUNDS, ...(finite as number[]).map((limit) => limit + 2));
}

/** Tells a replay line by line. `countsTokens` if anything depends on them. */
export function narrator(tell: (line: string) => void, countsTokens: boolean, within = ''): ReplayListener {
  const say = (line: string | undefined): void => {
    if (line) tell(within + line);
  };
  return {
    step: (step, data) => say(within && step.type === 'prompt' ? undefined : tellStep(step, data, countsTokens)),
    fact(fact, data, workflow) {
      say(tellFact(fact, data));
      if (workflow && 'workflow' in fact && fact.workflow) say(tellWorkflow(fact.workflow, workflow));
    },
    child: (tool) => narrator(tell, countsTokens, `${within}In ${tool}: `),
  };
}

interface Staging {
  rounds?: number;
  onLine?: (line: string) => void;
  usesSamples?: boolean;
}

export async function perform(
  subject: Subject,
  { steps, loop, lower, shows }: Script,
  { options = subject.options, onAgent }: ReplayOptions = {},
  { rounds = roundsFor(options), onLine, usesSamples }: Staging = {},
): Promise<Performance> {
  const lines: string[] = [];
  function tell(line: string): void {
    lines.push(line);
    onLine?.(line);
  }
  const isUnusual = (step: PathStep): boolean =>
    step.type === 'reply' &&
    !step.reply.error &&
    step.reply.tokens !== Math.min(...subject.bounds.tokens.filter(Boolean));
  const listener = { ...narrator(tell, [...steps, ...(loop ?? [])].some(isUnusual)), agent: onAgent };
  const testimony = new Testimony({ usesSamples, isMended: options !== subject.options });
  const replay = new Replay({ subject, options: lower?.(options) ?? options, listener, testimony });
  let message: string | undefined;
  let taken = 0;
  /** False once the agent has left the script. */
  async function follow(some: readonly PathStep[]): Promise<boolean> {
    for (const step of some) {
      taken++;
      if (!(await replay.take(step)) && !isLoopStep(step)) return false;
      message = loop ? undefined : shows(replay);
      if (message) break;
    }
    return true;
  }

  try {
    let goesOn = await follow(steps);
    const prefix = lines.length;
    let told: number | undefined;
    if (loop) testimony.reads = new Set();
    for (let round = 0; loop && goesOn && round < rounds; round++) {
      const { works } = replay;
      goesOn = (await follow(loop)) && replay.isRunning && replay.works > works;
      told ??= lines.length;
    }
    if (loop && goesOn) message = shows(replay);
    if (!loop && !message) {
      await replay.runOn();
      message = shows(replay);
    }
    const doubt = testimony.doubt ?? (loop && testimony.doubtOfLoop);
    const { trace, numbers } = loop && message ? withLoop(lines.slice(0, told), prefix) : condense(lines);
    if (!loop || !message) await replay.runOn();
    const { agent, result } = replay;
    const { reads } = testimony;
    return { reproduced: message !== undefined, message, agent, result, trace, prefix, reads, doubt, taken, numbers };
  } finally {
    replay.freeze();
  }
}

/** The search has shown that the loop comes back to where it began, so it only has to outlast every limit. */
function roundsToConfirm({ options, settings }: Subject): number {
  const { turns, attempts, repeatedCalls } = settings.policy.limits;
  const hasHooks = options.shouldStopAfterTurn ?? options.beforeToolCall ?? options.afterToolCall ?? options.afterReply;
  const limits = [turns, attempts, repeatedCalls].flatMap((limit = Infinity) =>
    limit <= MOST_ROUNDS ? limit + 2 : [],
  );
  return Math.max(hasHooks ? ROUNDS : FEW_ROUNDS, ...limits);
}

function spendsNothing(step: PathStep): boolean {
  if (step.type === 'reply') return step.reply.tokens === 0;
  if (step.type === 'tool') return step.outcome.is !== 'return' || !step.outcome.tokens;
  return step.type === 'work' ? !step.summary?.tokens : step.type !== 'child';
}

export async function confirm(subject: Subject, property: string, script: Script): Promise<Confirmation> {
  const { message, trace, prefix, reads, doubt } = await perform(
    subject,
    script,
    {},
    { rounds: roundsToConfirm(subject) },
  );
  if (message === undefined) return {};
  if (doubt && !script.takesAnyRun) return { doubt };
  // A hook that looks at the past may act otherwise in a round that was not made.
  const changing = new Set([...reads].filter((path) => path !== 'usage' || !script.loop?.every(spendsNothing)));
  if ((script.loop || script.lower) && readsGrowing(changing)) return {};
  if (script.isWitness) {
    const withSamples = await perform(subject, script, {}, { usesSamples: true });
    const madeUp = samplesIn(withSamples.reads).find(isOfResult);
    if (madeUp) return { doubt: `a hook reads ${madeUp}` };
  }
  const cycle = script.loop && { cycle: { prefix: trace.slice(0, prefix), loop: trace.slice(prefix, -1) } };
  return { example: exampleOf(subject, script, { property, message, trace, ...cycle }) };
}

export function exampleOf(subject: Subject, script: Script, told: Omit<Example, 'replay' | 'saveTrace'>): Example {
  const refuseIfEmpty = (): void => {
    if (script.steps.length === 0) throw new Error(`${told.property} has no trace to replay. ${told.message}`);
  };
  return {
    ...told,
    async replay(options) {
      refuseIfEmpty();
      const { reproduced, agent, result, trace } = await perform(subject, script, options as ReplayOptions);
      return { reproduced, agent, result, trace };
    },
    async saveTrace(path) {
      refuseIfEmpty();
      const { numbers } = await perform(subject, script);
      const { property, message, trace, cycle } = told;
      const loopFrom = cycle && cycle.prefix.length + 1;
      const story = { property, message, violated: !script.isWitness, steps: [...trace], loopFrom };
      await saveStory(path, story, ({ onAgent, onLine }) => {
        let count = 0;
        return perform(subject, script, { onAgent }, { rounds: 1, onLine: (line) => onLine(line, numbers[count++]) });
      });
    },
  };
}
