// The agent that a call runs in a replay: a real Agent too, with the limits that it inherits.

import type { RunResult } from '../../kernel/records/result.ts';
import type { Tool, ToolContext } from '../../kernel/tools/tool.ts';
import { childOptions, reportOfChild } from '../../nested/index.ts';
import type { PathStep, Return } from '../subject/steps.ts';
import { promptIn, runsAgent, type CheckedOptions, type Subject } from '../subject/subject.ts';
import type { Onlooker } from './onlooker.ts';

interface ChildReplay {
  readonly isRunning: boolean;
  readonly result: RunResult<unknown> | undefined;
  readonly seen: Onlooker;
  take(step: PathStep): Promise<boolean>;
}

export class ChildRun<Replay extends ChildReplay> {
  readonly subject: Subject;
  /** Undefined until its first step. A path that only says how the call ends never starts it. */
  replay: Replay | undefined;
  readonly #prompt: string;
  readonly #start: () => Replay;

  /** Undefined if the call starts no agent. */
  static of<Replay extends ChildReplay>(
    subject: Subject | undefined,
    tool: Tool | undefined,
    args: unknown,
    context: ToolContext,
    start: (subject: Subject, options: CheckedOptions) => Replay,
  ): ChildRun<Replay> | undefined {
    if (!subject || !runsAgent(tool)) return undefined;
    const options = childOptions(tool, context);
    const prompt = promptIn(args);
    if (!options || !prompt) return undefined;
    return new ChildRun(subject, prompt, () => start(subject, { ...options, onApproval: () => false }));
  }

  private constructor(subject: Subject, prompt: string, start: () => Replay) {
    this.subject = subject;
    this.#prompt = prompt;
    this.#start = start;
  }

  take(step: PathStep): Promise<boolean> {
    if (step.type !== 'prompt') return this.replay?.take(step) ?? Promise.resolve(false);
    this.replay ??= this.#start();
    return this.replay.take({ type: 'prompt', text: this.#prompt });
  }

  /** What its tool returns, once it has ended. */
  get outcome(): Return | undefined {
    const { replay } = this;
    if (!replay?.result || replay.isRunning) return undefined;
    const { result, seen } = replay;
    return { is: 'return', value: reportOfChild(result, seen.hasAbandoned), tokens: result.usage.total };
  }
}
