// The log of a plain Agent. It keeps only what the records add up to, and passes each on to be committed.

import type { AgentEvent } from '../records/events.ts';
import type { AgentRecord } from '../records/records.ts';
import { ConversationData } from './conversation-data.ts';
import type { Driver } from './driver.ts';
import type { LogRecord } from './log-records.ts';
import type { Log, Write } from './parts.ts';

const STORED = Promise.resolve(true);
const NOT_STORED = Promise.resolve(false);

/** An abort and a stop are stored only to reach other processes, and a plain Agent has none. */
const isCommitted = (record: LogRecord): record is AgentRecord =>
  record.type !== 'abort' && record.type !== 'stop' && record.type !== 'conversation';

export class MemoryLog implements Log {
  readonly data = new ConversationData();
  readonly isShared = false;
  readonly isRunHeld = false;
  /** Hears each record that a verb has written, with the events that it stands for. */
  onRecord: (record: LogRecord, events: AgentEvent[]) => void = () => {};
  readonly #commit: Driver['commit'];

  constructor(records: Iterable<LogRecord>, commit: Driver['commit']) {
    for (const record of records) this.data.apply(record);
    this.#commit = commit;
  }

  /** The records take effect at once, and a refusal is thrown at once. The promise is that of their commit. */
  write(write: Write): Promise<boolean> {
    const records = typeof write.records === 'function' ? write.records(this.data) : write.records;
    if (!records) return NOT_STORED;
    const wanted = records.filter(isCommitted);
    const committed = wanted.length > 0 ? this.#commit?.(wanted) : undefined;
    for (const record of records) this.#apply(record);
    if (!committed) return STORED;
    return committed.catch((error: unknown) => {
      // Input that is not committed is not accepted.
      for (const record of records) if (record.type === 'queued') this.#apply({ type: 'unqueued', id: record.id });
      throw error;
    });
  }

  refresh(): undefined {
    return undefined;
  }

  #apply(record: LogRecord): void {
    const events: AgentEvent[] = [];
    if (this.data.apply(record, (event) => events.push(event))) this.onRecord(record, events);
  }
}
