// Declaring tools, and what they get and give.

import type { ApprovalRequest } from '../records/events.ts';
import { isObject, type Json } from '../json.ts';
import type { ContentBlock, Usage } from '../messages/messages.ts';
import { compileSchema, type CompiledSchema, type Infer, type Schema } from '../schema/schema.ts';

export interface Decision {
  approved: boolean;
  reason?: string;
  /** Who decided. */
  by?: string;
  /** If the approver edited the arguments: those that may run, as they were validated. */
  args?: Json;
  /** The edit as it was given. */
  rawArgs?: Json;
}

/** What a running tool asks to have approved. */
export interface ToolRequest {
  toolName: string;
  args: unknown;
  /** The id of the call that is to be approved, if the tool runs an agent that made it. */
  childToolCallId?: string;
  /** That call's own `repeats`. */
  repeats?: ApprovalRequest['repeats'];
  /** Lets the approver edit `args`. It gives the arguments that may run, or throws to refuse the edit. */
  checkEdit?: (args: Json) => unknown;
}

export interface ToolContext<Context = unknown, Deps = unknown> {
  /** Fires on `abort()`, on `abortCall()` and on this call's timeout. */
  readonly signal: AbortSignal;
  readonly toolCallId: string;
  /** Stays the same when the call is run again after a timeout or a crash. */
  readonly idempotencyKey: string;
  readonly context: Context;
  /** The agent's `deps`. */
  readonly deps: Deps;
  /** Reports progress as a `tool_execution_update` event. A call that is given up keeps the last in its result. */
  readonly update: (update: unknown) => void;
  /** Asks for an approval while the tool runs. The tool's timeout pauses meanwhile. */
  readonly requestApproval: (request: ToolRequest) => Promise<Decision>;
  /** Counts tokens that the tool spent towards the run's usage and its limit, and in `state.usage` under `model`. */
  readonly addUsage: (usage: Partial<Usage>, model?: string) => void;
  /** What is left of the run's `limits.tokens`. */
  readonly tokensLeft: () => number;
  /** How many levels of nested agents this call may start: the agent's `limits.depth`. */
  readonly depthLeft: number;
  /** Tells whoever watches the agent that this call runs another one. */
  readonly nest: (child: object) => void;
}

/** What became of a call that started and left no result. `not-run` means that it never can take effect now. */
export type Reconciled = { outcome: 'done'; result: unknown } | { outcome: 'not-run' | 'unknown' };

// A method's parameters are compared both ways, which lets tools with different arguments share one array.
type Policy<Args, Context, Deps> = {
  decide(args: Args, info: { context: Context; deps: Deps }): boolean | Promise<boolean>;
}['decide'];

/** What the kernel reads of a nested agent's options. */
export interface NestedAgent<Context = unknown, Deps = unknown> {
  readonly tools?: readonly Tool<unknown, Context, string, unknown, Deps>[];
  readonly onApproval?: unknown;
}

export interface Tool<
  Args = unknown,
  Context = unknown,
  Name extends string = string,
  Result = unknown,
  Deps = unknown,
> {
  /** Letters, digits, `_` and `-`; 64 at most. */
  readonly name: Name;
  readonly description: string;
  /** Describes an object. Leave it out for a tool with no arguments. */
  readonly parameters?: Schema;
  /** For a tool without `execute`: what `respond()` must give. */
  readonly resultSchema?: Schema;
  /** One sequential call makes its whole batch sequential. */
  readonly executionMode?: 'parallel' | 'sequential';
  readonly needsApproval?: boolean | Policy<Args, Context, Deps>;
  readonly timeoutMs?: number;
  /** Safe to run twice. */
  readonly repeatable?: boolean;
  /** The options of the agent that this tool runs, if it runs one. `agentTool` sets it. */
  readonly agent?: NestedAgent<Context, Deps>;
  /** Never set. It makes the compiler refuse an agent whose `context` lacks what this tool reads. */
  readonly '~context'?: (context: Context) => void;
  /** The same for `deps`. */
  readonly '~deps'?: (deps: Deps) => void;
  /** Returns a string, any JSON value, or `toolResult(...)`. Without it, the result comes from `respond()`. */
  execute?(args: Args, context: ToolContext<Context, Deps>): Result;
  /** After a crash, finds out what became of a call that had started. */
  reconcile?(args: Args, context: ToolContext<Context, Deps>): Reconciled | Promise<Reconciled>;
}

/** A tool, whatever it needs of `context` and `deps`. */
export type AnyTool = Tool<unknown, never, string, unknown, never>;

/**
 * A tool from which `Context` and `Deps` are inferred, for options that need not have them. It infers from the two
 * markers alone, so that the most demanding tool decides, and not the least.
 */
export type ToolThatReads<Context, Deps> = Tool<unknown, NoInfer<Context>, string, unknown, NoInfer<Deps>> & {
  readonly '~context'?: (context: Context) => void;
  readonly '~deps'?: (deps: Deps) => void;
};

/** A tool that has `execute`. */
export interface RunnableTool<
  Args = unknown,
  Context = unknown,
  Name extends string = string,
  Result = unknown,
  Deps = unknown,
> extends Tool<Args, Context, Name, Result, Deps> {
  execute(args: Args, context: ToolContext<Context, Deps>): Result;
}

type ArgsOf<S> = Infer<S, Record<string, unknown>>;

export function tool<
  S extends Schema = object,
  Context = unknown,
  Name extends string = string,
  Result = unknown,
  Deps = unknown,
>(
  definition: RunnableTool<ArgsOf<S>, Context, Name, Result, Deps> & { readonly parameters?: S },
): RunnableTool<ArgsOf<S>, Context, Name, Result, Deps>;
/** A tool without `execute`. Its result comes from outside, through `respond()`. */
export function tool<
  S extends Schema = object,
  Context = unknown,
  Name extends string = string,
  R extends Schema = object,
  Deps = unknown,
>(
  definition: Omit<Tool<ArgsOf<S>, Context, Name, unknown, Deps>, 'execute' | 'reconcile'> & {
    readonly parameters?: S;
    readonly resultSchema?: R;
    readonly execute?: never;
  },
): Tool<ArgsOf<S>, Context, Name, Infer<R>, Deps>;
export function tool(definition: AnyTool): AnyTool {
  checkTool(definition);
  return definition;
}

/** The tools of the agents below a tool, at any depth. `enters` can keep the walk out of an agent. */
export function toolsBelow(top: Tool, enters: (agent: NestedAgent) => boolean = () => true): Set<Tool> {
  const found = new Set<Tool>();
  const visit = ({ agent }: Tool): void => {
    if (!agent || !enters(agent)) return;
    // An agent may have itself as a tool.
    for (const inner of agent.tools ?? []) {
      if (found.has(inner)) continue;
      found.add(inner);
      visit(inner);
    }
  };
  visit(top);
  return found;
}

export const TOOL_NAME = /^[\w-]{1,64}$/;
const GUARDS = ['needsApproval', 'timeoutMs', 'executionMode'];
const NO_PARAMETERS = { type: 'object', properties: {} };

export const schemaOf = ({ name, parameters = NO_PARAMETERS }: AnyTool): CompiledSchema =>
  compileSchema(parameters, `The parameters of tool "${name}"`);

export const resultSchemaOf = ({ name, resultSchema }: AnyTool): CompiledSchema | undefined =>
  resultSchema && compileSchema(resultSchema, `The resultSchema of tool "${name}"`);

const EXECUTE_NAMES = ['run', 'exec', 'handler', 'handle', 'func', 'fn', 'call', 'invoke', 'callback'];
// An ArkType schema is a function.
const MAY_BE_FUNCTIONS = new Set(['needsApproval', 'parameters', 'resultSchema']);

const strayFunctionIn = (definition: object): string | undefined =>
  Object.entries(definition).find(([key, value]) => typeof value === 'function' && !MAY_BE_FUNCTIONS.has(key))?.[0];

/** For those that cannot suspend. `who` is the subject of a sentence. */
export function refuseToolsWithoutExecute(tools: readonly AnyTool[] = [], who: string): void {
  const found = tools.find(({ execute }) => !execute);
  if (found)
    throw new TypeError(
      `Tool "${found.name}" has no execute, and ${who} cannot suspend to wait for respond(). Give the tool to an Agent.`,
    );
}

export function checkTool(definition: AnyTool): void {
  if (!isObject(definition)) throw new TypeError('A tool must be an object. Make one with tool({ ... }).');
  const { name, description, executionMode = 'parallel', needsApproval = false, timeoutMs = 1 } = definition;
  if (typeof name !== 'string' || !TOOL_NAME.test(name))
    throw new TypeError(
      `No provider accepts the tool name ${JSON.stringify(name)}. Use 1 to 64 letters, digits, "_" or "-".`,
    );
  const need = (ok: boolean, what: string): void => {
    if (!ok) throw new TypeError(`Tool "${name}" needs ${what}.`);
  };
  need(typeof description === 'string', 'a description');
  if ('execute' in definition) {
    need(
      typeof definition.execute === 'function',
      'an execute that is a function. Leave it out if respond() gives the result',
    );
    need(definition.resultSchema === undefined, 'an execute or a resultSchema, and not both');
  } else {
    // A misspelt execute would silently leave every call waiting.
    const misspelt = EXECUTE_NAMES.find((key) => key in definition) ?? strayFunctionIn(definition);
    need(!misspelt, `an execute function in place of "${misspelt}". A tool without one gets its result from respond()`);
    need(!('outputSchema' in definition), 'the schema of its result in "resultSchema", not in "outputSchema"');
    resultSchemaOf(definition);
  }
  need(
    executionMode === 'parallel' || executionMode === 'sequential',
    'an executionMode of "parallel" or "sequential"',
  );
  need(['boolean', 'function'].includes(typeof needsApproval), 'a boolean or a function as needsApproval');
  need(typeof timeoutMs === 'number' && timeoutMs > 0, 'a timeoutMs above 0');
  // Fields of your own are welcome, but a misspelt guard would silently not be there.
  const guard = Object.keys(definition).find(
    (key) => /approv|confirm|timeout|sequential/i.test(key) && !GUARDS.includes(key),
  );
  need(!guard, `one of ${GUARDS.join(', ')} in place of "${guard}"`);
  const misplaced = Object.keys(definition).find((key) => /^(input_?)?schema$/i.test(key));
  need(!misplaced, `its schema in "parameters", not in "${misplaced}"`);
  const types = [schemaOf(definition).jsonSchema.type].flat().filter((type) => type !== 'null');
  need(
    types.length === 1 && types[0] === 'object',
    'parameters of type "object", as no provider accepts another. Wrap the schema in an object with one field',
  );
}

export interface ToolResultFields<Details = unknown> {
  content?: string | readonly ContentBlock[];
  /** For the application. The model never sees it. */
  details?: Details;
  isError?: boolean;
  /** Ends the tool work, if every result of the batch says so. */
  terminate?: boolean;
  /** The tool lost track of the call, which may still take effect. It is then treated like one that timed out. */
  abandoned?: boolean;
}

export interface ToolResult {
  content: ContentBlock[];
  details?: Json;
  isError: boolean;
  terminate: boolean;
}

// A symbol, so that no data that a tool passes on can pose as the wrapper.
const WRAPPED = Symbol.for('loopchart.toolResult');

export interface WrappedResult<Details = unknown> extends ToolResultFields<Details> {
  readonly [WRAPPED]: true;
}

export const toolResult = <Details = undefined>(fields: ToolResultFields<Details>): WrappedResult<Details> => ({
  ...fields,
  [WRAPPED]: true,
});

export const isToolResult = (value: unknown): value is ToolResultFields => isObject(value) && WRAPPED in value;
