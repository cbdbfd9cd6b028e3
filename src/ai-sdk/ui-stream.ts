// A run as a stream of UI message chunks, for useChat.

import type { FinishReason, UIMessageChunk } from 'ai';
import type { AgentHandle } from '../kernel/handle/handle.ts';
import type { Failure } from '../kernel/errors.ts';
import type { AgentEvent } from '../kernel/records/events.ts';
import { randomId, toJson } from '../kernel/json.ts';
import { callsOf, type AgentMessage, type ToolCall } from '../kernel/messages/messages.ts';
import type { RunResult } from '../kernel/records/result.ts';
import { checkAiVersion } from './ai-version.ts';
import { CallChunks, StepChunks, steeringChunk, type Send } from './ui-chunks.ts';

export interface UIStreamOptions {
  /**
   * Whether to begin with what the open run has done so far. By default it does, unless the run waits for approvals:
   * the chat that answers them has that part already.
   */
  replay?: boolean;
  /** False keeps thinking out of the stream. */
  sendReasoning?: boolean;
  /** What the chat is told when the run fails. By default only the code, since a message can name your servers. */
  onError?: (error: Failure) => string;
}

const FINISH_REASONS: Partial<Record<RunResult['reason'], FinishReason>> = {
  completed: 'stop',
  terminated: 'stop',
  truncated: 'length',
  refused: 'content-filter',
  suspended: 'tool-calls',
  error: 'error',
};

/** The open run, or else the next. It ends when the run ends or suspends. Cancelling it leaves the run going. */
export function toUIMessageStream<Context>(
  agent: AgentHandle<Context>,
  options: UIStreamOptions = {},
): ReadableStream<UIMessageChunk> {
  let writer: RunChunks<Context>;
  // Chunks wait here until they are read: a stream's own queue slows down as it grows.
  let waiting: UIMessageChunk[] = [];
  let reading: UIMessageChunk[] = [];
  let wake: (() => void) | undefined;
  return new ReadableStream(
    {
      start() {
        writer = new RunChunks(agent, options, (chunk) => {
          waiting.push(chunk);
          wake?.();
        });
        return checkAiVersion().catch((error: unknown) => {
          writer.stop();
          throw error;
        });
      },
      async pull(controller) {
        if (reading.length + waiting.length === 0) await new Promise<void>((resolve) => (wake = resolve));
        wake = undefined;
        if (reading.length === 0) {
          reading = waiting.toReversed();
          waiting = [];
        }
        const chunk = reading.pop() as UIMessageChunk;
        controller.enqueue(chunk);
        if (chunk.type === 'finish' || chunk.type === 'abort') controller.close();
      },
      cancel: () => writer.stop(),
    },
    { highWaterMark: 0 },
  );
}

class RunChunks<Context> {
  readonly #agent: AgentHandle<Context>;
  readonly #options: UIStreamOptions;
  readonly #send: Send;
  readonly #step: StepChunks;
  readonly #calls: CallChunks;
  #unsubscribe: (() => void) | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #inStep = false;
  /** The chat has the run's first message, since it sent it. */
  #atPrompt = true;

  constructor(agent: AgentHandle<Context>, options: UIStreamOptions, send: Send) {
    this.#agent = agent;
    this.#options = options;
    this.#send = send;
    this.#step = new StepChunks(send, options.sendReasoning ?? true);
    this.#calls = new CallChunks(send);
    send({ type: 'start' });
    this.#join();
    const stops = [agent.subscribe((event) => this.#follow(event)), agent.onClose(() => this.#end('aborted'))];
    this.#unsubscribe = () => {
      for (const stop of stops) stop();
    };
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#unsubscribe?.();
    this.#unsubscribe = undefined;
  }

  #join(): void {
    const { messages, runStart, streamingMessage, pendingApprovals, pendingToolCalls, isStreaming, status } =
      this.#agent.state;
    // A run that has reported its end only waits for its listeners.
    if (runStart === undefined || (status === 'ending' && !isStreaming)) return;
    const { replay = pendingApprovals.length === 0 } = this.#options;
    if (replay) {
      for (const message of messages.slice(runStart)) {
        if (message.role === 'assistant') this.#startStep();
        this.#message(message, randomId());
      }
    } else {
      const reply = messages.findLast((message) => message.role === 'assistant');
      const open = new Set([...pendingToolCalls, ...pendingApprovals.map(({ toolCallId }) => toolCallId)]);
      for (const call of reply ? callsOf(reply) : []) if (open.has(call.id)) this.#show(call, true);
      this.#inStep = true;
      this.#atPrompt = false;
    }
    if (streamingMessage) {
      this.#startStep();
      this.#step.catchUp(streamingMessage);
    }
    for (const request of pendingApprovals) this.#calls.ask(request, !replay);
    if (replay && pendingApprovals.length > 0) this.#endIfSuspended();
  }

  #follow(event: AgentEvent): void {
    switch (event.type) {
      case 'message_start':
        if (event.message.role === 'assistant' && !this.#inStep) this.#startStep();
        return;
      case 'message_update':
        return this.#step.delta(event.delta);
      case 'tool_call_start':
        return this.#step.startCall(event.index, event.toolCallId, event.toolName);
      case 'retry':
        return this.#step.reset();
      case 'message_end':
        return this.#message(event.message, event.ticketId);
      case 'tool_execution_start':
        return this.#calls.show(event.toolCallId, event.toolName, event.args);
      case 'tool_execution_update':
        return this.#calls.progress(event.toolCallId, toJson(event.update));
      case 'tool_execution_end':
        return this.#calls.result(event.result);
      case 'approval_request':
        this.#calls.ask(event);
        return this.#endIfSuspended();
      case 'approval_end':
        this.#calls.decided(event);
        return this.#endIfSuspended();
      case 'turn_end':
        return this.#endStep();
      case 'agent_end':
        return this.#end(event.reason, event.error);
      default:
    }
  }

  #show({ id, name, arguments: args }: ToolCall, isRepeat = false): void {
    this.#calls.show(id, name, args, isRepeat);
  }

  /** `steeringId` is set for input that came from a queue. */
  #message(message: AgentMessage, steeringId: string | undefined): void {
    const isPrompt = this.#atPrompt;
    this.#atPrompt = false;
    if (message.role === 'assistant') this.#step.end(message, (call) => this.#show(call));
    else if (message.role === 'toolResult') this.#calls.result(message);
    else if (message.role === 'user' && steeringId && !isPrompt) {
      this.#endStep();
      this.#send(steeringChunk(message, steeringId));
    }
  }

  #startStep(): void {
    this.#endStep();
    this.#inStep = true;
    this.#send({ type: 'start-step' });
  }

  #endStep(): void {
    if (this.#inStep) this.#send({ type: 'finish-step' });
    this.#inStep = false;
  }

  // The timer lets a caller give several decisions one after another.
  #endIfSuspended(): void {
    clearTimeout(this.#timer);
    const timer = setTimeout(() => {
      void this.#agent.waitForIdle().then((result) => {
        if (this.#timer === timer && result?.reason === 'suspended') this.#end('suspended');
      });
    });
    this.#timer = timer;
  }

  #end(reason: RunResult['reason'], error?: Failure): void {
    if (!this.#unsubscribe) return;
    this.stop();
    this.#endStep();
    let errorText = `The run failed (${error?.code}).`;
    try {
      if (error) errorText = this.#options.onError?.(error) ?? errorText;
    } finally {
      if (error) this.#send({ type: 'error', errorText });
      this.#send(
        reason === 'aborted' ? { type: 'abort' } : { type: 'finish', finishReason: FINISH_REASONS[reason] ?? 'other' },
      );
    }
  }
}
