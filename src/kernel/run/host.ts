// Supplies a run's effects in this process.

import type { AnyActorRef } from 'xstate';
import type { Effect, Work } from '../../../machines/effects.ts';
import { resultOf, suspendedEnd } from '../records/result.ts';
import { doWork } from '../work/index.ts';
import { answer, liveControls, route, type Controls, type LiveControls } from './controls.ts';
import type { Run } from './run.ts';

export class RunHost {
  readonly run: Run;
  readonly #controls: Controls & LiveControls;

  constructor(run: Run, onSuspend: () => void = () => {}) {
    this.run = run;
    this.#controls = {
      ...liveControls((work, actor) => this.#do(work, actor), answer, run.env.clock),
      cancel: () => run.cancel(),
      abandon: () => this.#abandonListeners(),
      suspend: onSuspend,
      release: () => this.#release(),
    };
  }

  perform(effect: Effect, actor: AnyActorRef): void {
    if (effect.type === 'begin') this.run.notify = (event) => answer(actor, event);
    route(effect, actor, this.#controls);
  }

  /** Call it when the run's chart is done. */
  dispose(): void {
    this.#controls.clearTimers();
  }

  async #do(work: Work, actor: AnyActorRef): Promise<void> {
    // Leaves the transition first: user code inside an action could kill the actor, and would see a stale state.
    await Promise.resolve();
    const event = await doWork(this.run, work);
    if (event?.type === 'failed') this.run.notify(event);
    else answer(actor, event);
  }

  #abandonListeners(): void {
    this.run.abandoned = true;
    this.run.listeners.forget();
  }

  #release(): void {
    const { run } = this;
    run.closed = true;
    run.cancel();
    run.result = resultOf(run.data, { reason: 'suspended' });
    // Its listeners never heard it start.
    if (run.data.runId === undefined) return;
    run.emit(suspendedEnd(run.data));
  }
}
