// A run of an agent as an actor in a user's own machine.

import { fromPromise, type ActorLogic, type PromiseSnapshot } from 'xstate';
import { parentOf } from '../../machines/actions.ts';
import { ConversationError } from '../kernel/handle/errors.ts';
import type { AgentHandle } from '../kernel/handle/handle.ts';
import { nextChange } from '../kernel/handle/next-change.ts';
import { settledFrom } from '../kernel/handle/results.ts';
import { RunError, type RunResult } from '../kernel/records/result.ts';
import type { AgentEvent } from '../kernel/records/events.ts';
import type { Input } from '../kernel/messages/messages.ts';
import { newRunData } from '../kernel/records/run-data.ts';
import { compileSchema, type Infer, type Schema } from '../kernel/schema/schema.ts';
import type { ApplicationEvent } from '../kernel/workflow/types.ts';

export interface AgentActorInput {
  prompt: Input;
}

/** What a machine can send to the actor. Each calls the agent's method of that name. */
export type AgentCommand =
  | { type: 'steer' | 'followUp'; input: Input }
  | { type: 'approve'; approvalId: string; args?: unknown; by?: string }
  | { type: 'deny'; approvalId: string; reason?: string; by?: string }
  | { type: 'respond'; toolCallId: string; value: unknown; isError?: boolean; by?: string }
  | { type: 'abortCall'; toolCallId: string }
  | { type: 'send'; event: ApplicationEvent }
  | { type: 'abort' | 'stop' };

type Prefixed<E> = E extends { type: infer T extends string } ? Omit<E, 'type'> & { type: `agent.${T}` } : never;

/** What the parent machine receives: the run's events, except its token deltas, and word of an edit or a result that is refused. */
export type AgentActorEvent =
  | Prefixed<Exclude<AgentEvent, { type: 'message_update' }>>
  | { type: 'agent.command_refused'; command: AgentCommand; message: string };

export type AgentActorLogic<Output = undefined> = ActorLogic<
  PromiseSnapshot<RunResult<Output>, AgentActorInput>,
  AgentCommand,
  AgentActorInput
>;

/**
 * Actor logic that prompts the agent, and is done with the run's result. Stopping the actor aborts the run.
 * A function makes a new agent for each actor.
 */
export function fromAgent<Context, S extends Schema | undefined = undefined>(
  source: AgentHandle<Context> | (() => AgentHandle<Context>),
  { output }: { output?: S } = {},
): AgentActorLogic<S extends Schema ? Infer<S> : undefined> {
  // Outside the snapshot, which inspectors and stores copy: an agent holds its API key.
  const channels = new WeakMap<object, (command: AgentCommand) => void>();

  const logic = fromPromise<RunResult<unknown>, AgentActorInput>(({ input, self, signal }) => {
    return new Promise((resolve, reject) => {
      if (input?.prompt === undefined) throw new TypeError('An agent actor needs the input { prompt }.');
      const agent = typeof source === 'function' ? source() : source;
      const parent = parentOf(self);
      const failed = new AbortController();
      const obey = (command: AgentCommand): void =>
        void perform(agent, command).catch((error: unknown) => {
          // Its request is still open, so the run can go on.
          if (error instanceof ConversationError && (error.code === 'edit_refused' || error.code === 'invalid_result'))
            return parent?.send({ type: 'agent.command_refused', command, message: error.message });
          failed.abort();
          reject(error);
        });
      const early: AgentCommand[] = [];
      channels.set(self, (command) => early.push(command));
      const tellParent = (event: AgentEvent): void => {
        if (!signal.aborted && event.type !== 'message_update') parent?.send({ ...event, type: `agent.${event.type}` });
      };
      const begin = (): Promise<RunResult<unknown>> => {
        signal.throwIfAborted();
        const isFree = !agent.state.isStreaming;
        const first = agent.prompt(input.prompt, { signal: AbortSignal.any([signal, failed.signal]), output });
        // The prompt is refused, and the commands must not reach the run of another caller.
        if (!isFree) return first;
        let end: End | undefined;
        let overtake: (end: End) => void;
        const overtaken = new Promise<End>((settle) => (overtake = settle));
        const unsubscribe = agent.subscribe((event) => {
          if (end) return overtake(end);
          // A conversation that hands its open run to another process reports that as an end too.
          if (event.type === 'agent_end' && event.reason !== 'suspended') {
            end = event;
            // Input waits for the next run. No other command may reach that run.
            channels.set(self, (command) => {
              if ('input' in command) obey(command);
            });
          }
          tellParent(event);
        });
        channels.set(self, obey);
        for (const command of early) obey(command);
        return untilEnded(agent, first, overtaken, output).finally(unsubscribe);
      };
      // A state that is entered again starts its new actor while the last one's run is still winding down.
      const isEnding = ['aborting', 'ending'].includes(agent.state.status);
      (isEnding ? agent.waitForIdle() : Promise.resolve()).then(begin).then(resolve, reject);
    });
  });

  const transition: typeof logic.transition = (snapshot, event, scope) => {
    if (event.type.startsWith('xstate.')) return logic.transition(snapshot, event, scope);
    if (snapshot.status === 'active') scope.defer(() => channels.get(scope.self)?.(event as AgentCommand));
    return snapshot;
  };
  return { ...logic, transition } as never;
}

async function perform<Context>(agent: AgentHandle<Context>, command: AgentCommand): Promise<unknown> {
  switch (command.type) {
    // The actor's run is its only one, so input that comes too late waits for the next.
    case 'steer':
    case 'followUp':
      return agent[command.type](command.input, { wake: false });
    case 'approve':
      return agent.approve(command.approvalId, { args: command.args, by: command.by });
    case 'deny':
      return agent.deny(command.approvalId, command.reason, { by: command.by });
    case 'respond':
      return agent.respond(command.toolCallId, command.value, { isError: command.isError, by: command.by });
    case 'abortCall':
      return agent.abortCall(command.toolCallId);
    case 'send':
      return agent.send(command.event);
    case 'abort':
    case 'stop':
      return agent[command.type]();
    default:
      return undefined;
  }
}

type End = Extract<AgentEvent, { type: 'agent_end' }>;

/** An agent keeps only its latest result, so that of a run which another follows at once is made from its end. */
async function resultFrom(end: End, schema: Schema | undefined): Promise<RunResult<unknown>> {
  const reply = end.messages.findLast((message) => message.role === 'assistant');
  const output = schema && compileSchema(schema, 'The output schema');
  const data = { ...newRunData(end.messages), first: 0, usage: end.usage, failure: end.error, reply };
  const { result } = await settledFrom({ data: { ...data, outputSchema: output?.jsonSchema }, ending: end }, output);
  return result;
}

/** A suspended run is still open, and the machine may yet answer its approvals. */
async function untilEnded<Context>(
  agent: AgentHandle<Context>,
  first: Promise<RunResult<unknown>>,
  overtaken: Promise<End>,
  output: Schema | undefined,
): Promise<RunResult<unknown>> {
  let result = await first;
  while (result.reason === 'suspended' && agent.state.isStreaming) {
    // A handle that is closed will never hear how the run goes on.
    const hasEnded = await nextChange(agent, () => !agent.state.isStreaming);
    if (!hasEnded) break;
    const latest = await Promise.race([overtaken, agent.waitForIdle()]);
    if (latest) result = 'type' in latest ? await resultFrom(latest, output) : latest;
  }
  if (result.reason === 'error') throw new RunError(result);
  return result;
}
