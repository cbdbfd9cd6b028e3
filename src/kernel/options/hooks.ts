// The hooks, and what each is given.

import type { ApprovalRequest } from '../records/events.ts';
import type { Json } from '../json.ts';
import type {
  AgentMessage,
  AssistantMessage,
  Message,
  ToolCall,
  ToolResultMessage,
  Usage,
} from '../messages/messages.ts';
import type { Model, ToolDefinition } from '../model/model.ts';
import type { Notes } from '../records/carried.ts';
import type { ToolResult, ToolResultFields } from '../tools/tool.ts';

type Awaitable<T> = T | PromiseLike<T>;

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

/** What `onApproval` returns when yes or no is not enough. */
export interface ApprovalVerdict {
  approved: boolean;
  /** What the model is told of a denial. */
  reason?: string | undefined;
  /** Who decided. */
  by?: string | undefined;
  /** The arguments to run in place of the model's. If they are refused, the call is denied. */
  args?: unknown;
}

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
  /** Answers approvals in process. Only `true` or `{ approved: true }` approves. */
  onApproval?(request: ApprovalRequest & HookContext<Context, Deps>): Awaitable<boolean | ApprovalVerdict>;
}
