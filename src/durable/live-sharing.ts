// Lets the handles of other processes see a stored conversation's reply as it is written, if the store has a channel.
// Nothing is sent until one of them asks.

import type { View } from '../kernel/handle/view.ts';
import type { Channel } from './channel.ts';
import type { Journal } from './journal.ts';
import { LiveReceiver } from './live-receiver.ts';
import { LiveSender } from './live-sender.ts';
import { LogChannel } from './log-channel.ts';
import { within } from './patience.ts';

/** What this process is to the open run. */
export type Role = 'driver' | 'follower' | 'none';

/** A channel that is slow loses deltas, and must not hold up the run. */
const PUBLISH_WAIT_MS = 250;

export class LiveSharing {
  readonly #channel: LogChannel;
  readonly #journal: Journal;
  readonly #view: View;
  #role: Role = 'none';
  #sender: LiveSender | undefined;
  #receiver: LiveReceiver | undefined;
  #stops: (() => unknown)[] = [];
  /** The changes of role, one after another. */
  #changing: Promise<unknown> = Promise.resolve();

  constructor(channel: Channel, journal: Journal, view: View, report: (error: unknown) => void) {
    this.#channel = new LogChannel(channel, journal.copy.id, report);
    this.#journal = journal;
    this.#view = view;
    // A follower must hear the deltas before it can read the message that they belong to.
    journal.beforeRunWrite = () =>
      this.#sender?.isWatched ? within(PUBLISH_WAIT_MS, this.#sender.flush()).catch(() => {}) : undefined;
  }

  /** Resolves once what the last role held has been given back. */
  become(role: Role): Promise<unknown> {
    if (role === this.#role) return this.#changing;
    this.#role = role;
    this.#sender?.stop();
    this.#sender = undefined;
    this.#receiver = undefined;
    for (const stop of this.#stops.splice(0)) stop();
    if (role === 'driver') this.#drive();
    if (role === 'follower') this.#follow();
    return this.#changing;
  }

  /** Call it after each read and write. */
  noteProgress(wrote: boolean): void {
    if (wrote && this.#sender?.isWatched) this.#channel.announce(this.#journal.copy.seq);
    this.#receiver?.showDue();
  }

  /** Asks again, in case the driver was not listening yet, or is another by now. */
  tick(): void {
    if (this.#receiver?.needsCatchUp) void this.#channel.ask({ type: 'watch' });
  }

  #drive(): void {
    const journal = this.#journal;
    const sender = new LiveSender(this.#channel, journal.copy, false);
    this.#sender = sender;
    const stopHearing = this.#view.listeners.add((event) => {
      sender.add(event);
      // A reply's start usually waits for the next write, but its deltas cannot be shown before it.
      if (sender.isWatched && (event.type === 'message_start' || event.type === 'tool_execution_start'))
        void journal.flush();
    });
    this.#stops.push(stopHearing);
    this.#subscribe(() =>
      this.#channel.onQuestion(({ type }) => {
        if (type !== 'watch' || this.#sender !== sender) return;
        sender.sendReplySoFar();
        void journal.flush();
      }),
    );
  }

  #follow(): void {
    const receiver = new LiveReceiver(this.#channel, this.#journal, this.#view);
    this.#receiver = receiver;
    this.#subscribe(async () => {
      const stop = await receiver.start();
      void this.#channel.ask({ type: 'watch' });
      return stop;
    });
  }

  /** Without a subscription only deltas are lost, and the poller reports a store that is down. */
  #subscribe(subscribe: () => Promise<() => Promise<void>>): void {
    const subscribed = this.#changing.then(subscribe).catch(() => undefined);
    this.#changing = subscribed;
    this.#stops.push(() => (this.#changing = subscribed.then((unsubscribe) => unsubscribe?.()).catch(() => {})));
  }
}
