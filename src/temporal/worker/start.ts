// Starting a worker from an agent's options.

import { createRequire } from 'node:module';
import type { WorkerOptions } from '@temporalio/worker';
import { describe } from '../../kernel/errors.ts';
import type { AgentOptions, Configuration } from '../../kernel/options/options.ts';
import { ownOptions, resolveConfig, resolveSettings, type Config } from '../../kernel/options/settings.ts';
import { DEFAULT_TASK_QUEUE, WORKFLOW } from '../protocol.ts';
import { checkShared, type Storage } from '../storage.ts';
import { activitiesFor } from './activities.ts';
import { Replicas } from './replicas.ts';

type Changes<Context, Deps> = Partial<Configuration<Context, Deps>> | undefined;

export interface AgentWorkerOptions<Context = unknown, Deps = unknown>
  extends Storage, Omit<AgentOptions<Context, Deps>, 'messages' | 'commit' | 'inspect'> {
  /** One for each kind of agent. */
  taskQueue?: string;
  /** Temporal's own options for the worker: its `connection`, its `namespace`, and any others. */
  temporal?: Omit<WorkerOptions, 'taskQueue' | 'activities'>;
  /** What is different for one conversation. It is asked before each request and each step of a call. */
  configure?: (conversation: {
    id: string;
    context: Context;
  }) => Changes<Context, Deps> | PromiseLike<Changes<Context, Deps>>;
  /** How long a worker may be silent before its requests and tools count as lost. */
  leaseMs?: number;
  /** A workflow whose history is this long continues as new. */
  maxHistoryEvents?: number;
  /** How many conversations stay in memory between tasks. */
  cachedConversations?: number;
  /** For how long a store that fails or is silent is tried, before a task is given back to Temporal. */
  storeTimeoutMs?: number;
}

export interface AgentWorker {
  /** Settles when the worker has stopped, and rejects if it stopped because of an error. */
  readonly stopped: Promise<void>;
  /** Takes no more work, and gives what is running Temporal's `shutdownGraceTime` to finish. */
  close(): Promise<void>;
}

/** A tool's result cannot be had again, so it waits out a short outage. This is under a local activity's time limit. */
const STORE_TIMEOUT_MS = 50_000;

const ELSEWHERE = {
  messages: 'Give it to connectConversation(), for the conversation that it starts.',
  commit: 'Records are committed to the store.',
  inspect: 'The charts run inside the workflow. Ask a conversation for chartState().',
};

function checkWhole(name: string, value: number, least: number): void {
  if (!Number.isInteger(value) || value < least || value >= 2 ** 31)
    throw new RangeError(`${name} must be a whole number of ${least} or more, but it is ${describe(value)}.`);
}

function configurer(configure: NonNullable<AgentWorkerOptions['configure']>, base: Config) {
  // Providers reuse their work on a list of tools for as long as it is the same list.
  const resolved = new WeakMap<object, Config>();
  return async (id: string, context: unknown): Promise<Config> => {
    const changes = await configure({ id, context });
    if (changes === undefined) return base;
    const config = resolved.get(changes) ?? resolveConfig(changes, base);
    resolved.set(changes, config);
    return config;
  };
}

/** Starts a Temporal worker that runs this agent's conversations. Start as many as you need. */
export async function startWorker<Context = unknown, Deps = unknown>(
  given: AgentWorkerOptions<Context, Deps>,
): Promise<AgentWorker> {
  const {
    store,
    channel,
    taskQueue = DEFAULT_TASK_QUEUE,
    temporal = {},
    configure,
    ...rest
  } = ownOptions(given as AgentWorkerOptions);
  const { leaseMs = 15_000, maxHistoryEvents = 2_000, cachedConversations = 200, ...others } = rest;
  const { storeTimeoutMs = STORE_TIMEOUT_MS, ...options } = others;
  checkShared({ store, channel }, taskQueue);
  for (const [name, advice] of Object.entries(ELSEWHERE))
    if (Reflect.get(options, name) !== undefined) throw new TypeError(`A worker takes no "${name}" option. ${advice}`);
  if (configure !== undefined && typeof configure !== 'function')
    throw new TypeError('The option "configure" must be a function.');
  checkWhole('leaseMs', leaseMs, 1_000);
  checkWhole('maxHistoryEvents', maxHistoryEvents, 30);
  checkWhole('cachedConversations', cachedConversations, 0);
  checkWhole('storeTimeoutMs', storeTimeoutMs, 1);
  const settings = resolveSettings(options);
  const config = resolveConfig(options);

  // Loaded here, so that a process that is only a client needs neither package.
  const [{ Worker }, { Context }] = await Promise.all([import('@temporalio/worker'), import('@temporalio/activity')]);
  const replicas = new Replicas({ store, channel, storeTimeoutMs, report: settings.report }, cachedConversations);
  const configFor = configure && configurer(configure, config);
  const activity = () => Context.current();
  const isStopping = (): boolean => worker.getState() !== 'RUNNING';
  const worker: Awaited<ReturnType<typeof Worker.create>> = await Worker.create({
    shutdownGraceTime: '20 seconds',
    maxHeartbeatThrottleInterval: Math.floor(leaseMs / 3),
    // A workflow that this version cannot replay would be stuck. Failed, it is retried, and starts again from the log.
    workflowFailureErrorTypes: { '*': [], [WORKFLOW]: ['Error'] },
    ...(!temporal.workflowBundle && {
      workflowsPath: temporal.workflowsPath ?? createRequire(import.meta.url).resolve('loopchart/temporal/workflow'),
    }),
    ...temporal,
    taskQueue,
    activities: activitiesFor({
      replicas,
      settings,
      config,
      configFor,
      leaseMs,
      maxHistoryEvents,
      activity,
      isStopping,
    }),
  });
  const stopped = worker.run().finally(() => replicas.close());
  stopped.catch(settings.report);
  return {
    stopped,
    close() {
      if (worker.getState() === 'RUNNING') worker.shutdown();
      return stopped;
    },
  };
}
