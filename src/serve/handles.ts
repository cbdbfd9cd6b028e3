// Opening and closing the handles of a server's conversations, in memory or on a store. RPC and ACP both do it here.

import type { Conversation } from '../durable/conversation.ts';
import type { ConversationOptions } from '../durable/open.ts';
import type { ConversationStore } from '../durable/store.ts';
import { Agent } from '../kernel/handle/agent.ts';
import { ConversationError } from '../kernel/handle/errors.ts';
import { Handle, type AgentHandle } from '../kernel/handle/handle.ts';
import { partsOf } from '../kernel/handle/parts.ts';
import { isObject } from '../kernel/json.ts';
import { ownOptions, resolveConfig, resolveSettings } from '../kernel/options/settings.ts';
import type { AgentOptions } from '../kernel/options/options.ts';

/** The conversation that options are wanted for. */
export interface ConversationRequest {
  conversationId: string;
  /** The folder of an editor's session. Over RPC, that of the process. */
  cwd: string;
}

/** An Agent's options. With a store they may hold those of `openConversation` too, such as `leaseMs`. */
export type ServedOptions<Context = unknown, Deps = unknown> = AgentOptions<Context, Deps> &
  Pick<ConversationOptions, 'leaseMs' | 'pollMs' | 'storeTimeoutMs'>;

/** The options, or a function that gives them each time a conversation is opened. */
export type AgentSource<Context = unknown, Deps = unknown> =
  | ServedOptions<Context, Deps>
  | ((request: ConversationRequest) => ServedOptions<Context, Deps> | Promise<ServedOptions<Context, Deps>>);

/** Gives a checked copy. What is wrong with the options is no fault of a client's request, so it is no `TypeError`. */
export async function optionsFor(source: AgentSource, request: ConversationRequest): Promise<ServedOptions> {
  try {
    const given = await (typeof source === 'function' ? source(request) : source);
    if (given instanceof Handle) throw new Error('Give the options of `new Agent(options)`, and not the agent.');
    if (!isObject(given)) throw new Error('Give an object such as { model, tools }, or a function that returns one.');
    const options = ownOptions(given);
    resolveSettings(withoutStoreOptions(options));
    resolveConfig(options);
    return options;
  } catch (cause) {
    const reason = cause instanceof Error ? cause.message : String(cause);
    throw new Error(`The agent's options cannot be used. ${reason}`, { cause });
  }
}

function withoutStoreOptions(options: ServedOptions): AgentOptions {
  const { leaseMs: _lease, pollMs: _poll, storeTimeoutMs: _timeout, ...others } = options;
  return others;
}

export async function openHandle(
  options: ServedOptions,
  { store, id, create }: { store: ConversationStore | undefined; id: string; create: boolean },
): Promise<AgentHandle> {
  if (store) {
    // A server without a store starts sooner for not loading this.
    const { openConversation } = await import('../durable/open.ts');
    return openConversation({ ...options, store, id, create });
  }
  if (!create) throw new ConversationError('deleted', `There is no conversation "${id}", and no store to look in.`);
  return new Agent(withoutStoreOptions(options));
}

/** A stored run stays open in the log, to be resumed. One in memory has nowhere to wait, so it is aborted. */
export async function closeHandle(handle: AgentHandle, id: string): Promise<void> {
  if ('close' in handle) return (handle as Conversation).close();
  await handle.abort();
  await handle.waitForIdle();
  partsOf(handle)?.view.end(new ConversationError('closed', `Conversation "${id}" has been closed.`));
}
