// `agent.state`: what the run's events add up to.

import type { AgentEvent, ApprovalRequest } from '../records/events.ts';
import { copy, freeze } from '../json.ts';
import type { AgentMessage, AssistantMessage } from '../messages/messages.ts';
import type { Model, ThinkingLevel } from '../model/model.ts';
import type { QueuedInput } from '../records/records.ts';
import type { Tool } from '../tools/tool.ts';

/** The key of the run chart's state while a run is open here, and else that of the agent chart's. */
export type Status =
  | 'idle'
  | 'interrupted'
  | 'running-elsewhere'
  | 'starting'
  | 'steering-drain'
  | 'admitting'
  | 'streaming'
  | 'retrying'
  | 'compacting'
  | 'tool-preflight'
  | 'awaiting-approval'
  | 'tool-batch'
  | 'tool-results'
  | 'turn-end'
  | 'follow-up-check'
  | 'output-check'
  | 'aborting'
  | 'ending';

/** A frozen snapshot. It stays the same object until something in it changes. */
export interface AgentState<Context = unknown> {
  readonly model: Model;
  readonly systemPrompt: string;
  readonly thinkingLevel: ThinkingLevel | undefined;
  readonly tools: readonly Tool<unknown, Context>[];
  readonly context: Context;
  /** Finished messages only. */
  readonly messages: readonly AgentMessage[];
  /** Where the open run's messages begin in `messages`. */
  readonly runStart: number | undefined;
  readonly status: Status;
  /** From the start of a run to its `agent_end`. */
  readonly isStreaming: boolean;
  readonly streamingMessage: AssistantMessage | undefined;
  /** The ids of the calls that have started and not ended. */
  readonly pendingToolCalls: readonly string[];
  readonly pendingApprovals: readonly ApprovalRequest[];
  readonly queued: readonly QueuedInput[];
  /** Why the latest run failed. */
  readonly errorMessage: string | undefined;
}

type Projected = Pick<AgentState, 'pendingToolCalls' | 'pendingApprovals' | 'errorMessage'> & {
  messages: () => readonly AgentMessage[];
};

/** A history only grows, so its copy can wait until somebody reads it. */
function firstOf(messages: readonly AgentMessage[], length: number): Projected['messages'] {
  let copied: readonly AgentMessage[] | undefined;
  return () => (copied ??= Object.freeze(messages.slice(0, length)));
}

export class Projection {
  readonly messages: AgentMessage[];
  /** The ids of the approvals that have been decided. */
  readonly decided: Set<string>;
  /** A reply is between its `message_start` and its end. */
  replying = false;
  ended = false;
  readonly #calls = new Set<string>();
  readonly #approvals = new Map<string, ApprovalRequest>();
  #errorMessage: string | undefined;
  // Each part is copied when it is read after a change, so an event costs the same however long the history is.
  #view: { -readonly [K in keyof Projected]?: Projected[K] } = {};

  constructor(
    messages: AgentMessage[],
    approvals: readonly ApprovalRequest[] = [],
    decided: Iterable<string> = [],
    errorMessage?: string,
  ) {
    this.#errorMessage = errorMessage;
    this.messages = messages;
    this.decided = new Set(decided);
    for (const request of approvals) this.#approvals.set(request.approvalId, freeze(copy(request)));
  }

  apply(event: AgentEvent): void {
    const view = this.#view;
    switch (event.type) {
      case 'agent_start':
        this.ended = false;
        this.#errorMessage = undefined;
        break;
      case 'message_start':
      case 'retry':
        this.replying = event.type === 'message_start' && event.message.role === 'assistant';
        break;
      case 'message_end':
        this.replying = false;
        this.messages.push(event.message);
        view.messages = undefined;
        break;
      case 'tool_execution_start':
        this.#calls.add(event.toolCallId);
        view.pendingToolCalls = undefined;
        break;
      case 'tool_execution_end':
        this.#calls.delete(event.toolCallId);
        view.pendingToolCalls = undefined;
        break;
      case 'approval_request': {
        const { type: _, ...request } = event;
        this.#approvals.set(event.approvalId, freeze(copy(request)));
        view.pendingApprovals = undefined;
        break;
      }
      case 'approval_end':
        this.#approvals.delete(event.approvalId);
        this.decided.add(event.approvalId);
        view.pendingApprovals = undefined;
        break;
      case 'agent_end':
        this.ended = true;
        this.replying = false;
        this.#errorMessage = event.error?.message;
        break;
      default:
    }
  }

  read(): Projected {
    const view = this.#view;
    return {
      messages: (view.messages ??= firstOf(this.messages, this.messages.length)),
      pendingToolCalls: (view.pendingToolCalls ??= Object.freeze([...this.#calls])),
      pendingApprovals: (view.pendingApprovals ??= Object.freeze([...this.#approvals.values()])),
      errorMessage: this.#errorMessage,
    };
  }
}
