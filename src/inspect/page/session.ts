// Indexes a trace as it arrives.

import type { Entry, Header } from '../trace.ts';
import { AgentLog } from './agent-log.ts';
import type { At } from './logs.ts';

export class Session {
  readonly header: Header;
  readonly entries: Entry[] = [];
  readonly agents = new Map<number, AgentLog>();
  readonly roots: AgentLog[] = [];
  /** Where each step of a counterexample first happens, by its number. */
  readonly steps = new Map<number, At<'note'>>();
  /** How many older entries the recording had no room for. */
  dropped = 0;
  /** The entries that are on the trace's own clock, which those of a stored conversation are not. */
  readonly timeline: At[] = [];

  constructor(header: Header) {
    this.header = header;
  }

  add(given: Entry): void {
    const entry = { ...given, at: this.entries.push(given) - 1 };
    if (entry.type === 'gap') {
      this.dropped = entry.dropped;
      return;
    }
    if (entry.type === 'note' && entry.step && !this.steps.has(entry.step)) this.steps.set(entry.step, entry);
    (this.agents.get(entry.agent) ?? this.#newAgent(entry)).add(entry);
  }

  #newAgent(entry: At): AgentLog {
    const { parent: parentId = 0, call = '', storedAt } = entry.type === 'agent' ? entry : {};
    const parent = this.agents.get(parentId);
    const agent = new AgentLog(entry, storedAt ? [] : this.timeline, parent);
    if (parent) parent.addChild(parent.call(call), agent);
    else this.roots.push(agent);
    this.agents.set(entry.agent, agent);
    return agent;
  }
}
