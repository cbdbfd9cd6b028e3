// One run with no Agent around it.

import { createActor, toPromise } from 'xstate';
import { supplyEffects } from '../../../machines/effects.ts';
import { allowKnownPaths } from '../../../machines/known-paths.ts';
import type { Queue } from '../../../machines/run-context.ts';
import { quickRunMachine } from '../../../machines/run.ts';

import { Fatal, shield } from '../errors.ts';
import { RunError, type RunResult } from '../records/result.ts';
import type { Listener } from '../records/events.ts';
import { RunHost } from './host.ts';
import { randomId } from '../json.ts';
import { toInputMessage, type Input } from '../messages/messages.ts';
import type { AgentOptions, RunOptions } from '../options/options.ts';
import { commitEach } from '../records/records.ts';
import { newRunData } from '../records/run-data.ts';
import { Run, type Queues, type RunEnvironment } from './run.ts';
import { refuseToolsWithoutExecute, toolsBelow, type Tool } from '../tools/tool.ts';
import type { Infer, Schema } from '../schema/schema.ts';
import {
  checkToolChoice,
  ownOptions,
  resolveConfig,
  resolveMessages,
  resolveRunOptions,
  resolveSettings,
} from '../options/settings.ts';

/** Your own queues. Looking is apart from taking, so that a run that ends on a limit or an abort takes nothing. */
export interface InputQueues {
  /** What is waiting, oldest first. */
  peek(queue: Queue): readonly Input[];
  /** Removes the oldest message, which is now in the history. */
  shift(queue: Queue): unknown;
}

export interface RunLoopOptions<Context = unknown, S extends Schema | undefined = undefined, Deps = unknown>
  extends AgentOptions<Context, Deps>, RunOptions<S> {
  queues?: InputQueues;
  onEvent?: Listener;
}

// A ticket here only names its queue: whatever is at the head when it is claimed comes next.
function ticketsFor(queues: InputQueues | undefined): Queues {
  function look<T>(queue: Queue, read: (waiting: readonly Input[]) => T): T {
    try {
      return read(queues?.peek(queue) ?? []);
    } catch (error) {
      throw new Fatal('hook_error', 'queues.peek failed', error);
    }
  }
  const tickets = (queue: Queue): string[] => look(queue, (waiting) => waiting.map(() => queue));
  return {
    peek: () => ({ steering: tickets('steering'), followUp: tickets('followUp') }),
    claim: (queue) => look(queue as Queue, ([first]) => (first === undefined ? undefined : toInputMessage(first))),
  };
}

/** A nested agent passes its approvals up, unless it answers them itself. */
const mayAsk = (tool: Tool): boolean =>
  [tool, ...toolsBelow(tool, (agent) => !agent.onApproval)].some(({ needsApproval }) => needsApproval);

export async function runLoop<Context = unknown, S extends Schema | undefined = undefined, Deps = unknown>(
  input: Input,
  given: RunLoopOptions<Context, S, Deps>,
): Promise<RunResult<S extends Schema ? Infer<S> : undefined>> {
  const { queues, onEvent, signal, output, toolChoice, ...rest } = ownOptions(given);
  const options = rest as AgentOptions;
  const { commit } = options;
  const config = resolveConfig(options);
  checkToolChoice(toolChoice, config.definitions);
  refuseToolsWithoutExecute(config.tools, 'runLoop');
  const asking = config.tools.find(mayAsk);
  if (asking && !options.onApproval)
    throw new TypeError(
      `Tool "${asking.name}" needs approval, so runLoop needs onApproval. Only an Agent can suspend.`,
    );
  // A repeat of an abandoned call can need approval too, and nobody is there to give it.
  const settings = resolveSettings({ ...options, onApproval: options.onApproval ?? (() => false) });
  // A workflow that cannot start is a mistake in the options.
  settings.workflow?.initial(options.context);
  const sink: RunEnvironment['sink'] = (event) => {
    try {
      if (event.type === 'message_end' && event.ticketId) queues?.shift(event.ticketId as Queue);
    } catch (error) {
      // To go on would take the same message again.
      run.noteFatal(new Fatal('hook_error', 'queues.shift failed', error));
      run.notify({ type: 'failed' });
    }
    return onEvent && shield(() => onEvent(event), settings.report);
  };
  const run: Run = new Run(
    {
      settings,
      config: () => config,
      queues: ticketsFor(queues),
      sink,
      stamper: { newId: randomId, now: Date.now },
      commit: commit && ((records) => commitEach(commit, records)),
    },
    newRunData(resolveMessages(options.messages)),
    { ...resolveRunOptions({ signal, output, toolChoice }), prompt: toInputMessage(input, options.model) },
  );

  const host = new RunHost(run);
  const { policy, inspect } = settings;
  const actor = createActor(quickRunMachine, {
    id: 'run',
    inspect,
    input: { policy, owed: 'reply', wantsOutput: !!output },
  });
  if (!inspect) allowKnownPaths(actor);
  supplyEffects(actor, (effect, from) => host.perform(effect, from));
  const abort = (): void => actor.send({ type: 'abort' });
  signal?.addEventListener('abort', abort);
  actor.start();
  if (signal?.aborted) abort();
  try {
    await toPromise(actor);
  } finally {
    signal?.removeEventListener('abort', abort);
    host.dispose();
  }
  if (run.result?.reason === 'error') throw new RunError(run.result, run.cause);
  return run.result as never;
}
