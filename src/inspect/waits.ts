// Records which of the user's code a run is waiting for. Nearly all such waits are over at once, so one is written only
// if it has lasted, or is still open when the log is read.

import type { Log } from './log.ts';
import type { Fact } from './trace.ts';

const NOTICEABLE_MS = 50;

interface Wait {
  since: number;
  /** A listener can be behind with many events of one type. They count as one wait. */
  count: number;
  isWritten: boolean;
  write: () => void;
}

export class Waits {
  readonly #log: Log;
  readonly #add: (fact: Fact) => void;
  readonly #open = new Map<string, Wait>();

  constructor(log: Log, add: (fact: Fact) => void) {
    this.#log = log;
    this.#add = add;
  }

  /** Gives the function that ends the wait. */
  begin(name: string, call?: string): () => void {
    const id = call === undefined ? name : `${name} ${call}`;
    const wait = this.#open.get(id) ?? this.#newWait(id, name, call);
    wait.count++;
    return () => {
      wait.count--;
      if (wait.count === 0 && this.#open.get(id) === wait) this.#end(id, wait);
    };
  }

  /** The run is over, and waits for nothing that is still open. */
  endAll(): void {
    for (const [id, wait] of this.#open) this.#end(id, wait);
  }

  #end(id: string, wait: Wait): void {
    this.#open.delete(id);
    this.#log.beforeReading.delete(wait.write);
    if (!wait.isWritten && this.#log.now() - wait.since >= NOTICEABLE_MS) wait.write();
    if (wait.isWritten) this.#add({ type: 'wait_end', id });
  }

  #newWait(id: string, name: string, call: string | undefined): Wait {
    const write = (): void => {
      wait.isWritten = true;
      this.#add({ type: 'wait', id, name, since: wait.since, call });
    };
    const wait = { since: this.#log.now(), count: 0, isWritten: false, write };
    this.#open.set(id, wait);
    this.#log.beforeReading.add(write);
    return wait;
  }
}
