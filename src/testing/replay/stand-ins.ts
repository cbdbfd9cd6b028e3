// Today's options, with the recording in the place of every model, every `execute` and every person.

import { NO_USAGE, textOf, type AssistantMessage, type ToolResultMessage } from '../../kernel/messages/messages.ts';
import {
  ModelError,
  type Model,
  type ModelErrorCode,
  type ModelRequest,
  type ReplyEnd,
  type ReplyWriter,
} from '../../kernel/model/model.ts';
import type { Compactor } from '../../kernel/options/compactor.ts';
import type { AgentOptions } from '../../kernel/options/options.ts';
import { toolResult, type Tool, type ToolContext } from '../../kernel/tools/tool.ts';
import { resolveWorkflow } from '../../kernel/workflow/machine-workflow.ts';
import type { Workflow } from '../../kernel/workflow/workflow.ts';
import type { Attempt, RecordedResult, RecordedRun } from './script.ts';

/** What the stand-ins ask of whoever plays the run. */
export interface Stage {
  attempt(request: ModelRequest): Promise<Attempt | undefined>;
  result(toolCallId: string): Promise<RecordedResult | undefined>;
  /** The recorded answer to the latest request. */
  readonly reply: AssistantMessage | undefined;
  summary(): RecordedRun['summaries'][number] | undefined;
  /** False if the recorded result has been through `afterToolCall`, or never came from a tool. */
  isAsToolGaveIt(toolCallId: string): boolean;
}

/** These are tried again by rules of their own. */
const NEVER_RETRYABLE = new Set(['context_overflow', 'thinking_rejected', 'media_rejected']);

function writeReply(message: AssistantMessage, writer: ReplyWriter): ReplyEnd {
  for (const block of message.content) {
    const { providerData } = block;
    if (block.type === 'toolCall')
      writer.open(block.type, { id: block.id, name: block.name, text: JSON.stringify(block.arguments), providerData });
    else if (block.type === 'provider') writer.open(block.type, { providerData });
    else writer.open(block.type, { text: block.type === 'text' ? block.text : block.thinking, providerData });
  }
  writer.usage(message.usage);
  const { stopReason, rawStopReason, refusal, providerData } = message;
  return { stopReason: stopReason as ReplyEnd['stopReason'], rawStopReason, refusal, providerData };
}

function modelLike(model: Model | undefined, stream: Model['stream']): Model {
  const { provider = 'recording', id = 'recording', contextWindow } = model ?? {};
  return { provider, id, contextWindow, cannotTake: (block) => model?.cannotTake?.(block), stream };
}

function modelFor(model: Model | undefined, stage: Stage): Model {
  return modelLike(model, async (request, writer) => {
    const { reply, error, usage = NO_USAGE, isRetried } = (await stage.attempt(request)) ?? {};
    if (reply) return writeReply(reply, writer);
    writer.usage(usage);
    const {
      code = 'model_error',
      message = 'The recording has no answer to this request.',
      retryAfterMs,
    } = error ?? {};
    const retryable = isRetried && !NEVER_RETRYABLE.has(code) ? true : undefined;
    throw new ModelError(code as ModelErrorCode, message, { retryable, retryAfterMs });
  });
}

/** A value from which the loop makes this very result, and of which a workflow is told the same. */
function valueOf(result: ToolResultMessage, { terminate, abandoned }: RecordedResult): unknown {
  const { details, isError, returned, edited } = result;
  // The loop adds its note on an edit again.
  const content = edited ? result.content.slice(0, -1) : result.content;
  const isPlain = !isError && !terminate && !abandoned && details === undefined && returned !== 'toolResult';
  if (!isPlain || content.length > 1 || content.some(({ type }) => type !== 'text'))
    return toolResult({ content, details, isError, terminate, abandoned });
  const text = textOf({ ...result, content });
  if (returned !== 'json' && result.started !== undefined) return text;
  try {
    const value: unknown = text ? JSON.parse(text) : undefined;
    return !text || (typeof value !== 'string' && JSON.stringify(value) === text) ? value : text;
  } catch {
    return text;
  }
}

/** What a workflow was told of this result, and cannot be told again. */
export function lossIn(recorded: RecordedResult): string | undefined {
  const { toolName, result, lacksDetails } = recorded;
  if (result.isError) return undefined;
  if (lacksDetails)
    return `A trace lacks the details of the result of ${toolName}. If the workflow reads them, replay the log.`;
  if (result.returned !== 'json' || typeof valueOf(result, recorded) !== 'string') return undefined;
  return `The recording has the JSON from ${toolName} only as the model saw it, and the workflow may have been told more.`;
}

function toolFor(tool: Tool, stage: Stage): Tool {
  async function execute(_: unknown, { toolCallId, addUsage }: ToolContext): Promise<unknown> {
    const recorded = await stage.result(toolCallId);
    if (!recorded || recorded.result.started === false) return '(no recorded result)';
    if (recorded.usage) addUsage(recorded.usage);
    return valueOf(recorded.result, recorded);
  }
  // Through the prototype, since a tool may be an instance of a class.
  const standIn = Object.create(Object.getPrototypeOf(tool) as object) as Tool;
  const { needsApproval } = tool;
  const asks = typeof needsApproval === 'function' ? needsApproval.bind(tool) : needsApproval;
  return Object.assign(standIn, tool, { execute, reconcile: undefined, resultSchema: undefined, needsApproval: asks });
}

function compactorFor(compactor: Compactor, stage: Stage): Compactor {
  return {
    ...compactor,
    async plan(need) {
      const job = await compactor.plan(need);
      if (!job) return undefined;
      const write: typeof job.write = (spend) => {
        const { summary = '(no recorded summary)', error, usage = NO_USAGE } = stage.summary() ?? {};
        spend(usage);
        // A long history is summarised in parts, and what is said to the last part is the summary.
        const standIn = modelLike(job.model, async (_, writer) => {
          if (error) throw new ModelError('model_error', error.message);
          writer.text(summary);
          return { stopReason: 'stop' };
        });
        return job.write(() => {}, standIn);
      };
      return { ...job, write };
    },
  };
}

/** A state may name a model of its own. */
function workflowFor(workflow: Workflow, standInFor: (model: Model) => Model): Workflow {
  return {
    machine: workflow.machine,
    checkTools: (tools) => workflow.checkTools(tools),
    initial: (input) => workflow.initial(input),
    view: (state) => workflow.view(state),
    isFinal: (state) => workflow.isFinal(state),
    offers: (state, name) => workflow.offers(state, name),
    call: (state, attempt) => workflow.call(state, attempt),
    send: (state, event, call) => workflow.send(state, event, call),
    request(state) {
      const setup = workflow.request(state);
      return { ...setup, model: setup.model && standInFor(setup.model) };
    },
  };
}

export function withStandIns(options: Omit<AgentOptions, 'model'> & { model?: Model }, stage: Stage): AgentOptions {
  const { model, fallbackModel, tools, compaction, afterToolCall, afterReply } = options;
  const models = new Map<Model | undefined, Model>();
  function standInFor(given: Model | undefined): Model {
    const standIn = models.get(given) ?? modelFor(given, stage);
    models.set(given, standIn);
    return standIn;
  }
  const workflow = resolveWorkflow(options.workflow, options.migrateWorkflow);
  return {
    ...options,
    model: standInFor(model),
    fallbackModel: fallbackModel && standInFor(fallbackModel),
    tools: Array.isArray(tools) ? tools.map((tool: Tool) => toolFor(tool, stage)) : tools,
    compaction: compaction && compactorFor(compaction, stage),
    workflow: (workflow && workflowFor(workflow, standInFor)) as never,
    afterToolCall:
      afterToolCall && ((call) => (stage.isAsToolGaveIt(call.toolCall.id) ? afterToolCall(call) : undefined)),
    // A recording has only what the hook left, and to put that through it again could change it twice.
    afterReply:
      afterReply && ((reply) => (stage.reply?.rewritten || stage.reply?.blocked ? undefined : afterReply(reply))),
    onApproval: undefined,
    commit: undefined,
    messages: undefined,
  };
}
