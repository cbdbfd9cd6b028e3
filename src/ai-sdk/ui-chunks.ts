// Spells replies, calls and approvals as the chunks of one UI message.

import type { UIMessageChunk } from 'ai';
import type { AgentEvent, ApprovalRequest } from '../kernel/records/events.ts';
import { sameJson, type Json } from '../kernel/json.ts';
import type {
  AssistantBlock,
  AssistantMessage,
  ToolCall,
  ToolResultMessage,
  UserMessage,
} from '../kernel/messages/messages.ts';
import type { Delta } from '../kernel/model/reply.ts';
import { joinText } from '../providers/exchanges.ts';
import { dataUrl } from '../providers/files.ts';

export type Send = (chunk: UIMessageChunk) => void;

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

interface ShownCall {
  input: Json;
  approvalId?: string;
  approved?: boolean;
}

/** The tool parts that still wait for a result. */
export class CallChunks {
  readonly #send: Send;
  readonly #calls = new Map<string, ShownCall>();

  constructor(send: Send) {
    this.#send = send;
  }

  /** `isRepeat` if the chat has had this call from an earlier stream. */
  show(toolCallId: string, toolName: string, input: Json, isRepeat = false): void {
    if (this.#calls.has(toolCallId)) return;
    this.#calls.set(toolCallId, { input });
    this.#sendInput(toolCallId, toolName, input, isRepeat);
  }

  /** `onToolCall` fires for each such chunk, unless it says that the call is not the browser's to run. */
  #sendInput(toolCallId: string, toolName: string, input: Json, isRepeat: boolean): void {
    this.#send({
      type: 'tool-input-available',
      toolCallId,
      toolName,
      input,
      ...(isRepeat && { providerExecuted: true }),
    });
  }

  progress(toolCallId: string, output: Json): void {
    const call = this.#calls.get(toolCallId);
    if (call && (!call.approvalId || call.approved))
      this.#send({ type: 'tool-output-available', toolCallId, output, preliminary: true });
  }

  /** A person must see what they approve, so a running tool's request for something else gets a part of its own. */
  ask({ approvalId, toolCallId: asker, toolName, args, fromTool }: ApprovalRequest, isRepeat = false): void {
    const call = this.#calls.get(asker);
    // A run that resumes announces its pending approvals again.
    if (call?.approvalId === approvalId || this.#calls.has(approvalId)) return;
    const toolCallId = fromTool ? approvalId : asker;
    const shown = this.#calls.get(toolCallId);
    this.#calls.set(toolCallId, { input: args, approvalId });
    // Validation may have added defaults to what the model sent.
    if (!shown || !sameJson(shown.input, args))
      this.#sendInput(toolCallId, toolName, args, isRepeat || shown !== undefined);
    this.#send({ type: 'tool-approval-request', approvalId, toolCallId });
  }

  decided({ approvalId, toolCallId, approved, reason }: Extract<AgentEvent, { type: 'approval_end' }>): void {
    const call = this.#calls.get(approvalId) ?? this.#calls.get(toolCallId);
    if (call?.approvalId !== approvalId) return;
    call.approved = approved;
    this.#send({ type: 'tool-approval-response', approvalId, approved, ...(reason && { reason }) });
    const hasOwnPart = this.#calls.delete(approvalId);
    const id = hasOwnPart ? approvalId : toolCallId;
    if (!approved) this.#send({ type: 'tool-output-denied', toolCallId: id });
    else if (hasOwnPart) this.#send({ type: 'tool-output-available', toolCallId: id, output: 'Approved.' });
  }

  result({ toolCallId, content, isError }: ToolResultMessage): void {
    const call = this.#calls.get(toolCallId);
    this.#calls.delete(toolCallId);
    // A denied call's part is complete already.
    if (!call || call.approved === false) return;
    if (isError) return this.#send({ type: 'tool-output-error', toolCallId, errorText: joinText(content) });
    const output = content.every(({ type }) => type === 'text') ? joinText(content) : content;
    this.#send({ type: 'tool-output-available', toolCallId, output });
  }
}

export function steeringChunk(message: UserMessage, id: string): UIMessageChunk {
  const text = joinText(message.content);
  const files = message.content
    .filter((block) => block.type !== 'text')
    .map((block) => ({
      type: 'file' as const,
      mediaType: block.mimeType,
      url: dataUrl(block),
      ...(block.type === 'file' && { filename: block.name }),
    }));
  return { type: 'steering-message', id, parts: text ? [{ type: 'text', text }, ...files] : files };
}
