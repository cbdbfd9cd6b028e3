// Runs the charts in this process: the agent chart for as long as the handle lives, and a host for each of its runs.

import { createActor, type Actor, type AnyActorRef, type AnyMachineSnapshot } from 'xstate';
import { agentMachine, type OpenRun } from '../../../machines/agent.ts';
import { supplyEffects, type Effect } from '../../../machines/effects.ts';
import { allowKnownPaths } from '../../../machines/known-paths.ts';
import { ticketsIn } from '../../../machines/tickets.ts';
import { RunError, resultOf, type RunResult } from '../records/result.ts';
import { randomId } from '../json.ts';
import type { Config, Settings } from '../options/settings.ts';
import { owedBy, resumePoint } from '../records/facts.ts';
import type { QueuedInput, RunRecord } from '../records/records.ts';
import type { RunData } from '../records/run-data.ts';
import { RunHost } from '../run/host.ts';
import type { Probe } from '../run/probe.ts';
import { Run, undrivenRun, type RunEnvironment } from '../run/run.ts';
import { systemClock, type Clock } from '../run/timers.ts';
import type { ConversationData } from './conversation-data.ts';
import type { Driver, Gate } from './driver.ts';
import { busyError } from './errors.ts';
import type { Launch } from './launch.ts';
import { settledFrom } from './results.ts';
import { statusOf, type Status } from './state.ts';
import type { View } from './view.ts';

export interface LocalSetup {
  settings: Settings;
  config: Config;
  data: ConversationData;
  view: View;
  driver: Driver;
  /** Hears each record as the open run applies it. */
  onApply?(record: RunRecord): void;
  /** Called when a run's chart is done, before its caller is answered. */
  onRunClosed?(run: Run): void;
}

interface Caller {
  resolve(result: RunResult<unknown>): void;
  reject(error: unknown): void;
}

/** A run that a caller has asked the agent chart for. One that input wakes has none. */
interface Request {
  launch: Launch;
  data: RunData;
  caller: Caller;
}

export class LocalRunner {
  readonly actor: Actor<typeof agentMachine>;
  readonly settings: Settings;
  /** The inspector adds itself here. */
  readonly probes = new Set<Probe>();
  config: Config;
  /** A debugger may put its own in place. Timers that are running stay on the clock that started them. */
  clock: Clock;
  /** What the caller of the open run asked for. Undefined if input woke the run. */
  launch: Launch | undefined;
  /** The open run has emitted its `agent_end`, and only waits for its listeners. */
  hasReportedEnd = false;
  /** The result of the last run that was driven here, as its caller got it. */
  latest: { runId: string | undefined; result: RunResult<unknown> } | undefined;

  readonly #setup: LocalSetup;
  #gates: readonly Gate[];
  #host: RunHost | undefined;
  #request: Request | undefined;
  #caller: Caller | undefined;
  #unwatchSignal: (() => void) | undefined;
  #chartStatus: Status = 'idle';
  #idlers: (() => void)[] = [];

  constructor(setup: LocalSetup) {
    const { settings, driver, view } = setup;
    this.#setup = setup;
    this.settings = settings;
    this.config = setup.config;
    this.clock = driver.clock ?? systemClock;
    this.#gates = driver.gate ? [driver.gate] : [];
    const { policy, inspect } = settings;
    this.actor = createActor(driver.chart ?? agentMachine, { id: 'agent', input: { policy }, inspect });
    if (!inspect) allowKnownPaths(this.actor);
    supplyEffects(this.actor, (effect, actor) => this.#perform(effect, actor));
    this.actor.subscribe(() => this.#followCharts());
    this.actor.start();
    view.inbox.tellChart = (event) => {
      view.forgetState();
      this.actor.send(event);
    };
  }

  get local(): this {
    return this;
  }

  /** The run that is open in this process. */
  get run(): Run | undefined {
    return this.#host?.run;
  }

  get ownsRun(): boolean {
    return this.run?.data.runId !== undefined;
  }

  get status(): Status {
    const status = this.#chartStatus;
    return status === 'interrupted' ? (this.#setup.data.waitingStatus ?? status) : status;
  }

  get isBusy(): boolean {
    return this.#host !== undefined || this.#request !== undefined;
  }

  /** The open run can only wait for a person, and no decision or result is on its way. */
  get isSuspended(): boolean {
    return this.#runSnapshot()?.hasTag('suspended') === true && this.run?.intervening.size === 0;
  }

  readonly newId = (): string => this.#setup.driver.newId?.() ?? randomId();
  readonly now = (): number => this.clock.now();

  /** The gate that was added last sees each effect first. Gives a function that removes it. */
  addGate(gate: Gate): () => void {
    this.#gates = [gate, ...this.#gates];
    return () => {
      this.#gates = this.#gates.filter((other) => other !== gate);
    };
  }

  busyError(verb: string): Error {
    return busyError(verb, this.status);
  }

  start(launch: Launch): Promise<RunResult<unknown>> {
    const { data } = this.#setup;
    if (data.run) throw this.busyError(launch.verb);
    this.#setup.view.checkWorkflow();
    return new Promise((resolve, reject) => {
      this.#request = { launch, data: data.copyRunData(), caller: { resolve, reject } };
      const wantsOutput = launch.output !== undefined;
      this.actor.send({ type: 'run', owed: launch.owed, wantsOutput, ...(launch.compact && { compactOnly: true }) });
    });
  }

  resume(launch: Launch): Promise<RunResult<unknown>> {
    const { asked } = this.#setup.data;
    const data = this.#setup.data.copyRunData();
    const resume = resumePoint(data, this.settings, this.config);
    return new Promise((resolve, reject) => {
      this.#request = { launch, data, caller: { resolve, reject } };
      const wantsOutput = (launch.output ?? data.outputSchema) !== undefined;
      this.actor.send({ type: 'run', owed: owedBy(data.messages), wantsOutput, resume });
      if (asked.stop) this.interrupt('stop');
      if (asked.abort) this.interrupt('abort');
    });
  }

  interrupt(type: 'abort' | 'stop'): void {
    this.actor.send({ type });
  }

  /** Lets go of the open run, and leaves its calls open. */
  release(): void {
    this.actor.send({ type: 'release' });
  }

  /** Tells the agent chart what the log says. It listens only while no run is open here. */
  restore(openRun: OpenRun, waking: readonly string[]): void {
    const queued = this.#setup.view.inbox.all;
    const idsIn = (queue: string): string[] => queued.filter((input) => input.queue === queue).map(({ id }) => id);
    const queues = { steering: idsIn('steering'), followUp: idsIn('followUp'), waking };
    this.actor.send({ type: 'restored', openRun, queues });
  }

  async waitForIdle(): Promise<RunResult<unknown> | undefined> {
    while (this.#host && (!this.isSuspended || this.run?.vetting.none()))
      await new Promise<void>((resolve) => this.#idlers.push(resolve));
    if (this.run) return resultOf(this.run.data, { reason: 'suspended' });
    const { latestRun, waitsForPerson } = this.#setup.data;
    if (!latestRun || (!latestRun.ending && !waitsForPerson)) return undefined;
    const isAsLogged = this.latest?.runId === latestRun.runId && this.latest.result.reason === latestRun.ending?.reason;
    return isAsLogged ? this.latest?.result : (await settledFrom(latestRun)).result;
  }

  /** For checking an edit or a result: the run that is open here, or else a copy of the log's, which nothing drives. */
  runToVetOn(): Run {
    if (this.run && this.ownsRun && this.run.data.runId === this.#setup.data.run?.runId) return this.run;
    return undrivenRun(
      { settings: this.settings, config: this.config, clock: this.clock },
      this.#setup.data.copyRunData(),
    );
  }

  /** Has `waitForIdle` look again. */
  wakeIdlers(): void {
    for (const wake of this.#idlers.splice(0)) wake();
  }

  #perform(effect: Effect, actor: AnyActorRef): void {
    if (effect.type === 'begin') this.#openRun(actor);
    const host = this.#host;
    if (!host) return;
    const gates = this.#gates;
    if (gates.length === 0) host.perform(effect, actor);
    else passThrough(gates, effect, actor, host);
    if (effect.type === 'begin') this.#unwatchSignal = this.launch?.watchSignal();
  }

  #openRun(actor: AnyActorRef): void {
    // Input that arrived as the last run ended starts this one before the chart is ever seen idle.
    this.#closeRun();
    const request = this.#request;
    this.#request = undefined;
    this.#caller = request?.caller;
    this.launch = request?.launch;
    this.hasReportedEnd = false;
    const data = request?.data ?? this.#setup.data.copyNewRunData();
    const environment = this.#environmentFor(() => run);
    const run: Run = new Run(environment, data, request?.launch);
    this.#host = new RunHost(run, () => this.#suspend(run));
    actor.subscribe(() => this.#followCharts());
  }

  #environmentFor(run: () => Run): RunEnvironment {
    const { settings, view, data, driver, onApply } = this.#setup;
    const { commit } = driver;
    const parkedBefore = new Set(data.parked);
    // What the run's own abort parks came after its prompt, and is for the next run.
    const parked = (): QueuedInput[] => data.parked.filter((input) => !run().cancelled || parkedBefore.has(input));
    const environment: RunEnvironment = {
      settings,
      probes: this.probes,
      clock: { now: this.now, after: (ms, ring) => this.clock.after(ms, ring) },
      stamper: this,
      config: () => this.config,
      queues: {
        peek: () => {
          const { steering, followUp } = this.actor.getSnapshot().context;
          return { steering: ticketsIn(steering), followUp: ticketsIn(followUp) };
        },
        claim: (id) => view.inbox.claim(id),
        claimParked: () => parked().filter(({ id }) => view.inbox.claimNow(id)),
      },
      sink: (event) => {
        // A run that was let go of may still apply a write that was under way.
        if (this.#host?.run.env !== environment) return undefined;
        if (event.type === 'agent_end') this.hasReportedEnd = true;
        return view.show(event);
      },
      commit: commit && ((records) => commit(records, run())),
      onApply,
      nest: (toolCallId, child) => void view.nesters.call(settings.report, { child, toolCallId }),
    };
    return environment;
  }

  #suspend(run: Run): void {
    this.#caller?.resolve(resultOf(run.data, { reason: 'suspended' }));
    this.#caller = undefined;
    this.wakeIdlers();
  }

  #closeRun(): void {
    const host = this.#host;
    const caller = this.#caller;
    const result = host?.run.result;
    if (!host || !result) return;
    const { run } = host;
    this.#host = undefined;
    this.#caller = undefined;
    this.launch = undefined;
    host.dispose();
    this.#unwatchSignal?.();
    this.#setup.view.inbox.releaseClaims();
    if (!run.refusal) this.latest = { runId: run.data.runId, result };
    this.#setup.onRunClosed?.(run);

    if (run.refusal) caller?.reject(run.refusal);
    else if (result.reason !== 'error') caller?.resolve(result);
    else if (caller) caller.reject(new RunError(result, run.cause));
    else this.settings.report(new RunError(result, run.cause));
  }

  #runSnapshot(): AnyMachineSnapshot | undefined {
    return this.actor.getSnapshot().children.run?.getSnapshot();
  }

  #followCharts(): void {
    const run = this.#runSnapshot();
    if (run && run.status !== 'active') return;
    if (!run) {
      this.#closeRun();
      this.wakeIdlers();
    }
    const status = statusOf(run?.value ?? this.actor.getSnapshot().value);
    if (status === this.#chartStatus) return;
    this.#chartStatus = status;
    this.#setup.view.changed();
  }
}

function passThrough([gate, ...others]: readonly Gate[], effect: Effect, actor: AnyActorRef, host: RunHost): void {
  if (gate) gate(effect, actor, (answered) => passThrough(others, effect, answered, host));
  else host.perform(effect, actor);
}
