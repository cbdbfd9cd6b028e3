// The agent under check: its real settings, and everything that its model and tools may answer.

import { agentMachine } from '../../../machines/agent.ts';
import { canonical, isObject, toJson, type JsonObject } from '../../kernel/json.ts';
import { toInputMessage, type AgentMessage, type Input } from '../../kernel/messages/messages.ts';
import type { Model, ModelErrorCode } from '../../kernel/model/model.ts';
import type { AgentOptions } from '../../kernel/options/options.ts';
import { compileSchema, type CompiledSchema, type Schema } from '../../kernel/schema/schema.ts';
import { resolveConfig, resolveMessages, resolveSettings, type Settings } from '../../kernel/options/settings.ts';
import { schemaOf, type Tool } from '../../kernel/tools/tool.ts';
import { scriptedModel, type ScriptedCall } from '../../testing/index.ts';
import { resolveBounds, type Bounds } from './bounds.ts';
import { Inconclusive } from '../explore/budget.ts';
import type { Reply } from './steps.ts';

/** The options of `new Agent`. The model is never called, so it may be left out. */
export type CheckedOptions<Context = unknown> = Omit<AgentOptions<Context>, 'model'> & { model?: Model };

export interface ExampleCall {
  name: string;
  arguments?: JsonObject;
}

export interface Examples {
  /** The calls that the model may make: one at least for each tool. */
  calls?: readonly ExampleCall[];
  /** What a tool may return, by its name: anything that `execute` could, or an `Error` that it throws. */
  results?: Readonly<Record<string, readonly unknown[]>>;
  /** What the model may say. */
  texts?: readonly string[];
  prompt?: Input;
  /** The `output` schema given to `prompt`. One of `texts` must fit it. */
  output?: Schema;
  bounds?: Partial<Bounds>;
  /** @internal A variant of the agent chart. */
  chart?: typeof agentMachine;
}

export interface Subject {
  options: CheckedOptions;
  settings: Settings;
  chart: typeof agentMachine;
  tools: ReadonlyMap<string, Tool>;
  bounds: Bounds;
  history: readonly AgentMessage[];
  prompt: AgentMessage;
  output: CompiledSchema | undefined;
  calls: readonly ExampleCall[];
  /** With those of nested agents. */
  allCalls: readonly ExampleCall[];
  /** For each tool, a call that its schema refuses. */
  invalid: readonly ScriptedCall[];
  texts: readonly string[];
  results: NonNullable<Examples['results']>;
}

const PLAIN_TEXT = 'Done.';

/** The options of a nested agent, if the tool runs one. */
export const childOf = (tool: Tool): CheckedOptions | undefined => {
  const child: unknown = Reflect.get(tool, 'agent');
  return isObject(child) ? child : undefined;
};

async function accepts(schema: CompiledSchema, value: () => unknown): Promise<boolean> {
  try {
    return (await schema.validate(value())).issues === undefined;
  } catch {
    return false;
  }
}

async function invalidCall(tool: Tool, example: JsonObject): Promise<ScriptedCall> {
  const wrong = Object.keys(example).flatMap((key) => [{ [key]: {} }, { [key]: 'wrong' }]);
  for (const args of [{}, ...wrong.map((field) => ({ ...example, ...field }))])
    if (!(await accepts(schemaOf(tool), () => args))) return { name: tool.name, arguments: args };
  return { name: tool.name, arguments: '{"broken' };
}

export async function resolveSubject(options: CheckedOptions, examples: Examples): Promise<Subject> {
  const settings = resolveSettings(options as AgentOptions);
  const tools = resolveConfig({ ...options, tools: options.tools, model: scriptedModel([]) }).toolsByName;
  const given = (examples.calls ?? []).map(({ name, arguments: args = {} }) => ({
    name,
    arguments: toJson(args) as JsonObject,
  }));
  const calls = [...new Map(given.map((call) => [canonical(call), call])).values()].filter(({ name }) =>
    tools.has(name),
  );

  const invalid: ScriptedCall[] = [];
  for (const [name, tool] of tools) {
    const own = calls.filter((call) => call.name === name);
    if (!own[0])
      throw new TypeError(`Tool "${name}" has no example call. Add { name: '${name}', arguments: … } to "calls".`);
    const valid = await Promise.all(own.map((call) => accepts(schemaOf(tool), () => call.arguments)));
    if (!valid.includes(true))
      throw new TypeError(
        `No example call of "${name}" passes its schema, so the tool would never run. Mend the arguments in "calls".`,
      );
    invalid.push(await invalidCall(tool, own[0].arguments));
  }

  const output = examples.output && compileSchema(examples.output, 'The output schema');
  const texts = [...new Set([...(examples.texts ?? []), PLAIN_TEXT])];
  if (output && !(await Promise.all(texts.map((text) => accepts(output, () => JSON.parse(text))))).includes(true))
    throw new TypeError('No example answer fits "output". Add one to "texts", as JSON text.');
  return {
    // As the kernel takes them, so that no hook counts here that a real Agent would not call.
    options: { ...settings.options, tools: options.tools, messages: options.messages },
    settings,
    chart: examples.chart ?? agentMachine,
    tools,
    bounds: resolveBounds(examples.bounds, settings.policy.limits.tokens),
    history: resolveMessages(options.messages),
    prompt: toInputMessage(examples.prompt ?? 'Do the task.'),
    output,
    calls,
    allCalls: given,
    invalid,
    texts,
    results: Object.assign(Object.create(null) as object, examples.results),
  };
}

const ERRORS: Partial<Record<Bounds['replies'][number], ModelErrorCode>> = {
  retryableError: 'overloaded',
  hardError: 'invalid_request',
  overflow: 'context_overflow',
  rejectedThinking: 'thinking_rejected',
  rejectedMedia: 'media_rejected',
  tooManyCalls: 'too_many_calls',
};

/** `namesMatter` when a hook or a limit can tell which tool a refused call named. */
export function repliesOf({ bounds, calls, invalid, tools, texts, settings }: Subject, namesMatter: boolean): Reply[] {
  const may = (kind: Bounds['replies'][number]): boolean => bounds.replies.includes(kind);
  const modeOf = ({ name }: ScriptedCall): unknown => tools.get(name)?.executionMode === 'sequential';
  let unknown = 'no_such_tool';
  while (tools.has(unknown)) unknown += '_';
  const refused = [...(may('unknownTool') ? [{ name: unknown }] : []), ...(may('invalidArguments') ? invalid : [])];
  const isFirstOfItsKind = (call: ScriptedCall): boolean =>
    call === refused.find((other) => modeOf(other) === modeOf(call) && tools.has(other.name) === tools.has(call.name));
  const alphabet = [...(may('calls') ? calls : []), ...(namesMatter ? refused : refused.filter(isFirstOfItsKind))];

  if (alphabet.length ** bounds.callsPerReply > MAX_BATCHES) throw tooManyBatches(bounds);
  const batches: ScriptedCall[][] = [];
  for (let size = 1, last: ScriptedCall[][] = [[]]; size <= bounds.callsPerReply; size++) {
    last = last.flatMap((batch) => alphabet.map((call) => [...batch, call]));
    for (const batch of last) batches.push(batch);
  }
  const finished: Omit<Reply, 'tokens'>[] = [
    ...(may('text') ? texts.map((text) => ({ text })) : []),
    ...batches.map((toolCalls) => ({ toolCalls })),
    ...(may('cut') ? [[], ...calls.map((call) => [call])] : []).map(
      (toolCalls) => ({ toolCalls, stopReason: 'length' }) as const,
    ),
    ...(may('paused') ? [{ stopReason: 'paused' } as const] : []),
    ...(may('refusal') ? [{ stopReason: 'refusal' } as const] : []),
    ...(may('unknownStop') ? [{ stopReason: 'unknown' } as const] : []),
  ];
  // An attempt fails before it has cost anything. Under a limit, it may also fail at its dearest.
  const losses = settings.policy.limits.tokens === undefined ? [0] : [0, Math.max(...bounds.tokens)];
  const failed = bounds.replies
    .flatMap((kind) => ERRORS[kind] ?? [])
    .flatMap((error) => losses.map((tokens) => ({ error, tokens })));
  if (finished.length + failed.length === 0)
    throw new TypeError('bounds.replies leaves the model nothing to answer, as there are no tools. Add "text".');
  return [...bounds.tokens.flatMap((tokens) => finished.map((reply) => ({ ...reply, tokens }))), ...failed];
}

const MAX_BATCHES = 100_000;
const tooManyBatches = ({ callsPerReply }: Bounds): Error =>
  new Inconclusive(`there are over ${MAX_BATCHES.toLocaleString('en')} batches of up to ${callsPerReply} calls`);
