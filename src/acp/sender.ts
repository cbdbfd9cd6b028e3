// Sends one session's updates in order. While the editor is behind, what streams is merged, so little piles up.

import type { AgentContext, SessionUpdate } from '@agentclientprotocol/sdk';

export class UpdateSender {
  readonly #client: AgentContext;
  readonly #sessionId: string;
  #unsent: SessionUpdate[] = [];
  /** The positions in `#unsent` of each call's progress, while nothing else of that call has come after it. */
  readonly #progressAt = new Map<string, number>();
  #sending: Promise<void> | undefined;

  constructor(client: AgentContext, sessionId: string) {
    this.#client = client;
    this.#sessionId = sessionId;
  }

  send(update: SessionUpdate): void {
    const last = this.#unsent.at(-1);
    const joined = last && joinChunks(last, update);
    if (joined) this.#unsent[this.#unsent.length - 1] = joined;
    else this.#unsent[this.#positionFor(update)] = update;
    this.#sending ??= this.#sendAll();
  }

  /** Resolves once every update so far has been written. Never rejects. */
  sent(): Promise<void> | undefined {
    return this.#sending;
  }

  /** Progress replaces a call's content, so only the latest matters. */
  #positionFor(update: SessionUpdate): number {
    const end = this.#unsent.length;
    if (update.sessionUpdate !== 'tool_call_update') return end;
    const { toolCallId, status, content } = update;
    if (status || !content) {
      this.#progressAt.delete(toolCallId);
      return end;
    }
    const position = this.#progressAt.get(toolCallId) ?? end;
    this.#progressAt.set(toolCallId, position);
    return position;
  }

  async #sendAll(): Promise<void> {
    while (this.#unsent.length > 0) {
      const updates = this.#unsent;
      this.#unsent = [];
      this.#progressAt.clear();
      // A write fails only when the connection has closed, and that closes the session.
      for (const update of updates)
        await this.#client.notify('session/update', { sessionId: this.#sessionId, update }).catch(() => {});
    }
    this.#sending = undefined;
  }
}

function joinChunks(earlier: SessionUpdate, later: SessionUpdate): SessionUpdate | undefined {
  if (later.sessionUpdate !== 'agent_message_chunk' && later.sessionUpdate !== 'agent_thought_chunk') return undefined;
  if (earlier.sessionUpdate !== later.sessionUpdate || earlier.messageId !== later.messageId) return undefined;
  if (earlier.content.type !== 'text' || later.content.type !== 'text') return undefined;
  return { ...later, content: { type: 'text', text: earlier.content.text + later.content.text } };
}
