// Everything that a user can set.

import type { AnyStateMachine, InspectionEvent, Observer } from 'xstate';
import type { ApprovalRequest } from '../records/events.ts';
import type { Json } from '../json.ts';
import type {
  AgentMessage,
  AssistantMessage,
  Input,
  Message,
  ToolCall,
  ToolResultMessage,
  Usage,
} from '../messages/messages.ts';
import type { Model, ThinkingLevel, ToolChoice, ToolDefinition } from '../model/model.ts';
import type { Commit } from '../records/records.ts';
import type { Notes } from '../records/carried.ts';
import type { Schema } from '../schema/schema.ts';
import type { Tool, ToolResult, ToolResultFields } from '../tools/tool.ts';
import type { Compactor } from './compactor.ts';
import type { MigrateWorkflow } from '../workflow/types.ts';

type Awaitable<T> = T | PromiseLike<T>;

/** What `configure` can change. */
export interface Configuration<Context = unknown, Deps = unknown> {
  model: Model;
  systemPrompt?: string;
  thinkingLevel?: ThinkingLevel;
  tools?: readonly Tool<unknown, NoInfer<Context>, string, unknown, NoInfer<Deps>>[];
}

export interface HookContext<Context = unknown, Deps = unknown> {
  readonly context: Context;
  readonly deps: Deps;
  readonly signal: AbortSignal;
}

/** The request that a hook is shaping. */
export interface RequestContext<Context = unknown, Deps = unknown> extends HookContext<Context, Deps> {
  readonly model: Model;
  readonly systemPrompt: string;
  readonly tools: readonly ToolDefinition[];
  /** Values kept with the conversation, outside its messages, until `reset`. */
  readonly notes: Notes;
  /** The agent's `convertToLlm`, for a hook that sends messages to a model itself. */
  readonly convert: (messages: readonly AgentMessage[]) => Promise<readonly AgentMessage[]>;
  /** Commits a note. `usage` is what it cost to make, and counts towards the run's. */
  readonly note: (key: string, value: Json, usage?: Partial<Usage>) => Promise<void>;
}

export interface OverflowContext<Context = unknown, Deps = unknown> extends RequestContext<Context, Deps> {
  /** As `transformContext` left them. */
  readonly messages: AgentMessage[];
  /** How many times this request has overflowed, from 1. */
  readonly attempt: number;
}

export interface BeforeToolCall<Context = unknown, Deps = unknown> extends HookContext<Context, Deps> {
  readonly toolCall: ToolCall;
  readonly args: unknown;
  readonly messages: readonly AgentMessage[];
}

export interface AfterToolCall<Context = unknown, Deps = unknown> extends HookContext<Context, Deps> {
  readonly toolCall: ToolCall;
  readonly args: unknown;
  readonly result: ToolResult;
}

export interface AfterReply<Context = unknown, Deps = unknown> extends HookContext<Context, Deps> {
  readonly message: AssistantMessage;
}

/** Other words for the reply, or a block, which ends the run as `refused`. */
export type ReplyVerdict = { text?: string; block?: boolean; reason?: string } | undefined | void;

export interface TurnContext<Context = unknown, Deps = unknown> extends HookContext<Context, Deps> {
  /** Counts from 1. */
  readonly turn: number;
  readonly message: AssistantMessage;
  readonly toolResults: readonly ToolResultMessage[];
  /** The run's. The turn's is `message.usage`. */
  readonly usage: Usage;
  readonly messages: readonly AgentMessage[];
}

export interface Hooks<Context = unknown, Deps = unknown> {
  /** Shapes each request. It gets a copy, so the history never changes. */
  transformContext?(
    messages: AgentMessage[],
    signal: AbortSignal,
    request: RequestContext<Context, Deps>,
  ): Awaitable<AgentMessage[]>;
  /** Turns custom roles into ones that a model understands. What is left of them is dropped. */
  convertToLlm?(messages: AgentMessage[], request: RequestContext<Context, Deps>): Awaitable<Message[]>;
  /** Gives a smaller history after the provider refused one as too long. */
  onOverflow?(overflow: OverflowContext<Context, Deps>): Awaitable<AgentMessage[]>;
  /** The guardrail on output. Nothing else sees a reply before it has passed, so replies do not stream. */
  afterReply?(reply: AfterReply<Context, Deps>): Awaitable<ReplyVerdict>;
  beforeToolCall?(
    call: BeforeToolCall<Context, Deps>,
  ): Awaitable<{ block?: boolean; reason?: string } | undefined | void>;
  afterToolCall?(call: AfterToolCall<Context, Deps>): Awaitable<Omit<ToolResultFields, 'abandoned'> | undefined | void>;
  shouldStopAfterTurn?(turn: TurnContext<Context, Deps>): Awaitable<boolean>;
  /** Answers approvals in process. Only `true` approves. */
  onApproval?(request: ApprovalRequest & HookContext<Context, Deps>): Awaitable<boolean>;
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
