// The reply to one message of a chat, from the history and then live.
//
// A stream can write only one of the chat's messages. When the run takes in another message that the chat already
// shows, the rest belongs below that message, so this stream ends and another goes on.

import type { AgentHandle } from '../../kernel/handle/handle.ts';
import type { AgentMessage, AssistantMessage } from '../../kernel/messages/messages.ts';
import type { AgentEvent } from '../../kernel/records/events.ts';
import type { ToolPart } from '../approvals.ts';
import { BEFORE_ANY_INPUT, idInChat, idOfReplyTo, isFromChat, positionOfInput } from '../ui-ids.ts';
import { ChunkQueue } from '../ui-queue.ts';
import { ReplyChunks, type ReplyEnding, type UIReplyOptions } from '../ui-reply.ts';
import { refusalFor } from './errors.ts';

export type StreamStart =
  /** All of the reply to the message with this id in the chat. That message may still be queued. */
  | { type: 'reply'; to: string; isRepeat?: boolean; alsoTo?: readonly string[] }
  /** The rest of a reply that the chat has up to the history's message at this position. */
  | { type: 'rest'; after: number; had: readonly ToolPart[] };

export class ReplyStream<Context> {
  readonly queue = new ChunkQueue();
  /** Resolves when the last chunk has been written, or the reader has gone. */
  readonly ended: Promise<void>;
  readonly #agent: AgentHandle<Context>;
  readonly #reply: ReplyChunks<Context>;
  #stage: 'awaiting-input' | 'writing' | 'ended' = 'awaiting-input';
  #stop: () => void = () => {};
  /** The chat's id for the message whose reply this is. */
  readonly #inputId: string | undefined;
  /** The chat's later messages whose replies have no other place than this one. */
  readonly #alsoTo: ReadonlySet<string>;
  /** The messages that the chat may show with no request of their own still open. */
  readonly #waiting: ReadonlySet<string>;
  /** How many of the history's messages have been written or passed over. */
  #position = 0;

  constructor(agent: AgentHandle<Context>, start: StreamStart, options: UIReplyOptions) {
    const { messages, queued } = agent.state;
    this.#agent = agent;
    this.#reply = new ReplyChunks(agent, options, this.queue.send);
    this.#inputId = start.type === 'reply' ? start.to : undefined;
    this.#alsoTo = new Set(start.type === 'reply' ? start.alsoTo : []);
    const from = start.type === 'rest' ? start.after : positionOfInput(messages, start.to);
    const later = [...(from < 0 ? [] : messages.slice(from + 1)), ...queued];
    this.#waiting = new Set(later.map(({ id }) => idInChat(String(id))));
    this.ended = new Promise((resolve) => {
      const stops = [agent.subscribe((event) => this.#follow(event)), agent.onClose((why) => this.fail(why))];
      this.#stop = () => {
        this.#stage = 'ended';
        for (const stop of stops) stop();
        resolve();
      };
    });

    if (start.type === 'rest') {
      this.#stage = 'writing';
      this.#position = from + 1;
      this.queue.send({ type: 'start' });
      this.#reply.rejoin(messages[from] as AssistantMessage, start.had);
    } else if (start.to === BEFORE_ANY_INPUT) {
      this.#begin();
    } else {
      this.#position = from < 0 ? messages.length : from;
    }
    this.#catchUp(start.type === 'reply' && start.isRepeat === true);
  }

  get hasEnded(): boolean {
    return this.#stage === 'ended';
  }

  /** Nothing is running any more. `ending` is that of the latest run. */
  settle(ending: ReplyEnding | undefined): void {
    this.#catchUp(false);
    if (this.#stage === 'writing') return this.#end(ending ?? { reason: 'completed' });
    if (this.hasEnded) return;
    // The message is still queued. A stream that names no message adds none to the chat.
    this.queue.send({ type: 'start' });
    this.#end(ending?.reason === 'error' ? ending : { reason: 'suspended' });
  }

  /** The run can no longer be followed from here. */
  fail(why: unknown): void {
    if (this.hasEnded) return;
    this.#stop();
    const { code, message } = refusalFor(why);
    this.queue.send({ type: 'error', errorText: JSON.stringify({ code, message }) });
    this.queue.send({ type: 'finish', finishReason: 'error' });
  }

  cancel(): void {
    this.#stop();
    this.queue.cancel();
  }

  #catchUp(isRepeat: boolean): void {
    for (const message of this.#agent.state.messages.slice(this.#position)) this.#add(message, isRepeat);
    if (this.#stage === 'writing') this.#reply.addOpenTurn(isRepeat);
  }

  #follow(event: AgentEvent): void {
    // A handle that takes a run over may first skip to what the log holds, with no events.
    if (event.type === 'agent_start') return this.#catchUp(false);
    if (event.type === 'message_end') return this.#add(event.message, false);
    if (this.#stage !== 'writing') return;
    if (event.type !== 'agent_end') return this.#reply.follow(event);
    // `suspended` says here that the run's process has gone, and another may take it over.
    if (event.reason !== 'suspended') this.settle(event);
  }

  #add(message: AgentMessage, isRepeat: boolean): void {
    this.#position++;
    const id = message.role === 'user' ? idInChat(message.id ?? '') : undefined;
    if (this.#stage === 'awaiting-input' && id === this.#inputId) return this.#begin();
    if (this.#stage !== 'writing') return;
    if (id === undefined || !isFromChat(message)) return this.#reply.add(message, isRepeat);
    if (this.#alsoTo.has(id)) return;
    this.#end({ reason: 'completed' }, this.#waiting.has(id) ? { nextInput: id } : undefined);
  }

  #begin(): void {
    this.#stage = 'writing';
    this.queue.send({ type: 'start', messageId: idOfReplyTo(this.#inputId as string) });
  }

  #end(ending: ReplyEnding, metadata?: object): void {
    this.#stop();
    this.#reply.end(ending, metadata);
  }
}
