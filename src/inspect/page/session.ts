// Indexes a trace as it arrives. Everything notes the entries at which it begins and ends, so that any moment can be
// shown by looking it up, with no replay.

import { addUsage, NO_USAGE, type Usage } from '../../kernel/messages/messages.ts';
import type { Entry, EntryOf, Header } from '../trace.ts';

/** An entry, and its position in the trace. */
export type At<Type extends Entry['type'] = Entry['type']> = EntryOf<Type> & { at: number };

export interface Visit {
  at: number;
  t: number;
  state: string;
  /** When the state was entered. A step can stay in its state. */
  since: number;
  /** When it was left. Visits that stay in one state share this. */
  left: { t?: number };
  /** It was entered before the recording began. */
  earlier?: boolean;
  final?: boolean;
  step?: At<'step'>;
}

export interface ActorLog {
  at: number;
  visits: Visit[];
  call?: CallLog;
}

export interface ApprovalLog {
  request: At<'approval_request'>;
  end?: At<'approval_end'>;
}

export interface CallLog {
  id: string;
  name: string;
  args: string;
  /** Its position among its reply's calls, and their number. */
  position: number;
  of: number;
  actor?: ActorLog;
  start?: At<'call_start'>;
  /** When the tool itself began. */
  began?: number;
  end?: At<'call_end'>;
  updates: At<'call_update'>[];
  approvals: ApprovalLog[];
  children: AgentLog[];
}

export interface ReplyLog {
  type: 'reply';
  at: number;
  start?: At<'reply_start'>;
  deltas: At<'delta'>[];
  end?: At<'message' | 'retry' | 'run_end'>;
  calls: CallLog[];
}

export interface RunLog extends ActorLog {
  /** The tool actors of each turn that had any. */
  batches: { at: number; reply: ReplyLog | undefined; tools: ActorLog[] }[];
  replies: ReplyLog[];
  end?: At<'run_end'>;
}

export type Item = ReplyLog | At<'message' | 'run_end' | 'note'>;

export class AgentLog {
  readonly id: number;
  readonly at: number;
  readonly parent: AgentLog | undefined;
  readonly descriptions: At<'agent'>[] = [];
  root: ActorLog | undefined;
  readonly runs: RunLog[] = [];
  readonly items: Item[] = [];
  readonly replies: ReplyLog[] = [];
  readonly calls: CallLog[] = [];
  readonly queued: (At<'queued'> & { until: number })[] = [];
  readonly resets: At<'reset'>[] = [];
  readonly usage: { at: number; total: Usage }[] = [];
  /** Where the arrow keys stop. */
  readonly stops: At[] = [];
  readonly #actors = new Map<string, ActorLog>();
  readonly #calls = new Map<string, CallLog>();
  readonly #approvals = new Map<string, ApprovalLog>();
  readonly #waiting = new Map<string, { until: number }>();
  #usageBeforeRun: Usage | undefined;
  #unwatched: At | undefined;

  constructor(id: number, at: number, parent?: AgentLog) {
    this.id = id;
    this.at = at;
    this.parent = parent;
  }

  get name(): string {
    return this.descriptions[0]?.name ?? 'agent';
  }

  /** Where the recording of this agent ends, if it does. A nested agent's ends with its parent's. */
  get unwatched(): At | undefined {
    return this.parent?.unwatched ?? this.#unwatched;
  }

  /** A call whose reply is not in the trace is made up from what its own entries say. */
  call(id: string, name = 'tool', args = ''): CallLog {
    return this.#calls.get(id) ?? this.#newCall(id, name, args, this.#calls.size % 3, 3);
  }

  add(entry: At): void {
    switch (entry.type) {
      case 'agent':
        return void this.descriptions.push(entry);
      case 'actor':
        return this.#addActor(entry);
      case 'step':
        return this.#addStep(entry);
      case 'run_start':
        this.#usageBeforeRun = entry.earlier ? undefined : this.#total();
        return;
      case 'run_end':
        return this.#endRun(entry);
      case 'reply_start':
        this.#newReply(entry).start = entry;
        return;
      case 'delta':
        return void this.#openReply()?.deltas.push(entry);
      case 'message':
        return entry.role === 'assistant' ? this.#endReply(entry) : void this.items.push(entry);
      case 'retry':
        (this.#openReply() ?? this.#newReply(entry)).end = entry;
        return;
      case 'call_start':
        Object.assign(this.call(entry.call), { name: entry.name, args: entry.args, start: entry });
        return;
      case 'call_update':
        return void this.call(entry.call).updates.push(entry);
      case 'call_end':
        this.call(entry.call).end = entry;
        return;
      case 'approval_request': {
        // A resumed run announces its open requests again.
        if (this.#approvals.has(entry.id)) return;
        const approval = { request: entry };
        this.#approvals.set(entry.id, approval);
        return void this.call(entry.call, entry.name, entry.args).approvals.push(approval);
      }
      case 'approval_end':
        Object.assign(this.#approvals.get(entry.id) ?? {}, { end: entry });
        return;
      case 'queued': {
        const input = { ...entry, until: Infinity };
        this.#waiting.set(entry.id, input);
        this.stops.push(entry);
        return void this.queued.push(input);
      }
      case 'unqueued':
        Object.assign(this.#waiting.get(entry.id) ?? {}, { until: entry.at });
        return;
      case 'reset':
        this.usage.push({ at: entry.at, total: NO_USAGE });
        return void this.resets.push(entry);
      case 'unwatched':
        this.#unwatched = entry;
        return;
      case 'note':
        this.stops.push(entry);
        return void this.items.push(entry);
      default:
    }
  }

  #total(): Usage {
    return this.usage.at(-1)?.total ?? NO_USAGE;
  }

  #newCall(id: string, name: string, args: string, position: number, of: number): CallLog {
    const call = { id, name, args, position, of, updates: [], approvals: [], children: [] };
    this.#calls.set(id, call);
    this.calls.push(call);
    return call;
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
    this.items.push(reply);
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
    Object.assign(this.#openReply() ?? {}, { end: entry });
    Object.assign(this.runs.at(-1) ?? {}, { end: entry });
    // The run's own total also counts failed attempts and nested agents.
    if (this.#usageBeforeRun) this.usage.push({ at: entry.at, total: addUsage(this.#usageBeforeRun, entry.usage) });
    this.items.push(entry);
  }

  #addActor(entry: At<'actor'>): void {
    const { at, t, state, earlier, final, chart } = entry;
    let actor: ActorLog = { at, visits: [{ at, t, state, since: t, left: {}, earlier, final }] };
    if (chart === 'agent') this.root = actor;
    else if (chart === 'run') this.runs.push((actor = { ...actor, batches: [], replies: [] } as RunLog) as RunLog);
    else {
      const { batches = [] } = this.runs.at(-1) ?? {};
      const reply = this.replies.at(-1);
      if (batches.length === 0 || batches.at(-1)?.reply !== reply) batches.push({ at, reply, tools: [] });
      batches.at(-1)?.tools.push(actor);
      actor.call = this.call(entry.call ?? `${at}`);
      actor.call.actor = actor;
      if (state === 'executing' || state === 'blocked') actor.call.began = t;
    }
    this.#actors.set(entry.actor, actor);
    this.stops.push(entry);
  }

  #addStep(step: At<'step'>): void {
    // A full log forgets the agents that were quiet for longest, and one of them may go on.
    if (!this.#actors.has(step.actor) && (step.actor === 'agent' || step.actor === 'run'))
      this.#addActor({ ...step, type: 'actor', chart: step.actor, state: step.from, earlier: true, final: false });
    const actor = this.#actors.get(step.actor);
    const before = actor?.visits.at(-1);
    if (!actor || !before) return;
    const { at, t, to: state, final } = step;
    if (state === before.state) actor.visits.push({ ...before, at, t, step, final });
    else {
      before.left.t = t;
      actor.visits.push({ at, t, state, since: t, left: {}, step, final });
    }
    if (actor.call && state === 'executing') actor.call.began ??= t;
    this.stops.push(step);
  }
}

export class Session {
  readonly header: Header;
  readonly entries: Entry[] = [];
  readonly agents = new Map<number, AgentLog>();
  readonly roots: AgentLog[] = [];
  /** How many older entries the recording had no room for. */
  dropped = 0;

  constructor(header: Header) {
    this.header = header;
  }

  add(entry: Entry): void {
    const at = this.entries.push(entry) - 1;
    if (entry.type === 'gap') this.dropped = entry.dropped;
    else (this.agents.get(entry.agent) ?? this.#newAgent(entry, at)).add({ ...entry, at });
  }

  #newAgent(entry: Entry, at: number): AgentLog {
    const { parent: parentId = 0, call = '' } = entry.type === 'agent' ? entry : {};
    const parent = this.agents.get(parentId);
    const agent = new AgentLog(entry.agent, at, parent);
    (parent ? parent.call(call).children : this.roots).push(agent);
    this.agents.set(entry.agent, agent);
    return agent;
  }
}
