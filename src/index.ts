export type { Limit, MediaFault, Queue, StopCause } from '../machines/run-context.ts';
export { Agent } from './kernel/handle/agent.ts';
export { type ErrorCode, type Failure } from './kernel/errors.ts';
export { RunError } from './kernel/records/result.ts';
export type * from './kernel/records/events.ts';
export type { Ticket } from './kernel/handle/inbox.ts';
export type { Json, JsonObject } from './kernel/json.ts';
export { textOf } from './kernel/messages/messages.ts';
export type {
  AgentMessage,
  AssistantBlock,
  AssistantMessage,
  ContentBlock,
  CustomMessages,
  FileBlock,
  HistoryMessage,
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
} from './kernel/messages/messages.ts';
export { ModelError } from './kernel/model/model.ts';
export type {
  BlockFields,
  Model,
  ModelErrorCode,
  ModelErrorOptions,
  ModelRequest,
  ReplyEnd,
  ReplyWriter,
  ThinkingLevel,
  ToolChoice,
  ToolDefinition,
} from './kernel/model/model.ts';
export { wrapModel, type DeltaFilter, type ModelWrapper } from './kernel/model/wrap.ts';
export type * from './kernel/options/hooks.ts';
export type * from './kernel/options/options.ts';
export type * from './kernel/records/records.ts';
export type { Delta } from './kernel/model/reply.ts';
export type { FailedResult, RunResult } from './kernel/records/result.ts';
export { runLoop, type InputQueues, type RunLoopOptions } from './kernel/run/run-loop.ts';
export type { Infer, Schema } from './kernel/schema/schema.ts';
export { ConversationError, type ConversationErrorCode } from './kernel/handle/errors.ts';
export type { AgentHandle } from './kernel/handle/handle.ts';
export type { HandleTicket } from './kernel/handle/inbox.ts';
export type { Branch } from './kernel/handle/message-tree.ts';
export type { AgentState, HandleState, Status } from './kernel/handle/state.ts';
export { tool, toolResult } from './kernel/tools/tool.ts';
export type {
  Decision,
  Reconciled,
  RunnableTool,
  Tool,
  ToolContext,
  ToolRequest,
  ToolResult,
  ToolResultFields,
  WrappedResult,
} from './kernel/tools/tool.ts';
export type { DecisionOutcome } from './kernel/work/intervene.ts';
export type * from './kernel/workflow/types.ts';
export { agentTool, type AgentTool, type AgentToolOptions } from './nested/index.ts';
export {
  fromAgent,
  type AgentActorEvent,
  type AgentActorInput,
  type AgentActorLogic,
  type AgentCommand,
} from './actor/index.ts';
