// Supplies a run's effects in this process.

import type { AnyActorRef } from 'xstate';
import type { Effect, Work } from '../../../machines/effects.ts';
import { Pending } from './pending.ts';
import { resultOf } from '../records/result.ts';
import type { Run } from './run.ts';
import { Timers } from './timers.ts';
import { doWork } from '../work/index.ts';

// A finished actor may still be owed the answer to an effect.
function send(actor: AnyActorRef, event: { type: string } | undefined): void {
  if (event && (actor.getSnapshot() as { status: string }).status === 'active') actor.send(event);
}

export class RunHost {
  readonly run: Run;
  readonly #timers = new Timers();
  readonly #work = new Pending();
  readonly #onSuspend: () => void;

  constructor(run: Run, onSuspend: () => void = () => {}) {
    this.run = run;
    this.#onSuspend = onSuspend;
  }

  perform(effect: Effect, actor: AnyActorRef): void {
    const { run } = this;
    switch (effect.type) {
      case 'timer':
        return this.#timers.perform(effect, (event) => send(actor, event));
      case 'cancel':
        return run.cancel();
      case 'windDown':
        return void this.#windDown(actor);
      case 'abandon':
        run.abandoned = true;
        return run.listeners.forget();
      case 'suspend':
        return this.#onSuspend();
      case 'release':
        run.closed = true;
        run.cancel();
        run.result = resultOf(run.data, { reason: 'suspended' });
        if (run.data.runId === undefined) return;
        return run.emit({
          type: 'agent_end',
          reason: 'suspended',
          messages: run.result.messages,
          usage: { ...run.data.usage },
        });
      default:
        if (effect.type === 'begin') run.notify = (event) => send(actor, event);
        return this.#work.add(this.#do(effect, actor));
    }
  }

  /** Call it when the run's chart is done. */
  dispose(): void {
    this.#timers.clear();
  }

  async #do(work: Work, actor: AnyActorRef): Promise<void> {
    // Leaves the transition first: user code inside an action could kill the actor, and would see a stale state.
    await Promise.resolve();
    const answer = await doWork(this.run, work);
    if (answer?.type === 'failed') this.run.notify(answer);
    else send(actor, answer);
  }

  async #windDown(actor: AnyActorRef): Promise<void> {
    await Promise.resolve();
    await this.#work.none();
    send(actor, { type: 'wound-down' });
  }
}
