// Checks the options and fills in their defaults.

import type { InspectionEvent } from 'xstate';
import type { Policy } from '../../../machines/run-context.ts';
import { describe, logError, shield } from '../errors.ts';
import { isObject } from '../json.ts';
import { toMessage, type AgentMessage } from '../messages/messages.ts';
import {
  THINKING_LEVELS,
  type Model,
  type ThinkingLevel,
  type ToolChoice,
  type ToolDefinition,
} from '../model/model.ts';
import type { AgentOptions, Configuration, RunOptions } from './options.ts';
import { compileSchema, type CompiledSchema, type Schema } from '../schema/schema.ts';
import { checkTool, schemaOf, type Tool } from '../tools/tool.ts';
import { resolveWorkflow } from '../workflow/machine-workflow.ts';
import type { Workflow } from '../workflow/workflow.ts';

export interface Config {
  readonly model: Model;
  readonly systemPrompt: string;
  readonly thinkingLevel: ThinkingLevel | undefined;
  readonly tools: readonly Tool[];
  readonly toolsByName: ReadonlyMap<string, Tool>;
  /** The tools that are offered. */
  readonly definitions: readonly ToolDefinition[];
  /** Any later set of tools has to suit it too. */
  readonly workflow: Workflow | undefined;
}

export interface Settings {
  readonly options: Omit<AgentOptions, 'messages'>;
  readonly policy: Policy;
  readonly workflow: Workflow | undefined;
  readonly toolResultChars: number;
  readonly depth: number;
  readonly streamIdleMs: number;
  readonly toolMs: number;
  readonly report: (error: unknown) => void;
  readonly inspect: ((event: InspectionEvent) => void) | undefined;
}

/** Ways round the loop that no option governs. */
const FIXED_LIMITS = { cuts: 3, overflows: 3, corrections: 2 };

const DEFAULTS = {
  limits: { turns: 200, tokens: Infinity, repeatedCalls: Infinity, toolResultChars: 200_000, depth: Infinity },
  retry: { attempts: 4, baseDelayMs: 500, maxDelayMs: 60_000 },
  timeouts: { streamIdleMs: 300_000, toolMs: Infinity, approvalMs: Infinity, abortGraceMs: 250 },
};
const MAY_BE_ZERO = ['baseDelayMs', 'maxDelayMs', 'abortGraceMs', 'depth'];

const CONFIGURATION = ['model', 'systemPrompt', 'thinkingLevel', 'tools'];
const FUNCTIONS =
  'transformContext convertToLlm onOverflow afterReply beforeToolCall afterToolCall shouldStopAfterTurn onApproval commit onError migrateWorkflow';
const OTHERS =
  'messages context deps fallbackModel toolExecution maxConcurrentTools steeringMode followUpMode inspect workflow compaction';
const OPTIONS = [...CONFIGURATION, ...Object.keys(DEFAULTS), ...`${FUNCTIONS} ${OTHERS}`.split(' ')];

// A misspelt limit or hook would otherwise be a guard that silently is not there.
export function checkKeys(given: unknown, known: readonly string[], prefix = ''): void {
  if (!isObject(given)) throw new TypeError(`${prefix.slice(0, -1) || 'The options'} must be an object.`);
  const unknown = Object.keys(given).find((key) => !known.includes(key));
  if (unknown)
    throw new TypeError(
      `There is no option "${prefix}${unknown}". ${known.length > 0 ? `Use one of: ${known.join(', ')}.` : 'It takes none.'}`,
    );
}

function checkNumber(name: string, value: unknown, mayBeZero = false): number {
  const whole = !name.endsWith('Ms');
  if (typeof value === 'number' && (value > 0 || (mayBeZero && value === 0)) && (!whole || Math.floor(value) === value))
    return value;
  const range = `${whole ? 'a whole number' : 'a number'} ${mayBeZero ? 'of 0 or more' : 'above 0'}`;
  throw new RangeError(
    `${name} must be ${range}, or Infinity, but it is ${typeof value === 'string' ? `"${value}"` : describe(value)}.`,
  );
}

function numbers<G extends keyof typeof DEFAULTS>(group: G, given: object = {}): (typeof DEFAULTS)[G] {
  checkKeys(given, Object.keys(DEFAULTS[group]), `${group}.`);
  const values: Record<string, number> = { ...DEFAULTS[group] };
  for (const [key, value] of Object.entries(given))
    if (value !== undefined) values[key] = checkNumber(`${group}.${key}`, value, MAY_BE_ZERO.includes(key));
  return values as (typeof DEFAULTS)[G];
}

function oneOf<T extends string>(name: string, value: T | undefined, allowed: readonly T[]): T | undefined {
  if (value === undefined || allowed.includes(value)) return value;
  throw new TypeError(`${name} must be one of "${allowed.join('", "')}", but it is ${JSON.stringify(value)}.`);
}

function checkModel(name: string, model: Model | undefined): Model {
  if (typeof model?.stream === 'function') return model;
  throw new TypeError(
    `The option "${name}" needs a model, such as anthropic(id), openai(id) or scriptedModel(replies).`,
  );
}

/** JSON has no Infinity, so the charts take an absent number as unlimited. */
export const finite = (value: number): number | undefined => (value === Infinity ? undefined : value);

function resolveTools(given: readonly Tool[] = []): Pick<Config, 'tools' | 'toolsByName' | 'definitions'> {
  if (!Array.isArray(given)) throw new TypeError('The option "tools" must be an array of tools.');
  const tools: readonly Tool[] = Object.freeze([...(given as readonly Tool[])]);
  const toolsByName = new Map<string, Tool>();
  const definitions = tools.map((tool) => {
    checkTool(tool);
    if (toolsByName.has(tool.name))
      throw new TypeError(`Two tools are named "${tool.name}". Tool names must be unique.`);
    toolsByName.set(tool.name, tool);
    const { name, description } = tool;
    return Object.freeze({ name, description: description.toWellFormed(), jsonSchema: schemaOf(tool).jsonSchema });
  });
  return { tools, toolsByName, definitions: Object.freeze(definitions) };
}

export function resolveConfig(
  given: Partial<Configuration<never, never>> & Pick<AgentOptions, 'workflow' | 'migrateWorkflow'>,
  before?: Config,
): Config {
  if (before) checkKeys(given, CONFIGURATION);
  const { systemPrompt = '', thinkingLevel } = { ...before, ...given };
  if (typeof systemPrompt !== 'string') throw new TypeError('The option "systemPrompt" must be a string.');
  const tools = before && !given.tools ? before : resolveTools(given.tools as Config['tools']);
  const workflow = before ? before.workflow : resolveWorkflow(given.workflow, given.migrateWorkflow);
  if (tools !== before) workflow?.checkTools(tools.tools);
  return {
    ...tools,
    workflow,
    model: checkModel('model', given.model ?? before?.model),
    systemPrompt: systemPrompt.toWellFormed(),
    thinkingLevel: oneOf('thinkingLevel', thinkingLevel, THINKING_LEVELS),
  };
}

const RUN_OPTIONS = ['signal', 'output', 'toolChoice'];
export const PROMPT_OPTIONS = [...RUN_OPTIONS, 'id'];
const MAX_INPUT_ID_LENGTH = 256;

export function checkInputId(id: unknown): string | undefined {
  if (id === undefined || (typeof id === 'string' && id !== '' && id.length <= MAX_INPUT_ID_LENGTH)) return id;
  throw new TypeError(`The option "id" must be text of 1 to ${MAX_INPUT_ID_LENGTH} characters.`);
}

function resolveToolChoice(given: unknown): ToolChoice | undefined {
  if (given === undefined || given === 'auto' || given === 'none' || given === 'required') return given;
  if (isObject(given) && typeof given.name === 'string' && Object.keys(given).length === 1) return { name: given.name };
  throw new TypeError('toolChoice must be "auto", "none", "required" or { name }.');
}

/** Throws if no reply could do as `choice` asks with the tools that are offered. */
export function checkToolChoice(choice: ToolChoice | undefined, offered: readonly ToolDefinition[]): void {
  if (choice === 'required' && offered.length === 0)
    throw new TypeError('toolChoice is "required", but no tool is offered.');
  if (typeof choice === 'object' && !offered.some(({ name }) => name === choice.name))
    throw new TypeError(
      `toolChoice names "${choice.name}", but the tools that are offered are: ${offered.map(({ name }) => name).join(', ') || 'none'}.`,
    );
}

export function resolveRunOptions(options: RunOptions<Schema | undefined>): {
  signal?: AbortSignal;
  output?: CompiledSchema;
  toolChoice?: ToolChoice;
} {
  checkKeys(options, RUN_OPTIONS);
  const { signal, output } = options;
  if (signal && typeof signal.addEventListener !== 'function') throw new TypeError('"signal" must be an AbortSignal.');
  return {
    signal,
    output: output && compileSchema(output, 'The output schema'),
    toolChoice: resolveToolChoice(options.toolChoice),
  };
}

export function resolveMessages(messages: AgentOptions['messages'] = []): AgentMessage[] {
  if (!Array.isArray(messages)) throw new TypeError('The option "messages" must be an array of messages.');
  return messages.map((message: AgentMessage, index) => {
    try {
      return toMessage(message);
    } catch (cause) {
      throw new TypeError(`messages[${index}] cannot be used. ${describe(cause)}`, { cause });
    }
  });
}

/** A copy of the options. A plain spread would drop a hook that is a method of their class, and with it a guard. */
export function ownOptions<T extends object>(given: T): T {
  const own = { ...given };
  for (const name of FUNCTIONS.split(' ')) {
    const inherited: unknown = isObject(given) && !Object.hasOwn(given, name) && given[name];
    if (typeof inherited === 'function') Reflect.set(own, name, inherited.bind(given));
  }
  return own;
}

export function resolveSettings(given: AgentOptions): Settings {
  checkKeys(given, OPTIONS);
  const { messages: _history, ...options } = ownOptions(given);
  for (const name of FUNCTIONS.split(' '))
    if (!['undefined', 'function'].includes(typeof Reflect.get(options, name)))
      throw new TypeError(`The option "${name}" must be a function.`);
  const { turns, tokens, repeatedCalls, toolResultChars, depth } = numbers('limits', options.limits);
  const { attempts, baseDelayMs, maxDelayMs } = numbers('retry', options.retry);
  const { streamIdleMs, toolMs, approvalMs, abortGraceMs } = numbers('timeouts', options.timeouts);
  if (options.compaction !== undefined && typeof options.compaction?.plan !== 'function')
    throw new TypeError('Spread compaction into the options: { ...compaction() }, from "loopchart/compaction".');
  const takesAll = (name: 'steeringMode' | 'followUpMode'): boolean =>
    oneOf(name, options[name], ['one-at-a-time', 'all']) === 'all';

  const policy: Policy = {
    limits: {
      ...FIXED_LIMITS,
      ...(!options.onOverflow && !options.compaction && { overflows: 0 }),
      turns: finite(turns),
      tokens: finite(tokens),
      repeatedCalls: finite(repeatedCalls),
      attempts: finite(attempts),
    },
    sequential: oneOf('toolExecution', options.toolExecution, ['parallel', 'sequential']) === 'sequential',
    maxConcurrentTools: finite(checkNumber('maxConcurrentTools', options.maxConcurrentTools ?? 64)),
    takeAll: { steering: takesAll('steeringMode'), followUp: takesAll('followUpMode') },
    baseDelayMs: Math.min(baseDelayMs, Number.MAX_SAFE_INTEGER),
    maxDelayMs: Math.min(maxDelayMs, Number.MAX_SAFE_INTEGER),
    hasFallback: options.fallbackModel !== undefined && !!checkModel('fallbackModel', options.fallbackModel),
    ...(options.workflow && { hasWorkflow: true }),
    ...(options.compaction && { compacts: true }),
    hasApprover: options.onApproval !== undefined,
    approvalMs: finite(approvalMs),
    graceMs: finite(abortGraceMs),
  };

  const { onError = logError, inspect: observer } = options;
  if (observer !== undefined && typeof observer !== 'function' && !isObject(observer))
    throw new TypeError('The option "inspect" must be a function or an observer.');
  const report = (error: unknown): void => void shield(() => onError(error), logError);
  // A throwing observer would kill the actor that it observes.
  const observe = (event: InspectionEvent): unknown =>
    typeof observer === 'function' ? observer(event) : observer?.next?.(event);
  const inspect = observer && ((event: InspectionEvent): void => void shield(() => observe(event), report));
  const workflow = resolveWorkflow(options.workflow, options.migrateWorkflow);
  return { options, policy, workflow, toolResultChars, depth, streamIdleMs, toolMs, report, inspect };
}
