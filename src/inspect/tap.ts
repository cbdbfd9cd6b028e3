// Listens to one agent and writes what it does to a log, starting with how it finds it.

import type { AnyActorRef, AnyStateMachine } from 'xstate';
import type { AgentHandle } from '../kernel/handle/handle.ts';
import type { LocalRunner } from '../kernel/handle/local-runner.ts';
import { partsOf } from '../kernel/handle/parts.ts';
import type { AgentEvent } from '../kernel/records/events.ts';
import type { Probe } from '../kernel/run/probe.ts';
import { toolsBelow } from '../kernel/tools/tool.ts';
import { branchesOf } from './branches.ts';
import { Content } from './content.ts';
import { Brake } from './debugger/brake.ts';
import type { Debugger } from './debugger/index.ts';
import { InferredCharts } from './inferred.ts';
import type { Log } from './log.ts';
import { Narrator, type Audience } from './narrator.ts';
import { Queues } from './queues.ts';
import { Requests } from './requests.ts';
import { secretsIn } from './secrets.ts';
import { followSteps, type ChartFact } from './steps.ts';
import type { Fact } from './trace.ts';
import { Waits } from './waits.ts';

export interface Identity {
  id: number;
  name: string;
  /** For a handle whose options are in another process. */
  workflow?: AnyStateMachine | undefined;
  /** For a nested agent: the agent and the call that started it. */
  parent?: Tap;
  call?: string;
}

/** What the taps of one recording share. It holds no agent, so one that is watched can still be collected. */
export interface Recording {
  readonly log: Log;
  readonly showsContent: boolean;
  readonly stopped: boolean;
  readonly debugger: Debugger | undefined;
  nest(child: AgentHandle, parent: Tap, call: string, name: string): void;
}

/** Made out here, so that the log can keep it without keeping the agent. */
const writerFor =
  (log: Log, id: number) =>
  (fact: Fact): void =>
    log.add(id, fact);

export class Tap {
  readonly identity: Identity;
  readonly #agent: AgentHandle;
  /** The charts in this process, if there are any. */
  readonly #local: LocalRunner | undefined;
  readonly #recording: Recording;
  readonly #content: Content;
  readonly #narrator: Narrator;
  readonly #requests: Requests;
  readonly #queues: Queues;
  readonly #waits: Waits;
  readonly #inferred: InferredCharts;
  readonly #brake: Brake | undefined;
  readonly #detach: (() => void)[] = [];
  #stopped = false;
  /** Where the open run is driven. */
  #run: 'here' | 'elsewhere' | undefined;
  #unfollow: (() => void) | undefined;
  #described: unknown[] = [];
  #rootContext: unknown;
  #hasBranched = false;

  /** `crashed` is the tap of the agent that this one takes over from. */
  constructor(agent: AgentHandle, identity: Identity, recording: Recording, crashed?: Tap) {
    const { log, debugger: control } = recording;
    const local = partsOf(agent)?.runner.local;
    const write = writerFor(log, identity.id);
    const content = new Content(recording.showsContent, () => this.#secrets());
    this.identity = identity;
    this.#agent = agent;
    this.#local = local;
    this.#recording = recording;
    this.#content = content;
    this.#waits = new Waits(log, write);
    this.#requests = crashed ? crashed.#requests : new Requests(log, content, write);
    this.#queues = crashed ? crashed.#queues : new Queues(content, write);
    const audience: Audience = {
      add: this.#add,
      number: (message) => this.#requests.number(message),
      queueOf: (id) => this.#queues.queueOf(id),
    };
    const machine = local?.settings.workflow?.machine ?? identity.workflow;
    this.#narrator = crashed ? crashed.#narrator : new Narrator(content, audience, machine);
    if (control && local) {
      this.#brake = new Brake(local, control, write, identity.parent && identity.parent.#brake);
      control.add(identity.id, this.#brake);
    }

    this.#onChange(true);
    this.#inferred = new InferredCharts(this.#add, local !== undefined);
    this.#addOpenWork();
    this.#attach();
    this.#addBranches();
  }

  get stopped(): boolean {
    return this.#stopped || this.#recording.stopped || this.identity.parent?.stopped === true;
  }

  stop(): void {
    const wasRecorded = !this.#stopped && !this.#recording.stopped;
    this.#letGo();
    // Without this, the page would go on showing the agent in the state that it was last seen in.
    if (wasRecorded) this.#add({ type: 'unwatched' });
  }

  /** Goes on with the agent that a crashed one was reopened as, under the same number. */
  handOverTo(agent: AgentHandle): Tap {
    this.#letGo();
    this.#add({ type: 'crash' });
    return new Tap(agent, this.identity, this.#recording, this);
  }

  note(text: string, step?: number): void {
    this.#add({ type: 'note', text, step });
  }

  readonly #add = (fact: Fact): void => {
    this.#recording.log.add(this.identity.id, fact);
    this.#brake?.hear(fact);
  };

  #letGo(): void {
    this.#stopped = true;
    this.#waits.endAll();
    this.#brake?.detach();
    this.#unfollow?.();
    for (const detach of this.#detach.splice(0)) detach();
  }

  #attach(): void {
    const agent = this.#agent;
    const addEvent = this.#guarded((event: AgentEvent) => this.#addEvent(event));
    if (this.#local) this.#attachToCharts(this.#local);
    this.#detach.push(
      // Nearly all events are deltas. On a path of their own, they do not make the engine optimise all the rest.
      agent.subscribe((event) => {
        if (event.type !== 'message_update') addEvent(event);
        else if (!this.stopped) this.#addDelta(event.delta.type, event.delta.index, event.delta.text);
      }),
      agent.onNested(this.#guarded((child, call) => this.#recording.nest(child, this, call, this.#nameOf(call)))),
    );
  }

  #attachToCharts({ probes, actor }: LocalRunner): void {
    const probe: Probe = {
      request: this.#guarded((model, request) => this.#requests.add(model, request)),
      wait: (name, call) => this.#waits.begin(name, call),
    };
    probes.add(probe);
    const follow = (root: AnyActorRef, onRootEvent: (context: unknown) => void): (() => void) =>
      followSteps(root, {
        report: (fact) => this.#addChartFact(fact),
        onRootEvent,
        guard: (observer) => this.#guarded(observer),
      });
    this.#detach.push(
      () => probes.delete(probe),
      follow(actor, (context) => this.#onRootEvent(context)),
    );
    const ownership = partsOf(this.#agent)?.runner.ownership;
    if (ownership) this.#detach.push(follow(ownership, () => {}));
  }

  // The recording does not hold its taps, so each lets go of its agent at the first event after the end.
  #guarded<A, B>(listener: (a: A, b: B) => void): (a?: A, b?: B) => void {
    return (a, b) => {
      try {
        if (this.stopped) this.stop();
        else listener(a as A, b as B);
      } catch (error) {
        this.stop();
        console.error('loopchart: an agent is no longer recorded, because recording it failed.', error);
      }
    };
  }

  #secrets(): string[] {
    // Such as `context` and `deps`.
    return Object.values(this.#local?.settings.options ?? {}).flatMap((option) => secretsIn(option));
  }

  #nameOf(call: string): string {
    return this.#narrator.calls.find(({ id }) => id === call)?.name ?? 'nested agent';
  }

  #describe(again = false): void {
    const { model, systemPrompt = '', tools } = this.#agent.state;
    const described = [model, systemPrompt, tools];
    if (!again && described.every((part, index) => part === this.#described[index])) return;
    this.#described = described;
    const { name, call, parent } = this.identity;
    this.#add({
      type: 'agent',
      name,
      model: model?.id ?? '',
      systemPrompt: this.#content.text(systemPrompt),
      tools: tools && tools.flatMap((tool) => [tool, ...toolsBelow(tool)]).map((tool) => tool.name),
      parent: parent?.identity.id,
      call,
    });
  }

  // During a run here the events say it all. `onChange` would fire for each delta.
  #setRun(isOpen: boolean): void {
    const place = this.#local?.run ? 'here' : 'elsewhere';
    this.#run = isOpen ? place : undefined;
    this.#unfollow?.();
    this.#unfollow = this.#run === 'here' ? undefined : this.#agent.onChange(this.#guarded(() => this.#onChange()));
  }

  #onChange(isFirst = false): void {
    const { state } = this.#agent;
    this.#describe();
    this.#queues.update(state.queued);
    // The state changes before its event is heard, and the event says more. So a run's own changes are left to that.
    if (this.#run && state.runStart !== undefined) return;
    const firstId = this.#narrator.history[0]?.id;
    const isKept = typeof firstId === 'string' && partsOf(this.#agent)?.log.data.tree.find(firstId) !== undefined;
    const hasLost = this.#narrator.tellHistory(state.messages, isKept);
    if (hasLost) this.#addBranches();
    // A step has an event too. A reset has none.
    if (state.workflow && (isFirst || state.messages.length === 0)) this.#narrator.tellWorkflow(state.workflow);
  }

  #addBranches(): void {
    const tree = partsOf(this.#agent)?.log.data.tree;
    const branches = tree ? branchesOf(tree, this.#content) : [];
    if (branches.length > 1 || this.#hasBranched) this.#add({ type: 'branches', branches });
    this.#hasBranched = branches.some(({ current }) => !current);
  }

  #addOpenWork(): void {
    const { isStreaming, streamingMessage, pendingToolCalls, pendingApprovals, pendingResults } = this.#agent.state;
    this.#setRun(isStreaming);
    if (isStreaming) this.#add({ type: 'run_start', earlier: true });
    if (this.#run === 'elsewhere') this.#inferred.begin();
    if (streamingMessage) {
      this.#tell({ type: 'message_start', message: streamingMessage });
      for (const [index, { type, text }] of this.#content.blocks(streamingMessage).entries())
        if (type === 'text' || type === 'thinking') this.#addDelta(type, index, text);
    }
    const pending = new Set(pendingToolCalls);
    for (const { id: toolCallId, name: toolName, arguments: args } of this.#narrator.calls)
      if (pending.has(toolCallId)) this.#tell({ type: 'tool_execution_start', toolCallId, toolName, args });
    for (const request of pendingApprovals) this.#tell({ type: 'approval_request', ...request });
    for (const request of pendingResults) this.#tell({ type: 'result_request', ...request });
  }

  #onRootEvent(context: unknown): void {
    if (context === this.#rootContext) return;
    this.#rootContext = context;
    this.#queues.update(this.#agent.state.queued);
  }

  #addChartFact(fact: ChartFact): void {
    if (fact.type === 'actor' && fact.chart === 'tool') fact.call = this.#narrator.calls[Number(fact.actor)]?.id;
    this.#add(fact);
  }

  #addDelta(kind: string, index: number, text: string): void {
    if (this.#content.shown) this.#recording.log.addDelta(this.identity.id, kind, index, text);
  }

  #addEvent(event: AgentEvent): void {
    if (event.type === 'agent_start') {
      // Said again, since the log may have forgotten an agent that was idle for long.
      this.#describe(true);
      if (!this.#run) this.#narrator.tellStart(this.#local?.run?.data);
      this.#setRun(true);
    } else if (event.type === 'agent_end') this.#waits.endAll();
    this.#tell(event);
    if (event.type !== 'agent_end') return;
    this.#setRun(false);
    if (this.#hasBranched) this.#addBranches();
  }

  #tell(event: AgentEvent): void {
    const ticketId = event.type === 'message_end' && event.ticketId;
    if (this.#run === 'elsewhere') this.#inferred.hear(event, ticketId ? this.#queues.queueOf(ticketId) : undefined);
    this.#narrator.tell(event);
  }
}
