// The writes that wait for their turn in a journal.

import type { Write } from '../kernel/handle/parts.ts';
import type { Run } from '../kernel/run/run.ts';

export interface JournalWrite extends Write {
  /** `need` fails unless this process has the claim on the run. `keep` takes or renews the lease if it can. */
  lease?: 'need' | 'keep' | 'release';
  /** The run of this process whose records these are. */
  run?: Run;
  /** It is not tried again. */
  once?: boolean;
}

export interface Waiting extends JournalWrite {
  readonly since: number;
  /** How many reads had begun when it was asked for. Any later one shows it all that came before it. */
  readonly readsBefore: number;
  /** It has lost a race. */
  wasRefused?: boolean;
  /** It has been stored or dropped. */
  isOver?: boolean;
  /** Its caller has been told that the store is down, but it goes on. */
  isOverdue?: boolean;
  resolve(stored: boolean): void;
  reject(error: unknown): void;
}

/** Fails a write, which is then not sent again. */
export function drop(write: Waiting, error: unknown): void {
  write.isOver = true;
  write.reject(error);
}

export class WriteQueue {
  /** Oldest first. Those that are over stay until `next` comes to them. */
  readonly all: Waiting[] = [];

  /** The oldest write whose caller still waits for it. */
  get awaited(): Waiting | undefined {
    return this.all.find(({ isOver, isOverdue }) => !isOver && !isOverdue);
  }

  add(write: JournalWrite, readsBefore: number): Promise<boolean> {
    return new Promise((resolve, reject) => {
      const waiting: Waiting = { ...write, since: Date.now(), readsBefore, resolve, reject };
      waiting.after = write.after?.then(
        () => (waiting.after = undefined),
        (error: unknown) => drop(waiting, error),
      );
      this.all.push(waiting);
    });
  }

  /** The oldest write that is not over. */
  next(): Waiting | undefined {
    const count = this.all.findIndex(({ isOver }) => !isOver);
    if (count !== 0) this.all.splice(0, count < 0 ? Infinity : count);
    return this.all[0];
  }

  dropAll(error: unknown): void {
    for (const write of this.all.splice(0)) drop(write, error);
  }
}
