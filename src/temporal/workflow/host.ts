// Supplies the charts' effects inside a workflow: timers and queues here, and all else as activities.

import { CancellationScope, condition, isCancellation, upsertMemo } from '@temporalio/workflow';
import { createActor, type Actor, type AnyActorRef, type AnyMachineSnapshot } from 'xstate';
import { agentMachine, type AgentChartEvent } from '../../../machines/agent.ts';
import { supplyEffects, type Work } from '../../../machines/effects.ts';
import { ticketsIn } from '../../../machines/tickets.ts';
import { statusOf, type Status } from '../../kernel/handle/state.ts';
import { answer, liveControls, route, type Controls, type LiveControls } from '../../kernel/run/controls.ts';
import type { Answer } from '../../kernel/work/index.ts';
import { SUSPENDED_AT, type Activities, type Loaded, type News, type Outcome, type Task } from '../protocol.ts';
import { isHistoryLong, isHistoryNearItsEnd, local, remote } from './dispatch.ts';

/** A suspended run reads the log now and then, for a decision whose writer did not or could not signal. */
const FIRST_POLL_MS = 60_000;
const LAST_POLL_MS = 3_600_000;

type Details = Pick<Task, 'starts' | 'mayRepeat' | 'isStarted' | 'consult'>;

export class WorkflowHost {
  readonly #id: string;
  readonly #loaded: Loaded;
  readonly #remote: Activities;
  readonly #actor: Actor<typeof agentMachine>;
  readonly #controls: Controls & LiveControls;
  readonly #activities = new Set<CancellationScope>();
  /** How often each recovered call of this step has started. */
  readonly #starts = new Map<number, number>();
  /** The calls of this step that a person has approved. */
  readonly #mayRepeat = new Set<number>();
  /** The calls that are with a worker, which hears of an abort by itself. The chart is told once the task is back. */
  readonly #executing = new Set<number>();
  readonly #abortedOnWorker = new Set<number>();
  #startsUnderWay = 0;
  #inOrder: Promise<unknown> = Promise.resolve();
  #localCount = 0;
  #seq: number;
  #mark: string;
  /** The mark of a task that found the log at another. */
  #refusedMark: string | undefined;
  #nudged = false;
  #cancelled = false;
  #leaving = false;
  #failure: { error: unknown } | undefined;

  constructor(id: string, loaded: Loaded) {
    this.#id = id;
    this.#loaded = loaded;
    this.#seq = loaded.seq;
    this.#mark = loaded.mark;
    this.#controls = this.#makeControls();
    this.#remote = remote(loaded.leaseMs);
    this.#actor = createActor(agentMachine, { id: 'agent', input: { policy: loaded.policy } });
    supplyEffects(this.#actor, (effect, actor) => route(effect, actor, this.#controls));
  }

  get status(): Status {
    return statusOf(this.#run?.value ?? this.#actor.getSnapshot().value);
  }

  nudge(): void {
    this.#nudged = true;
  }

  cancel(): void {
    this.#cancelled = true;
  }

  /** Runs the charts until the agent is idle, or until they have to start again from the log. */
  async drive(): Promise<void> {
    const { run, queues } = this.#loaded;
    const actor = this.#actor;
    actor.subscribe({ error: (error) => (this.#failure ??= { error }) });
    actor.start();
    actor.send({ type: 'restored', openRun: run ? 'interrupted' : 'none', queues });
    if (run) actor.send({ type: 'run', owed: run.owed, wantsOutput: run.wantsOutput, resume: run.resume });
    for (const type of ['stop', 'abort'] as const) if (run?.[type]) actor.send({ type });
    if (this.#loaded.mustVet) this.#vet();

    const isCalled = (): boolean => this.#isOver() || this.#nudged || this.#cancelled;
    let pollMs = FIRST_POLL_MS;
    let announced = 0;
    for (;;) {
      await condition(() => isCalled() || this.#isSuspended());
      if (this.#isOver()) break;
      if (this.#cancelled) {
        this.#cancelled = false;
        actor.send({ type: 'abort' });
      } else if (this.#nudged) {
        this.#nudged = false;
        await this.#locally(() => this.#read());
      } else if (this.#activities.size === 0 && isHistoryLong(this.#loaded.maxHistoryEvents)) break;
      else {
        if (announced < this.#seq) upsertMemo({ [SUSPENDED_AT]: (announced = this.#seq) });
        const isMoved = (): boolean => isCalled() || !this.#isSuspended() || announced < this.#seq;
        const moved = await condition(isMoved, pollMs);
        pollMs = moved ? FIRST_POLL_MS : Math.min(2 * pollMs, LAST_POLL_MS);
        this.#nudged ||= !moved;
      }
    }
    this.#leaving = true;
    this.#controls.clearTimers();
    actor.stop();
    if (this.#failure) throw this.#failure.error;
  }

  get #run(): AnyMachineSnapshot | undefined {
    return this.#actor.getSnapshot().children.run?.getSnapshot();
  }

  #isSuspended(): boolean {
    return this.#localCount === 0 && this.#abortedOnWorker.size === 0 && this.#run?.hasTag('suspended') === true;
  }

  #isOver(): boolean {
    if (this.#localCount > 0) return false;
    if (this.#failure || this.#leaving) return true;
    // The step that a task was refused for may be one that another task is about to report.
    return !this.#run || (this.#refusedMark === this.#mark && this.#activities.size === 0);
  }

  readonly #fail = (error: unknown): void => {
    this.#failure ??= { error };
  };

  #makeControls(): Controls & LiveControls {
    const doWork = (work: Work, actor: AnyActorRef): Promise<void> => this.#do(work, actor).catch(this.#fail);
    return {
      // A tool's timeout is kept by its worker, so that the wait for one does not count: here it is never started.
      ...liveControls(doWork, (actor, event) => this.#send(actor, event as Answer)),
      cancel: () => {
        for (const scope of this.#activities) scope.cancel();
      },
      // Listeners are in the clients, `drive` announces a suspension, and nothing here releases a run.
      abandon() {},
      suspend() {},
      release() {},
    };
  }

  async #do(work: Work, actor: AnyActorRef): Promise<void> {
    // Leaves the transition first, so that what is read of the charts is settled.
    await Promise.resolve();
    if (this.#shouldRenewBefore(work)) this.#leaving = true;
    if (this.#leaving) return;
    const send = (event: Answer): void => this.#send(actor, event);
    switch (work.type) {
      case 'peek': {
        const { steering, followUp } = this.#actor.getSnapshot().context;
        return send({ type: 'peeked', steering: ticketsIn(steering), followUp: ticketsIn(followUp) });
      }
      case 'settle':
        return send({ type: 'settled' });
      case 'start':
        return this.#start(work, actor);
      case 'execute':
        return this.#execute(work, actor);
      case 'request':
      case 'compact':
      case 'receive':
      case 'reconcile':
        return this.#doRemotely(work, actor);
      case 'ask':
        if ((await this.#doLocally(work, actor))?.type !== 'asked' || !this.#loaded.policy.hasApprover) return;
        return this.#doRemotely(work, actor, { consult: true });
      case 'begin':
        this.#controls.clearTimers();
        // Loading the run has claimed it. All that is left to do is to tell the workflow of a client's input.
        if (work.resumed && !this.#loaded.policy.hasWorkflow) return send({ type: 'begun' });
        await this.#doLocally(work, actor);
        return;
      default:
        if (this.#loaded.hooked.includes(work.type)) return this.#doRemotely(work, actor);
        await this.#doLocally(work, actor);
    }
  }

  /**
   * The activity that runs a tool commits its start, so a call that was lost on its way there is known not to have run.
   * But the user's workflow has to count a batch's calls in the model's order, and before it hears of any result.
   */
  async #start(work: Extract<Work, { type: 'start' }>, actor: AnyActorRef): Promise<void> {
    if (work.mayRepeat) this.#mayRepeat.add(work.call);
    else this.#mayRepeat.delete(work.call);
    if (!this.#loaded.policy.hasWorkflow) return this.#send(actor, { type: 'started' });
    this.#startsUnderWay++;
    await this.#doLocally(work, actor, { starts: this.#starts.get(work.call) ?? 0 });
    this.#startsUnderWay--;
  }

  async #execute(work: Extract<Work, { type: 'execute' }>, actor: AnyActorRef): Promise<void> {
    const { call } = work;
    const starts = this.#starts.get(call) ?? 0;
    const { hasWorkflow } = this.#loaded.policy;
    const details = hasWorkflow
      ? { starts: starts + 1, isStarted: true }
      : { starts, mayRepeat: this.#mayRepeat.has(call) };
    this.#executing.add(call);
    if (hasWorkflow) await condition(() => this.#startsUnderWay === 0 || this.#leaving);
    if (!this.#leaving) await this.#doRemotely(work, actor, details);
    this.#executing.delete(call);
    if (this.#abortedOnWorker.delete(call)) this.#send(actor, { type: 'call.aborted', call });
  }

  #vet(): void {
    const vetted = this.#cancellable(() => this.#remote.vet(this.#id, this.#seq));
    vetted.then((news) => news && this.#hear(news)).catch(this.#fail);
  }

  /** Between a batch and the end of its turn, the log has all that the charts know. */
  #shouldRenewBefore({ type }: Work): boolean {
    if (this.#activities.size > 0 || type === 'end') return false;
    return type === 'endTurn' ? isHistoryLong(this.#loaded.maxHistoryEvents) : isHistoryNearItsEnd();
  }

  /** Local work is done in the order in which the charts asked for it. */
  async #locally<T>(activity: () => Promise<T>): Promise<T> {
    const done = this.#inOrder.then(activity);
    this.#inOrder = done.catch(() => {});
    this.#localCount++;
    try {
      return await done;
    } finally {
      this.#localCount--;
    }
  }

  /** A suspended run has no task that could find out that the log has gone on without it. */
  async #read(): Promise<void> {
    const mark = this.#mark;
    const news = await local.read(this.#id, this.#seq);
    if (mark === this.#mark && news.mark && news.mark !== mark) this.#refusedMark = mark;
    this.#hear(news);
  }

  #doLocally(work: Task['work'], actor: AnyActorRef, details?: Details): Promise<Answer> {
    return this.#locally(async () => {
      const task = this.#task(work, details);
      const outcome = await local[work.type](task);
      this.#take(task, outcome, actor);
      return outcome.answer;
    });
  }

  async #doRemotely(work: Task['work'], actor: AnyActorRef, details?: Details): Promise<void> {
    const task = this.#task(work, details);
    const outcome = await this.#cancellable(() => this.#remote[work.type](task));
    if (outcome) this.#take(task, outcome, actor);
  }

  /** Gives undefined if the run's abort cancels the activity. */
  #cancellable<T>(activity: () => Promise<T>): Promise<T | undefined> {
    const scope = new CancellationScope();
    this.#activities.add(scope);
    return scope
      .run(activity)
      .catch((error: unknown) => (isCancellation(error) ? undefined : Promise.reject(error)))
      .finally(() => this.#activities.delete(scope));
  }

  #task(work: Task['work'], details?: Details): Task {
    return { id: this.#id, seq: this.#seq, mark: this.#mark, work, ...details };
  }

  #take({ mark, work, consult }: Task, outcome: Outcome, actor: AnyActorRef): void {
    if (outcome.mark === undefined) {
      if (mark === this.#mark && !consult) this.#refusedMark = mark;
    } else if (outcome.mark !== mark) {
      this.#mark = outcome.mark;
      this.#starts.clear();
    }
    if (work.type === 'reconcile' && outcome.starts !== undefined) this.#starts.set(work.call, outcome.starts);
    this.#hear(outcome);
    this.#send(outcome.answer?.type === 'failed' ? this.#actor : actor, outcome.answer);
  }

  #hear({ seq, notices }: News): void {
    const unheard = notices.filter((notice) => notice.seq > this.#seq);
    this.#seq = Math.max(this.#seq, seq);
    for (const { event } of unheard) {
      if (event.type === 'left') this.#vet();
      else if (event.type === 'call.aborted' && this.#executing.has(event.call)) this.#abortedOnWorker.add(event.call);
      else this.#send(this.#actor, event);
    }
  }

  #send(actor: AnyActorRef, event: Answer | AgentChartEvent): void {
    if (!this.#leaving) answer(actor, event);
  }
}
