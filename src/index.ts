export type { Limit, Queue } from '../machines/run-context.ts';
export { Agent } from './kernel/agent.ts';
export { RunError, type ErrorCode, type Failure } from './kernel/errors.ts';
export type * from './kernel/events.ts';
export type { Ticket } from './kernel/inbox.ts';
export type { Json, JsonObject } from './kernel/json.ts';
export { textOf } from './kernel/messages.ts';
export type {
  AgentMessage,
  AssistantBlock,
  AssistantMessage,
  ContentBlock,
  CustomMessages,
  ImageBlock,
  Input,
  Message,
  ProviderBlock,
  StopReason,
  TextBlock,
  ThinkingBlock,
  ToolCall,
  ToolResultMessage,
  Usage,
  UserMessage,
} from './kernel/messages.ts';
export { ModelError } from './kernel/model.ts';
export type {
  BlockFields,
  Model,
  ModelErrorCode,
  ModelErrorOptions,
  ModelRequest,
  ReplyEnd,
  ReplyWriter,
  ThinkingLevel,
  ToolDefinition,
} from './kernel/model.ts';
export type * from './kernel/options.ts';
export type * from './kernel/records.ts';
export type { Delta } from './kernel/reply.ts';
export type { FailedResult, RunResult } from './kernel/result.ts';
export { runLoop, type InputQueues, type RunLoopOptions } from './kernel/run-loop.ts';
export type { Infer, Schema } from './kernel/schema.ts';
export type { AgentState, Status } from './kernel/state.ts';
export { tool, toolResult } from './kernel/tool.ts';
export type { Decision, Reconciled, Tool, ToolContext, ToolResult, ToolResultFields } from './kernel/tool.ts';
export type { DecisionOutcome } from './kernel/work/approval.ts';
export { agentTool, type AgentTool, type AgentToolOptions } from './nested/index.ts';
export {
  fromAgent,
  type AgentActorEvent,
  type AgentActorInput,
  type AgentActorLogic,
  type AgentCommand,
} from './actor/index.ts';
