// Makes a path's steps on a real Agent. Its effects are held back and let through one at a time, so each step lands at
// the very moment that the search meant, and no timer is ever set.

import { setImmediate as nextTask } from 'node:timers/promises';
import type { AnyActorRef, AnyEventObject } from 'xstate';
import type { Effect } from '../../../machines/effects.ts';
import type { Queue } from '../../../machines/run-context.ts';
import { ticketsIn } from '../../../machines/tickets.ts';
import type { Agent } from '../../kernel/handle/agent.ts';
import { isRunRecord } from '../../kernel/handle/log-records.ts';
import { copy } from '../../kernel/json.ts';
import { NO_USAGE } from '../../kernel/messages/messages.ts';
import { Pending } from '../../kernel/run/pending.ts';
import type { AgentRecord } from '../../kernel/records/records.ts';
import type { RunResult } from '../../kernel/records/result.ts';
import type { RunData } from '../../kernel/records/run-data.ts';
import type { Run } from '../../kernel/run/run.ts';
import { awaitable, GatedAgent, type Gate } from './gated-agent.ts';
import { callHook } from '../watch/hooks.ts';
import type { Past, Present } from '../properties.ts';
import type { Reads } from '../watch/reads.ts';
import { inputFactOf, NO_BATCH, NO_INPUT, watchBatch, watchInput, type Fact, type Finding } from '../watch/rules.ts';
import { withStandIns, type HookName, type Stage } from '../subject/stand-ins.ts';
import { INPUT_TEXT, type Cue, type PathStep } from '../subject/steps.ts';
import type { CheckedOptions, Subject } from '../subject/subject.ts';
import { timerIn, withTimer, type Timer } from '../control/timers.ts';
import { callsIn, queuedIn } from '../watch/view.ts';

const isActive = (actor: AnyActorRef): boolean => (actor.getSnapshot() as { status: string }).status === 'active';

export interface ReplayListener {
  /** Called with each Agent before it starts. A crash makes a new one. */
  agent?(agent: Agent): void;
  step?(step: PathStep, data: RunData | undefined): void;
  fact?(fact: Fact, data: RunData | undefined): void;
}

export class Replay implements Stage, Gate {
  readonly findings = new Set<Finding>();
  /** What the hooks have looked at. */
  reads: Reads = new Set();
  /** How many pieces of work the loop has done. */
  works = 0;
  #agent: GatedAgent;
  readonly #subject: Subject;
  readonly #options: CheckedOptions;
  readonly #listener: ReplayListener;
  readonly #hooks = new Pending();
  readonly #tickets = new Map<string, Queue>();
  #jobs: (() => void)[] = [];
  #windDown: (() => void) | undefined;
  #outbox: (() => void)[] = [];
  #cues: { type: Cue['type']; call?: number; owner?: AnyActorRef; give(cue: Cue): void }[] = [];
  #timers: readonly Timer<AnyActorRef>[] = [];
  #owners: AnyActorRef[] = [];
  #interrupted: RunData | undefined;
  #isLive = false;
  #serial = 0;
  #input = NO_INPUT;
  #batch = NO_BATCH;

  constructor(subject: Subject, options: CheckedOptions, listener: ReplayListener) {
    [this.#subject, this.#options, this.#listener] = [subject, options, listener];
    this.#agent = this.#newAgent();
  }

  get agent(): Agent {
    return this.#agent.agent;
  }

  get result(): RunResult<unknown> | undefined {
    return this.#agent.result;
  }

  get isRunning(): boolean {
    return this.agent.actor.getSnapshot().children.run !== undefined;
  }

  /** A run is open, and waits for nothing. */
  get isStuck(): boolean {
    const awaited = this.#jobs.length + this.#outbox.length + this.#cues.length + (this.#windDown ? 1 : 0);
    const waitsForPerson = !this.#agent.run?.cancelled && this.agent.state.pendingApprovals.length > 0;
    return this.isRunning && awaited === 0 && !waitsForPerson && this.#timers.every(({ paused }) => paused);
  }

  get turn(): number {
    return this.#data?.turns ?? 0;
  }

  get view(): Present & Past {
    const { status, messages } = this.agent.state;
    const data = this.#data;
    const names = (kind: string): string[] =>
      [...this.findings].flatMap((found) => (found.startsWith(kind) ? found.slice(kind.length) : [])).toSorted();
    const past = {
      turn: this.turn,
      usage: data?.usage ?? NO_USAGE,
      ran: names('ran:'),
      succeeded: names('succeeded:'),
    };
    return { status, ...callsIn(data, this.#batch), queued: queuedIn(this.#input), ...past, messages };
  }

  get #data(): RunData | undefined {
    return this.#agent.run?.data ?? this.#interrupted;
  }

  /** False if the agent is not where the step could be made, as happens with other options than the path's. */
  async take(step: PathStep): Promise<boolean> {
    let make = this.#maker(step);
    // Other options may need more of the loop's steps to get to the same place.
    for (let more = 0; !make && step.type !== 'work' && step.type !== 'answer' && more < 1000; more++) {
      if (!(await this.take({ type: this.#outbox.length > 0 ? 'answer' : 'work' }))) break;
      make = this.#maker(step);
    }
    if (!make) return false;
    this.#listener.step?.(step, this.#data);
    make();
    await this.#settle();
    return true;
  }

  /** Lets the loop go on until it needs the outside world. */
  async runOn(): Promise<void> {
    for (let more = 0; more < 1000; more++)
      if (!(await this.take({ type: this.#outbox.length > 0 ? 'answer' : 'work' }))) return;
  }

  /** Leaves the agent as it is, with nothing that could still move it or keep the process alive. */
  freeze(): void {
    this.#agent.freeze();
    const { run } = this.#agent;
    if (run) run.closed = true;
    run?.cancel();
    this.#forgetEffects();
  }

  #maker(step: PathStep): (() => void) | undefined {
    const gated = this.#agent;
    const { agent } = gated;
    const when = (possible: unknown, make: () => void) => (possible ? make : undefined);
    switch (step.type) {
      case 'prompt':
        return () => gated.start({ prompt: this.#subject.prompt, output: this.#subject.output });
      case 'work':
        return when(this.#jobs[0] ?? (this.#cues.length === 0 && this.#windDown), () => {
          const job = this.#jobs.shift();
          (job ?? this.#windDown)?.();
          if (!job) this.#windDown = undefined;
          this.works++;
        });
      case 'answer':
        return when(this.#outbox[0], () => this.#outbox.splice(0).forEach((send) => send()));
      case 'reply':
      case 'tool':
      case 'reconcile': {
        const waiter = this.#cues.find(({ type, call }) => type === step.type && call === Reflect.get(step, 'call'));
        return when(waiter, () => {
          this.#cues = this.#cues.filter((other) => other !== waiter);
          waiter?.give(step);
        });
      }
      case 'decide': {
        const approvals = Object.values(gated.run?.data.approvals ?? {});
        const id = approvals.find(({ call, decision }) => call === step.call && !decision)?.request.approvalId;
        return when(id, () => void (step.approved ? agent.approve(id as string) : agent.deny(id as string)));
      }
      case 'timer': {
        const live = timerIn(this.#timers, step);
        return when(live && !live.paused, () => {
          this.#timers = this.#timers.filter((other) => other !== live);
          if (live && isActive(live.owner)) live.owner.send({ type: `${step.timer}.elapsed` });
        });
      }
      case 'queue':
        return () =>
          void (step.queue === 'steering' ? agent.steer(INPUT_TEXT.steering) : agent.followUp(INPUT_TEXT.followUp));
      case 'cancel': {
        const id = this.#input.tickets[step.ticket]?.id;
        return when(id, () => {
          this.note({ type: 'cancelled', id: id as string });
          void agent.unqueue(id as string);
        });
      }
      case 'stop':
      case 'abort':
        return when(this.isRunning, () => {
          this.note({ type: step.type as 'stop' | 'abort' });
          agent[step.type as 'stop' | 'abort']();
        });
      case 'failed':
        return when(this.isRunning, () => agent.actor.send({ type: 'failed' }));
      case 'release':
        return when(this.isRunning, () => {
          agent.actor.send({ type: 'release' });
          if (this.#interrupted) gated.restore('interrupted');
        });
      case 'crash':
        return when(gated.run, () => this.#crash(gated.run as Run));
      case 'resume':
        return when(this.#interrupted, () => gated.resume(this.#subject.output));
    }
  }

  #crash({ data }: Run): void {
    const dead = this.#agent;
    const isOpen = !this.#input.ended;
    this.freeze();
    if (isOpen) this.#interrupt(data);
    else this.note({ type: 'interrupted' });
    this.#agent = this.#newAgent(dead.records);
    if (isOpen) this.#agent.restore('elsewhere', 'interrupted');
    else this.#agent.restore('none');
  }

  // The data was built by applying the committed records, and by nothing else. So it is what a log would give.
  #interrupt(data: RunData): void {
    this.#interrupted = copy(data);
    this.#isLive = false;
    this.note({ type: 'interrupted' });
  }

  async #settle(): Promise<void> {
    for (let hooks: Promise<void> | undefined = Promise.resolve(); hooks; hooks = this.#hooks.none()) {
      await hooks;
      // A tool whose call was answered without it ends now, and so does a request that was given up.
      const isLate = ({ owner, type }: { owner?: AnyActorRef; type: string }): boolean =>
        owner ? !isActive(owner) : type === 'reply' && this.#agent.run?.cancelled === true;
      for (const { type, give } of this.#cues.filter(isLate))
        if (type !== 'reply') give({ type, call: 0, outcome: { is: 'fail' }, found: { outcome: 'unknown' } });
      this.#cues = this.#cues.filter((cue) => !isLate(cue));
      await nextTask();
    }
    const { status, context } = this.agent.actor.getSnapshot();
    if (status === 'error') this.note({ type: 'threw' });
    if (this.isRunning) return;
    this.#forgetEffects();
    if (this.#isLive) this.note({ type: 'idle', queued: ticketsIn([...context.steering, ...context.followUp]) });
  }

  #forgetEffects(): void {
    [this.#jobs, this.#outbox, this.#cues, this.#timers, this.#windDown] = [[], [], [], [], undefined];
  }

  #newAgent(records?: readonly AgentRecord[]): GatedAgent {
    const options = withStandIns(awaitable(this.#options, this.#hooks), this);
    const agent = new GatedAgent(options, this.#subject.chart, records);
    agent.gate = this;
    this.#listener.agent?.(agent.agent);
    return agent;
  }

  perform(effect: Effect, actor: AnyActorRef, pass: (actor: AnyActorRef) => void): void {
    const send = (event: AnyEventObject): void => void this.#outbox.push(() => isActive(actor) && actor.send(event));
    const job = (): void => pass(Object.create(actor, { send: { value: send } }) as AnyActorRef);
    switch (effect.type) {
      case 'timer':
        this.#timers = withTimer(this.#timers, effect, actor);
        return;
      case 'windDown':
        this.#windDown = job;
        return;
      case 'suspend':
        this.note({ type: 'suspended' });
        return job();
      case 'release':
        this.#interrupt(this.#data as RunData);
        return job();
      case 'cancel':
      case 'abandon':
        return job();
      case 'begin':
        // The Agent opens its run at this effect, so it cannot be held. Nothing that the user does can change its work.
        this.#forgetEffects();
        this.note({ type: 'opened', woken: this.#isLive });
        [this.#isLive, this.#interrupted] = [true, undefined];
        job();
        return void this.#jobs.push(() => {});
    }
    if ('call' in effect) this.#owners[effect.call] = actor;
    this.#jobs.push(job);
  }

  commit(record: AgentRecord): void {
    if (record.type !== 'queued' && record.type !== 'workflow_event' && !isRunRecord(record)) return;
    if (record.type === 'queued') this.#tickets.set(record.id, record.queue);
    this.note(record);
    const id = record.type === 'message' && record.ticketId;
    if (id) this.note({ type: 'delivered', id, queue: this.#tickets.get(id) as Queue });
  }

  cue<T extends Cue['type']>(type: T, call?: number): Promise<Extract<Cue, { type: T }>> {
    const owner = call === undefined ? undefined : this.#owners[call];
    return new Promise((give) => void this.#cues.push({ type, call, owner, give: give as () => void }));
  }

  positionOf(toolCallId: string): number {
    return this.#data?.calls.findIndex(({ toolCall }) => toolCall.id === toolCallId) ?? -1;
  }

  serial(): number {
    return ++this.#serial;
  }

  note(fact: Fact): void {
    const found: Finding[] = [];
    const inputFact = inputFactOf(fact);
    if (inputFact) this.#input = watchInput(this.#input, inputFact, found);
    this.#batch = watchBatch(this.#batch, fact, found, this.#agent.terms);
    for (const finding of found) this.findings.add(finding);
    this.#listener.fact?.(fact, this.#data);
  }

  lose(call: number): void {
    const { actor } = this.agent;
    this.#outbox.push(() => actor.send({ type: 'call.lost', call }));
  }

  hook(name: HookName, fields: object): Promise<unknown> {
    const answer = callHook(this.#options, name, fields, this.reads);
    this.#hooks.add(answer);
    return answer;
  }
}
