// Tells a stored conversation as a trace. It reads the log, and never writes to the store.

import type { AnyStateMachine } from 'xstate';
import type { LogLine } from '../durable/format.ts';
import { describe } from '../kernel/errors.ts';
import { ConversationData } from '../kernel/handle/conversation-data.ts';
import type { AgentEvent } from '../kernel/records/events.ts';
import { branchesOf } from './branches.ts';
import { Content } from './content.ts';
import { InferredCharts } from './inferred.ts';
import { Narrator } from './narrator.ts';
import { secretsIn } from './secrets.ts';
import type { Fact } from './trace.ts';

export interface StoredOptions {
  name: string;
  showsContent: boolean;
  workflow?: AnyStateMachine | undefined;
}

class Teller {
  readonly facts: { fact: Fact; t: number }[] = [];
  readonly #data = new ConversationData();
  readonly #content: Content;
  readonly #narrator: Narrator;
  readonly #charts: InferredCharts;
  /** The queue of each input that waits. */
  readonly #queued = new Map<string, string>();
  readonly #origin: number;
  #t = 0;

  constructor(lines: readonly LogLine[], { name, showsContent, workflow }: StoredOptions) {
    this.#origin = lines[0]?.at ?? 0;
    this.#content = new Content(showsContent, () => secretsIn(this.#data.context));
    this.#narrator = new Narrator(this.#content, { add: this.#add, queueOf: (id) => this.#queued.get(id) }, workflow);
    const model = lines.findLast((line) => line.type === 'reply_start')?.model ?? '';
    this.#add({ type: 'agent', name, model, systemPrompt: '', storedAt: new Date(this.#origin).toISOString() });
    this.#charts = new InferredCharts(this.#add, false);
  }

  readonly #add = (fact: Fact): void => {
    this.facts.push({ fact, t: this.#t });
  };

  /** With `isEarlier`, the record keeps the time of the one before it. */
  tell({ seq: _, at, ...record }: LogLine, isEarlier: boolean): void {
    // The clocks of two processes may disagree.
    if (!isEarlier) this.#t = Math.max(this.#t, at - this.#origin);
    const events: AgentEvent[] = [];
    if (!this.#data.apply(record, (event) => events.push(event))) return;
    if (record.type === 'abort') this.#charts.abort();
    if (record.type === 'run_start') this.#narrator.tellStart(record);
    for (const event of events) {
      this.#charts.hear(event, event.type === 'message_end' ? this.#queued.get(event.ticketId ?? '') : undefined);
      this.#narrator.tell(event);
    }
    if (record.type === 'queued') {
      const { id, queue, message } = record;
      this.#queued.set(id, queue);
      this.#add({ type: 'queued', id, queue, text: this.#content.joined(message) });
    } else if (this.#queued.size > this.#data.queued.size) this.#tellUnqueued();
    if (record.type === 'conversation' || record.type === 'reset' || record.type === 'switch')
      this.#narrator.tellHistory(this.#data.messages, record.type === 'switch');
    // The first state is stored with the first step, also if that changes nothing and so has no event.
    const state = 'workflow' in record ? record.workflow?.state : undefined;
    if (state) this.#narrator.tellWorkflow(state);
  }

  finish(): void {
    const branches = branchesOf(this.#data.tree, this.#content);
    if (branches.length > 1) this.#add({ type: 'branches', branches });
  }

  #tellUnqueued(): void {
    for (const id of this.#queued.keys()) {
      if (this.#data.queued.has(id)) continue;
      this.#queued.delete(id);
      this.#add({ type: 'unqueued', id });
      if (this.#queued.size === this.#data.queued.size) return;
    }
  }
}

/** What leads up to a request is not worth a write of its own, so it is stored with the answer, and at that time. */
function storedLate(lines: readonly LogLine[]): Set<LogLine> {
  const late = new Set<LogLine>();
  for (const [index, { type, seq }] of lines.entries())
    if (type === 'reply_start' && lines[index + 1]?.seq === seq)
      for (let before = index; lines[before]?.seq === seq; before--) late.add(lines[before] as LogLine);
  return late;
}

/** `t` counts from the log's first record. */
export function factsOfLog(lines: readonly LogLine[], options: StoredOptions): { fact: Fact; t: number }[] {
  const teller = new Teller(lines, options);
  const late = storedLate(lines);
  for (const line of lines)
    try {
      teller.tell(line, late.has(line));
    } catch (cause) {
      throw new Error(`Entry ${line.seq} of conversation "${options.name}" is damaged. ${describe(cause)}`, { cause });
    }
  teller.finish();
  return teller.facts;
}
