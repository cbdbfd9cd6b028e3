// Pauses one agent, by holding back the work that its charts ask for. What is already under way goes on.

import type { AnyActorRef } from 'xstate';
import type { Effect } from '../../../machines/effects.ts';
import type { LocalRunner } from '../../kernel/handle/local-runner.ts';
import type { Probe } from '../../kernel/run/probe.ts';
import { route } from '../../kernel/run/controls.ts';
import { isWithin, withAncestors } from '../chart.ts';
import type { Fact } from '../trace.ts';
import { StoppableClock } from './clock.ts';

/** What a brake asks of the pages. */
export interface Breakpoints {
  readonly hasPage: boolean;
  has(breakpoint: string): boolean;
}

const LONG_MS = 1_000_000;

export class Brake {
  readonly #runner: LocalRunner;
  readonly #breakpoints: Breakpoints;
  readonly #add: (fact: Fact) => void;
  /** Its own, and those of the agents that it is nested in, whose calls wait for it. */
  readonly #clocks: StoppableClock[];
  readonly #undo: (() => void)[];
  /** By actor. The workflow counts as one. */
  readonly #states = new Map<string, { chart: string; paths: string[] }>();
  readonly #held: (() => void)[] = [];
  /** Set while paused. Nothing else may be left to keep the process, and this agent, alive. */
  #keepAlive: ReturnType<typeof setInterval> | undefined;
  #isStepping = false;
  /** During a step: the actor that has entered a state last. */
  #lastMoved: string | undefined;
  /** The run was aborted or let go of, so nothing may hold it up. */
  #isEnding = false;

  constructor(runner: LocalRunner, breakpoints: Breakpoints, add: (fact: Fact) => void, parent?: Brake) {
    this.#runner = runner;
    this.#breakpoints = breakpoints;
    this.#add = add;
    const clock = new StoppableClock(runner.clock);
    this.#clocks = [clock, ...(parent ? parent.#clocks : [])];
    runner.clock = clock;
    const probe: Probe = { holdRequest: () => this.#beforeRequest() };
    runner.probes.add(probe);
    this.#undo = [
      runner.addGate((effect, actor, pass) => this.#gate(effect, actor, pass)),
      () => runner.probes.delete(probe),
    ];
  }

  get isPaused(): boolean {
    return this.#keepAlive !== undefined;
  }

  pause(before: string): void {
    if (this.isPaused || this.#isEnding) return;
    this.#isStepping = false;
    this.#keepAlive = setInterval(() => this.isPaused, LONG_MS);
    for (const clock of this.#clocks) clock.stop();
    this.#add({ type: 'pause', before });
  }

  /** With `isStep`, only until the run or one of its calls enters another state. */
  release(isStep = false): void {
    this.#isStepping = isStep;
    if (this.isPaused) {
      clearInterval(this.#keepAlive);
      this.#keepAlive = undefined;
      for (const clock of this.#clocks) clock.start();
      this.#add({ type: 'pause_end' });
    }
    this.#passHeld();
  }

  detach(): void {
    this.release();
    for (const undo of this.#undo.splice(0)) undo();
    // An open run has deadlines by this clock, so it keeps it.
    const [clock] = this.#clocks;
    if (!this.#runner.run && clock === this.#runner.clock) this.#runner.clock = clock.base;
  }

  /** Is told each fact about the agent's charts and its workflow. */
  hear(fact: Fact): void {
    if (fact.type === 'actor') {
      this.#states.set(fact.actor, { chart: fact.chart, paths: fact.earlier ? fact.state.split(',') : [] });
      this.#enter(fact.actor, fact.state.split(','));
    } else if (fact.type === 'step') {
      if (fact.actor === 'run' && fact.final) this.#endRun();
      this.#enter(fact.actor, fact.to.split(','));
    } else if (fact.type === 'workflow_step') {
      if (!this.#states.has('workflow')) this.#states.set('workflow', { chart: 'workflow', paths: fact.states });
      this.#enter('workflow', fact.states);
    }
  }

  #endRun(): void {
    this.#isStepping = false;
    this.#isEnding = false;
    this.#clocks[0]?.catchUp();
  }

  #enter(actor: string, paths: string[]): void {
    const known = this.#states.get(actor);
    if (!known) return;
    const { chart, paths: before } = known;
    known.paths = paths;
    if (!this.#breakpoints.hasPage) return;
    const entered = paths.flatMap(withAncestors).filter((path) => !before.some((old) => isWithin(old, path)));
    const hit = entered.find((path) => this.#breakpoints.has(`state ${chart} ${path}`));
    if (hit !== undefined) this.pause(`${chart}: ${hit}`);
    else if (this.#isStepping && entered.length > 0 && (chart === 'run' || chart === 'tool')) this.#endStep(actor);
  }

  /** The pause is named for the state in which the charts come to rest, so it waits for the transitions that follow. */
  #endStep(actor: string): void {
    this.#lastMoved = actor;
    queueMicrotask(() => this.#pauseIfStepped());
  }

  #pauseIfStepped(): void {
    const moved = this.#states.get(this.#lastMoved ?? '');
    this.#lastMoved = undefined;
    if (moved && this.#isStepping) this.pause(`${moved.chart}: ${moved.paths.join()}`);
  }

  #beforeRequest(): Promise<void> | undefined {
    if (this.#breakpoints.has('request')) this.pause('a request');
    return this.isPaused ? new Promise((resolve) => this.#held.push(resolve)) : undefined;
  }

  #gate(effect: Effect, actor: AnyActorRef, pass: (actor: AnyActorRef) => void): void {
    const passOn = (): void => pass(actor);
    const letGo = (): void => {
      this.#isEnding = true;
      this.release();
      passOn();
    };
    const work = (): void => {
      if (this.#isEnding || !this.#breakpoints.hasPage) return passOn();
      const name = effect.type === 'start' && this.#runner.run?.data.calls[effect.call]?.toolCall.name;
      if (name && this.#breakpoints.has(`tool ${name}`)) this.pause(`the tool ${name}`);
      // A state's work is asked for before anyone is told that the state was entered, so it waits for that news.
      this.#held.push(passOn);
      queueMicrotask(() => this.#passHeld());
    };
    const atOnce = { timer: passOn, windDown: passOn, abandon: passOn, suspend: passOn };
    route(effect, actor, { ...atOnce, cancel: letGo, release: letGo, work });
  }

  #passHeld(): void {
    this.#pauseIfStepped();
    if (this.isPaused) return;
    for (const passOn of this.#held.splice(0)) passOn();
  }
}
