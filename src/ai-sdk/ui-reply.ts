// Writes one message of a chat: the steps that a history has already, and then those that events bring.

import type { FinishReason } from 'ai';
import type { Failure } from '../kernel/errors.ts';
import type { AgentHandle } from '../kernel/handle/handle.ts';
import { randomId, toJson } from '../kernel/json.ts';
import { callsOf, type AgentMessage, type AssistantMessage } from '../kernel/messages/messages.ts';
import type { AgentEvent } from '../kernel/records/events.ts';
import type { RunResult } from '../kernel/records/result.ts';
import type { ToolPart } from './approvals.ts';
import { CallChunks } from './ui-calls.ts';
import { openTurnOf, partsOfInput, withRefusalText, type UIContentOptions } from './ui-content.ts';
import type { Send } from './ui-queue.ts';
import { StepChunks } from './ui-step.ts';

export interface UIReplyOptions extends UIContentOptions {
  /** Whether the chat gets what a running tool reports with `update`, which `afterToolCall` has not seen. */
  sendToolUpdates?: boolean;
  /** What the chat is told when the run fails. By default only the code, since a message can name your servers. */
  onError?: ((error: Failure) => string) | undefined;
}

export interface ReplyEnding {
  reason: RunResult['reason'];
  error?: Failure | undefined;
}

const FINISH_REASONS: Partial<Record<RunResult['reason'], FinishReason>> = {
  completed: 'stop',
  terminated: 'stop',
  truncated: 'length',
  refused: 'content-filter',
  suspended: 'tool-calls',
  error: 'error',
};

export class ReplyChunks<Context> {
  readonly #agent: AgentHandle<Context>;
  readonly #options: UIReplyOptions;
  readonly #send: Send;
  readonly #step: StepChunks;
  readonly #calls: CallChunks;
  /** `replying` until the model's reply has ended, and then `calling`. */
  #stage: 'between-steps' | 'replying' | 'calling' = 'between-steps';

  constructor(agent: AgentHandle<Context>, options: UIReplyOptions, send: Send) {
    this.#agent = agent;
    this.#options = options;
    this.#send = send;
    this.#step = new StepChunks(send, options.sendReasoning === true);
    this.#calls = new CallChunks(send, options);
  }

  /** A finished message. Input shows as steering. `isRepeat` if the chat may have had it before. */
  add(message: AgentMessage, isRepeat = false): void {
    if (message.role === 'assistant') {
      if (this.#stage !== 'replying') this.#startStep();
      this.#step.end(withRefusalText(message, this.#options), (call) => this.#calls.show(call, isRepeat));
      this.#stage = 'calling';
    } else if (message.role === 'toolResult') {
      this.#calls.result(message);
    } else if (message.role === 'user') {
      this.#endStep();
      this.#send({ type: 'steering-message', id: message.id ?? randomId(), parts: partsOfInput(message) });
    }
  }

  /** Goes on in the step of `reply`, of which the chat has these tool parts. */
  rejoin(reply: AssistantMessage, had: readonly ToolPart[]): void {
    this.#stage = 'calling';
    const unmatched = new Map(had.map((part) => [part.toolCallId, part]));
    for (const call of callsOf(reply)) {
      const part = unmatched.get(call.id);
      if (part) this.#calls.adopt(call, part);
      else this.#calls.show(call, true);
      unmatched.delete(call.id);
    }
    const known = new Map(openTurnOf(this.#agent).approvals.map(({ request }) => [request.approvalId, request]));
    // The others are the parts of what running tools have asked.
    for (const [toolCallId, part] of unmatched) {
      const request = known.get(toolCallId);
      if (request) this.#calls.adopt({ type: 'toolCall', id: toolCallId, name: request.toolName, arguments: {} }, part);
      else if (part.state === 'approval-requested' || part.state === 'approval-responded')
        this.#send({ type: 'tool-output-error', toolCallId, errorText: 'This request is no longer open.' });
    }
  }

  /** Adds what the open run has and the history does not: the reply so far, approvals and early results. */
  addOpenTurn(isRepeat: boolean): void {
    const { streamingMessage, pendingResults } = this.#agent.state;
    const { approvals, results } = openTurnOf(this.#agent);
    for (const { request, decision } of approvals) {
      this.#calls.ask(request, isRepeat);
      if (decision) this.#calls.decided(request.toolCallId, decision);
    }
    for (const result of results.values()) this.#calls.result(result);
    for (const pending of pendingResults) this.#calls.handOver(pending);
    if (!streamingMessage) return;
    if (this.#stage !== 'replying') this.#startStep();
    this.#step.catchUp(streamingMessage);
  }

  /** Takes each event but `message_end` and `agent_end`, which are for `add` and `end`. */
  follow(event: AgentEvent): void {
    switch (event.type) {
      case 'message_start':
        if (event.message.role !== 'assistant') return;
        // After a crash the reply is asked for again, with no `retry` before it.
        if (this.#stage === 'replying') return this.#step.reset();
        return this.#startStep();
      case 'message_update':
        return this.#step.delta(event.delta);
      case 'tool_call_start':
        return this.#step.startCall(event.index, event.toolCallId, event.toolName);
      case 'retry':
        return this.#step.reset();
      case 'tool_execution_update':
        if (this.#options.sendToolUpdates) this.#calls.progress(event.toolCallId, toJson(event.update));
        return;
      case 'result_request':
        return this.#calls.handOver(event);
      case 'tool_execution_end':
        return this.#calls.result(event.result);
      case 'approval_request':
        return this.#calls.ask(event, false);
      case 'approval_end':
        return this.#calls.decided(event.toolCallId, event);
      case 'turn_end':
        return this.#endStep();
      default:
    }
  }

  end({ reason, error }: ReplyEnding, messageMetadata?: object): void {
    this.#endStep();
    let errorText = `The run failed (${error?.code}).`;
    try {
      if (error) errorText = this.#options.onError?.(error) ?? errorText;
    } finally {
      if (error) this.#send({ type: 'error', errorText });
      const finishReason = FINISH_REASONS[reason] ?? 'other';
      if (reason === 'aborted') this.#send({ type: 'abort' });
      else this.#send({ type: 'finish', finishReason, ...(messageMetadata && { messageMetadata }) });
    }
  }

  #startStep(): void {
    this.#endStep();
    this.#stage = 'replying';
    this.#send({ type: 'start-step' });
  }

  #endStep(): void {
    if (this.#stage !== 'between-steps') this.#send({ type: 'finish-step' });
    this.#stage = 'between-steps';
  }
}
