// The agent under check: its real settings, and everything that its model, tools and user may say.

import { agentMachine } from '../../../machines/agent.ts';
import { sameJson, type JsonObject } from '../../kernel/json.ts';
import { toInputMessage, type AgentMessage, type Input } from '../../kernel/messages/messages.ts';
import type { Model } from '../../kernel/model/model.ts';
import type { AgentOptions } from '../../kernel/options/options.ts';
import { resolveConfig, resolveMessages, resolveSettings, type Settings } from '../../kernel/options/settings.ts';
import { compileSchema, type CompiledSchema, type Schema } from '../../kernel/schema/schema.ts';
import { isToolResult, resultSchemaOf, schemaOf, toolResult, type Tool } from '../../kernel/tools/tool.ts';
import { toApplicationEvent } from '../../kernel/workflow/steps.ts';
import type { ApplicationEvent } from '../../kernel/workflow/types.ts';
import { childOptions, type AgentTool } from '../../nested/index.ts';
import { scriptedModel, type ScriptedCall } from '../../testing/index.ts';
import { otherChoices } from '../arguments/choices.ts';
import { slipsOf } from '../arguments/slips.ts';
import type { UserCode } from '../code/user-code.ts';
import { HookTrust } from '../hooks/trust.ts';
import { Approver, type Asked } from './approver.ts';
import { plainBounds, resolveBounds, type Bounds } from './bounds.ts';
import { accepts, type CallSource, type ExampleCall } from './calls.ts';
import { eventsMissingFrom, listensTo } from './workflow-traits.ts';

/** The options of `new Agent`. The model is never called, so it may be left out. */
export type CheckedOptions<Context = unknown, Deps = unknown> = Omit<AgentOptions<Context, Deps>, 'model'> & {
  model?: Model;
};

export interface Examples {
  /** The calls that the model may make. A tool that has none here gets generated ones. */
  calls?: readonly ExampleCall[];
  /** What a tool may return, by its name: anything that `execute` could, or an `Error` that it throws. */
  results?: Readonly<Record<string, readonly unknown[]>>;
  /** What the model may say. */
  texts?: readonly string[];
  /** What the user may say, for a workflow or a monitor that listens. */
  userTexts?: readonly string[];
  /** What the application may give to `agent.send`, at any moment. An empty list says that it sends nothing. */
  events?: readonly ApplicationEvent[];
  prompt?: Input;
  /** The `output` schema given to `prompt`. One of `texts` must fit it. */
  output?: Schema;
  bounds?: Partial<Bounds>;
  /** @internal The agent chart, or a variant of it, to test with the user's input at every moment. */
  chart?: typeof agentMachine;
}

export interface Subject {
  options: CheckedOptions;
  settings: Settings;
  chart: typeof agentMachine;
  testsChart: boolean;
  tools: ReadonlyMap<string, Tool>;
  bounds: Bounds;
  /** Those that the user set. The others are defaults. */
  givenBounds: Partial<Bounds>;
  history: readonly AgentMessage[];
  prompt: AgentMessage;
  /** The user gave the first prompt, so it is none of `userTexts`. */
  isPromptGiven: boolean;
  output: CompiledSchema | undefined;
  /** The calls that a proof covers. */
  calls: readonly Required<ExampleCall>[];
  /** Those of `calls` that only spell another's arguments otherwise. Undefined until a hook is seen to tell. */
  slips?: readonly ScriptedCall[];
  /** More calls, which only the hunt tries. */
  huntedCalls: readonly Required<ExampleCall>[];
  /** The tools whose calls are the user's examples, and not generated. */
  givenTools: ReadonlySet<string>;
  /** For each tool, a call that its schema refuses. */
  invalid: readonly ScriptedCall[];
  texts: readonly string[];
  userTexts: readonly string[];
  events: readonly ApplicationEvent[];
  /** The types of event that the workflow waits for, and that `events` lacks. */
  missingEvents: readonly string[];
  results: NonNullable<Examples['results']>;
  /** By a tool's name, the answers that its `resultSchema` lists and that `results` lacks. */
  otherResults: ReadonlyMap<string, readonly unknown[]>;
  /** The agents that its tools run, by the tool's name. One that is nested too deep to start is left out. */
  children: ReadonlyMap<string, Subject>;
  /** The tools that may call `update`. */
  updating: ReadonlySet<string>;
  /** A hunt does not look at what follows from that. */
  workflowMayThrow: boolean;
  trust: HookTrust;
  approver: Approver;
  code: UserCode;
}

const PLAIN_TEXT = 'Done.';

export const runsAgent = (tool: Tool | undefined): tool is AgentTool => tool?.agent !== undefined;

export const hasTimeout = ({ settings }: Pick<Subject, 'settings'>, tool: Tool): boolean =>
  (tool.timeoutMs ?? settings.toolMs) !== Infinity;

/**
 * The approvals that a tool itself needs are the ones that a person may edit. An edit of a repeat's approval is checked
 * as a new call would be, but for `afterReply`, so it is explored only if there is one.
 */
export const mayBeEdited = ({ bounds, tools, options }: Subject, name: string): boolean =>
  bounds.approvals.includes('edit') && Boolean(tools.get(name)?.needsApproval || options.afterReply);

/** The prompt that a call gives to a nested agent, if that is enough to start it. */
export function promptIn(args: unknown): string | undefined {
  const { prompt } = args as JsonObject;
  return typeof prompt === 'string' && prompt.trim() ? prompt : undefined;
}

async function childOf(parent: Subject, tool: AgentTool, examples: Examples, source: CallSource) {
  const { options, settings, bounds } = parent;
  const inherited = childOptions(tool, {
    ...options,
    context: options.context,
    depthLeft: settings.depth,
    tokensLeft: () => settings.policy.limits.tokens ?? Infinity,
  });
  if (!inherited) return undefined;
  const prompts = parent.calls.flatMap((call) => (call.name === tool.name && promptIn(call.arguments)) || []);
  if (prompts.length === 0)
    throw new TypeError(
      `No example call of "${tool.name}" has a prompt, so its agent would never start. Add one to "calls".`,
    );
  // Nobody can queue input for a child, or stop it, and it is not stored. Its call's timeout aborts it.
  const aborts = Math.max(bounds.aborts, hasTimeout(parent, tool) ? 1 : 0);
  const own: Examples = {
    ...examples,
    prompt: prompts[0],
    userTexts: source.isGiven(tool.name) ? prompts : [],
    events: [],
    output: tool.output,
    bounds: {
      ...parent.givenBounds,
      tokens: bounds.tokens,
      prompts: 1,
      steering: 0,
      followUps: 0,
      stops: 0,
      crashes: 0,
      storeFailures: 0,
      aborts,
    },
  };
  const asked = inherited.onApproval ? tool.agent : parent.approver.asked;
  const child = await resolveSubject({ ...inherited, onApproval: () => false }, own, source, asked);
  return { ...child, isPromptGiven: false };
}

async function resolveTexts({ texts = [] }: Examples, output: CompiledSchema | undefined): Promise<string[]> {
  const all = [...new Set([...texts, PLAIN_TEXT])];
  if (output && !(await Promise.all(all.map((text) => accepts(output, () => JSON.parse(text))))).includes(true))
    throw new TypeError('No example answer fits "output". Add one to "texts", as JSON text.');
  return all;
}

/** `respond` gives a result as the tool's `resultSchema` leaves it. */
async function resolveResults(tools: readonly Tool[], examples: Examples): Promise<Subject['results']> {
  const results: Record<string, readonly unknown[]> = Object.assign(Object.create(null) as object, examples.results);
  for (const tool of tools) {
    const schema = resultSchemaOf(tool);
    const given = results[tool.name];
    if (!schema || !given) continue;
    const validate = async (example: unknown): Promise<unknown> => {
      const fields = isToolResult(example) ? example : undefined;
      if (example instanceof Error || fields?.isError) return example;
      const validated = await schema.validate(fields ? fields.details : example);
      if (validated.issues !== undefined)
        throw new TypeError(`An example in results.${tool.name} fails the tool's resultSchema:\n${validated.issues}`);
      return fields ? toolResult({ ...fields, details: validated.value }) : validated.value;
    };
    results[tool.name] = await Promise.all(given.map(validate));
  }
  return results;
}

async function otherResultsOf(tools: readonly Tool[], results: Subject['results']): Promise<Subject['otherResults']> {
  const others = new Map<string, unknown[]>();
  for (const tool of tools) {
    const schema = resultSchemaOf(tool);
    const values = results[tool.name]?.map((example) => (isToolResult(example) ? example.details : example));
    if (schema && values) others.set(tool.name, await otherChoices(schema, values));
  }
  return others;
}

/** `asked` is given for a nested agent, whose approvals may go to an agent above it. */
export async function resolveSubject(options: CheckedOptions, examples: Examples, source: CallSource, asked?: Asked) {
  const settings = resolveSettings(options as AgentOptions);
  const config = resolveConfig({ ...options, tools: options.tools, model: scriptedModel([]) });
  const { workflow } = settings;
  workflow?.checkTools(config.tools);
  workflow?.initial(settings.options.context);
  const events = (examples.events ?? []).map(toApplicationEvent);
  if (events.length > 0 && !workflow) throw new TypeError('"events" are for a workflow, and the agent has none.');

  const perTool = [];
  for (const tool of config.tools) perTool.push(await source.callsOf(tool));
  const output = examples.output && compileSchema(examples.output, 'The output schema');
  const results = await resolveResults(config.tools, examples);
  const children = new Map<string, Subject>();
  const subject: Subject = {
    // As the kernel takes them, so that no hook counts here that a real Agent would not call.
    options: { ...settings.options, tools: options.tools, messages: options.messages },
    settings,
    chart: examples.chart ?? agentMachine,
    testsChart: examples.chart !== undefined,
    tools: config.toolsByName,
    bounds: resolveBounds(examples.bounds, settings.policy.limits.tokens),
    givenBounds: examples.bounds ?? {},
    history: resolveMessages(options.messages),
    prompt: toInputMessage(examples.prompt ?? 'Do the task.'),
    isPromptGiven: examples.prompt !== undefined,
    output,
    calls: perTool.flatMap(({ covered }) => covered),
    huntedCalls: perTool.flatMap(({ hunted }) => hunted),
    givenTools: new Set(examples.calls?.map(({ name }) => name)),
    invalid: perTool.map(({ invalid }) => invalid),
    texts: await resolveTexts(examples, output),
    userTexts: [...new Set(examples.userTexts)],
    events,
    missingEvents: workflow && examples.events?.length !== 0 ? eventsMissingFrom(events, workflow, source.code) : [],
    results,
    otherResults: await otherResultsOf(config.tools, results),
    children,
    updating: new Set(config.tools.filter((tool) => source.code.mayCallUpdate(tool)).map(({ name }) => name)),
    workflowMayThrow: listensTo(workflow, 'result') || listensTo(workflow, 'failure'),
    trust: new HookTrust(settings.options, config.tools, source.code),
    approver: new Approver(asked ?? settings.options, source.code),
    code: source.code,
  };
  await subject.approver.learn([...subject.calls, ...subject.huntedCalls], subject.tools);
  for (const tool of config.tools) {
    const child: Subject | undefined = runsAgent(tool) ? await childOf(subject, tool, examples, source) : undefined;
    if (child) children.set(tool.name, child);
  }
  return subject;
}

/** An agent, and all that are nested in it. */
export const familyOf = (subject: Subject): Subject[] => [subject, ...[...subject.children.values()].flatMap(familyOf)];

/** A hook reads arguments as the model wrote them, and `calls` has them only as they should be written. */
export const lacksSlips = ({ trust, slips }: Subject): boolean => trust.readsRawArguments && !slips;

/** The same agent, with the slips that it or an agent nested in it lacks. */
export async function withSlips(subject: Subject): Promise<Subject> {
  const children = new Map<string, Subject>();
  for (const [tool, child] of subject.children) children.set(tool, await withSlips(child));
  if (!lacksSlips(subject)) return { ...subject, children };
  const calls = [...subject.calls];
  for (const { name, arguments: args } of subject.calls)
    for (const slip of await slipsOf(schemaOf(subject.tools.get(name) as Tool), args))
      if (!calls.some((call) => call.name === name && sameJson(call.arguments, slip)))
        calls.push({ name, arguments: slip });
  return { ...subject, children, calls, slips: calls.slice(subject.calls.length) };
}

/** The same agent with a plain model, tools and user. `withHunted` adds the calls that no proof covers. */
export function plainVariant(subject: Subject, withHunted: boolean): Subject {
  const { bounds, calls, huntedCalls, children } = subject;
  return {
    ...subject,
    bounds: plainBounds(bounds),
    workflowMayThrow: false,
    calls: withHunted ? [...calls, ...huntedCalls] : calls,
    children: new Map([...children].map(([tool, child]) => [tool, plainVariant(child, withHunted)])),
  };
}
