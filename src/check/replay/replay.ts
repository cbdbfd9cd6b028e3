// Makes a path's steps on a real Agent.

import { setImmediate as nextTask } from 'node:timers/promises';
import type { AnyActorRef } from 'xstate';
import type { Effect } from '../../../machines/effects.ts';
import { ticketsIn } from '../../../machines/tickets.ts';
import type { Agent } from '../../kernel/handle/agent.ts';
import { copy, freeze } from '../../kernel/json.ts';
import { NO_USAGE, toMessage, type ToolCall } from '../../kernel/messages/messages.ts';
import type { ApprovalRequest } from '../../kernel/records/events.ts';
import type { AgentRecord } from '../../kernel/records/records.ts';
import type { RunResult } from '../../kernel/records/result.ts';
import type { Run } from '../../kernel/run/run.ts';
import { abortableIn, interveneBy } from '../subject/interventions.ts';
import { askedCall, awaitsResult, type ApprovalData, type RunData } from '../../kernel/records/run-data.ts';
import { Pending } from '../../kernel/run/pending.ts';
import type { ToolContext } from '../../kernel/tools/tool.ts';
import { resolveWorkflow } from '../../kernel/workflow/machine-workflow.ts';
import type { ApplicationEvent, WorkflowView } from '../../kernel/workflow/types.ts';
import type { Workflow } from '../../kernel/workflow/workflow.ts';
import type { HookCall } from '../hooks/hooks.ts';
import type { StateView } from '../properties.ts';
import { withStandInModels, withStandIns, type Stage } from '../subject/stand-ins.ts';
import { INPUT_TEXT, isLoopStep, type Cue, type PathStep, type Summary } from '../subject/steps.ts';
import type { CheckedOptions, Subject } from '../subject/subject.ts';
import type { Fact } from '../watch/rules.ts';
import { queuedIn, runningIn, undecidedIn, type CallView } from '../watch/view.ts';
import { ChildRun } from './child-run.ts';
import { awaitable, GatedAgent, type Gate } from './gated-agent.ts';
import { HeldEffects } from './held-effects.ts';
import { Onlooker } from './onlooker.ts';
import type { Testimony } from './testimony.ts';

const MOST_LOOP_STEPS = 1000;

export interface ReplayListener {
  /** Called with each Agent before it starts. A crash makes a new one. */
  agent?: ((agent: Agent) => void) | undefined;
  step?(step: PathStep, data: RunData | undefined): void;
  /** `workflow` is as it was before the fact. */
  fact?(fact: Fact, data: RunData | undefined, workflow: WorkflowView | undefined): void;
  /** Gives the listener of the agent that a call runs. */
  child?(tool: string): ReplayListener;
}

export interface ReplaySetup {
  subject: Subject;
  options: CheckedOptions;
  listener: ReplayListener;
  /** The agents that this one starts add to it too. */
  testimony: Testimony;
  isNested?: boolean;
}

export class Replay implements Stage, Gate {
  readonly testimony: Testimony;
  readonly usesSamples: boolean;
  readonly seen: Onlooker;
  readonly effects: HeldEffects;
  /** How many pieces of work the loop has done. */
  works = 0;
  readonly #setup: ReplaySetup;
  readonly #workflow: Workflow | undefined;
  /** The user's code that is under way. */
  readonly #pending = new Pending();
  /** By position, for each call that runs an agent. */
  readonly #children = new Map<number, ChildRun<Replay>>();
  #gated: GatedAgent;
  #summary: Summary | undefined;
  #interrupted: RunData | undefined;
  /** Why the next run opens. */
  #opensBy: 'start' | 'prompt' | 'input' = 'start';
  #serial = 0;

  constructor(setup: ReplaySetup) {
    const { options, testimony, isNested = false } = setup;
    this.#setup = setup;
    this.testimony = testimony;
    this.usesSamples = testimony.usesSamples;
    this.#workflow = resolveWorkflow(options.workflow, options.migrateWorkflow);
    this.seen = new Onlooker({ testimony, isNested, workflow: this.#workflow, context: options.context });
    this.effects = new HeldEffects({
      opened: () => {
        this.note({ type: 'opened', woken: this.#opensBy === 'input' });
        this.#opensBy = 'input';
        this.#interrupted = undefined;
      },
      suspended: () => this.note({ type: 'suspended' }),
      released: () => this.#interrupt(this.#data as RunData),
    });
    this.#gated = this.#newAgent();
  }

  get agent(): Agent {
    return this.#gated.agent;
  }

  get result(): RunResult<unknown> | undefined {
    return this.#gated.result;
  }

  get isRunning(): boolean {
    return this.agent.actor.getSnapshot().children.run !== undefined;
  }

  get isInterrupted(): boolean {
    return this.#interrupted !== undefined;
  }

  /** A run is open, and waits for nothing. */
  get isStuck(): boolean {
    return this.isRunning && this.effects.isEmpty && this.undecided.length + this.unanswered.length === 0;
  }

  /** The requests that wait for a decision. */
  get undecided(): ApprovalData[] {
    return this.#gated.run?.halted === false ? undecidedIn(this.#data) : [];
  }

  /** The positions of the calls that wait for `respond`. */
  get unanswered(): number[] {
    const { run } = this.#gated;
    return run?.halted === false ? run.data.calls.flatMap((open, call) => (awaitsResult(open) ? call : [])) : [];
  }

  get abortable(): number[] {
    const { run } = this.#gated;
    return run?.halted === false ? abortableIn(run.data) : [];
  }

  /** The loop's own next step, if it has one. */
  get loopStep(): PathStep | undefined {
    if (this.effects.hasAnswers) return { type: 'answer' };
    return this.effects.hasWork ? { type: 'work' } : undefined;
  }

  get turn(): number {
    return this.#data?.turns ?? 0;
  }

  get view(): StateView {
    const { status, messages } = this.agent.state;
    const data = this.#data;
    const asked = undecidedIn(data).map(({ request }) => ({ name: request.toolName, arguments: copy(request.args) }));
    return {
      status,
      running: freeze(this.#running),
      pendingApprovals: freeze(asked),
      queued: queuedIn(this.seen.input),
      turn: this.turn,
      usage: data?.usage ?? NO_USAGE,
      messages,
      ...this.testimony.toolLists,
      workflow: this.seen.workflowView,
    };
  }

  get #running(): CallView[] {
    return runningIn(this.#data, this.seen.batch).flatMap(([call, { toolCall, executedArgs }]) => {
      const child = this.#children.get(call)?.replay;
      const own = { name: toolCall.name, arguments: copy(executedArgs ?? toolCall.arguments) };
      return [own, ...(child ? child.#running : [])];
    });
  }

  get #data(): RunData | undefined {
    return this.#gated.run?.data ?? this.#interrupted;
  }

  toolCallAt(call: number): ToolCall | undefined {
    const open = this.#data?.calls[call];
    return open && askedCall(open);
  }

  /** The agent that a running call starts, if it starts one. */
  childAt(call: number): ChildRun<Replay> | undefined {
    const isRunning = this.effects.waiters.some((waiter) => waiter.type === 'tool' && waiter.call === call);
    return isRunning ? this.#children.get(call) : undefined;
  }

  /** False if the agent is not where the step could be made, as happens with other options than the path's. */
  async take(step: PathStep): Promise<boolean> {
    if (step.type === 'child') return this.#takeInChild(step.call, step.step);
    let make = this.#maker(step);
    // Other options may need more of the loop's steps to get to the same place.
    for (let more = 0; !make && !isLoopStep(step) && this.loopStep && more < MOST_LOOP_STEPS; more++) {
      await this.take(this.loopStep);
      make = this.#maker(step);
    }
    if (!make) return false;
    this.#setup.listener.step?.(step, this.#data);
    make();
    await this.#settle();
    return true;
  }

  async #takeInChild(call: number, step: PathStep): Promise<boolean> {
    const child = this.childAt(call);
    if (!child || !(await child.take(step))) return false;
    const { outcome } = child;
    if (outcome) await this.take({ type: 'tool', call, outcome });
    return true;
  }

  /** Lets the loop go on until it needs the outside world. */
  async runOn(): Promise<void> {
    for (let more = 0; this.loopStep && more < MOST_LOOP_STEPS; more++) await this.take(this.loopStep);
  }

  /** Leaves the agent as it is, with nothing that could still move it or keep the process alive. */
  freeze(): void {
    this.#gated.freeze();
    this.effects.clear();
    for (const call of this.#children.keys()) this.#endChild(call);
  }

  #maker(step: Exclude<PathStep, { type: 'child' }>): (() => unknown) | undefined {
    const { agent, effects, isRunning } = this;
    const { prompt, output } = this.#setup.subject;
    const when = (isPossible: unknown, make: () => unknown) => (isPossible ? make : undefined);
    switch (step.type) {
      case 'prompt':
        return when(!isRunning && !this.#interrupted, () => {
          this.#opensBy = 'prompt';
          this.#gated.start({ prompt: step.text === undefined ? prompt : toMessage(step.text), output });
        });
      case 'work':
        return when(effects.hasWork, () => {
          this.#summary = step.summary;
          this.works++;
          effects.doWork();
        });
      case 'answer':
        return when(effects.hasAnswers, () => effects.sendAnswers());
      case 'tool':
        return effects.giverOf(step) ?? when(this.unanswered.includes(step.call), () => this.#intervene(step));
      case 'abortCall':
        return when(this.abortable.includes(step.call), () => this.#intervene(step));
      case 'reply':
      case 'reconcile':
        return effects.giverOf(step);
      case 'timer':
        return effects.ringerOf(step);
      case 'decide': {
        const request = undecidedIn(this.#gated.run?.data).find(({ call }) => call === step.call)?.request;
        return when(request, () => this.#decide(request as ApprovalRequest, step));
      }
      case 'send':
        // An event that the workflow throws on changes nothing.
        return when(this.#workflow, () => agent.send(step.event as ApplicationEvent).catch(() => {}));
      case 'queue':
        return () => agent[step.queue === 'steering' ? 'steer' : 'followUp'](step.text ?? INPUT_TEXT[step.queue]);
      case 'cancel': {
        const id = this.seen.input.tickets[step.ticket]?.id as string;
        return when(id, () => {
          this.note({ type: 'cancelled', id });
          return agent.unqueue(id);
        });
      }
      case 'stop':
      case 'abort': {
        const { type } = step;
        return when(isRunning, () => {
          this.note({ type });
          return agent[type]();
        });
      }
      case 'failed':
        return when(isRunning, () => agent.actor.send({ type: 'failed' }));
      case 'release':
        return when(isRunning, () => {
          agent.actor.send({ type: 'release' });
          if (this.#interrupted) this.#gated.restore('interrupted');
        });
      case 'crash':
        return when(this.#gated.run, () => this.#crash(this.#data as RunData));
      case 'resume':
        return when(this.#interrupted, () => this.#gated.resume(output));
    }
  }

  #decide(request: ApprovalRequest, step: PathStep & { type: 'decide' }): unknown {
    this.testimony.doubt ??= this.#setup.subject.approver.doubtOf(request, step);
    if (step.args) return this.#intervene(step);
    return step.approved ? this.agent.approve(request.approvalId) : this.agent.deny(request.approvalId);
  }

  /** The verbs would check a made-up result against its schema, and would wait for work that the gate holds. */
  #intervene(step: PathStep): void {
    this.#pending.add(interveneBy(this.#gated.run as Run, step, this.usesSamples));
  }

  #crash(data: RunData): void {
    const { records } = this.#gated;
    const isOpen = !this.seen.input.ended;
    this.freeze();
    if (isOpen) this.#interrupt(data);
    else this.note({ type: 'interrupted' });
    this.#gated = this.#newAgent(records);
    if (isOpen) this.#gated.restore('elsewhere', 'interrupted');
    else this.#gated.restore('none');
  }

  // The data was built by applying the committed records, and by nothing else. So it is what a log would give.
  #interrupt(data: RunData): void {
    this.#interrupted = copy(data);
    this.#opensBy = 'start';
    this.note({ type: 'interrupted' });
    for (const call of this.#children.keys()) this.#endChild(call);
  }

  #endChild(call: number): void {
    this.#children.get(call)?.replay?.freeze();
    this.#children.delete(call);
  }

  async #settle(): Promise<void> {
    for (let pending: Promise<void> | undefined = Promise.resolve(); pending; pending = this.#pending.none()) {
      await pending;
      this.effects.endLateWaiters(this.#gated.run?.cancelled === true);
      await nextTask();
    }
    const { status, context } = this.agent.actor.getSnapshot();
    if (status === 'error') this.note({ type: 'threw' });
    if (this.isRunning) return;
    this.effects.clear();
    const queued = [...ticketsIn(context.steering), ...ticketsIn(context.followUp)];
    if (this.#opensBy === 'input') this.note({ type: 'idle', queued });
  }

  #newAgent(records?: readonly AgentRecord[]): GatedAgent {
    const { subject, options, listener } = this.#setup;
    const workflow = this.#workflow && withStandInModels(this.#workflow, this);
    const gated = new GatedAgent(
      withStandIns(awaitable(options, this.#pending), this, workflow),
      subject.chart,
      records,
    );
    gated.gate = this;
    listener.agent?.(gated.agent);
    return gated;
  }

  perform(effect: Effect, actor: AnyActorRef, pass: (actor: AnyActorRef) => void): void {
    this.effects.hold(effect, actor, pass);
  }

  commit(record: AgentRecord): void {
    for (const fact of this.seen.factsOf(record, this.#data)) this.note(fact);
  }

  note(fact: Fact): void {
    const data = this.#data;
    const workflowBefore = this.seen.workflowView;
    this.seen.see(fact, data, this.#gated.terms);
    if (fact.type === 'tool_result') this.#endChild(fact.call);
    this.#setup.listener.fact?.(fact, data, workflowBefore);
  }

  cue<T extends Cue['type']>(type: T, call?: number): Promise<Extract<Cue, { type: T }>> {
    return this.effects.wait(type, call) as Promise<Extract<Cue, { type: T }>>;
  }

  positionOf(toolCallId: string): number {
    return this.#data?.calls.findIndex(({ toolCall }) => toolCall.id === toolCallId) ?? -1;
  }

  serial(): number {
    return ++this.#serial;
  }

  executing(call: number, args: unknown, context: ToolContext): void {
    const { subject: parent, options: own, listener, testimony } = this.#setup;
    const name = this.toolCallAt(call)?.name as string;
    const tool = own.tools?.find((one) => one.name === name);
    const start = (subject: Subject, options: CheckedOptions): Replay =>
      new Replay({ subject, options, listener: listener.child?.(name) ?? {}, testimony, isNested: true });
    const child = ChildRun.of(parent.children.get(name), tool, args, context, start);
    if (child) this.#children.set(call, child);
  }

  summary(): Summary | undefined {
    return this.#summary;
  }

  lose(call: number): void {
    this.effects.sendLater(this.agent.actor, { type: 'call.lost', call });
  }

  hook(call: HookCall): Promise<unknown> {
    const answer = this.testimony.ask(call, this.#setup.subject.trust);
    this.#pending.add(answer);
    return answer;
  }
}
