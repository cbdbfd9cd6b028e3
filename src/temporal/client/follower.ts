// Keeps a client's view up to date, and lets callers wait for it to change.

import type { Channel } from '../channel.ts';
import { Poller } from '../../durable/poller.ts';
import { POLL_MS, type SharedLog } from '../shared-log.ts';
import type { View } from './view.ts';

export class Follower {
  readonly #log: SharedLog;
  readonly #channel: Channel;
  readonly #view: View<unknown>;
  readonly #poller: Poller;
  readonly #unsubscribe: (() => Promise<void>)[] = [];
  readonly #waiters = new Set<() => void>();

  constructor(log: SharedLog, channel: Channel, view: View<unknown>, report: (error: unknown) => void) {
    [this.#log, this.#channel, this.#view] = [log, channel, view];
    this.#poller = new Poller(
      () => this.sync(),
      () => POLL_MS * (view.run ? 1 : 5),
      report,
    );
  }

  async start(): Promise<void> {
    // A read that fails is made again by the poller, which also reports it.
    this.#unsubscribe.push(await this.#log.onWritten(() => void this.sync().catch(() => {})));
    this.#unsubscribe.push(await this.#log.onLive((live) => this.#view.hearLive(live)));
    await this.sync();
  }

  /** Shows all that was written before the call. */
  async sync(): Promise<void> {
    await this.#log.pull();
    await this.show();
  }

  /** Shows all that has been read. */
  async show(): Promise<void> {
    if (this.#view.isCurrent) return;
    const { seq } = this.#log.journal;
    // A channel that is down loses deltas, and must not hold up the rest.
    await this.#channel.caughtUp().catch(() => {});
    this.#view.show(seq);
    this.#wake();
  }

  /** Resolves with true when more of the log has been shown, and with false after `ms`. */
  next(ms: number): Promise<boolean> {
    return new Promise((resolve) => {
      const done = (changed = true): void => {
        clearTimeout(timer);
        this.#waiters.delete(done);
        resolve(changed);
      };
      const timer = setTimeout(done, ms, false);
      this.#waiters.add(done);
    });
  }

  async stop(): Promise<void> {
    this.#wake();
    await Promise.all([this.#poller.stop(), ...this.#unsubscribe.map((unsubscribe) => unsubscribe())]);
  }

  #wake(): void {
    for (const wake of this.#waiters) wake();
  }
}
