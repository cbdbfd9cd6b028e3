// Picks what happens next in a random run, within the bounds.

import type { ToolCall } from '../../kernel/messages/messages.ts';
import type { ScriptedCall } from '../../testing/index.ts';
import { below, pick, type Random } from '../arguments/chance.ts';
import type { Waiter } from '../replay/held-effects.ts';
import type { Replay } from '../replay/replay.ts';
import { allowance } from '../subject/bounds.ts';
import { outcomesOf } from '../subject/outcomes.ts';
import { refusedCalls, repliesOf, THINKING } from '../subject/replies.ts';
import { inputKindOf, type PathStep, type Reply, type Return } from '../subject/steps.ts';
import type { Subject } from '../subject/subject.ts';

export interface Style {
  random: Random;
  /** About how many replies a run has. */
  turns: number;
  /** How often something is out of the ordinary: an error, a timeout, a user who interferes. */
  noise: number;
  /** Nearly every call fails, as a rule about errors in a row needs. */
  isUnlucky?: boolean;
  /** The tools that the properties are about, which are called more often. */
  focus: readonly string[];
  /** The numbers of calls that the properties state. */
  counts: readonly number[];
  /** Tools do only what the user gave an example of. */
  onlyExamples?: boolean | undefined;
}

const CHILD_TURNS = 4;

export class ChanceSteps {
  readonly #subject: Subject;
  readonly #style: Style;
  readonly #made: PathStep[] = [];
  /** The steps of the open run. */
  #ofRun: PathStep[] = [];
  #turnsOfRun = 0;
  #lastType: PathStep['type'] | undefined;
  readonly #children = new WeakMap<object, ChanceSteps>();

  constructor(subject: Subject, style: Style) {
    this.#subject = subject;
    this.#style = style;
  }

  /** Undefined when the conversation is over. */
  next(replay: Replay | undefined): PathStep | undefined {
    const step = replay ? this.#next(replay) : this.#prompt();
    this.#lastType = step?.type;
    if (!step || step.type === 'work' || step.type === 'answer') return step;
    this.#made.push(step);
    if (step.type === 'prompt') this.#ofRun = [];
    this.#ofRun.push(step);
    return step;
  }

  /** A step of one of the agents that the running calls have started. */
  nextInChild(replay: Replay, call: number): PathStep | undefined {
    const child = replay.childAt(call);
    if (!child) return undefined;
    const own = this.#children.get(child) ?? new ChanceSteps(child.subject, { ...this.#style, turns: CHILD_TURNS });
    this.#children.set(child, own);
    const step = own.next(child.replay);
    return step && { type: 'child', call, step };
  }

  #chance(of: number): boolean {
    return this.#style.random() < of;
  }

  #pick<T>(list: readonly T[]): T | undefined {
    return pick(list, this.#style.random);
  }

  #next(replay: Replay): PathStep | undefined {
    const { bounds, events, options, approver } = this.#subject;
    const { noise } = this.#style;
    // A run takes its first step at once.
    const hasBegun = this.#lastType !== 'prompt';
    const interference = hasBegun && this.#chance(noise / 10) && this.#pick(this.#interferences(replay));
    if (interference) return interference;
    const { loopStep } = replay;
    if (loopStep?.type === 'work' && options.compaction && this.#chance(noise)) {
      const is = this.#pick(['written', 'failed', 'postponed'] as const) ?? 'written';
      return { type: 'work', summary: { is, tokens: this.#tokens() } };
    }
    if (loopStep) return loopStep;
    if (replay.isInterrupted) return { type: 'resume' };
    if (events.length > 0 && this.#chance(0.15)) return { type: 'send', event: this.#pick(events) };
    if (!replay.isRunning) return this.#count('prompt', this.#made) < bounds.prompts ? this.#prompt() : undefined;

    const { waiters, timers } = replay.effects;
    const answers = bounds.approvals.filter((kind) => kind === 'grant' || kind === 'deny');
    const awaited = [
      ...replay.unanswered.map((call) => () => this.#answerCue(replay, { type: 'tool', call })),
      ...waiters.map((cue) => () => this.#answerCue(replay, cue)),
      ...replay.undecided.map(({ call, request }) => (): PathStep => {
        const answer = answers.includes('grant') && this.#chance(0.7) ? 'grant' : this.#pick(answers);
        return { type: 'decide', call, approved: approver.answerTo(request) ?? answer === 'grant' };
      }),
    ];
    const allowed = timers.filter(({ timer }) => {
      if (timer === 'tool' || timer === 'result') return bounds.tools.includes('timeout');
      return timer !== 'approval' || bounds.approvals.includes('timeout');
    });
    const timer = (awaited.length === 0 || this.#chance(noise)) && this.#pick(allowed);
    return timer ? { type: 'timer', timer: timer.timer, call: timer.call } : this.#pick(awaited)?.();
  }

  #count(kind: string, steps: readonly PathStep[]): number {
    return steps.filter((step) => (inputKindOf(step) ?? step.type) === kind).length;
  }

  #text(): string | undefined {
    return this.#pick([undefined, ...this.#subject.userTexts]);
  }

  #prompt(): PathStep {
    const { random, turns } = this.#style;
    this.#turnsOfRun = turns > 30 ? turns : Math.ceil(turns / 2) + below(turns, random);
    const isGiven = this.#subject.isPromptGiven && this.#made.length === 0;
    return { type: 'prompt', text: isGiven ? undefined : this.#text() };
  }

  #interferences({ isRunning }: Replay): PathStep[] {
    const { bounds } = this.#subject;
    const steps: PathStep[] = [];
    for (const queue of ['steering', 'followUp'] as const)
      if (isRunning && this.#count(queue, this.#made) < allowance(bounds)[queue])
        steps.push({ type: 'queue', queue, text: this.#text() });
    if (isRunning && this.#count('stop', this.#ofRun) < bounds.stops) steps.push({ type: 'stop' });
    if (isRunning && this.#count('abort', this.#ofRun) < bounds.aborts) steps.push({ type: 'abort' });
    const hasBegun = this.#count('reply', this.#ofRun) > 0;
    if (isRunning && hasBegun && this.#count('crash', this.#made) < bounds.crashes) steps.push({ type: 'crash' });
    return steps;
  }

  #answerCue(replay: Replay, { type, call = 0 }: Pick<Waiter, 'type' | 'call'>): PathStep | undefined {
    if (type === 'reply') return { type, reply: this.#reply(replay) };
    if (type === 'reconcile') return { type, call, found: this.#chance(0.5) ? 'unknown' : 'not-run' };
    if (replay.childAt(call)) return this.nextInChild(replay, call);
    const toolCall = replay.toolCallAt(call) as ToolCall;
    const returns = outcomesOf(this.#subject, toolCall, []).filter((one): one is Return => one.is === 'return');
    const given = returns.filter(({ isMadeUp }) => !isMadeUp);
    const failures = returns.filter(({ value }) => value instanceof Error);
    const madeUp = this.#chance(this.#style.noise)
      ? returns
      : this.#chance(this.#style.isUnlucky ? 0.9 : 0.15)
        ? failures
        : [];
    const outcome = this.#pick(this.#style.onlyExamples ? [] : madeUp) ?? this.#pick(given) ?? this.#pick(returns);
    return outcome && { type, call, outcome };
  }

  #tokens(): number {
    const { tokens } = this.#subject.bounds;
    return (this.#chance(this.#style.noise) ? this.#pick(tokens) : tokens[0]) as number;
  }

  #reply(replay: Replay): Reply {
    const subject = this.#subject;
    const { bounds, calls, texts } = subject;
    const mayCall = bounds.replies.includes('calls') && calls.length > 0;
    const mayAnswer = bounds.replies.includes('text');
    const isDone = this.#count('reply', this.#ofRun) >= this.#turnsOfRun;
    const tokens = this.#tokens();
    if (this.#chance(this.#style.noise) || (!mayCall && !mayAnswer)) {
      const refused = this.#pick(refusedCalls(subject));
      const single = { ...subject, bounds: { ...bounds, callsPerReply: 1 } };
      const parts = { calls: refused ? [refused] : [], cutCalls: calls.slice(0, 1), hasAllBlocks: false };
      const other = mayCall && !mayAnswer ? undefined : this.#pick(repliesOf(single, parts));
      if (other) return other;
    }
    const thinking = this.#chance(0.2) ? THINKING : undefined;
    if (!mayCall || (mayAnswer && isDone)) return { thinking, text: this.#pick(texts), tokens };
    return {
      thinking,
      text: this.#chance(0.2) ? this.#pick(texts) : undefined,
      toolCalls: this.#batch(replay),
      tokens,
    };
  }

  #batch({ testimony: { heard } }: Replay): ScriptedCall[] {
    const { calls, bounds } = this.#subject;
    const { focus, counts, random } = this.#style;
    const callOf = (names: readonly string[]): ScriptedCall => {
      const name = this.#pick(names);
      return this.#pick(calls.filter((call) => call.name === name)) as ScriptedCall;
    };
    const all = [...this.#subject.tools.keys()];
    const focused = all.filter((name) => focus.includes(name));
    const nextCall = (): ScriptedCall => callOf(focused.length > 0 && this.#chance(0.5) ? focused : all);
    const batch = Array.from({ length: 1 + below(bounds.callsPerReply, random) }, nextCall);
    if (this.#chance(0.4)) batch.fill(batch[0] as ScriptedCall);

    // A rule that counts results fails when a batch straddles its limit. A hook with a counter of its own can be
    // brought there only once, so no batch ends right on the limit.
    const counted = batch.find(({ name }) => focused.includes(name));
    if (!counted || bounds.callsPerReply < 2) return batch;
    const started = heard.filter((event) => event.type === 'call' && event.name === counted.name).length;
    if (!counts.includes(started + batch.filter(({ name }) => name === counted.name).length)) return batch;
    return counts.includes(started + 1) ? [counted, counted] : [counted];
  }
}
