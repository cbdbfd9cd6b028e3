// The conversations that one client has open.

import type { ConversationInfo, ConversationStore, IndexedStore, ListOptions } from '../durable/store.ts';
import { ConversationError } from '../kernel/handle/errors.ts';
import type { AgentHandle } from '../kernel/handle/handle.ts';
import { sameJson } from '../kernel/json.ts';
import { checkKeys } from '../kernel/options/settings.ts';
import { closeHandle, openHandle, optionsFor, type AgentSource } from '../serve/handles.ts';
import { eventWriter } from './events.ts';
import type { Outbox } from './outbox.ts';

/** The conversation of a request that names none. */
export const DEFAULT_ID = 'default';

const ignore = (): void => {};

export class Conversations {
  readonly #agent: AgentSource;
  readonly #store: ConversationStore | undefined;
  readonly #outbox: Outbox;
  // Promises, so that a client need not wait for `open` before it sends what follows.
  readonly #open = new Map<string, Promise<AgentHandle>>();
  /** An id is opened again only after its last handle has let go. These never reject. */
  readonly #leaving = new Map<string, Promise<unknown>>();
  /** Those of `#open` that can do no more, as when another process has deleted the conversation. */
  readonly #ended = new WeakSet<Promise<AgentHandle>>();

  constructor(agent: AgentSource, store: ConversationStore | undefined, outbox: Outbox) {
    this.#agent = agent;
    this.#store = store;
    this.#outbox = outbox;
  }

  get(id: string): Promise<AgentHandle> {
    const handle = this.#open.get(id);
    if (handle) return handle;
    if (id === DEFAULT_ID) return this.open(id);
    throw new ConversationError('closed', `Conversation "${id}" is not open. Call "open" with its conversationId.`);
  }

  /** Gives the handle that is open already, unless it has ended. Until then, an ended one tells each request why. */
  open(id: string, { create = true, context }: { create?: boolean; context?: unknown } = {}): Promise<AgentHandle> {
    const earlier = this.#open.get(id);
    if (earlier && this.#ended.has(earlier)) this.close(id).catch(ignore);
    const opening = this.#open.get(id) ?? this.#add(id, this.#openNew(id, create, context));
    if (context === undefined) return opening;
    return opening.then((handle) => {
      if (sameJson(context, handle.state.context)) return handle;
      throw new ConversationError('wrong_context', `Conversation "${id}" is open with another context.`);
    });
  }

  /** `makeFork` is called only if the id is free. */
  addFork(id: string, makeFork: () => Promise<AgentHandle>): Promise<AgentHandle> {
    if (this.#open.has(id))
      throw new ConversationError('id_taken', `There is a conversation "${id}" already. Give the fork another id.`);
    return this.#add(id, makeFork());
  }

  /** False if it was not open. */
  close(id: string): Promise<boolean> {
    return this.#leave(id, this.#closeNow(id));
  }

  /** False if there was no such conversation. */
  delete(id: string): Promise<boolean> {
    // To close a stored run would start the calls that it has approved.
    const aborted = this.#open.get(id)?.then((handle) => handle.abort());
    const deleted = this.#closeNow(id, aborted).then((wasOpen) => this.#store?.delete(id) ?? wasOpen);
    return this.#leave(id, deleted);
  }

  async list(options: ListOptions): Promise<Partial<ConversationInfo>[]> {
    // What was opened or deleted before this request shows in its answer.
    await Promise.allSettled([...this.#open.values(), ...this.#leaving.values()]);
    if (this.#store) return (this.#store as IndexedStore).list(options);
    checkKeys(options, []);
    return [...this.#open.keys()].map((id) => ({ id }));
  }

  /** Resolves when no run here can go on without the client. */
  async allIdle(): Promise<void> {
    await Promise.allSettled(Array.from(this.#open.values(), async (opening) => (await opening).waitForIdle()));
  }

  async closeAll(): Promise<void> {
    await Promise.all([...Array.from([...this.#open.keys()], (id) => this.close(id)), ...this.#leaving.values()]);
  }

  async #openNew(id: string, create: boolean, context: unknown): Promise<AgentHandle> {
    await this.#leaving.get(id);
    const options = await optionsFor(this.#agent, { conversationId: id, cwd: process.cwd() });
    if (context !== undefined && options.context !== undefined)
      throw new TypeError('The agent\'s options have a "context", and a client cannot replace it.');
    return openHandle(context === undefined ? options : { ...options, context }, { store: this.#store, id, create });
  }

  #add(id: string, opened: Promise<AgentHandle>): Promise<AgentHandle> {
    const forget = (): void => {
      if (this.#open.get(id) === opening) this.#open.delete(id);
    };
    const opening = opened.then((handle) => {
      handle.subscribe(eventWriter(this.#outbox, id === DEFAULT_ID ? undefined : id));
      handle.onClose(() => this.#ended.add(opening));
      return handle;
    });
    opening.catch(forget);
    this.#open.set(id, opening);
    return opening;
  }

  async #closeNow(id: string, after?: Promise<unknown>): Promise<boolean> {
    const opening = this.#open.get(id);
    this.#open.delete(id);
    await Promise.allSettled([this.#leaving.get(id), after]);
    const handle = await opening?.catch(ignore);
    if (!handle) return false;
    await closeHandle(handle, id);
    return true;
  }

  #leave(id: string, done: Promise<boolean>): Promise<boolean> {
    const leaving = done.catch(ignore).finally(() => {
      if (this.#leaving.get(id) === leaving) this.#leaving.delete(id);
    });
    this.#leaving.set(id, leaving);
    return done;
  }
}
