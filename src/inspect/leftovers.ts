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
      return [`actor ${entry.actor}`, entry.final ? 'closes' : 'opens'];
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
    case 'wait':
    case 'wait_end':
      return [`wait ${entry.id}`, entry.type === 'wait' ? 'opens' : 'closes'];
    case 'pause':
    case 'pause_end':
      return ['pause', entry.type === 'pause' ? 'opens' : 'closes'];
    case 'workflow':
    case 'workflow_step':
      return ['workflow', entry.type === 'workflow' ? 'opens' : 'latest'];
    default:
      return [undefined, 'latest'];
  }
}

interface Kept {
  line: string;
  position: number;
}

interface OfAgent {
  /** By subject. */
  open: Map<string, Kept[]>;
  chars: number;
}

const charsOf = (kept: Kept[]): number => kept.reduce((sum, { line }) => sum + line.length, 0);

export class Leftovers {
  /** The agent that was quiet for longest comes first. */
  readonly #agents = new Map<number, OfAgent>();
  readonly #maxChars: number;
  #count = 0;

  constructor(maxChars: number) {
    this.#maxChars = maxChars;
  }

  take(lines: string[]): void {
    for (const line of lines) this.#keep(JSON.parse(line) as Entry, this.#count++);
    const all = [...this.#agents];
    const idle = all.filter(([, { open }]) => !open.has('actor run'));
    const busy = all.filter(([, { open }]) => open.has('actor run'));
    let chars = all.reduce((sum, [, kept]) => sum + kept.chars, 0);
    // Busy agents go too if need be, since a run that waits for an approval may never end. The last one stays.
    for (const [index, [agent, kept]] of [...idle, ...busy].slice(0, -1).entries()) {
      if (chars <= this.#maxChars && index >= idle.length - IDLE_AGENTS_KEPT) break;
      this.#agents.delete(agent);
      chars -= kept.chars;
    }
  }

  /** The lines that stand in for all that was dropped. */
  lines(): string[] {
    if (this.#count === 0) return [];
    const kept = [...this.#agents.values()].flatMap(({ open }) => [...open.values()].flat());
    const gap = toLine({ t: 0, agent: 0, type: 'gap', dropped: this.#count - kept.length });
    return [gap, ...kept.toSorted((a, b) => a.position - b.position).map(({ line }) => line)];
  }

  #keep(entry: Entry, position: number): void {
    if (entry.type === 'unwatched') this.#agents.delete(entry.agent);
    const [subject, role] = classify(entry);
    if (subject === undefined) return;
    const kept = this.#agents.get(entry.agent) ?? { open: new Map<string, Kept[]>(), chars: 0 };
    this.#agents.delete(entry.agent);
    this.#agents.set(entry.agent, kept);
    const before = kept.open.get(subject) ?? [];
    // Written anew, since a slice of the dropped text would keep all of that text alive.
    const after =
      role === 'closes' ? [] : [...before.slice(0, role === 'latest' ? 1 : 0), { line: toLine(entry), position }];
    kept.chars += charsOf(after) - charsOf(before);
    if (role === 'closes') kept.open.delete(subject);
    else kept.open.set(subject, after);
  }
}
