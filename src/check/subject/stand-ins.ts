// The user's options, with a stand-in for everything that would reach the outside world. The search and the replays
// use the same ones.

import { toJson } from '../../kernel/json.ts';
import { ModelError, type Model, type ReplyEnd, type ReplyWriter } from '../../kernel/model/model.ts';
import type { AgentOptions } from '../../kernel/options/options.ts';
import { fromValue } from '../../kernel/tools/tool-output.ts';
import { toolResult, type Tool, type ToolContext } from '../../kernel/tools/tool.ts';
import { FAILURE } from './outcomes.ts';
import type { Fact } from '../watch/rules.ts';
import type { Cue, Reply } from './steps.ts';
import type { CheckedOptions } from './subject.ts';

/** The hooks that are given the history. */
export type HookName = 'beforeToolCall' | 'shouldStopAfterTurn';

export interface Stage {
  /** Waits for what the model, or a call's tool, does next. */
  cue<T extends Cue['type']>(type: T, call?: number): Promise<Extract<Cue, { type: T }>>;
  positionOf(toolCallId: string): number;
  /** Counts the requests, to keep call ids apart. */
  serial(): number;
  note(fact: Fact): void;
  /** Tells the charts that the worker which ran the call is gone. */
  lose(call: number): void;
  hook(name: HookName, fields: object): Promise<unknown>;
}

// So long that no deadline passes by itself. A step makes it pass.
const NEVER_MS = 1e12;
const postpone = (ms: number | undefined): number | undefined => (ms === undefined || ms === Infinity ? ms : NEVER_MS);

export const never = <T>(): Promise<T> => new Promise(() => {});

const split = (tokens: number) => ({ input: Math.floor(tokens / 2), output: Math.ceil(tokens / 2) });

function write(
  { text, toolCalls = [], stopReason, error, tokens }: Reply,
  writer: ReplyWriter,
  serial: number,
): ReplyEnd {
  writer.usage(split(tokens));
  if (error) throw new ModelError(error, `The model failed with "${error}".`);
  if (text) writer.text(text);
  for (const [position, { name, arguments: args = {} }] of toolCalls.entries()) {
    const json = typeof args === 'string' ? args : JSON.stringify(args);
    writer.open('toolCall', { id: `check_${serial}_${position}`, name, text: json });
  }
  return { stopReason: stopReason ?? 'stop' };
}

const standInModel = (stage: Stage, id: string): Model => ({
  provider: 'check',
  id,
  async stream(_request, writer) {
    stage.note({ type: 'requested' });
    const { reply } = await stage.cue('reply');
    return write(reply, writer, stage.serial());
  },
});

async function execute(stage: Stage, { name }: Tool, args: unknown, context: ToolContext): Promise<unknown> {
  const call = stage.positionOf(context.toolCallId);
  stage.note({ type: 'executed', call, name, args: toJson(args) });
  for (;;) {
    const { outcome } = await stage.cue('tool', call);
    if ('value' in outcome) {
      const { is, value, tokens } = outcome;
      if (tokens) context.addUsage(split(tokens));
      if (value instanceof Error) throw value;
      return is === 'terminate' ? toolResult({ ...fromValue(value), terminate: true }) : value;
    }
    if (outcome.is === 'fail') throw new Error(FAILURE);
    if (outcome.is === 'lost') {
      stage.note({ type: 'lost', call });
      stage.lose(call);
      return never();
    }
    // A tool need not wait for the decision. It may ask again, or end.
    const about = outcome.is === 'ask' ? outcome.about : undefined;
    context.requestApproval({ toolName: about?.name ?? name, args: about?.arguments ?? {} }).catch(() => {});
  }
}

function standInTool(stage: Stage, tool: Tool): Tool {
  // Named one by one, since a tool may inherit them.
  const { name, description, parameters, executionMode, needsApproval, timeoutMs, repeatable } = tool;
  const reconcile: Tool['reconcile'] = async (_args, { toolCallId }) => {
    const call = stage.positionOf(toolCallId);
    const { found } = await stage.cue('reconcile', call);
    stage.note({ type: 'reconciled', call, outcome: found.outcome });
    return found;
  };
  return {
    name,
    description,
    parameters,
    executionMode,
    needsApproval: typeof needsApproval === 'function' ? needsApproval.bind(tool) : needsApproval,
    repeatable,
    timeoutMs: postpone(timeoutMs),
    execute: (args, context) => execute(stage, tool, args, context),
    reconcile: tool.reconcile && reconcile,
  };
}

export function withStandIns(options: CheckedOptions, stage: Stage): AgentOptions {
  const { timeouts } = options;
  async function shouldStopAfterTurn(fields: object): Promise<boolean> {
    const stops = Boolean(await stage.hook('shouldStopAfterTurn', fields));
    if (stops) stage.note({ type: 'stop_condition' });
    return stops;
  }
  return {
    ...options,
    model: standInModel(stage, 'stand-in'),
    fallbackModel: options.fallbackModel && standInModel(stage, 'fallback stand-in'),
    tools: options.tools?.map((tool) => standInTool(stage, tool)),
    beforeToolCall: options.beforeToolCall && ((fields) => stage.hook('beforeToolCall', fields) as Promise<undefined>),
    shouldStopAfterTurn: options.shouldStopAfterTurn && shouldStopAfterTurn,
    // Decisions come as steps.
    onApproval: options.onApproval && never,
    // These only shape what the model is sent, and may call a model themselves.
    transformContext: undefined,
    convertToLlm: undefined,
    compaction: undefined,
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
