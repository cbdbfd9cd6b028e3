// Everything that a user can set.

import type { AnyStateMachine, InspectionEvent, Observer } from 'xstate';
import type { AgentMessage, Input } from '../messages/messages.ts';
import type { Model, ThinkingLevel, ToolChoice } from '../model/model.ts';
import type { Commit } from '../records/records.ts';
import type { Schema } from '../schema/schema.ts';
import type { Tool } from '../tools/tool.ts';
import type { Compactor } from './compactor.ts';
import type { Hooks } from './hooks.ts';
import type { MigrateWorkflow } from '../workflow/types.ts';

/** What `configure` can change. */
export interface Configuration<Context = unknown, Deps = unknown> {
  model: Model;
  systemPrompt?: string;
  thinkingLevel?: ThinkingLevel;
  tools?: readonly Tool<unknown, NoInfer<Context>, string, unknown, NoInfer<Deps>>[];
}

/** For each run. `Infinity` lifts one. */
export interface Limits {
  turns?: number;
  tokens?: number;
  /** How many times one identical call may run. */
  repeatedCalls?: number;
  toolResultChars?: number;
  /** How many levels of nested agents its tools may start. */
  depth?: number;
}

export interface RetryOptions {
  /** Includes the first. */
  attempts?: number;
  baseDelayMs?: number;
  maxDelayMs?: number;
}

export interface Timeouts {
  streamIdleMs?: number;
  toolMs?: number;
  approvalMs?: number;
  abortGraceMs?: number;
}

export type QueueMode = 'one-at-a-time' | 'all';

export interface AgentOptions<Context = unknown, Deps = unknown>
  extends Configuration<Context, Deps>, Hooks<Context, Deps> {
  /** The starting history. */
  messages?: readonly (AgentMessage | Extract<Input, { role: 'user' }>)[];
  /** Your own JSON, given to every tool and hook. */
  context?: Context;
  /** Also given to every tool and hook, and never stored: clients, tokens, functions. */
  deps?: Deps;
  /** Comes from spreading `compaction()` into the options. */
  compaction?: Compactor<NoInfer<Context>>;
  /** Your rules, as an XState machine. It says which tools are offered and which calls may run. */
  workflow?: AnyStateMachine;
  /** Brings a stored state of the workflow up to date, after its machine has changed. */
  migrateWorkflow?: MigrateWorkflow;
  /** Takes over for the rest of a run when the attempts are spent. */
  fallbackModel?: Model;
  toolExecution?: 'parallel' | 'sequential';
  maxConcurrentTools?: number;
  steeringMode?: QueueMode;
  followUpMode?: QueueMode;
  limits?: Limits;
  retry?: RetryOptions;
  timeouts?: Timeouts;
  commit?: Commit;
  /** Any XState inspection observer. */
  inspect?: Observer<InspectionEvent> | ((event: InspectionEvent) => void);
  /** Takes the errors that have no caller: those of listeners, and of runs that nobody awaits. */
  onError?: (error: unknown) => void;
}

export interface RunOptions<S extends Schema | undefined = undefined> {
  /** Aborts the run. */
  signal?: AbortSignal;
  /** A schema for the final answer, which becomes `result.output`. */
  output?: S;
  /** For the run's first reply only, so that it cannot loop. */
  toolChoice?: ToolChoice;
}

export interface InputOptions {
  /** Becomes the message's id. The same id again adds nothing, and gives the outcome of the first. */
  id?: string;
}

export interface PromptOptions<S extends Schema | undefined = undefined> extends RunOptions<S>, InputOptions {}

export interface CompactOptions extends Pick<RunOptions, 'signal'> {
  /** What else this summary must keep. */
  instructions?: string;
}

export interface ForkOptions {
  /** That of the new stored conversation. A random one by default. */
  id?: string;
  /** The fork's history ends just before the message with this id. By default it has the whole history. */
  before?: string;
}

export interface DecisionOptions {
  /** Who decided. It is kept in the log. */
  by?: string;
}

export interface ApproveOptions extends DecisionOptions {
  /** Arguments to run in place of the request's: all of them, as the model would write them. */
  args?: unknown;
}

export interface RespondOptions extends DecisionOptions {
  /** The value says what went wrong. It is not held to `resultSchema`. */
  isError?: boolean;
}

export interface QueueOptions extends InputOptions {
  /** False leaves an idle agent idle. */
  wake?: boolean;
}
