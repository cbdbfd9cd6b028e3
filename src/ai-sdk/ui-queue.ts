// Chunks on their way to a reader. They wait here, since a stream's own queue slows down as it grows.

import type { UIMessageChunk } from 'ai';

export type Send = (chunk: UIMessageChunk) => void;

export const isLastChunk = ({ type }: UIMessageChunk): boolean => type === 'finish' || type === 'abort';

export class ChunkQueue {
  #waiting: UIMessageChunk[] = [];
  #wake: (() => void) | undefined;

  readonly send: Send = (chunk) => {
    this.#waiting.push(chunk);
    this.#wake?.();
  };

  /** All that is waiting, once there is any. With `withinMs`, nothing if that time passes first. */
  async take(withinMs?: number): Promise<UIMessageChunk[]> {
    if (this.#waiting.length === 0) {
      let timer: ReturnType<typeof setTimeout> | undefined;
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
        if (withinMs !== undefined) timer = setTimeout(resolve, withinMs);
      });
      clearTimeout(timer);
      this.#wake = undefined;
    }
    return this.#waiting.splice(0);
  }

  /** The reader has gone. */
  cancel(): void {
    this.#waiting = [];
    this.#wake?.();
  }
}
