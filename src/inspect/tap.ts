// Listens to one agent and writes what it does to a log, starting with how it finds it.

import type { Agent } from '../kernel/handle/agent.ts';
import type { AgentEvent, ApprovalRequest } from '../kernel/records/events.ts';
import { sameJson } from '../kernel/json.ts';
import { addUsage, callsOf, NO_USAGE } from '../kernel/messages/messages.ts';
import type { AgentMessage, ToolCall, ToolResultMessage } from '../kernel/messages/messages.ts';
import type { Content } from './content.ts';
import type { Log } from './log.ts';
import { followSteps, type ChartFact } from './steps.ts';
import type { Fact } from './trace.ts';

export interface Identity {
  id: number;
  name: string;
  /** For a nested agent: the agent and the call that started it. */
  parent?: Tap;
  call?: string;
}

/** What the taps of one recording share. It holds no agent, so one that is watched can still be collected. */
export interface Recording {
  readonly log: Log;
  readonly content: Content;
  readonly stopped: boolean;
  nest(child: Agent, parent: Tap, call: string, name: string): void;
}

export class Tap {
  readonly identity: Identity;
  readonly #agent: Agent;
  readonly #recording: Recording;
  readonly #content: Content;
  readonly #detach: (() => void)[];
  #stopped = false;
  #running = false;
  #unfollow: (() => void) | undefined;
  #described = '';
  /** How much of the history is in the log, and the last of it. */
  #count = 0;
  #last: AgentMessage | undefined;
  /** The latest reply's calls. A tool actor's id is a position in it. */
  #calls: ToolCall[] = [];
  readonly #answered = new Set<string>();
  #queues: unknown;
  #queued = new Map<string, string>();
  /** The input that left its queue last, which is just before its message is reported. */
  #taken: { id: string; queue: string } | undefined;

  constructor(agent: Agent, identity: Identity, recording: Recording) {
    [this.#agent, this.identity, this.#recording, this.#content] = [agent, identity, recording, recording.content];
    this.#setRunning(agent.state.isStreaming);
    this.#describe();
    this.#addHistory();
    this.#addOpenWork();
    this.#addQueues();
    const addEvent = this.#guarded((event: AgentEvent) => this.#addEvent(event));
    this.#detach = [
      followSteps(agent.actor, {
        report: (fact) => this.#addChartFact(fact),
        onRootEvent: (context) => this.#onRootEvent(context),
        guard: (observer) => this.#guarded(observer),
      }),
      // Nearly all events are deltas. On a path of their own, they do not make the engine optimise all the rest.
      agent.subscribe((event) => {
        if (event.type !== 'message_update') addEvent(event);
        else if (!this.stopped) this.#addDelta(event.delta.type, event.delta.index, event.delta.text);
      }),
      () => this.#unfollow?.(),
      agent.onNested(this.#guarded((child, call) => recording.nest(child, this, call, this.#nameOf(call)))),
    ];
  }

  get stopped(): boolean {
    return this.#stopped || this.#recording.stopped || this.identity.parent?.stopped === true;
  }

  stop(): void {
    // Without this, the page would go on showing the agent in the state that it was last seen in.
    if (!this.#stopped && !this.#recording.stopped) this.#add({ type: 'unwatched' });
    this.#stopped = true;
    for (const detach of this.#detach.splice(0)) detach();
  }

  note(text: string): void {
    this.#add({ type: 'note', text });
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

  #add(fact: Fact): void {
    this.#recording.log.add(this.identity.id, fact);
  }

  #nameOf(call: string): string {
    return this.#calls.find(({ id }) => id === call)?.name ?? 'nested agent';
  }

  #describe(again = false): void {
    const { model, systemPrompt } = this.#agent.state;
    const { name, call } = this.identity;
    const parent = this.identity.parent?.identity.id;
    const described = `${model.id} ${systemPrompt}`;
    if (!again && described === this.#described) return;
    this.#described = described;
    this.#add({ type: 'agent', name, model: model.id, systemPrompt: this.#content.text(systemPrompt), parent, call });
  }

  // During a run the events say it all. `onChange` would fire for each delta, and `state.messages` copy the history.
  #setRunning(running: boolean): void {
    this.#running = running;
    this.#unfollow?.();
    this.#unfollow = running ? undefined : this.#agent.onChange(this.#guarded(() => this.#onChange()));
  }

  #onChange(): void {
    this.#describe();
    this.#addHistory();
  }

  #addHistory(): void {
    const { messages } = this.#agent.state;
    if (!sameJson(messages[this.#count - 1], this.#last)) {
      [this.#count, this.#last] = [0, undefined];
      this.#add({ type: 'reset' });
    }
    for (const message of messages.slice(this.#count)) this.#addMessage(message);
  }

  #addOpenWork(): void {
    const { streamingMessage, pendingToolCalls, pendingApprovals } = this.#agent.state;
    if (this.#running) this.#add({ type: 'run_start', earlier: true });
    if (streamingMessage) {
      this.#add({ type: 'reply_start', model: streamingMessage.model ?? '' });
      for (const [index, { type, text }] of this.#content.blocks(streamingMessage).entries())
        if (type === 'text' || type === 'thinking') this.#addDelta(type, index, text);
    }
    const pending = new Set(pendingToolCalls);
    for (const { id, name, arguments: args } of this.#calls)
      if (pending.has(id)) this.#add({ type: 'call_start', call: id, name, args: this.#content.json(args) });
    for (const request of pendingApprovals) this.#addRequest(request);
  }

  #onRootEvent(context: unknown): void {
    if (context === this.#queues) return;
    this.#queues = context;
    this.#addQueues();
  }

  #addQueues(): void {
    const before = this.#queued;
    const { queued } = this.#agent.state;
    this.#queued = new Map(queued.map(({ id, queue }) => [id, queue]));
    for (const [id, queue] of before) {
      if (this.#queued.has(id)) continue;
      this.#taken = { id, queue };
      this.#add({ type: 'unqueued', id });
    }
    for (const { id, queue, message } of queued)
      if (!before.has(id)) this.#add({ type: 'queued', id, queue, text: this.#content.joined(message) });
  }

  #addChartFact(fact: ChartFact): void {
    if (fact.type === 'actor' && fact.chart === 'tool') fact.call = this.#calls[Number(fact.actor)]?.id;
    this.#add(fact);
  }

  #addMessage(message: AgentMessage, queue?: string): void {
    this.#count++;
    this.#last = message;
    if (message.role === 'toolResult') return this.#addResult(message);
    const { role } = message;
    const blocks = this.#content.blocks(message);
    if (role !== 'assistant') return this.#add({ type: 'message', role, blocks, queue });
    this.#calls = callsOf(message);
    this.#answered.clear();
    const usage = addUsage(NO_USAGE, message.usage);
    this.#add({ type: 'message', role, blocks, stopReason: message.stopReason, usage });
  }

  // A result is reported as its call ends, and again as a message. A recording may begin between the two.
  #addResult(result: ToolResultMessage): void {
    if (this.#answered.has(result.toolCallId)) return;
    this.#answered.add(result.toolCallId);
    const text = this.#content.result(result);
    this.#add({ type: 'call_end', call: result.toolCallId, isError: Boolean(result.isError), text });
  }

  #addRequest({ approvalId: id, toolCallId: call, toolName: name, args }: ApprovalRequest): void {
    this.#add({ type: 'approval_request', id, call, name, args: this.#content.json(args) });
  }

  #addDelta(kind: string, index: number, text: string): void {
    if (this.#content.shown) this.#recording.log.addDelta(this.identity.id, kind, index, text);
  }

  #addEvent(event: AgentEvent): void {
    const content = this.#content;
    switch (event.type) {
      case 'agent_start':
        // Said again, since the log may have forgotten an agent that was idle for long.
        this.#describe(true);
        if (!this.#running) this.#add({ type: 'run_start' });
        return this.#setRunning(true);
      case 'message_start':
        if (event.message.role === 'assistant') this.#add({ type: 'reply_start', model: event.message.model ?? '' });
        return;
      case 'message_end': {
        const { message, ticketId = '' } = event;
        return this.#addMessage(message, this.#taken?.id === ticketId ? this.#taken.queue : this.#queued.get(ticketId));
      }
      case 'retry': {
        const { attempt, delayMs, error } = event;
        return this.#add({ type: 'retry', attempt, delayMs, error: content.failure(error) });
      }
      case 'tool_execution_start': {
        const { toolCallId: call, toolName: name, args } = event;
        return this.#add({ type: 'call_start', call, name, args: content.json(args) });
      }
      case 'tool_execution_update':
        return this.#add({ type: 'call_update', call: event.toolCallId, text: content.update(event.update) });
      case 'tool_execution_end':
        return this.#addResult(event.result);
      case 'approval_request':
        return this.#addRequest(event);
      case 'approval_end': {
        const { approvalId: id, approved, reason } = event;
        return this.#add({ type: 'approval_end', id, approved, reason: reason && content.text(reason) });
      }
      case 'agent_end': {
        const { reason, error, limit, usage } = event;
        this.#setRunning(false);
        return this.#add({ type: 'run_end', reason, detail: error ? content.failure(error) : limit, usage });
      }
      default:
    }
  }
}
