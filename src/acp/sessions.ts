// The sessions that one editor has open.

import { isAbsolute } from 'node:path';
import type { McpServer } from '@agentclientprotocol/sdk';
import type { ConversationStore } from '../durable/store.ts';
import { ConversationError } from '../kernel/handle/errors.ts';
import type { AgentHandle } from '../kernel/handle/handle.ts';
import { closeHandle, openHandle, optionsFor, type AgentSource } from '../serve/handles.ts';
import { connectServers } from './mcp-servers.ts';
import { Session, type Editor } from './session.ts';

export interface SessionRequest {
  sessionId: string;
  cwd: string;
  mcpServers?: readonly McpServer[];
  /** False for a session that must be in the store. */
  isNew: boolean;
  /** Fires when the editor no longer wants the answer. */
  cancelled: AbortSignal;
}

export function checkFolder(cwd: string): void {
  if (!isAbsolute(cwd)) throw new TypeError(`"cwd" must be an absolute path, but it is ${JSON.stringify(cwd)}.`);
}

export class Sessions {
  readonly #agent: AgentSource;
  readonly #store: ConversationStore | undefined;
  readonly #open = new Map<string, Session>();
  /** The last opening or closing that was asked for each id. They take turns. These never reject. */
  readonly #changes = new Map<string, Promise<unknown>>();

  constructor(agent: AgentSource, store: ConversationStore | undefined) {
    this.#agent = agent;
    this.#store = store;
  }

  find(id: string): Session | undefined {
    return this.#open.get(id);
  }

  get(id: string): Session {
    const session = this.find(id);
    if (!session) throw new ConversationError('closed', `No session "${id}" is open. Start one, or load it.`);
    return session;
  }

  /** A session that is open already is opened anew, since its folder or servers may have changed. */
  open(editor: Editor, request: SessionRequest): Promise<Session> {
    checkFolder(request.cwd);
    return this.#change(request.sessionId, async () => {
      await this.#cancelAndClose(request.sessionId);
      const session = await this.#openNow(editor, request);
      this.#open.set(request.sessionId, session);
      return session;
    });
  }

  close(id: string): Promise<void> {
    return this.#change(id, () => this.#cancelAndClose(id));
  }

  delete(id: string): Promise<void> {
    return this.#change(id, async () => {
      await this.#cancelAndClose(id);
      await this.#store?.delete(id);
    });
  }

  /** The editor has gone. Nothing is cancelled, so what waits in a store goes on waiting. */
  async leaveAll(): Promise<void> {
    await Promise.all(this.#changes.values());
    await Promise.all(Array.from(this.#open.values(), (session) => session.close()));
  }

  async #openNow(editor: Editor, request: SessionRequest): Promise<Session> {
    const { sessionId: id, cwd, mcpServers = [], isNew, cancelled } = request;
    const options = await optionsFor(this.#agent, { conversationId: id, cwd });
    const servers = await connectServers(mcpServers, { cwd, ownTools: options.tools ?? [], cancelled });
    let handle: AgentHandle | undefined;
    try {
      cancelled.throwIfAborted();
      for (const problem of servers.problems) console.error(problem);
      handle = await openHandle({ ...options, tools: servers.tools }, { store: this.#store, id, create: isNew });
      if (isNew) await handle.note('cwd', cwd);
      return new Session({ id, editor, handle, servers, hasApprover: options.onApproval !== undefined });
    } catch (error) {
      await Promise.allSettled([handle && closeHandle(handle, id), servers.close()]);
      throw error;
    }
  }

  async #cancelAndClose(id: string): Promise<void> {
    const session = this.#open.get(id);
    this.#open.delete(id);
    session?.cancel();
    await session?.close();
  }

  #change<T>(id: string, change: () => Promise<T>): Promise<T> {
    const done = Promise.resolve(this.#changes.get(id)).then(change);
    const settled = Promise.allSettled([done]).then(() => {
      if (this.#changes.get(id) === settled) this.#changes.delete(id);
    });
    this.#changes.set(id, settled);
    return done;
  }
}
