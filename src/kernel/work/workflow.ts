// How a run tells its workflow what happens. Each step is committed inside the record that caused it.

import { Fatal } from '../errors.ts';
import { isObject } from '../json.ts';
import { textOf, type AgentMessage } from '../messages/messages.ts';
import type { ToolDefinition } from '../model/model.ts';
import type { Config } from '../options/settings.ts';
import type { RunRecord } from '../records/records.ts';
import type { Run } from '../run/run.ts';
import { Stepper, type WorkflowStep } from '../workflow/steps.ts';
import type { ApplicationEvent } from '../workflow/types.ts';
import type { Workflow } from '../workflow/workflow.ts';

export const stepperOf = ({ env, data }: Run, workflow: Workflow): Stepper =>
  new Stepper(workflow, data.carried.workflow, env.settings.options.context);

/** Runs code of the workflow's whose failure ends the run. */
export function askWorkflow<T>(question: () => T): T {
  try {
    return question();
  } catch (error) {
    throw new Fatal('workflow_error', 'The workflow failed', error);
  }
}

/** A copy of arguments, so that neither a tool nor a guard can change the other's. Instances of classes are shared. */
export function copyArgs(args: unknown): unknown {
  if (Array.isArray(args)) return args.map(copyArgs);
  if (!isObject(args) || Object.getPrototypeOf(args) !== Object.prototype) return args;
  return Object.fromEntries(Object.entries(args).map(([key, value]) => [key, copyArgs(value)]));
}

/** Tells the workflow of something that has happened. Gives no step if that failed, and the run then ends. */
export type Tell = (event: ApplicationEvent, call?: number) => WorkflowStep | undefined;

/**
 * Commits the records that `build` makes from the workflow's present state. Such writes take turns, in the order of the
 * calls, and one is built again if another process changed the workflow first. False if it was dropped for another reason.
 */
export function writeSteps(
  run: Run,
  workflow: Workflow,
  build: (tell: Tell, stepper: Stepper) => RunRecord[] | Promise<RunRecord[]>,
): Promise<boolean> {
  async function write(): Promise<boolean> {
    for (;;) {
      const place = run.data.carried.workflow;
      const stepper = stepperOf(run, workflow);
      const failures: unknown[] = [];
      const tell: Tell = (event, call) => {
        try {
          return askWorkflow(() => stepper.send(event, call));
        } catch (error) {
          failures.push(error);
          return undefined;
        }
      };
      const records = await build(tell, stepper);
      if (run.data.carried.workflow !== place) continue;
      const stored = records.length > 0 && (await run.write(...records)) !== false;
      if (!stored && records.length > 0 && run.data.carried.workflow !== place) continue;
      if (!stored || failures.length === 0) return stored;
      // The writes that wait behind this one must start nothing.
      if (!run.halted) run.noteFatal(failures[0]);
      throw failures[0];
    }
  }
  const written = run.workflowWrites.then(write);
  run.workflowWrites = written.catch(() => {});
  return written;
}

/** The input that a record adds to the history. The loop's own messages are none. */
function inputOf(record: RunRecord): AgentMessage | undefined {
  if (record.type === 'run_start') return record.prompt;
  return record.type === 'message' && (record.ticketId ?? record.isPrompt) ? record.message : undefined;
}

function userMessage(message: AgentMessage): ApplicationEvent {
  // A custom role may hold its words as a string.
  const { content } = message as { content?: unknown };
  return { type: 'user.message', text: typeof content === 'string' ? content : textOf(message) };
}

/** Commits records that add input to the history, each with its `user.message`. */
export function writeInput(run: Run, ...records: RunRecord[]): Promise<boolean> | undefined {
  const { workflow } = run.env.settings;
  if (!workflow) return run.write(...records);
  return writeSteps(run, workflow, (tell) =>
    records.map((record) => {
      const input = inputOf(record);
      return input ? ({ ...record, workflow: tell(userMessage(input)) } as RunRecord) : record;
    }),
  );
}

/** Tells the workflow of input that a process without the machine has added. */
export async function tellUntold(run: Run): Promise<void> {
  const { workflow } = run.env.settings;
  if (!workflow || !run.data.untold) return;
  await writeSteps(run, workflow, (tell) =>
    (run.data.untold ?? []).map((message) => ({ type: 'input_told', workflow: tell(userMessage(message)) })),
  );
}

/** Commits an event of the application's during a run. Rejects, and changes nothing, if the workflow throws. */
export async function sendDuringRun(run: Run, workflow: Workflow, event: ApplicationEvent): Promise<boolean> {
  return writeSteps(run, workflow, (_tell, stepper) => [
    { type: 'workflow_event', event, workflow: stepper.send(event) },
  ]);
}

// Providers keep the encoding of a list of tools that they have seen, so each list is made once.
const offered = new WeakMap<object, WeakMap<object, readonly ToolDefinition[]>>();

function onlyOffered(all: readonly ToolDefinition[], names: ReadonlySet<string>): readonly ToolDefinition[] {
  const byNames = offered.get(all) ?? new WeakMap<object, readonly ToolDefinition[]>();
  const definitions = byNames.get(names) ?? Object.freeze(all.filter(({ name }) => names.has(name)));
  offered.set(all, byNames.set(names, definitions));
  return definitions;
}

/** The agent's configuration as the workflow's active states change it. */
export function configForRequest(run: Run): Config {
  const config = run.env.config();
  const { workflow } = run.env.settings;
  if (!workflow) return config;
  const setup = askWorkflow(() => workflow.request(stepperOf(run, workflow).state));
  return {
    ...config,
    model: setup.model ?? config.model,
    thinkingLevel: setup.thinkingLevel ?? config.thinkingLevel,
    systemPrompt: [config.systemPrompt, ...setup.systemPrompts].filter(Boolean).join('\n\n'),
    definitions: setup.tools ? onlyOffered(config.definitions, setup.tools) : config.definitions,
  };
}
