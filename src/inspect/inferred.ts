// The charts' steps for a run that no chart in this process drives: one in a stored log, or in another process. Its
// events say which states it reached, and the charts themselves say how one gets from each to the next.

import type { AnyStateMachine } from 'xstate';
import { agentMachine } from '../../machines/agent.ts';
import { runMachine } from '../../machines/run.ts';
import { toolMachine } from '../../machines/tool.ts';
import { isUnfinished } from '../kernel/messages/messages.ts';
import type { AgentEvent } from '../kernel/records/events.ts';
import { isWithin, parentOf, type Graph, type Transition } from './chart.ts';
import { decisionsOf } from './graph.ts';
import type { Fact } from './trace.ts';

const graphs = new WeakMap<AnyStateMachine, Graph>();

/** One actor, which is led from state to state by the shortest way. */
class Walker {
  state: string;
  readonly #id: string;
  readonly #graph: Graph;
  readonly #add: (fact: Fact) => void;

  constructor(machine: AnyStateMachine, id: string, add: (fact: Fact) => void, call?: string) {
    this.#graph = graphs.get(machine) ?? decisionsOf(machine);
    graphs.set(machine, this.#graph);
    this.#id = id;
    this.#add = add;
    this.state = this.#innermost('');
    add({ type: 'actor', actor: id, chart: machine.id, state: this.state, call });
  }

  get isDone(): boolean {
    return this.#isFinal(this.state);
  }

  isIn(...paths: string[]): boolean {
    return paths.some((path) => isWithin(this.state, path));
  }

  goTo(...stops: string[]): void {
    for (const stop of stops) for (const transition of this.#wayTo(stop)) this.#take(transition);
  }

  #isFinal(state: string): boolean {
    return this.#graph.states.some(({ path, kind }) => path === state && kind === 'final');
  }

  #innermost(outer: string): string {
    const first = this.#graph.states.find(({ path, initial }) => initial && parentOf(path) === outer);
    return first ? this.#innermost(first.path) : outer;
  }

  #wayTo(stop: string): Transition[] {
    const ways = new Map([[this.state, [] as Transition[]]]);
    for (const [state, way] of ways) {
      if (isWithin(state, stop)) return way;
      for (const transition of this.#graph.transitions) {
        const { from, to } = transition;
        // An exit from any state, such as an abort, is never a step on the way to somewhere else.
        const applies = from === '' ? to === stop : isWithin(state, from);
        if (to === undefined || !applies || this.#isFinal(state) || ways.has(this.#innermost(to))) continue;
        ways.set(this.#innermost(to), [...way, transition]);
      }
    }
    return [];
  }

  #take(transition: Transition): void {
    const { from, to = from } = transition;
    const parallel = this.#graph.transitions.filter((other) => other.from === from && other.to === to);
    const likely = parallel.filter(({ event }) => event !== 'abort');
    const choices = from === '' || likely.length === 0 ? parallel : likely;
    const { event, guard } = choices[0] ?? transition;
    this.state = this.#innermost(to);
    const final = this.isDone || undefined;
    // Where several transitions lead there, nothing says which guard held.
    this.#add({
      type: 'step',
      actor: this.#id,
      from,
      to: this.state,
      event,
      guard: choices.length === 1 ? guard : undefined,
      final,
    });
  }
}

export class InferredCharts {
  readonly #add: (fact: Fact) => void;
  readonly #agent: Walker | undefined;
  #run: Walker | undefined;
  readonly #tools = new Map<string, Walker>();
  /** The calls that have no result yet, and those among them that wait for `respond()`. */
  readonly #open = new Set<string>();
  readonly #outside = new Set<string>();

  /** `hasAgentChart` if the real one is being recorded. */
  constructor(add: (fact: Fact) => void, hasAgentChart: boolean) {
    this.#add = add;
    this.#agent = hasAgentChart ? undefined : new Walker(agentMachine, 'agent', add);
  }

  /** The run is being aborted. */
  abort(): void {
    this.#run?.goTo('aborting');
  }

  #start(call: string): void {
    this.#goTo('tool-batch');
    this.#tool(call).goTo('ready', 'executing');
  }

  /** `queue` is the one that the event's message came from. */
  hear(event: AgentEvent, queue?: string): void {
    switch (event.type) {
      case 'agent_start':
        return this.begin();
      case 'compaction_start':
        return this.#goTo('compacting');
      case 'message_start':
        if (event.message.role !== 'assistant') return;
        return this.#goTo(...(this.#run?.isIn('starting', 'turn-end') ? ['steering-drain'] : []), 'streaming');
      case 'retry':
        return this.#goTo('retrying');
      case 'message_end':
        return this.#hearMessage(event, queue);
      case 'tool_execution_start':
        if (this.#open.has(event.toolCallId)) return;
        this.#open.add(event.toolCallId);
        this.#goTo('tool-preflight');
        return this.#tool(event.toolCallId).goTo('checking');
      case 'tool_run_start':
        return this.#start(event.toolCallId);
      case 'approval_request':
        if (!event.fromTool) this.#goTo('awaiting-approval');
        return this.#tool(event.toolCallId).goTo(event.fromTool ? 'blocked' : 'awaiting-approval');
      case 'approval_end': {
        const tool = this.#tool(event.toolCallId);
        return tool.goTo(tool.isIn('blocked') ? 'executing' : event.approved ? 'ready' : 'refusing');
      }
      case 'result_request':
        this.#tool(event.toolCallId).goTo('awaiting-result');
        this.#outside.add(event.toolCallId);
        return this.#followCalls();
      case 'result_end':
        this.#outside.delete(event.toolCallId);
        this.#goTo('tool-batch');
        return this.#tool(event.toolCallId).goTo(event.how === 'responded' ? 'receiving' : 'refusing');
      case 'tool_execution_end':
        this.#tool(event.toolCallId).goTo('done');
        this.#open.delete(event.toolCallId);
        this.#outside.delete(event.toolCallId);
        return this.#followCalls();
      case 'turn_end':
        this.#tools.clear();
        return this.#run?.isIn('replied', 'tool-results') ? this.#goTo('turn-end') : undefined;
      case 'agent_end':
        return this.#end(event.reason);
      default:
    }
  }

  /** A run that is resumed goes on where it was. */
  begin(): void {
    if (this.#run && !this.#run.isDone) return;
    for (const calls of [this.#tools, this.#open, this.#outside]) calls.clear();
    this.#agent?.goTo('running');
    this.#run = new Walker(runMachine, 'run', this.#add);
  }

  /** The run waits for `respond()` once no call needs anything else. */
  #followCalls(): void {
    if (this.#outside.size > 0 && this.#outside.size === this.#open.size) this.#goTo('awaiting-result');
  }

  #hearMessage({ message }: Extract<AgentEvent, { type: 'message_end' }>, queue: string | undefined): void {
    if (queue) this.#goTo('steering-drain', ...(queue === 'followUp' ? ['follow-up-check'] : []), 'admitting');
    else if (message.role === 'toolResult') this.#goTo('tool-results');
    else if (message.role === 'assistant' && !isUnfinished(message)) this.#goTo('replied');
  }

  #end(reason: string): void {
    if (reason === 'aborted') this.abort();
    if (reason === 'completed' || reason === 'terminated') this.#goTo('follow-up-check');
    else if (reason === 'limit' && this.#run?.isIn('turn-end')) this.#goTo('steering-drain');
    this.#run?.goTo(reason === 'suspended' ? 'released' : 'done');
    this.#agent?.goTo(reason === 'suspended' ? 'interrupted' : 'idle');
  }

  /** What an aborted run still reports as it closes moves it nowhere. */
  #goTo(...stops: string[]): void {
    if (!this.#run?.isIn('aborting')) this.#run?.goTo(...stops);
  }

  #tool(call: string): Walker {
    const tool = this.#tools.get(call) ?? new Walker(toolMachine, String(this.#tools.size), this.#add, call);
    this.#tools.set(call, tool);
    return tool;
  }
}
