// Opening a stored conversation.

import { describe } from '../kernel/errors.ts';
import { sameJson, toJson, type Json } from '../kernel/json.ts';
import type { AgentOptions } from '../kernel/options/options.ts';
import type { Schema } from '../kernel/schema/schema.ts';
import {
  ownOptions,
  resolveConfig,
  resolveMessages,
  resolvePromptOptions,
  resolveSettings,
} from '../kernel/options/settings.ts';
import { Conversation, type Timing } from './conversation.ts';
import { checkAddress } from './format.ts';
import { Journal } from './journal.ts';
import type { ConversationStore } from './store.ts';

/** `context` and `messages` start a new conversation. One that exists has its own. */
export interface ConversationOptions<Context = unknown> extends Omit<AgentOptions<Context>, 'commit'> {
  store: ConversationStore;
  id: string;
  /** How long a run stays with a process that has stopped renewing it. */
  leaseMs?: number;
  /** How often the log is read for what other processes wrote. An idle conversation reads a quarter as often. */
  pollMs?: number;
  /** The schema that `prompt` is given as `output`, for a run that is resumed: only its JSON Schema can be stored. */
  output?: Schema;
}

export function contextAsJson(context: unknown): Json | undefined {
  try {
    return context === undefined ? undefined : toJson(context);
  } catch (cause) {
    throw new TypeError(`The option "context" is stored, so it must be JSON: ${describe(cause)}`, { cause });
  }
}

/** Gives an Agent with the conversation's history, context, queues and open run. Opening runs nothing. */
export async function openConversation<Context = unknown>(
  given: ConversationOptions<Context>,
): Promise<Conversation<Context>> {
  const { store, id, leaseMs = 15_000, pollMs = 250, messages, output, ...options } = ownOptions(given);
  checkAddress(store, id);
  const timing: Timing = { leaseMs, pollMs };
  for (const [name, value] of Object.entries(timing))
    if (!Number.isInteger(value) || value <= 0 || value >= 2 ** 31)
      throw new RangeError(`${name} must be a whole number of milliseconds above 0, but it is ${describe(value)}.`);
  if ('commit' in options) throw new TypeError('A conversation commits to its store, so it takes no "commit" option.');
  // Wrong options must not leave a conversation behind.
  resolveSettings(options as AgentOptions);
  resolveConfig(options);

  const resumedOutput = resolvePromptOptions({ output }).output;

  const journal = new Journal(store, id, leaseMs);
  await journal.open({ context: contextAsJson(options.context), messages: resolveMessages(messages) });
  const { context = options.context } = journal.ledger;
  // Either choice could act for the wrong customer.
  if (options.context !== undefined && !sameJson(contextAsJson(context), contextAsJson(options.context)))
    throw new Error(
      `Conversation "${id}" was started with another context. Check the id, or leave "context" out to use the stored one.`,
    );
  return new Conversation({ ...options, context: context as Context }, journal, timing, resumedOutput);
}
