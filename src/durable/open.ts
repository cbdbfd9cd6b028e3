// Opening a stored conversation.

import type { LogRecord } from '../kernel/handle/log-records.ts';
import type { Parts } from '../kernel/handle/parts.ts';
import { randomId } from '../kernel/json.ts';
import type { AgentOptions } from '../kernel/options/options.ts';
import { ownOptions, resolveConfig, resolveRunOptions, resolveSettings } from '../kernel/options/settings.ts';
import type { Schema } from '../kernel/schema/schema.ts';
import type { ToolThatReads } from '../kernel/tools/tool.ts';
import { closeStored } from './closing.ts';
import { Conversation } from './conversation.ts';
import { checkAddress } from './format.ts';
import { Journal } from './journal.ts';
import { LogCopy } from './log-copy.ts';
import { checkMilliseconds, createFork, openLog, type OpenOptions } from './open-log.ts';
import { DEFAULT_STORE_TIMEOUT_MS } from './patience.ts';
import { StoredRunner } from './stored-runner.ts';

export interface ConversationOptions<Context = unknown, Deps = unknown>
  extends Omit<AgentOptions<Context, Deps>, 'commit'>, OpenOptions<Context> {
  /** How long a run stays with a process that has stopped renewing it. */
  leaseMs?: number;
  /** How often the log is read for what other processes wrote. An idle conversation reads a quarter as often. */
  pollMs?: number;
  /** The schema that `prompt` is given as `output`, for a run that is resumed: only its JSON Schema can be stored. */
  output?: Schema;
}

interface ReopenOptions<Context, Deps> extends ConversationOptions<Context, Deps> {
  create: false;
  tools?: readonly ToolThatReads<Context, NoInfer<Deps>>[];
}

/** Opens a conversation that exists. It has its own `context`, which is taken to be what the tools read. */
export function openConversation<Context = unknown, Deps = unknown>(
  given: ReopenOptions<Context, Deps>,
): Promise<Conversation<Context, Deps>>;
/** Gives an Agent with the conversation's history, context, queues and open run. Opening runs nothing. */
export function openConversation<Context = unknown, Deps = unknown>(
  given: ConversationOptions<Context, Deps>,
): Promise<Conversation<Context, Deps>>;
export async function openConversation<Context, Deps>(
  given: ConversationOptions<Context, Deps>,
): Promise<Conversation<Context, Deps>> {
  const all = ownOptions(given);
  const { store, id, create, messages, output: schema, ...others } = all;
  const { leaseMs = 15_000, pollMs = 250, storeTimeoutMs = DEFAULT_STORE_TIMEOUT_MS, ...options } = others;
  checkAddress(store, id);
  checkMilliseconds({ leaseMs, pollMs, storeTimeoutMs });
  if ('commit' in options) throw new TypeError('A conversation commits to its store, so it takes no "commit" option.');
  // Wrong options must not leave a conversation behind.
  const checked = resolveSettings(options as AgentOptions);
  const config = resolveConfig(options);
  const { output } = resolveRunOptions({ output: schema });

  const copy = new LogCopy(id, randomId());
  await openLog(copy, { store, id, create, context: options.context, messages, storeTimeoutMs });
  const { context = options.context } = copy.data;
  const settings = { ...checked, options: { ...checked.options, context } };
  const journal = new Journal(store, copy, { leaseMs, storeTimeoutMs });
  const runner = new StoredRunner({ store, journal, settings, config, leaseMs, pollMs, output });
  const { local, view } = runner;

  async function fork(first: readonly LogRecord[], forkId = randomId()): Promise<Conversation<Context, Deps>> {
    checkAddress(store, forkId);
    await createFork(store, forkId, first, storeTimeoutMs);
    const { model, systemPrompt, thinkingLevel, tools } = local.config;
    return openConversation({ ...all, model, systemPrompt, thinkingLevel, tools, id: forkId, create: false });
  }

  const { newId, now } = local;
  const parts: Parts = { log: journal, view, runner, context, output, newId, now, report: settings.report, fork };
  return new Conversation(id, parts, (graceMs) => closeStored(runner, journal, graceMs));
}
