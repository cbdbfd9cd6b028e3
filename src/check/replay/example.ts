// A path that the search found, as something to confirm, to read and to run again.

import { Recorder } from '../../inspect/record.ts';
import type { Agent } from '../../kernel/handle/agent.ts';
import type { RunResult } from '../../kernel/records/result.ts';
import { readsGrowing, type Reads } from '../watch/reads.ts';
import { Replay, type ReplayListener } from './replay.ts';
import { isLoopStep, type PathStep } from '../subject/steps.ts';
import { condense, forEver, tellFact, tellStep } from './story.ts';
import type { CheckedOptions, Subject } from '../subject/subject.ts';

export interface ReplayOptions<Context = unknown> {
  /** Other options than those that were checked, such as the mended ones. */
  options?: CheckedOptions<Context>;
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
  replay(options?: ReplayOptions<Context>): Promise<Replayed<Context>>;
  /** Writes a replay to a file that `loopchart inspect` opens. */
  saveTrace(path: string | URL): Promise<void>;
}

export interface Script {
  steps: readonly PathStep[];
  /** Steps that lead back to where they began. */
  loop?: readonly PathStep[];
  /** A limit that is too high to be reached in a replay. */
  lower?: (options: CheckedOptions) => CheckedOptions;
  /** Asked after each step. Gives what is wrong, or is shown, once it is. */
  shows(replay: Replay): string | undefined;
}

interface Performance extends Replayed {
  message: string | undefined;
  prefix: number;
  /** What the hooks read: in a loop, if there is one. */
  reads: Reads;
}

/** More rounds than the default limit on turns would allow. */
const ROUNDS = 250;
const MOST_ROUNDS = 2_000;

function roundsFor({ limits, retry }: CheckedOptions): number {
  const finite = [limits?.turns, retry?.attempts, limits?.repeatedCalls].filter(
    (limit = Infinity) => limit <= MOST_ROUNDS,
  );
  return Math.max(ROUNDS, ...(finite as number[]).map((limit) => limit + 2));
}

export async function perform(
  subject: Subject,
  { steps, loop, lower, shows }: Script,
  { options = subject.options, onAgent }: ReplayOptions = {},
  { rounds = roundsFor(options), onLine }: { rounds?: number; onLine?: (line: string) => void } = {},
): Promise<Performance> {
  const lines: string[] = [];
  const tell = (line: string | undefined): void => void (line && lines.push(line) && onLine?.(line));
  const sizes = [...steps, ...(loop ?? [])].flatMap((step) => (step.type === 'reply' ? step.reply.tokens : []));
  const least = Math.min(...subject.bounds.tokens);
  const countsTokens = (): boolean => sizes.some((size) => size > least);
  const listener: ReplayListener = {
    agent: onAgent,
    step: (step, data) => tell(tellStep(step, data, countsTokens())),
    fact: (fact, data) => tell(tellFact(fact, data)),
  };
  const replay = new Replay(subject, lower?.(options) ?? options, listener);
  let message: string | undefined;
  /** False once the agent has left the script. */
  async function follow(some: readonly PathStep[]): Promise<boolean> {
    for (const step of some) {
      if (!(await replay.take(step)) && !isLoopStep(step)) return false;
      if (!loop && (message = shows(replay))) break;
    }
    return true;
  }

  try {
    let goesOn = await follow(steps);
    const prefix = lines.length;
    let told: number | undefined;
    if (loop) replay.reads = new Set();
    for (let round = 0; loop && goesOn && round < rounds; round++) {
      const { works } = replay;
      goesOn = (await follow(loop)) && replay.isRunning && replay.works > works;
      told ??= lines.length;
    }
    if (loop && goesOn) message = shows(replay);
    const trace = loop && message ? [...lines.slice(0, told), forEver(prefix + 1, told ?? 0)] : condense(lines);
    if (!loop || !message) await replay.runOn();
    if (!loop && !message) message = shows(replay);
    const { agent, result, reads } = replay;
    return { reproduced: message !== undefined, message, agent, result, trace, prefix, reads };
  } finally {
    replay.freeze();
  }
}

/** Undefined if a real Agent does not do what the search supposed. */
export async function confirm(subject: Subject, property: string, script: Script, learned: Reads) {
  const { message, trace, prefix, reads } = await perform(subject, script);
  for (const path of reads) learned.add(path);
  // A hook that looks at the past may act otherwise in a round that was not made.
  if (message === undefined || ((script.loop || script.lower) && readsGrowing(reads))) return undefined;
  return exampleOf(subject, script, {
    property,
    message,
    trace,
    ...(script.loop && { cycle: { prefix: trace.slice(0, prefix), loop: trace.slice(prefix, -1) } }),
  });
}

export function exampleOf(subject: Subject, script: Script, told: Omit<Example, 'replay' | 'saveTrace'>): Example {
  const refuseIfEmpty = (): void => {
    if (script.steps.length === 0) throw new Error(`${told.property} has no trace to replay. ${told.message}`);
  };
  return {
    ...told,
    async replay(options) {
      refuseIfEmpty();
      const { reproduced, agent, result, trace } = await perform(subject, script, options);
      return { reproduced, agent, result, trace };
    },
    async saveTrace(path) {
      refuseIfEmpty();
      const recorder = new Recorder({ title: `${told.property}: ${told.message}` });
      const taps: ReturnType<Recorder['watch']>[] = [];
      const onAgent = (agent: Agent): void => void taps.push(recorder.watch(agent));
      await perform(subject, script, { onAgent }, { rounds: 3, onLine: (line) => taps.at(-1)?.note(line) });
      for (const tap of taps) tap.stop();
      await recorder.save(path);
    },
  };
}
