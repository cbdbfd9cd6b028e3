// Tells the ownership chart what the log says, and does what it asks: claims a run, and keeps or gives up its lease.

import { createActor, type Actor } from 'xstate';
import { ownershipMachine } from '../../machines/ownership.ts';
import type { OwnershipEffect, OwnershipEvent, OwnershipFacts } from '../../machines/ownership.ts';
import type { LocalRunner } from '../kernel/handle/local-runner.ts';
import type { LogRecord } from '../kernel/handle/log-records.ts';
import type { Launch } from '../kernel/handle/launch.ts';
import type { View } from '../kernel/handle/view.ts';
import type { RunResult } from '../kernel/records/result.ts';
import { pendingResults, type RunData } from '../kernel/records/run-data.ts';
import { answer } from '../kernel/run/controls.ts';
import type { Pending } from '../kernel/run/pending.ts';
import type { Run } from '../kernel/run/run.ts';
import type { CompiledSchema } from '../kernel/schema/schema.ts';
import { Duties } from './duties.ts';
import { LeaseLost } from './errors.ts';
import type { Journal } from './journal.ts';
import { stillRunningIn } from './run-writes.ts';

export interface OwnershipSetup {
  journal: Journal;
  local: LocalRunner;
  view: View;
  /** The handle's verbs that are under way. */
  requests: Pending;
  /** Stands in for the schema of a typed run that is resumed here. */
  output: CompiledSchema | undefined;
  /** Brings the agent chart and the view up to date with the log, and then calls `look` here. */
  look(): void;
  /** Lets the run that is open here end without waiting for its writes. */
  detach(): void;
}

/** A `continue()` that waits for the lease. */
export interface Resumption {
  launch: Launch;
  result?: Promise<RunResult<unknown>>;
}

export class OwnershipHost {
  readonly actor: Actor<typeof ownershipMachine>;
  readonly duties: Duties;
  resumption: Resumption | undefined;
  /** The claim that is under way. It never rejects. */
  claiming: Promise<void> | undefined;
  /** The last run that was let go of here with its calls open. Its tools may be running still. */
  releasedRun: Run | undefined;
  readonly #setup: OwnershipSetup;
  #isRenewing = false;

  constructor(setup: OwnershipSetup) {
    this.#setup = setup;
    this.duties = new Duties(setup.journal.data);
    this.actor = createActor(ownershipMachine, { id: 'ownership' });
    this.actor.on('*', (effect) => this.#perform(effect));
    this.actor.start();
  }

  /** A tool that waits for an approval of its own lives only in this process, so its run is not at rest. */
  get isAtRest(): boolean {
    return this.#setup.local.isSuspended && this.#setup.journal.data.approvalsOfTools.size === 0;
  }

  is(state: 'driving' | 'resting'): boolean {
    return this.actor.getSnapshot().value === state;
  }

  tell(type: Exclude<OwnershipEvent['type'], 'looked'>): void {
    answer(this.actor, { type });
  }

  look(): void {
    const event: OwnershipEvent = { type: 'looked', ...this.#facts() };
    answer(this.actor, event);
  }

  #facts(): OwnershipFacts {
    const { journal, local } = this.#setup;
    const { data, copy } = journal;
    const duty = this.#duty();
    const holdsLease = copy.heldSince !== undefined;
    return {
      duty,
      runIsOpen: data.run !== undefined,
      isFree: !copy.hasRival && !journal.health.isFailing,
      waitsForPerson: duty !== 'none' && !local.isBusy && this.#canOnlyWait(),
      holdsLease,
      leaseIsAging: holdsLease && journal.leaseUsed > 0.25,
      isAtRest: this.isAtRest,
    };
  }

  #duty(): OwnershipFacts['duty'] {
    const { view, requests } = this.#setup;
    const { duty } = this.duties;
    if (!view.closedBy) return this.resumption ? 'caller' : duty;
    // A handle that is closing acts only on a decision that it is still giving.
    return duty === 'decision' && requests.none() ? duty : 'none';
  }

  /** With `onApproval` there is somebody to ask, and a deadline that has passed is a denial to be carried out. */
  #canOnlyWait(): boolean {
    const { journal, local } = this.#setup;
    const { run, waitsForPerson, pendingApprovals } = journal.data;
    if (!run || !waitsForPerson || (local.settings.policy.hasApprover && pendingApprovals.size > 0)) return false;
    for (const { deadline = Infinity } of [...pendingApprovals.values(), ...pendingResults(run)])
      if (deadline < Date.now()) return false;
    return true;
  }

  #perform({ type }: OwnershipEffect): void {
    const { journal, local, requests } = this.#setup;
    switch (type) {
      case 'wake':
        return local.restore('none', this.duties.waking);
      case 'claim':
        this.claiming = this.#claim();
        return requests.add(this.claiming);
      case 'renewLease':
        void this.#renewLease();
        return;
      case 'releaseLease':
        void this.#writeLease('release', () => (this.isAtRest ? [] : undefined));
        return;
      case 'failRun':
        return local.run?.lose(new LeaseLost(journal.copy.id));
      case 'releaseRun':
        // A run that is ending cannot be released. It ends here, and the log has what the other process makes of it.
        if (local.run?.closed) this.#setup.detach();
        return local.release();
      case 'leave':
        void this.#leave();
        return;
    }
  }

  /** Takes the lease on the open run and resumes it, unless another process is faster. */
  async #claim(): Promise<void> {
    const { journal, local, look } = this.#setup;
    const { copy, data } = journal;
    const { run } = data;
    const { resumption } = this;
    const { report } = local.settings;
    const isFree = (): boolean => data.run === run && !copy.hasRival && !local.isBusy;
    const records = [...stillRunningIn(this.releasedRun, run), { type: 'run_resume' } as const];
    try {
      const claimed = await journal.write({ records: () => (isFree() ? records : undefined), lease: 'need' });
      if (claimed && isFree() && copy.hasClaim && !journal.endedBy) {
        look();
        const result = local.resume(resumption?.launch ?? this.#launchFor(run as RunData));
        if (resumption) resumption.result = result;
        result.catch(resumption ? () => {} : report);
      } else this.tell('claim.lost');
    } catch (error) {
      if (resumption) resumption.result = Promise.reject(error);
      else if (!journal.endedBy) report(error);
      this.tell('claim.failed');
    }
    this.claiming = undefined;
    look();
  }

  #launchFor({ runId = '', outputSchema }: RunData): Launch {
    const output = outputSchema && this.#setup.output;
    return { verb: 'continue', runId, owed: 'nothing', output, watchSignal: () => () => {} };
  }

  async #renewLease(): Promise<void> {
    if (this.#isRenewing) return;
    this.#isRenewing = true;
    await this.#writeLease('keep', () => []);
    this.#isRenewing = false;
  }

  async #leave(): Promise<void> {
    const { journal, local, look } = this.#setup;
    const records = (): LogRecord[] | undefined =>
      local.ownsRun ? undefined : stillRunningIn(this.releasedRun, journal.data.run);
    await this.#writeLease('release', records);
    if (!local.isBusy) journal.copy.heldSince = undefined;
    this.tell('left');
    look();
  }

  /** Does nothing unless the lease is still held when its turn comes. If it fails, the lease runs out by itself. */
  async #writeLease(lease: 'keep' | 'release', records: () => LogRecord[] | undefined): Promise<void> {
    const { journal } = this.#setup;
    const whileHeld = (): LogRecord[] | undefined => (journal.copy.heldSince === undefined ? undefined : records());
    await journal.write({ records: whileHeld, lease }).catch(() => {});
  }
}
