// All that a trace says of one agent.

import { addUsage, NO_USAGE, type Usage } from '../../kernel/messages/messages.ts';
import { ActorLogs } from './actor-logs.ts';
import type { ActorLog, ApprovalLog, At, CallLog, Item, ReplyLog, RunLog, Stay, Thread } from './logs.ts';
import { RequestLog } from './request-log.ts';

/** The endings by which a nested agent gives its parent an answer, or still may. */
const FINE_ENDINGS = new Set(['completed', 'terminated', 'stopped', 'suspended']);

const STOPS = new Set('actor step queued note wait pause crash workflow_step'.split(' '));

const isMessage = (item: Item): boolean => (item.type === 'reply' ? item.end : item)?.type === 'message';

/** A run that failed: the agent's own, or that of an agent nested in it. */
export interface Failure {
  at: number;
  agent: AgentLog;
}

export class AgentLog {
  readonly id: number;
  readonly at: number;
  readonly parent: AgentLog | undefined;
  /** Every entry on this agent's clock, its own among them. */
  readonly timeline: At[];
  readonly descriptions: At<'agent'>[] = [];
  readonly actors = new ActorLogs();
  readonly threads: Thread[] = [];
  readonly replies: ReplyLog[] = [];
  readonly requests = new RequestLog();
  readonly calls: CallLog[] = [];
  readonly queued: (At<'queued'> & { until: number })[] = [];
  readonly usage: { at: number; total: Usage }[] = [];
  readonly waits: Stay<'wait'>[] = [];
  readonly pauses: Stay<'pause'>[] = [];
  readonly compactions: Stay<'compaction_start'>[] = [];
  readonly failures: Failure[] = [];
  readonly endings: At<'run_end'>[] = [];
  readonly branches: At<'branches'>[] = [];
  workflow: At<'workflow'> | undefined;
  readonly workflowSteps: At<'workflow_step'>[] = [];
  /** The calls that the workflow refused. */
  readonly refusals: { at: number; call: CallLog }[] = [];
  /** Where the arrow keys stop. */
  readonly stops: At[] = [];
  readonly #calls = new Map<string, CallLog>();
  readonly #children = new Map<CallLog, AgentLog[]>();
  readonly #approvals = new Map<string, ApprovalLog>();
  readonly #waiting = new Map<string, { until: number }>();
  readonly #openWaits = new Map<string, Stay<'wait'>>();
  #usageBeforeRun: Usage | undefined;
  #unwatched: At | undefined;

  constructor(first: At, timeline: At[], parent?: AgentLog) {
    this.id = first.agent;
    this.at = first.at;
    this.timeline = timeline;
    this.parent = parent;
  }

  get name(): string {
    return this.descriptions[0]?.name ?? 'agent';
  }

  get storedAt(): number | undefined {
    const storedAt = this.descriptions[0]?.storedAt;
    return storedAt === undefined ? undefined : Date.parse(storedAt) || 0;
  }

  get isStored(): boolean {
    return this.storedAt !== undefined;
  }

  get root(): ActorLog | undefined {
    return this.actors.lasting.get('agent');
  }

  get runs(): RunLog[] {
    return this.actors.runs;
  }

  /** Where the recording of this agent ends, if it does. A nested agent's ends with its parent's. */
  get unwatched(): At | undefined {
    return this.parent?.unwatched ?? this.#unwatched;
  }

  /** A call whose reply is not in the trace is made up from what its own entries say. */
  call(id: string, name = 'tool', args = ''): CallLog {
    return this.#calls.get(id) ?? this.#newCall(id, name, args, this.#calls.size % 3, 3);
  }

  /** The agents that a call had started by the entry `at`. */
  childrenOf(call: CallLog, at: number): AgentLog[] {
    return this.#children.get(call)?.filter((child) => child.at <= at) ?? [];
  }

  addChild(call: CallLog, child: AgentLog): void {
    const children = this.#children.get(call) ?? [];
    children.push(child);
    this.#children.set(call, children);
  }

  add(entry: At): void {
    this.timeline.push(entry);
    if (STOPS.has(entry.type)) this.stops.push(entry);
    this.#addToCharts(entry);
    this.#addToConversation(entry);
    this.#addToCalls(entry);
    this.#addToStays(entry);
  }

  #addToCharts(entry: At): void {
    if (entry.type === 'agent') this.descriptions.push(entry);
    else if (entry.type === 'actor') this.#addActor(entry);
    else if (entry.type === 'step') this.#addStep(entry);
    else if (entry.type === 'crash') this.actors.crash(entry);
    else if (entry.type === 'workflow') this.workflow = entry;
    else if (entry.type === 'workflow_step') this.workflowSteps.push(entry);
    else if (entry.type === 'unwatched') this.#unwatched = entry;
  }

  #addToConversation(entry: At): void {
    switch (entry.type) {
      case 'run_start':
        this.#usageBeforeRun = entry.earlier ? undefined : this.#total();
        break;
      case 'run_end':
        this.#endRun(entry);
        break;
      case 'reply_start':
        this.#newReply(entry).start = entry;
        break;
      case 'part':
        this.requests.parts.set(entry.part, entry);
        break;
      case 'request':
        this.requests.all.push(entry);
        (this.#openReply() ?? this.#newReply(entry)).request = entry;
        break;
      case 'delta':
        this.#openReply()?.deltas.push(entry);
        break;
      case 'message':
        if (entry.part) this.requests.parts.set(entry.part, entry);
        if (entry.role === 'assistant') this.#endReply(entry);
        else this.#addItem(entry);
        break;
      case 'retry':
        (this.#openReply() ?? this.#newReply(entry)).end = entry;
        break;
      case 'queued': {
        const input = { ...entry, until: Infinity };
        this.#waiting.set(entry.id, input);
        this.queued.push(input);
        break;
      }
      case 'unqueued':
        Object.assign(this.#waiting.get(entry.id) ?? {}, { until: entry.at });
        break;
      case 'reset':
        this.#reset(entry);
        break;
      case 'branches':
        this.branches.push(entry);
        break;
      case 'crash':
        Object.assign(this.#openReply() ?? {}, { end: entry });
        this.#addItem(entry);
        break;
      case 'compaction_end':
      case 'note':
        this.#addItem(entry);
        break;
      default:
    }
  }

  #addToCalls(entry: At): void {
    switch (entry.type) {
      case 'call_start': {
        const call = this.call(entry.call);
        // A resumed run announces its open calls and requests again.
        Object.assign(call, { name: entry.name, args: entry.args, start: call.start ?? entry });
        break;
      }
      case 'call_update':
        this.call(entry.call).updates.push(entry);
        break;
      case 'call_end':
        this.#endCall(entry);
        break;
      case 'approval_request': {
        if (this.#approvals.has(entry.id)) break;
        const approval = { request: entry };
        this.#approvals.set(entry.id, approval);
        this.call(entry.call, entry.name, entry.args).approvals.push(approval);
        break;
      }
      case 'approval_end':
        Object.assign(this.#approvals.get(entry.id) ?? {}, { end: entry });
        break;
      default:
    }
  }

  #addToStays(entry: At): void {
    const { at } = entry;
    const end = (stay: { end?: At } | undefined): void => {
      if (stay) stay.end ??= entry;
    };
    if (entry.type === 'wait') {
      const wait = { at, start: entry };
      this.waits.push(wait);
      this.#openWaits.set(entry.id, wait);
    } else if (entry.type === 'wait_end') end(this.#openWaits.get(entry.id));
    else if (entry.type === 'pause') this.pauses.push({ at, start: entry });
    else if (entry.type === 'pause_end') end(this.pauses.at(-1));
    else if (entry.type === 'compaction_start') this.compactions.push({ at, start: entry });
    else if (entry.type === 'compaction_end' || entry.type === 'run_end') end(this.compactions.at(-1));
  }

  #total(): Usage {
    return this.usage.at(-1)?.total ?? NO_USAGE;
  }

  #addItem(item: Item): void {
    const before = this.threads.at(-1)?.last;
    this.threads.push({ at: item.at, last: { item, before, count: (before?.count ?? 0) + 1 } });
  }

  #reset({ at, drop }: At<'reset'>): void {
    let last = drop === undefined ? undefined : this.threads.at(-1)?.last;
    for (let left = drop ?? 0; last && left > 0; last = last.before) if (isMessage(last.item)) left--;
    this.threads.push({ at, last });
    if (drop === undefined) this.usage.push({ at, total: NO_USAGE });
  }

  #newCall(id: string, name: string, args: string, position: number, of: number): CallLog {
    const call = { id, name, args, position, of, updates: [], approvals: [] };
    this.#calls.set(id, call);
    this.calls.push(call);
    return call;
  }

  #endCall(entry: At<'call_end'>): void {
    const { at, part, text, isError } = entry;
    const call = this.call(entry.call);
    call.end = entry;
    if (part)
      this.requests.parts.set(part, { role: 'toolResult', name: call.name, isError, blocks: [{ type: 'text', text }] });
    if (entry.refusal === 'workflow') this.refusals.push({ at, call });
  }

  #openReply(): ReplyLog | undefined {
    const reply = this.replies.at(-1);
    return reply?.end ? undefined : reply;
  }

  #newReply({ at }: At): ReplyLog {
    const reply: ReplyLog = { type: 'reply', at, deltas: [], calls: [] };
    const run = this.runs.at(-1);
    if (run && !run.end) run.replies.push(reply);
    this.replies.push(reply);
    this.#addItem(reply);
    return reply;
  }

  #endReply(entry: At<'message'>): void {
    const reply = this.#openReply() ?? this.#newReply(entry);
    reply.end = entry;
    reply.calls = entry.blocks
      .filter(({ type }) => type === 'toolCall')
      .map(({ id = '', name = '', text }, position, all) => this.#newCall(id, name, text, position, all.length));
    this.usage.push({ at: entry.at, total: addUsage(this.#total(), entry.usage) });
  }

  #endRun(entry: At<'run_end'>): void {
    const { at, reason } = entry;
    Object.assign(this.#openReply() ?? {}, { end: entry });
    Object.assign(this.runs.at(-1) ?? {}, { end: entry });
    // The run's own total also counts failed attempts and nested agents.
    if (this.#usageBeforeRun) this.usage.push({ at, total: addUsage(this.#usageBeforeRun, entry.usage) });
    this.endings.push(entry);
    this.#addItem(entry);
    if (this.parent ? !FINE_ENDINGS.has(reason) : reason === 'error') this.#addFailure({ at, agent: this });
  }

  #addFailure(failure: Failure): void {
    this.failures.push(failure);
    if (this.parent) this.parent.#addFailure(failure);
  }

  #addActor(entry: At<'actor'>): void {
    this.actors.add(entry, this.replies.at(-1), () => this.call(entry.call ?? `${entry.at}`));
  }

  #addStep(step: At<'step'>): void {
    // A full log forgets the agents that were quiet for longest, and one of them may go on.
    if (!this.actors.has(step.actor) && (step.actor === 'agent' || step.actor === 'run'))
      this.#addActor({ ...step, type: 'actor', chart: step.actor, state: step.from, earlier: true, final: false });
    this.actors.step(step);
  }
}
