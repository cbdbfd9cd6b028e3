// The half of a conversation that needs no lease: it keeps an Agent's state in step with the log, and adds input to it.

import { Agent } from '../kernel/handle/agent.ts';
import type { AgentEvent } from '../kernel/records/events.ts';
import { eventsUntilEnd } from '../kernel/handle/listeners.ts';
import type { AgentOptions } from '../kernel/options/options.ts';
import { Pending } from '../kernel/run/pending.ts';
import type { AgentRecord } from '../kernel/records/records.ts';
import type { RunData } from '../kernel/records/run-data.ts';
import { Projection } from '../kernel/handle/state.ts';
import type { LogRecord } from './format.ts';
import type { Journal } from './journal.ts';

export class Follower<Context> extends Agent<Context> {
  readonly id: string;
  /** @internal */ protected readonly journal: Journal;
  /** @internal The calls of this handle that are on their way to the store. */
  protected readonly requests = new Pending();
  /** @internal The last run here did not end as the log did, so the state is to be rebuilt. */
  protected stale = true;
  /** @internal */ protected closing: Promise<void> | undefined;
  /** Tickets whose latest change is not in the log yet. */
  readonly #unstored = new Map<string, Promise<boolean>>();
  readonly #readers = new Set<() => void>();

  /** @internal */
  constructor(options: AgentOptions<Context>, journal: Journal) {
    super(options);
    [this.id, this.journal] = [journal.id, journal];
    journal.onForeign = (record, events) => this.hear(record, events);
    this.restore();
  }

  /** The events of the open or the next run, up to its `agent_end` or to `close()`. */
  override events(): AsyncIterableIterator<AgentEvent> {
    return eventsUntilEnd((listener, end) => {
      const unsubscribe = this.subscribe(listener);
      if (this.closing) queueMicrotask(end);
      this.#readers.add(end);
      return () => (this.#readers.delete(end), unsubscribe());
    });
  }

  /** @internal */
  protected override openRun(): RunData | undefined {
    return super.openRun() ?? this.journal.ledger.run;
  }

  /** @internal */
  protected override refuseIfBusy(method: string): void {
    this.refuseIfClosed();
    this.restore();
    super.refuseIfBusy(method);
  }

  /** @internal */
  protected refuseIfClosed(): void {
    if (this.closing)
      throw new Error(`Conversation "${this.id}" is closed here. Open it again with openConversation().`);
  }

  /** @internal */
  protected override commit(records: AgentRecord[]): Promise<boolean> | undefined {
    this.refuseIfClosed();
    const { ledger } = this.journal;
    const { type, id } = records[0] as Extract<AgentRecord, { type: 'queued' | 'unqueued' }>;
    const how = type === 'queued' ? { anywhere: true } : { onlyIf: () => ledger.queued.has(id) };
    const stored = this.journal.write({ records, ...how }).finally(() => {
      if (this.#unstored.get(id) === stored) this.#unstored.delete(id);
      // A cancel that could not be stored leaves the message queued.
      this.stale ||= type === 'unqueued' && ledger.queued.has(id);
      // Whoever drives the open run takes the message, or is woken by it.
      this.restore((ticket) => ticket !== id || !ledger.run);
    });
    this.#unstored.set(id, stored);
    return this.track(stored);
  }

  /** @internal Takes in a record that no run of this process wrote. */
  protected hear(record: LogRecord, events: AgentEvent[]): void {
    if (record.type === 'queued') {
      const { id, queue, message, wake } = record;
      const drives = this.host?.run.data.runId !== undefined;
      if (!this.inbox.has(id) && !this.#unstored.has(id)) void this.enqueue({ id, queue, message }, wake && drives);
    } else if (record.type === 'unqueued') {
      this.dequeue(record.id, false);
      this.changed();
    } else if (record.type === 'reset') this.rebuild();
    else if (!this.stale) {
      if (record.type === 'run_start' || record.type === 'run_end') this.latest = undefined;
      for (const event of events) void this.receive(event);
    }
  }

  /** @internal */
  protected async sync(): Promise<void> {
    try {
      await this.journal.pull();
    } finally {
      this.restore();
    }
  }

  /** @internal Tells the agent chart what the log says, while no run is open here. */
  protected restore(mayWake: (ticket: string) => boolean = () => true): void {
    if (this.host) return;
    if (this.stale) return this.rebuild(mayWake);
    this.#tellChart(mayWake, false);
  }

  /** @internal */
  protected rebuild(mayWake: (ticket: string) => boolean = () => true): void {
    const { ledger } = this.journal;
    const { errorMessage } = this.projection.read();
    this.stale = false;
    this.projection = new Projection(ledger.messages.slice(), ledger.pendingApprovals, ledger.decided, errorMessage);
    if (!ledger.run) this.latest = undefined;
    for (const { id } of this.inbox.list)
      if (!ledger.queued.has(id) && !this.#unstored.has(id)) this.dequeue(id, ledger.delivered.has(id));
    for (const { wake: _, ...input } of ledger.queued.values())
      if (!this.inbox.has(input.id) && !this.#unstored.has(input.id))
        void (this.host ? this.enqueue(input, false) : this.inbox.add(input));
    if (!this.host) this.#tellChart(mayWake, true);
    this.changed();
  }

  #tellChart(mayWake: (ticket: string) => boolean, queuesChanged: boolean): void {
    const { ledger, hasRival } = this.journal;
    const { value, context } = this.actor.getSnapshot();
    const openRun = ledger.run ? (hasRival ? 'elsewhere' : 'interrupted') : 'none';
    const state = { none: 'idle', elsewhere: 'running-elsewhere', interrupted: 'interrupted' }[openRun];
    const waking = this.closing ? [] : context.waking.filter(mayWake);
    if (!queuesChanged && value === state && waking.length === context.waking.length) return;
    const ids = (queue: string): string[] =>
      this.inbox.list.flatMap((input) => (input.queue === queue ? input.id : []));
    this.actor.send({
      type: 'restored',
      openRun,
      queues: { steering: ids('steering'), followUp: ids('followUp'), waking },
    });
  }

  /** @internal Nothing more will be heard here, so nobody is left waiting for it. */
  protected stopFollowing(why: Error): void {
    for (const end of this.#readers) end();
    this.inbox.abandon(why);
  }

  /** @internal */
  protected track<T>(request: Promise<T>): Promise<T> {
    this.requests.add(request);
    return request;
  }
}
