// Records what waits in an agent's queues.

import type { QueuedInput } from '../kernel/records/records.ts';
import type { Content } from './content.ts';
import type { Fact } from './trace.ts';

export class Queues {
  readonly #content: Content;
  readonly #add: (fact: Fact) => void;
  #list: readonly QueuedInput[] = [];
  /** The input that left its queue last, which is just before its message is reported. */
  #taken: QueuedInput | undefined;

  constructor(content: Content, add: (fact: Fact) => void) {
    this.#content = content;
    this.#add = add;
  }

  queueOf(ticketId: string): string | undefined {
    return (this.#taken?.id === ticketId ? this.#taken : this.#list.find(({ id }) => id === ticketId))?.queue;
  }

  update(list: readonly QueuedInput[]): void {
    const before = this.#list;
    if (list === before) return;
    this.#list = list;
    // Input keeps its order, and new input comes last.
    let kept = 0;
    for (const input of before) {
      if (list[kept]?.id === input.id) kept++;
      else {
        this.#taken = input;
        this.#add({ type: 'unqueued', id: input.id });
      }
    }
    for (const { id, queue, message } of list.slice(kept))
      this.#add({ type: 'queued', id, queue, text: this.#content.joined(message) });
  }
}
