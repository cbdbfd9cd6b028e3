// The user's options, with a stand-in for everything that would reach the outside world. The search and the replays
// use the same ones.

import { toJson } from '../../kernel/json.ts';
import { addUsage, NO_USAGE } from '../../kernel/messages/messages.ts';
import { ModelError, type Model, type ReplyEnd, type ReplyWriter } from '../../kernel/model/model.ts';
import type { Compactor } from '../../kernel/options/compactor.ts';
import type { AgentOptions } from '../../kernel/options/options.ts';
import type { Tool, ToolContext } from '../../kernel/tools/tool.ts';
import type { Workflow } from '../../kernel/workflow/workflow.ts';
import type { HookCall, HookName } from '../hooks/hooks.ts';
import { scratchCopy } from '../hooks/samples.ts';
import type { Fact } from '../watch/rules.ts';
import { usageOf } from './outcomes.ts';
import type { Cue, Reply, Return, Summary } from './steps.ts';
import type { CheckedOptions } from './subject.ts';

/** Whoever directs the stand-ins: the search, or a replay. */
export interface Stage {
  /** Tools give samples in place of the values that the user has no example of. */
  readonly usesSamples: boolean;
  /** Waits for what the model, or a call's tool, does next. */
  cue<T extends Cue['type']>(type: T, call?: number): Promise<Extract<Cue, { type: T }>>;
  positionOf(toolCallId: string): number;
  /** Counts the requests, to keep call ids apart. */
  serial(): number;
  note(fact: Fact): void;
  /** Is told of each call that reaches its tool. */
  executing?(call: number, args: unknown, context: ToolContext): void;
  /** Tells the charts that the worker which ran the call is gone. */
  lose(call: number): void;
  hook(call: HookCall): Promise<unknown>;
  /** What becomes of a summary, if the present work finds that one is due. */
  summary(): Summary | undefined;
}

// So long that no deadline passes by itself. A step makes it pass.
const NEVER_MS = 1e12;
const postpone = (ms: number | undefined): number | undefined => (ms === undefined || ms === Infinity ? ms : NEVER_MS);

export const never = <T>(): Promise<T> => new Promise(() => {});

function write(reply: Reply, writer: ReplyWriter, serial: number): ReplyEnd {
  const { thinking, text, lastText, toolCalls = [], stopReason, error, tokens } = reply;
  writer.usage(usageOf(tokens));
  if (error) throw new ModelError(error, `The model failed with "${error}".`);
  if (thinking) writer.thinking(thinking);
  if (text) writer.text(text);
  for (const [position, { name, arguments: args = {} }] of toolCalls.entries()) {
    const json = typeof args === 'string' ? args : JSON.stringify(args);
    writer.open('toolCall', { id: `check_${serial}_${position}`, name, text: json });
  }
  if (lastText) writer.open('text', { text: lastText });
  return { stopReason: stopReason ?? 'stop' };
}

export const standInModel = (stage: Stage, id: string): Model => ({
  provider: 'check',
  id,
  async stream(_request, writer) {
    stage.note({ type: 'requested' });
    const { reply } = await stage.cue('reply');
    return write(reply, writer, stage.serial());
  },
});

const standInCompactor = (stage: Stage): Compactor => ({
  view: (history) => [...history],
  async plan() {
    const summary = stage.summary();
    return (
      summary && {
        model: standInModel(stage, 'stand-in for summaries'),
        async write(spend) {
          spend(addUsage(NO_USAGE, usageOf(summary.tokens)));
          if (summary.is !== 'written') throw new Error('The summary could not be written.');
          return { summary: 'A summary.', messages: 0 };
        },
        canWait: () => summary.is === 'postponed',
      }
    );
  },
});

const valueOf = (stage: Stage, { value, sample }: Return): unknown => (stage.usesSamples ? (sample ?? value) : value);

async function execute(stage: Stage, { name }: Tool, args: unknown, context: ToolContext): Promise<unknown> {
  const call = stage.positionOf(context.toolCallId);
  stage.note({ type: 'executed', call, name, args: toJson(args) });
  stage.executing?.(call, args, context);
  for (;;) {
    const { outcome } = await stage.cue('tool', call);
    if (outcome.is === 'return') {
      if (outcome.tokens) context.addUsage(usageOf(outcome.tokens));
      const value = valueOf(stage, outcome);
      if (value instanceof Error) throw value;
      return value;
    }
    if (outcome.is === 'lost') {
      stage.note({ type: 'lost', call });
      stage.lose(call);
      return never();
    }
    // A tool need not wait for the decision. It may ask again, or end.
    const { about } = outcome;
    context.requestApproval({ toolName: about?.name ?? name, args: about?.arguments ?? {} }).catch(() => {});
  }
}

function standInTool(stage: Stage, tool: Tool): Tool {
  // Named one by one, since a tool may inherit them.
  const { name, description, parameters, executionMode, needsApproval, timeoutMs, repeatable } = tool;
  const reconcile: Tool['reconcile'] = async (_args, { toolCallId }) => {
    const call = stage.positionOf(toolCallId);
    const { found, outcome } = await stage.cue('reconcile', call);
    stage.note({ type: 'reconciled', call, outcome: found });
    return found === 'done' ? { outcome: found, result: valueOf(stage, outcome as Return) } : { outcome: found };
  };
  const policy = typeof needsApproval === 'function' && needsApproval.bind(tool);
  const askPolicy = (args: unknown, info: object): Promise<boolean> => {
    const invoke = ({ args: given, ...rest }: { args: unknown }) => policy && policy(given, rest as never);
    return stage.hook({ hook: 'needsApproval', tool: name, fields: { ...info, args }, invoke }) as Promise<boolean>;
  };
  return {
    name,
    description,
    parameters,
    executionMode,
    needsApproval: policy ? askPolicy : needsApproval,
    repeatable,
    timeoutMs: postpone(timeoutMs),
    ...(tool.execute && { execute: (args, context) => execute(stage, tool, args, context) }),
    reconcile: tool.reconcile && reconcile,
  };
}

/** A state's `meta.model` is a real model, so each gets a stand-in too. */
export function withStandInModels(workflow: Workflow, stage: Stage): Workflow {
  const models = new Map<Model, Model>();
  const request: Workflow['request'] = (state) => {
    const setup = workflow.request(state);
    if (!setup.model) return setup;
    const model = models.get(setup.model) ?? standInModel(stage, `stand-in for ${setup.model.id}`);
    models.set(setup.model, model);
    return { ...setup, model };
  };
  return new Proxy(workflow, {
    get(target, key) {
      const value: unknown = key === 'request' ? request : Reflect.get(target, key);
      return typeof value === 'function' ? (value.bind(target) as unknown) : value;
    },
  });
}

/** `workflow` takes the place of the user's. */
export function withStandIns(options: CheckedOptions, stage: Stage, workflow: Workflow | undefined): AgentOptions {
  const { timeouts } = options;
  function standInHook(hook: Exclude<HookName, 'needsApproval'>) {
    const invoke = options[hook]?.bind(options) as HookCall['invoke'] | undefined;
    if (!invoke) return undefined;
    return async (fields: Record<string, unknown>): Promise<unknown> => {
      const tool = (fields.toolCall as { name: string } | undefined)?.name;
      const answer = await stage.hook({ hook, tool, fields, invoke });
      if (hook === 'shouldStopAfterTurn' && answer) stage.note({ type: 'stop_condition' });
      return answer;
    };
  }
  return {
    ...options,
    context: scratchCopy(options.context),
    model: standInModel(stage, 'stand-in'),
    fallbackModel: options.fallbackModel && standInModel(stage, 'fallback stand-in'),
    tools: options.tools?.map((tool) => standInTool(stage, tool)),
    workflow: workflow as AgentOptions['workflow'],
    afterReply: standInHook('afterReply') as AgentOptions['afterReply'],
    beforeToolCall: standInHook('beforeToolCall') as AgentOptions['beforeToolCall'],
    afterToolCall: standInHook('afterToolCall') as AgentOptions['afterToolCall'],
    shouldStopAfterTurn: standInHook('shouldStopAfterTurn') as AgentOptions['shouldStopAfterTurn'],
    // Decisions come as steps.
    onApproval: options.onApproval && never,
    // These only shape what the model is sent, and may call a model themselves.
    transformContext: undefined,
    convertToLlm: undefined,
    compaction: options.compaction && standInCompactor(stage),
    onOverflow: (options.onOverflow ?? options.compaction) && (({ messages }) => messages),
    timeouts: {
      ...timeouts,
      streamIdleMs: Infinity,
      toolMs: postpone(timeouts?.toolMs),
      approvalMs: postpone(timeouts?.approvalMs),
    },
    commit: undefined,
    inspect: undefined,
    onError: () => {},
  };
}
