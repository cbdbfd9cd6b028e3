// The part of the state that moves with each event, so that a listener finds the state that its event leads to.

import { copy, freeze } from '../json.ts';
import type { AgentMessage, AssistantMessage, HistoryMessage } from '../messages/messages.ts';
import type { Delta } from '../model/reply.ts';
import type { AgentEvent, ApprovalRequest, ResultRequest } from '../records/events.ts';
import { pendingResults } from '../records/run-data.ts';
import type { ConversationData } from './conversation-data.ts';

export class Projection {
  /** Where the open run's messages begin. Undefined from its `agent_end` on. */
  runStart: number | undefined;
  errorMessage: string | undefined;
  /** The reply that is between its `message_start` and its end, with the deltas that came from another process. */
  #reply: { opening: AssistantMessage; blocks: Delta[] } | undefined;
  readonly #messages: AgentMessage[];
  readonly #calls = new Set<string>();
  readonly #approvals = new Map<string, ApprovalRequest>();
  readonly #results = new Map<string, ResultRequest>();
  // Each list is copied when it is read after a change, so an event costs the same however long the history is.
  #readMessages: (() => readonly HistoryMessage[]) | undefined;
  #callList: readonly string[] | undefined;
  #approvalList: readonly ApprovalRequest[] | undefined;
  #resultList: readonly ResultRequest[] | undefined;

  /** Starts where the events of all the records in `data` would have led. */
  constructor(data: ConversationData) {
    const { run, latestRun } = data;
    this.#messages = data.messages.slice();
    this.runStart = run?.first;
    this.errorMessage = latestRun?.ending && latestRun.data.failure?.message;
    this.#reply = data.replyOpening && { opening: data.replyOpening, blocks: [] };
    for (const { open, toolCall } of run?.calls ?? []) if (open) this.#calls.add(toolCall.id);
    for (const [id, request] of data.pendingApprovals) this.#approvals.set(id, freeze(copy(request)));
    for (const request of run ? pendingResults(run) : []) this.#results.set(request.toolCallId, freeze(request));
  }

  get isReplying(): boolean {
    return this.#reply !== undefined;
  }

  /** Gives the history as it is now, whenever it is called. A history only grows, so the copy can wait until then. */
  get readMessages(): () => readonly HistoryMessage[] {
    if (this.#readMessages) return this.#readMessages;
    const messages = this.#messages as HistoryMessage[];
    const { length } = messages;
    let copied: readonly HistoryMessage[] | undefined;
    this.#readMessages = () => (copied ??= Object.freeze(messages.slice(0, length)));
    return this.#readMessages;
  }

  get pendingToolCalls(): readonly string[] {
    return (this.#callList ??= Object.freeze([...this.#calls]));
  }

  get pendingApprovals(): readonly ApprovalRequest[] {
    return (this.#approvalList ??= Object.freeze([...this.#approvals.values()]));
  }

  get pendingResults(): readonly ResultRequest[] {
    return (this.#resultList ??= Object.freeze([...this.#results.values()]));
  }

  /** The words so far of a reply that another process is receiving. */
  get streamingMessage(): AssistantMessage | undefined {
    if (!this.#reply) return undefined;
    const content: AssistantMessage['content'] = [];
    for (const { type, text } of this.#reply.blocks.filter(Boolean)) {
      if (type === 'text') content.push({ type, text });
      if (type === 'thinking') content.push({ type, thinking: text });
    }
    return { ...this.#reply.opening, content };
  }

  isCallOpen(toolCallId: string): boolean {
    return this.#calls.has(toolCallId);
  }

  /** How much of a block of the reply has arrived from another process. */
  lengthOfBlock(index: number): number {
    return this.#reply?.blocks[index]?.text.length ?? 0;
  }

  addDelta(delta: Delta): void {
    const blocks = this.#reply?.blocks ?? [];
    blocks[delta.index] = { ...delta, text: (blocks[delta.index]?.text ?? '') + delta.text };
  }

  apply(event: AgentEvent): void {
    switch (event.type) {
      case 'agent_start':
        this.runStart ??= this.#messages.length;
        this.errorMessage = undefined;
        this.#reply = undefined;
        break;
      case 'message_start':
        this.#reply = event.message.role === 'assistant' ? { opening: event.message, blocks: [] } : undefined;
        break;
      case 'retry':
        this.#reply = undefined;
        break;
      case 'message_end':
        this.#reply = undefined;
        this.#messages.push(event.message);
        this.#readMessages = undefined;
        break;
      case 'tool_execution_start':
        this.#calls.add(event.toolCallId);
        this.#callList = undefined;
        break;
      case 'tool_execution_end':
        this.#calls.delete(event.toolCallId);
        this.#callList = undefined;
        break;
      case 'approval_request': {
        const { type: _, ...request } = event;
        this.#approvals.set(event.approvalId, freeze(copy(request)));
        this.#approvalList = undefined;
        break;
      }
      case 'approval_end':
        this.#approvals.delete(event.approvalId);
        this.#approvalList = undefined;
        break;
      case 'result_request': {
        const { type: _, ...request } = event;
        this.#results.set(event.toolCallId, freeze(copy(request)));
        this.#resultList = undefined;
        break;
      }
      case 'result_end':
        this.#results.delete(event.toolCallId);
        this.#resultList = undefined;
        break;
      case 'agent_end':
        this.runStart = undefined;
        this.errorMessage = event.error?.message;
        this.#reply = undefined;
        break;
      default:
    }
  }
}
