// An agent as a tool of another agent.

import { Agent } from '../kernel/handle/agent.ts';
import { partsOf } from '../kernel/handle/parts.ts';
import { RunError, type RunResult } from '../kernel/records/result.ts';
import { stringify, type Json } from '../kernel/json.ts';
import { NO_USAGE, textBlock, type ContentBlock, type Usage } from '../kernel/messages/messages.ts';
import { addModelUsage, minus, UNNAMED, type UsageByModel } from '../kernel/messages/usage.ts';
import type { AgentOptions } from '../kernel/options/options.ts';
import type { ApprovalRequest } from '../kernel/records/events.ts';
import type { Run } from '../kernel/run/run.ts';
import { compileSchema, type Schema } from '../kernel/schema/schema.ts';
import { ownOptions, resolveConfig, resolveSettings } from '../kernel/options/settings.ts';
import { REFUSALS } from '../kernel/tools/tool-output.ts';
import {
  checkTool,
  refuseToolsWithoutExecute,
  toolResult,
  type RunnableTool,
  type Tool,
  type ToolContext,
  type ToolThatReads,
  type WrappedResult,
} from '../kernel/tools/tool.ts';
import { decide } from '../kernel/work/approval.ts';
import { vetEdit } from '../kernel/work/vet.ts';

type Task = { prompt: string };
type OfTheCall = 'name' | 'description' | 'executionMode' | 'needsApproval' | 'timeoutMs' | 'repeatable';

export interface AgentToolOptions<Context = unknown, Name extends string = string, Deps = unknown>
  extends AgentOptions<Context, Deps>, Pick<Tool<Task, Context, Name, unknown, Deps>, OfTheCall> {
  /** A child is usually given no `context` or `deps`. What its tools read is then asked of its parent. */
  tools?: readonly ToolThatReads<Context, Deps>[];
  /** How many levels of agents this call may start, its own included. 3 by default. */
  maxDepth?: number;
  /** A schema for the child's final answer, which the parent gets as JSON. */
  output?: Schema;
}

/** The `details` of a nested agent's result. */
type Report = WrappedResult<Pick<RunResult<unknown>, 'reason' | 'usage'>>;

export interface AgentTool<Context = unknown, Name extends string = string, Deps = unknown> extends RunnableTool<
  Task,
  Context,
  Name,
  Promise<Report>,
  Deps
> {
  /** What each child is made with. */
  readonly agent: AgentOptions<Context, Deps>;
  readonly maxDepth: number;
  readonly output?: Schema;
}

const PARAMETERS = {
  type: 'object',
  properties: {
    prompt: { type: 'string', description: 'The whole task. The agent sees nothing else of this conversation.' },
  },
  required: ['prompt'],
  additionalProperties: false,
};

/** A tool that gives `{ prompt }` to a new agent, and returns its answer. */
export function agentTool<Context = unknown, Name extends string = string, Deps = unknown>(
  options: AgentToolOptions<Context, Name, Deps>,
): AgentTool<Context, Name, Deps> {
  const { name, description, executionMode, needsApproval, timeoutMs, repeatable, ...rest } = ownOptions(options);
  const { maxDepth = 3, output, ...agent } = rest;
  const definition: AgentTool<Context, Name, Deps> = {
    name,
    description,
    parameters: PARAMETERS,
    executionMode,
    needsApproval,
    timeoutMs,
    repeatable,
    agent,
    maxDepth,
    output,
    execute: ({ prompt }, call) => runChild(definition as AgentTool<Context>, prompt, call),
  };
  // A mistake in the child's options shows now, and not as a tool error in the middle of a run.
  checkTool(definition);
  resolveSettings(agent as AgentOptions);
  resolveConfig(agent);
  refuseToolsWithoutExecute(agent.tools, `the nested agent "${name}"`);
  if (output) compileSchema(output, `The output schema of tool "${name}"`);
  if (!Number.isInteger(maxDepth) || maxDepth < 1)
    throw new RangeError(`Tool "${name}" needs a maxDepth that is a whole number above 0.`);
  if (Number.isFinite(agent.timeouts?.approvalMs) && !agent.onApproval)
    throw new TypeError(`Tool "${name}" passes its approvals to the parent, so set timeouts.approvalMs on the parent.`);
  return definition;
}

/** What a child inherits from the call that starts it. */
export type Inheritance<Context> = Pick<ToolContext<Context>, 'context' | 'depthLeft' | 'tokensLeft'> & {
  deps?: unknown;
};

/** The options that a call's child is made with. Undefined if agents are nested as deep as allowed. */
export function childOptions<Context>(
  { agent, maxDepth }: AgentTool<Context>,
  call: Inheritance<Context>,
): AgentOptions<Context> | undefined {
  const levels = Math.min(call.depthLeft, maxDepth);
  if (levels === 0) return undefined;
  const { tokens = Infinity, depth = Infinity } = agent.limits ?? {};
  return {
    ...agent,
    context: agent.context ?? call.context,
    deps: agent.deps ?? call.deps,
    limits: {
      ...agent.limits,
      tokens: Math.min(tokens, Math.max(1, Math.ceil(call.tokensLeft()))),
      depth: Math.min(depth, levels - 1),
    },
  };
}

async function runChild<Context>(
  definition: AgentTool<Context>,
  prompt: string,
  call: ToolContext<Context>,
): Promise<Report> {
  const { output } = definition;
  const options = childOptions(definition, call);
  if (!options) throw new Error('No agent was started: agents are nested as deep as allowed. Do the task yourself.');
  if (!prompt.trim()) throw new Error('No agent was started: the prompt is empty.');
  // The list may have grown since the tool was made.
  refuseToolsWithoutExecute(options.tools, `the nested agent "${definition.name}"`);

  // Tokens are passed up as they are spent, since a parent that aborts may not wait for the child's result.
  let passedUp: UsageByModel = {};
  const passUp = (usage: Partial<Usage>, model = UNNAMED): void => {
    passedUp = addModelUsage(passedUp, model, usage);
    call.addUsage(usage, model);
  };
  const passingUsageUp = (tool: Tool<unknown, Context>): Tool<unknown, Context> =>
    withExecute(tool, (args, context) =>
      tool.execute?.(args, {
        ...context,
        addUsage(usage, model) {
          context.addUsage(usage, model);
          passUp(usage, model);
        },
      }),
    );

  // The child's own guard against repeating a call that may still act ends with it, so the parent's takes over.
  let abandoned = false;
  const child: Agent<Context> = new Agent({
    ...options,
    tools: options.tools?.map(passingUsageUp),
    onApproval: (request) => (options.onApproval ? options.onApproval(request) : askParent(child, request, call)),
  });
  child.subscribe((event) => {
    if (event.type === 'message_end' && event.message.role === 'assistant')
      passUp(event.message.usage, event.message.model);
    if (event.type === 'tool_execution_end' && event.abandoned)
      abandoned ||= !options.tools?.find(({ name }) => name === event.toolName)?.repeatable;
    // What is left: attempts that were retried, and summaries.
    if (event.type !== 'agent_end') return;
    for (const [model, usage] of Object.entries(child.state.usage))
      passUp(minus(usage, passedUp[model] ?? NO_USAGE), model);
  });
  call.nest(child);
  try {
    return reportOfChild(await child.prompt(prompt, { signal: call.signal, output }), abandoned);
  } catch (error) {
    if (error instanceof RunError) return reportOfChild(error.result, abandoned);
    throw error;
  }
}

/** The child's own schema, hooks and workflow judge an edit, before the parent stores it. */
async function askParent(
  child: object,
  request: ApprovalRequest,
  call: Pick<ToolContext, 'requestApproval'>,
): Promise<boolean> {
  const { approvalId, toolName, args, repeats, toolCallId, childToolCallId = toolCallId } = request;
  const run = partsOf(child)?.runner.local?.run as Run;
  const checkEdit = async (edit: Json): Promise<Json> => (await vetEdit(run, approvalId, edit)).args ?? args;
  const decision = await call.requestApproval({ toolName, args, childToolCallId, repeats, checkEdit });
  // An edit has been checked already, so the decision goes to the child as it is.
  await decide(run, approvalId, decision);
  return decision.approved;
}

// The copy inherits from the tool, so that one that is an instance of a class keeps its methods.
function withExecute<Context>(
  tool: Tool<unknown, Context>,
  execute: Tool<unknown, Context>['execute'],
): Tool<unknown, Context> {
  const { needsApproval: policy } = tool;
  return Object.create(tool, {
    execute: { enumerable: true, value: execute },
    needsApproval: { enumerable: true, value: typeof policy === 'function' ? policy.bind(tool) : policy },
  }) as Tool<unknown, Context>;
}

/** What the parent is told of how its child ended. */
export function reportOfChild(result: RunResult<unknown>, abandoned: boolean): Report {
  const details = { reason: result.reason, usage: result.usage };
  if (result.text !== undefined) return toolResult({ content: answerOf(result, result.text), details, abandoned });
  const partial = result.partialText.trim() && `\nIts last words, which are not an answer:\n${result.partialText}`;
  const warning = abandoned ? `${REFUSALS.unknown}\n` : '';
  const content = `${warning}The agent did not finish (${whyUnfinished(result)}). Tools that it called may have taken effect.${partial}`;
  return toolResult({ content, details, isError: true, abandoned });
}

function whyUnfinished(result: RunResult<unknown>): string {
  if (result.reason === 'error') return `error: ${result.error.message}`;
  if (result.reason === 'limit') return `limit: ${result.limit}`;
  return result.reason;
}

function answerOf({ reason, output, messages }: RunResult<unknown>, text: string): ContentBlock[] {
  if (output !== undefined) return [textBlock(stringify(output) ?? text)];
  if (reason === 'completed') return [textBlock(text)];
  // A child that a tool terminated has its answer in that tool's result.
  const results = messages.slice(messages.findLastIndex(({ role }) => role === 'assistant'));
  const content = results.flatMap((message) => (message.role === 'toolResult' ? message.content : []));
  return text ? [textBlock(text), ...content] : content;
}
