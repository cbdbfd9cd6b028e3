// The Agent: a handle whose charts run in this process.

import type { Actor } from 'xstate';
import type { agentMachine } from '../../../machines/agent.ts';
import { randomId } from '../json.ts';
import type { Input } from '../messages/messages.ts';
import { stampAll } from '../messages/stamp.ts';
import type { AgentOptions, Configuration, ForkOptions, QueueOptions } from '../options/options.ts';
import { resolveConfig, resolveMessages, resolveSettings, type Config, type Settings } from '../options/settings.ts';
import { commitEach } from '../records/records.ts';
import { systemClock } from '../run/timers.ts';
import type { Driver } from './driver.ts';
import { Handle } from './handle.ts';
import type { Ticket } from './inbox.ts';
import { LocalRunner } from './local-runner.ts';
import type { LogRecord } from './log-records.ts';
import { MemoryLog } from './memory-log.ts';
import type { Parts } from './parts.ts';
import type { AgentState } from './state.ts';
import { View } from './view.ts';

/** With the charts in this process, these have plainer types than on any handle. */
export interface Agent<Context = unknown, Deps = unknown> {
  get state(): AgentState<Context>;
  steer(input: Input, options?: QueueOptions): Ticket;
  followUp(input: Input, options?: QueueOptions): Ticket;
  abort(): void;
  stop(): void;
  reset(): void;
  fork(options?: ForkOptions): Promise<Agent<Context, Deps>>;
  onNested(listener: (child: Agent, toolCallId: string) => void): () => void;
}

export class Agent<Context = unknown, Deps = unknown> extends Handle<Context> {
  /** The agent chart's actor. Its child `run` is the open run. */
  readonly actor: Actor<typeof agentMachine>;
  readonly #local: LocalRunner;
  readonly #view: View;

  constructor(options: AgentOptions<Context, Deps>);
  /** @internal */
  constructor(options: undefined, parts: Parts);
  constructor(options: AgentOptions<Context, Deps> | undefined, parts = partsFor(options as AgentOptions)) {
    super(parts);
    this.#local = parts.runner.local as LocalRunner;
    this.#view = parts.view;
    this.actor = this.#local.actor;
  }

  /** Takes effect from the next request. */
  configure(changes: Partial<Configuration<Context, Deps>>): void {
    this.#local.config = resolveConfig(changes, this.#local.config);
    this.#view.changed();
  }
}

/**
 * An Agent on a driver of your own. `records` are those that an earlier Agent with the same options committed: this
 * one starts where they end, as after a crash, and `continue()` resumes a run that they leave open.
 */
export function drivenAgent<Context>(
  options: AgentOptions<Context>,
  driver: Driver,
  records?: readonly LogRecord[],
): Agent<Context> {
  return new Agent(undefined, partsFor(options as AgentOptions, driver, records));
}

function partsFor(options: AgentOptions, driver: Driver = {}, records: readonly LogRecord[] = []): Parts {
  const settings = resolveSettings(options);
  const config = resolveConfig(options);
  const stamper = { newId: driver.newId ?? randomId, now: () => (driver.clock ?? systemClock).now() };
  const messages = stampAll(resolveMessages(options.messages), stamper);
  const { commit } = settings.options;
  const committing: Driver = { commit: commit && ((written) => commitEach(commit, written)), ...driver };
  return partsInMemory(settings, config, committing, [{ type: 'conversation', messages }, ...records]);
}

/** The original's `commit` keeps one conversation, and must not get the records of another. */
const forFork = (settings: Settings): Settings => ({
  ...settings,
  options: { ...settings.options, commit: undefined },
});

function partsInMemory(settings: Settings, config: Config, driver: Driver, records: readonly LogRecord[]): Parts {
  const log = new MemoryLog(records, driver.commit);
  const { data } = log;
  const view = new View(data, settings.report, settings);
  function onApply(record: LogRecord): void {
    data.apply(record);
    view.hearOwn(record);
  }
  const runner = new LocalRunner({ settings, config, data, view, driver, onApply });
  log.onRecord = (record, events) => view.hear(record, events, false);
  if (data.run || data.queued.size > 0) runner.restore(data.run ? 'interrupted' : 'none', []);
  return {
    log,
    view,
    runner,
    context: settings.options.context,
    newId: runner.newId,
    now: runner.now,
    report: settings.report,
    fork: async (first) => new Agent(undefined, partsInMemory(forFork(settings), runner.config, {}, first)),
  };
}
