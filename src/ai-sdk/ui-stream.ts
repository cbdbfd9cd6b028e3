// A run as a stream of UI message chunks, for a route of your own.

import type { UIMessageChunk } from 'ai';
import type { AgentHandle } from '../kernel/handle/handle.ts';
import type { HandleState } from '../kernel/handle/state.ts';
import type { AgentMessage } from '../kernel/messages/messages.ts';
import type { AgentEvent } from '../kernel/records/events.ts';
import { checkAiVersion } from './ai-version.ts';
import { ChunkQueue, isLastChunk, type Send } from './ui-queue.ts';
import { ReplyChunks, type ReplyEnding, type UIReplyOptions } from './ui-reply.ts';

export interface UIStreamOptions extends UIReplyOptions {
  /**
   * Whether to begin with what the open run has done so far. By default it does, unless the run waits for approvals or
   * results: the chat that gives them has that part already.
   */
  replay?: boolean;
}

/** The events after which a run may be left with nothing to do but wait. */
const MAY_SUSPEND = new Set(['approval_request', 'approval_end', 'result_request', 'tool_execution_end']);

const hasOpenRequests = <Context>({ pendingApprovals, pendingResults }: HandleState<Context>): boolean =>
  pendingApprovals.length + pendingResults.length > 0;

/** The open run, or else the next. It ends when the run ends or suspends. Cancelling it leaves the run going. */
export function toUIMessageStream<Context>(
  agent: AgentHandle<Context>,
  options: UIStreamOptions = {},
): ReadableStream<UIMessageChunk> {
  const queue = new ChunkQueue();
  const run = new RunChunks(agent, options, queue.send);
  let unread: UIMessageChunk[] = [];
  return new ReadableStream(
    {
      start: () =>
        checkAiVersion().catch((error: unknown) => {
          run.stop();
          throw error;
        }),
      async pull(controller) {
        if (unread.length === 0) unread = (await queue.take()).toReversed();
        const chunk = unread.pop() as UIMessageChunk;
        controller.enqueue(chunk);
        if (isLastChunk(chunk)) controller.close();
      },
      cancel: () => run.stop(),
    },
    { highWaterMark: 0 },
  );
}

class RunChunks<Context> {
  readonly #agent: AgentHandle<Context>;
  readonly #reply: ReplyChunks<Context>;
  #stops: (() => void)[];
  #timer: ReturnType<typeof setTimeout> | undefined;
  /** The chat has the run's first message, since it sent it. */
  #atPrompt = true;

  constructor(agent: AgentHandle<Context>, options: UIStreamOptions, send: Send) {
    const { replay, sendReasoning = true, sendToolErrors = true, sendToolUpdates = true } = options;
    this.#agent = agent;
    this.#reply = new ReplyChunks(agent, { ...options, sendReasoning, sendToolErrors, sendToolUpdates }, send);
    send({ type: 'start' });
    this.#join(replay ?? !hasOpenRequests(agent.state));
    this.#stops = [
      agent.subscribe((event) => this.#follow(event)),
      agent.onClose(() => this.#end({ reason: 'aborted' })),
    ];
  }

  stop(): void {
    clearTimeout(this.#timer);
    for (const stop of this.#stops) stop();
    this.#stops = [];
  }

  #join(replay: boolean): void {
    const { messages, runStart, isStreaming, status } = this.#agent.state;
    // A run that has reported its end only waits for its listeners.
    if (runStart === undefined || (status === 'ending' && !isStreaming)) return;
    if (replay) {
      for (const message of messages.slice(runStart)) this.#add(message, true);
      this.#endIfSuspended();
    } else {
      this.#atPrompt = false;
      this.#rejoin();
    }
    this.#reply.addOpenTurn(!replay);
  }

  /** What the chat has is not known here, so the turn's calls are sent again, which does no harm to parts that it has. */
  #rejoin(): void {
    const { messages, pendingToolCalls, pendingResults } = this.#agent.state;
    const reply = messages.findLast((message) => message.role === 'assistant');
    if (!reply || pendingToolCalls.length === 0) return;
    const handedOver = pendingResults.map(({ toolCallId }) => ({ toolCallId, providerExecuted: false }));
    this.#reply.rejoin(reply, handedOver);
  }

  #follow(event: AgentEvent): void {
    if (event.type === 'agent_end') return this.#end(event);
    if (event.type === 'message_end') return this.#add(event.message, event.ticketId !== undefined);
    this.#reply.follow(event);
    if (MAY_SUSPEND.has(event.type)) this.#endIfSuspended();
  }

  #add(message: AgentMessage, mayBeSteering: boolean): void {
    if (message.role !== 'user' || (mayBeSteering && !this.#atPrompt)) this.#reply.add(message);
    this.#atPrompt = false;
  }

  // The timer lets a caller give several decisions one after another.
  #endIfSuspended(): void {
    clearTimeout(this.#timer);
    const timer = setTimeout(() => {
      if (!hasOpenRequests(this.#agent.state)) return;
      void this.#agent.waitForIdle().then((result) => {
        if (this.#timer === timer && result?.reason === 'suspended') this.#end(result);
      });
    });
    this.#timer = timer;
  }

  #end(ending: ReplyEnding): void {
    if (this.#stops.length === 0) return;
    this.stop();
    this.#reply.end(ending);
  }
}
