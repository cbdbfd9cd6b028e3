// Spells calls, approvals and results as the chunks of tool parts.
//
// `useChat` calls `onToolCall` for each `tool-input-available` chunk, unless `providerExecuted` says that the call is
// not the browser's to run. So a call gets one chunk without that mark. For a client tool it comes only when the run
// waits for the result, and so never for a call that is refused or has yet to be approved.

import { sameJson, type Json } from '../kernel/json.ts';
import type { ToolCall, ToolResultMessage } from '../kernel/messages/messages.ts';
import type { ApprovalRequest, ResultRequest } from '../kernel/records/events.ts';
import { hasResult, type ToolPart } from './approvals.ts';
import { APPROVED, decisionOf, errorTextOf, outputOf, recorded } from './ui-content.ts';
import type { ShownDecision, UIContentOptions } from './ui-content.ts';
import type { Send } from './ui-queue.ts';

/** A tool part, as the chat has it. */
interface Shown {
  toolCallId: string;
  toolName: string;
  input: Json;
  approvalId?: string | undefined;
  /** The decision, once the chat has been told that it is recorded. */
  approved?: boolean;
  /** The browser has been asked for the result. */
  isHandedOver?: boolean;
  isDone?: boolean;
}

export class CallChunks {
  readonly #send: Send;
  readonly #options: UIContentOptions;
  /** By the call's id, or by the approval's for a request that has a part of its own. */
  readonly #parts = new Map<string, Shown>();

  constructor(send: Send, options: UIContentOptions) {
    this.#send = send;
    this.#options = options;
  }

  /** `isRepeat` if the chat may have had this call before. */
  show({ id, name, arguments: input }: ToolCall, isRepeat: boolean): void {
    if (this.#parts.has(id)) return;
    const part = { toolCallId: id, toolName: name, input };
    this.#parts.set(id, part);
    this.#sendInput(part, isRepeat || this.#isClientTool(name) ? true : undefined);
  }

  /** Goes on with a part that the chat has from an earlier stream, and says nothing of it yet. */
  adopt({ id, name, arguments: input }: ToolCall, had: ToolPart): void {
    const approvalId = typeof had.approval?.id === 'string' ? had.approval.id : undefined;
    const isHandedOver = this.#isClientTool(name) && (had.providerExecuted === false || hasResult(had));
    this.#parts.set(id, { toolCallId: id, toolName: name, input, approvalId, isHandedOver });
  }

  progress(toolCallId: string, output: Json): void {
    const part = this.#parts.get(toolCallId);
    if (part && !part.isDone && (!part.approvalId || part.approved))
      this.#send({ type: 'tool-output-available', toolCallId, output, preliminary: true });
  }

  /** A person must see what they approve, so a running tool's request for something else gets a part of its own. */
  ask({ approvalId, toolCallId, toolName, args, fromTool }: ApprovalRequest, isRepeat: boolean): void {
    if (!this.#parts.has(toolCallId)) return;
    if (fromTool && !this.#parts.has(approvalId)) {
      const own = { toolCallId: approvalId, toolName, input: args };
      this.#parts.set(approvalId, own);
      this.#sendInput(own, isRepeat || this.#isClientTool(toolName) ? true : undefined);
    }
    this.#askAbout(this.#parts.get(fromTool ? approvalId : toolCallId) as Shown, approvalId, args);
  }

  decided(toolCallId: string, { approvalId, approved, reason, args }: ShownDecision): void {
    const own = this.#parts.get(approvalId);
    const part = own ?? this.#parts.get(toolCallId);
    if (part?.approvalId !== approvalId || part.approved !== undefined) return;
    part.approved = approved;
    if (args !== undefined) this.#changeInput(part, args);
    const providerMetadata = recorded(approvalId);
    this.#send({ type: 'tool-approval-response', approvalId, approved, ...(reason && { reason }), providerMetadata });
    if (!approved) this.#send({ type: 'tool-output-denied', toolCallId: part.toolCallId });
    else if (own) this.#send({ type: 'tool-output-available', toolCallId: approvalId, output: APPROVED });
    part.isDone = !approved || own !== undefined;
  }

  /** The run waits for this call's result. */
  handOver({ toolCallId, toolName, args }: ResultRequest): void {
    const part = this.#parts.get(toolCallId);
    if (!part || part.isHandedOver || part.isDone || !this.#isClientTool(toolName)) return;
    part.isHandedOver = true;
    part.input = args;
    this.#sendInput(part, false);
  }

  result(result: ToolResultMessage): void {
    const { toolCallId } = result;
    const part = this.#parts.get(toolCallId);
    if (!part || part.isDone) return;
    const decision = part.approved === undefined ? decisionOf(result, part.approvalId) : undefined;
    if (decision) {
      this.#askAbout(part, decision.approvalId, part.input);
      this.decided(toolCallId, decision);
      if (!decision.approved) return;
    }
    part.isDone = true;
    // The mark tells the server's copy of a result from one that the browser has yet to send.
    const about = { toolCallId, ...(this.#isClientTool(part.toolName) && { providerExecuted: true }) };
    if (result.isError)
      this.#send({ type: 'tool-output-error', ...about, errorText: errorTextOf(result, this.#options) });
    else this.#send({ type: 'tool-output-available', ...about, output: outputOf(result) });
  }

  #askAbout(part: Shown, approvalId: string, args: Json): void {
    // A run that resumes announces its pending approvals again.
    if (part.approvalId === approvalId) return;
    part.approvalId = approvalId;
    part.approved = undefined;
    // Validation may have added defaults to what the model sent.
    this.#changeInput(part, args);
    this.#send({ type: 'tool-approval-request', approvalId, toolCallId: part.toolCallId });
  }

  #changeInput(part: Shown, input: Json): void {
    if (sameJson(part.input, input)) return;
    part.input = input;
    this.#sendInput(part, true);
  }

  #sendInput({ toolCallId, toolName, input }: Shown, providerExecuted: boolean | undefined): void {
    const mark = providerExecuted === undefined ? {} : { providerExecuted };
    this.#send({ type: 'tool-input-available', toolCallId, toolName, input, ...mark });
  }

  #isClientTool(name: string): boolean {
    return this.#options.clientTools?.includes(name) === true;
  }
}
