// Shows the deltas and tool updates of a run in another process, each in its place among the log's events.

import type { View } from '../kernel/handle/view.ts';
import type { Journal } from './journal.ts';
import type { LiveBatch, LiveItem, LogChannel, Update } from './log-channel.ts';
import { within } from './patience.ts';

/** A channel that is down or slow loses deltas, and must not hold up the rest. */
const CATCH_UP_MS = 1_000;

export class LiveReceiver {
  readonly #channel: LogChannel;
  readonly #journal: Journal;
  readonly #view: View;
  /** Those that follow an entry which has not been read yet. */
  #early: LiveBatch[] = [];
  /** The positions of the calls that have been announced in one reply. */
  #announced = { reply: 0, calls: new Set<number>() };
  /** The reply that there has been no gap in, since it was last sent from its start. */
  #wholeReply: number | undefined;

  constructor(channel: LogChannel, journal: Journal, view: View) {
    this.#channel = channel;
    this.#journal = journal;
    this.#view = view;
  }

  /** Gives a function that stops. */
  async start(): Promise<() => Promise<void>> {
    const journal = this.#journal;
    const unsubscribe = await this.#channel.onUpdate((update) => this.#hear(update));
    // Deltas that were sent before an entry was written are shown before it.
    journal.beforeEntries = () => within(CATCH_UP_MS, this.#channel.channel.caughtUp()).catch(() => {});
    journal.copy.beforeEntry = () => this.showDue();
    return async () => {
      journal.beforeEntries = undefined;
      journal.copy.beforeEntry = undefined;
      this.#early = [];
      await unsubscribe();
    };
  }

  /** The open reply was under way before this process listened, or a part of it was lost. */
  get needsCatchUp(): boolean {
    return this.#view.projection.isReplying && this.#wholeReply !== this.#journal.copy.replyAt;
  }

  /** Shows what follows the entries that have been read. Call it after each read too. */
  showDue(): void {
    if (this.#early.length === 0) return;
    const { seq } = this.#journal.copy;
    const due = this.#early.filter(({ after }) => after <= seq);
    this.#early = this.#early.filter(({ after }) => after > seq);
    for (const { after, items } of due) for (const item of items) this.#show(after, item);
  }

  #hear(update: Update): void {
    const journal = this.#journal;
    const seq = update.type === 'written' ? update.seq : update.after;
    // A read that fails is made again by the poller, which also reports it.
    if (seq > journal.copy.seq) journal.refresh({ once: true }).catch(() => {});
    if (update.type !== 'live') return;
    this.#early.push(update);
    this.showDue();
  }

  /** A process that has lost its run may go on sending, so only what belongs to an open reply or call is shown. */
  #show(after: number, { event, offset = 0 }: LiveItem): void {
    const view = this.#view;
    const { projection } = view;
    if (event.type === 'tool_execution_update') {
      if (projection.isCallOpen(event.toolCallId)) view.showForeign(event);
      return;
    }
    if (!projection.isReplying || after !== this.#journal.copy.replyAt) return;
    if (event.type === 'tool_call_start') {
      if (this.#announced.reply !== after) this.#announced = { reply: after, calls: new Set() };
      if (!this.#announced.calls.has(event.index)) view.showForeign(event);
      this.#announced.calls.add(event.index);
      return;
    }
    const { delta } = event;
    const known = projection.lengthOfBlock(delta.index) - offset;
    if (known < 0) this.#wholeReply = undefined;
    else if (offset === 0) this.#wholeReply = after;
    if (known >= 0 && known < delta.text.length)
      view.showForeign({ ...event, delta: { ...delta, text: delta.text.slice(known) } });
  }
}
