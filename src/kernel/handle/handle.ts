// The verbs of a conversation, written once. Each decides on the conversation's data, writes a record, and has the
// runner act on it. Where the records are kept and who drives the runs is up to the parts.

import type { Queue } from '../../../machines/run-context.ts';
import { shield } from '../errors.ts';
import type { Json } from '../json.ts';
import type { HistoryMessage, Input } from '../messages/messages.ts';
import type {
  ApproveOptions,
  CompactOptions,
  DecisionOptions,
  ForkOptions,
  PromptOptions,
  QueueOptions,
  RespondOptions,
  RunOptions,
} from '../options/options.ts';
import type { AgentEvent, Listener } from '../records/events.ts';
import type { RunResult } from '../records/result.ts';
import type { Infer, Schema } from '../schema/schema.ts';
import type { DecisionOutcome } from '../work/intervene.ts';
import type { ApplicationEvent } from '../workflow/types.ts';
import type { HandleTicket } from './inbox.ts';
import { checkListener } from './listeners.ts';
import type { Branch } from './message-tree.ts';
import { keepParts, type Parts } from './parts.ts';
import type { HandleState } from './state.ts';
import { abortCall, approve, deny, respond } from './verbs/intervene.ts';
import { fork, goBack } from './verbs/go-back.ts';
import { Launcher } from './verbs/launch.ts';
import { queueInput, unqueueInput } from './verbs/queue.ts';
import { sendEvent, writeNote } from './verbs/send.ts';
import { writeBetweenRuns } from './verbs/write.ts';

type Output<S> = S extends Schema ? Infer<S> : undefined;

export class Handle<Context = unknown> {
  readonly #parts: Parts;
  readonly #launcher: Launcher;

  /** @internal */
  constructor(parts: Parts) {
    this.#parts = parts;
    this.#launcher = new Launcher(parts);
    keepParts(this, parts);
  }

  get state(): HandleState<Context> {
    return this.#parts.view.stateOf(this.#parts) as HandleState<Context>;
  }

  /** Starts a run. Resolves when it ends or suspends, and rejects with a `RunError` if it fails. */
  async prompt<S extends Schema | undefined = undefined>(
    input: Input,
    options: PromptOptions<S> = {},
  ): Promise<RunResult<Output<S>>> {
    return this.#launcher.prompt(input, options) as Promise<never>;
  }

  /** Runs with no new prompt: after an error, an abort or a crash, or on what is queued. */
  async continue<S extends Schema | undefined = undefined>(options: RunOptions<S> = {}): Promise<RunResult<Infer<S>>> {
    return this.#launcher.continue(options) as Promise<never>;
  }

  /** Queues input for the start of the next turn. */
  steer(input: Input, options?: QueueOptions): HandleTicket {
    return this.#queue('steering', input, options);
  }

  /** Queues input for when the run would otherwise stop. */
  followUp(input: Input, options?: QueueOptions): HandleTicket {
    return this.#queue('followUp', input, options);
  }

  /** Takes queued input back by its id. False if it is not waiting any more. */
  async unqueue(id: string): Promise<boolean> {
    return unqueueInput(this.#parts, id);
  }

  /** Ends the run now. With a store, the promise resolves once the abort is stored. */
  abort(): void | Promise<void> {
    return this.#launcher.end('abort');
  }

  /** Ends the run after this turn. With a store, the promise resolves once that is stored. */
  stop(): void | Promise<void> {
    return this.#launcher.end('stop');
  }

  /** With `args`, those run in place of the request's. Rejects, and leaves the request open, if they may not. */
  async approve(approvalId: string, options: ApproveOptions = {}, ...extra: []): Promise<DecisionOutcome> {
    refuseExtra('approve', extra);
    return approve(this.#parts, approvalId, options);
  }

  async deny(
    approvalId: string,
    reason?: string,
    options: DecisionOptions = {},
    ...extra: []
  ): Promise<DecisionOutcome> {
    refuseExtra('deny', extra);
    return deny(this.#parts, approvalId, reason, options);
  }

  /** Gives a call to a tool without `execute` its result. Rejects, and the call waits on, if it fails `resultSchema`. */
  async respond(toolCallId: string, value: unknown, options: RespondOptions = {}): Promise<DecisionOutcome> {
    return respond(this.#parts, toolCallId, value, options);
  }

  /** Ends one call with an error result, and lets the run go on. `unknown` if no call with that id is still open. */
  async abortCall(toolCallId: string): Promise<DecisionOutcome> {
    return abortCall(this.#parts, toolCallId);
  }

  /** Waits until no run is open or the open one is suspended, and gives the latest result. Never rejects. */
  waitForIdle(): Promise<RunResult<unknown> | undefined> {
    return this.#parts.runner.waitForIdle();
  }

  /** Empties the history and both queues. A store's log keeps what they held. */
  reset(): void | Promise<void> {
    const done = writeBetweenRuns(this.#parts, 'reset', () => [{ type: 'reset' }]);
    // A plain Agent's callers have nothing to await.
    if (!this.#parts.log.isShared) done.catch(this.#parts.report);
    return done;
  }

  /** Gives the workflow an event of the application's. Rejects, and changes nothing, if a guard or an action throws. */
  async send(event: ApplicationEvent): Promise<void> {
    return sendEvent(this.#parts, event);
  }

  /** Keeps JSON in `state.notes`, also through `reset` and going back. `undefined` removes the note. */
  async note(key: string, value: Json | undefined): Promise<void> {
    return writeNote(this.#parts, key, value);
  }

  /** Makes the history end just before a message. What followed is kept as a branch. */
  rewind(messageId: string): Promise<void> {
    return goBack(this.#parts, 'rewind', () => ({ before: messageId }));
  }

  /** Makes the history end at a message, on any branch. */
  switchTo(messageId: string): Promise<void> {
    return goBack(this.#parts, 'switchTo', () => ({ upTo: messageId }));
  }

  /** Goes back to just after the latest input, and runs. */
  async regenerate<S extends Schema | undefined = undefined>(
    options: RunOptions<S> = {},
  ): Promise<RunResult<Infer<S>>> {
    return this.#launcher.regenerate(options) as Promise<never>;
  }

  /** Every way that the conversation has gone, oldest first. */
  branches(): Branch[] {
    return this.#parts.log.data.tree.branches();
  }

  /** The messages of every branch, in the order in which they happened. This is what to give `audit`. */
  allMessages(): HistoryMessage[] {
    return this.#parts.log.data.tree.allMessages();
  }

  /** A new conversation of the same kind, which starts from this one's history and lives on if this one is deleted. */
  fork(options: ForkOptions = {}): Promise<AgentHandle<Context>> {
    return fork(this.#parts, options) as Promise<AgentHandle<Context>>;
  }

  /** Has all but the latest turn summarised now, in a run that does nothing else. It needs the option `compaction`. */
  async compact(options: CompactOptions = {}): Promise<RunResult> {
    return this.#launcher.compact(options) as Promise<never>;
  }

  /** Gives a function that unsubscribes. */
  subscribe(listener: Listener): () => void {
    return this.#parts.view.listeners.add(listener);
  }

  /** The events of the open or the next run, up to its `agent_end`, or until the handle is closed. */
  events(): AsyncIterableIterator<AgentEvent> {
    return this.#parts.view.events();
  }

  /** Calls `listener` whenever `state` has changed, also between runs. */
  onChange(listener: () => void): () => void {
    return this.#parts.view.watchers.add(listener);
  }

  /** Calls `listener` once no more events can come: the handle was closed, or its conversation deleted. */
  onClose(listener: (why: Error) => void): () => void {
    return this.#parts.view.onClose(listener);
  }

  /** Calls `listener` when a tool call in this process starts another agent, and at once for those that are running. */
  onNested(listener: (child: AgentHandle, toolCallId: string) => void): () => void {
    const { view, runner, report } = this.#parts;
    checkListener(listener);
    const unsubscribe = view.nesters.add(({ child, toolCallId }) => listener(child as AgentHandle, toolCallId));
    const run = runner.local?.run;
    for (const [call, { toolCall, result }] of run?.data.calls.entries() ?? []) {
      const child = result ? undefined : run?.live[call]?.child;
      if (child) void shield(() => listener(child as AgentHandle, toolCall.id), report);
    }
    return unsubscribe;
  }

  #queue(queue: Queue, input: Input, options: QueueOptions = {}): HandleTicket {
    return queueInput(this.#parts, queue, input, options);
  }
}

/** What an `Agent`, a stored conversation and a conversation on Temporal all have. */
export interface AgentHandle<Context = unknown> extends Pick<Handle<Context>, keyof Handle<Context>> {}

// What a caller means by an argument that is ignored, such as other arguments for the call, would not be what runs.
function refuseExtra(verb: string, extra: unknown[]): void {
  if (extra.length > 0) throw new TypeError(`${verb}() was given more arguments than it takes.`);
}
