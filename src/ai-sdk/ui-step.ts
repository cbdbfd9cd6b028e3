// Spells one reply of the model as the chunks of a step.

import type { AssistantBlock, AssistantMessage, ToolCall } from '../kernel/messages/messages.ts';
import type { Delta } from '../kernel/model/reply.ts';
import type { Send } from './ui-queue.ts';

interface OpenPart {
  kind: 'text' | 'reasoning' | 'tool';
  id: string;
  text: string;
}

const wordsOf = (block: AssistantBlock): string =>
  block.type === 'text' ? block.text : block.type === 'thinking' ? block.thinking : '';

/** One step: a reply as it streams. */
export class StepChunks {
  readonly #send: Send;
  readonly #showThinking: boolean;
  /** By the block's index. */
  readonly #parts = new Map<number, OpenPart>();

  constructor(send: Send, showThinking: boolean) {
    this.#send = send;
    this.#showThinking = showThinking;
  }

  startCall(index: number, toolCallId: string, toolName: string): void {
    this.#parts.set(index, { kind: 'tool', id: toolCallId, text: '' });
    this.#send({ type: 'tool-input-start', toolCallId, toolName });
  }

  delta({ type, index, text }: Delta): void {
    if (type === 'thinking' && !this.#showThinking) return;
    let part = this.#parts.get(index);
    // This stream began in the middle of the call, which appears once it is whole.
    if (!part && type === 'toolArguments') return;
    if (!part) {
      const kind = type === 'text' ? 'text' : 'reasoning';
      this.#parts.set(index, (part = { kind, id: String(index), text: '' }));
      this.#send({ type: `${kind}-start`, id: part.id });
    }
    if (part.kind === 'tool')
      return this.#send({ type: 'tool-input-delta', toolCallId: part.id, inputTextDelta: text });
    part.text += text;
    this.#send({ type: `${part.kind}-delta`, id: part.id, delta: text });
  }

  /** Sends the words of `reply` that no delta has. */
  catchUp({ content }: AssistantMessage, onCall?: (call: ToolCall) => void): void {
    for (const [index, block] of content.entries()) {
      const text = wordsOf(block).slice(this.#parts.get(index)?.text.length ?? 0);
      if (text) this.delta({ type: block.type === 'text' ? 'text' : 'thinking', index, text });
      if (block.type === 'toolCall') onCall?.(block);
    }
  }

  /** The stored reply has the last word: an id may have been replaced, or half a call dropped. */
  end(reply: AssistantMessage, onCall: (call: ToolCall) => void): void {
    const stands = ([index, { kind, id, text }]: [number, OpenPart]): boolean => {
      const block = reply.content[index];
      if (block?.type === 'toolCall') return kind === 'tool' && id === block.id;
      return (
        kind === (block?.type === 'thinking' ? 'reasoning' : block?.type) &&
        wordsOf(block as AssistantBlock).startsWith(text)
      );
    };
    if (![...this.#parts].every(stands)) this.reset();
    this.catchUp(reply, onCall);
    for (const { kind, id } of this.#parts.values()) if (kind !== 'tool') this.#send({ type: `${kind}-end`, id });
    this.#parts.clear();
  }

  reset(): void {
    if (this.#parts.size > 0) this.#send({ type: 'reset-step' });
    this.#parts.clear();
  }
}
