// Of the entries that a full log drops, keeps those that describe something still open.

import { toLine, type Entry } from './trace.ts';

const IDLE_AGENTS_KEPT = 100;

/** What an entry does to its subject. `latest` replaces the subject's previous such entry. */
type Role = 'opens' | 'latest' | 'closes';

function classify(entry: Entry): [subject: string | undefined, role: Role] {
  switch (entry.type) {
    case 'agent':
      return ['self', 'opens'];
    case 'actor':
      return [`actor ${entry.actor}`, 'opens'];
    case 'step':
      return [`actor ${entry.actor}`, entry.final ? 'closes' : 'latest'];
    case 'run_start':
    case 'run_end':
      return ['run', entry.type === 'run_start' ? 'opens' : 'closes'];
    case 'reply_start':
    case 'message':
    case 'retry':
      return ['reply', entry.type === 'reply_start' ? 'opens' : 'closes'];
    case 'call_start':
    case 'call_end':
      return [`call ${entry.call}`, entry.type === 'call_start' ? 'opens' : 'closes'];
    case 'approval_request':
    case 'queued':
      return [entry.id, 'opens'];
    case 'approval_end':
    case 'unqueued':
      return [entry.id, 'closes'];
    default:
      return [undefined, 'latest'];
  }
}

interface Kept {
  entry: Entry;
  position: number;
}

export class Leftovers {
  /** By agent and subject. */
  readonly #kept = new Map<number, Map<string, Kept[]>>();
  #count = 0;

  take(entries: Entry[]): void {
    for (const entry of entries) this.#keep(entry, this.#count++);
    const idle = [...this.#kept].filter(([, open]) => !open.has('actor run'));
    for (const [agent] of idle.slice(0, -IDLE_AGENTS_KEPT)) this.#kept.delete(agent);
  }

  /** The lines that stand in for all that was dropped. */
  lines(): string[] {
    if (this.#count === 0) return [];
    const kept = [...this.#kept.values()].flatMap((open) => [...open.values()].flat());
    const gap = toLine({ t: 0, agent: 0, type: 'gap', dropped: this.#count - kept.length });
    return [gap, ...kept.toSorted((a, b) => a.position - b.position).map(({ entry }) => toLine(entry))];
  }

  #keep(entry: Entry, position: number): void {
    const [subject, role] = classify(entry);
    if (subject === undefined) return;
    const open = this.#kept.get(entry.agent) ?? new Map<string, Kept[]>();
    // Set anew, so that the agent that was quiet for longest comes first.
    this.#kept.delete(entry.agent);
    this.#kept.set(entry.agent, open);
    if (role === 'closes') open.delete(subject);
    else if (role === 'opens') open.set(subject, [{ entry, position }]);
    else open.get(subject)?.splice(1, 1, { entry, position });
  }
}
