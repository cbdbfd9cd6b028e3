// An Agent's verbs for a conversation that runs on Temporal. Each stores a record, and then tells the workflow to read
// the log, so what it was given is durable first and never enters workflow history.

import type { Queue } from '../../../machines/run-context.ts';
import type { Write } from '../../durable/journal.ts';
import type { Ledger } from '../../durable/ledger.ts';
import { conditionFor } from '../../durable/run-writes.ts';
import type { Launch } from '../../kernel/handle/agent.ts';
import type { PromptOptions, QueueOptions } from '../../kernel/options/options.ts';
import { resolvePromptOptions } from '../../kernel/options/settings.ts';
import { describe, RunError } from '../../kernel/errors.ts';
import type { AgentEvent, Listener } from '../../kernel/records/events.ts';
import { owedBy } from '../../kernel/records/facts.ts';
import type { Ticket } from '../../kernel/handle/inbox.ts';
import { randomId } from '../../kernel/json.ts';
import { eventsUntilEnd } from '../../kernel/handle/listeners.ts';
import { toInputMessage, type Input } from '../../kernel/messages/messages.ts';
import { Pending } from '../../kernel/run/pending.ts';
import type { RunResult } from '../../kernel/records/result.ts';
import type { Infer, Schema } from '../../kernel/schema/schema.ts';
import type { Status } from '../../kernel/handle/state.ts';
import type { Decision } from '../../kernel/tools/tool.ts';
import { unlessExpired, type DecisionOutcome } from '../../kernel/work/approval.ts';
import { Results, type Parts } from './results.ts';
import type { RemoteState } from './view.ts';

/** A ticket whose `cancel` has to ask the store. */
export interface RemoteTicket extends Omit<Ticket, 'cancel'> {
  cancel(): Promise<boolean>;
}

export class RemoteConversation<Context = unknown> {
  readonly id: string;
  readonly #parts: Parts<Context>;
  readonly #ledger: Ledger;
  readonly #results: Results;
  /** The verbs that are on their way to the store or the workflow. */
  readonly #requests = new Pending();
  /** Each ends an iterator that `events()` gave. */
  readonly #streams = new Set<() => void>();
  #inOrder: Promise<unknown> = Promise.resolve();
  #hasCaller = false;
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor(parts: Parts<Context>) {
    [this.id, this.#parts, this.#ledger] = [parts.log.journal.id, parts, parts.log.journal.ledger];
    this.#results = new Results(parts, this.#requests);
  }

  get state(): RemoteState<Context> {
    return this.#parts.view.state;
  }

  /** The state that the charts are in. A worker has to answer, if a workflow is running. */
  async chartState(): Promise<Status> {
    const { workflow, log } = this.#parts;
    if ((await workflow.describe()).isRunning) return workflow.status();
    await log.pull();
    return !this.#ledger.run ? 'idle' : log.journal.hasRival ? 'running-elsewhere' : 'interrupted';
  }

  /** Starts a run. Resolves when it ends or suspends, and rejects with a `RunError` if it fails. */
  async prompt<S extends Schema | undefined = undefined>(
    input: Input,
    options: PromptOptions<S> = {},
  ): Promise<RunResult<S extends Schema ? Infer<S> : undefined>> {
    return this.#launch('prompt', {
      prompt: toInputMessage(input),
      ...resolvePromptOptions(options),
    }) as Promise<never>;
  }

  /** Runs with no new prompt. If a run is open, it sees to it that a workflow has it, and gives its result. */
  async continue(options: PromptOptions<Schema | undefined> = {}): Promise<RunResult<unknown>> {
    return this.#launch('continue', resolvePromptOptions(options));
  }

  /** Queues input for the start of the next turn. */
  steer(input: Input, options?: QueueOptions): RemoteTicket {
    return this.#queue('steering', input, options);
  }

  /** Queues input for when the run would otherwise stop. */
  followUp(input: Input, options?: QueueOptions): RemoteTicket {
    return this.#queue('followUp', input, options);
  }

  /** Resolves once the abort is stored. From then on the run starts nothing. */
  abort(): Promise<void> {
    return this.#ask('abort');
  }

  /** Ends the run after this turn. Resolves once that is stored. */
  stop(): Promise<void> {
    return this.#ask('stop');
  }

  approve(approvalId: string): Promise<DecisionOutcome> {
    return this.#decide(approvalId, { approved: true });
  }

  deny(approvalId: string, reason?: string): Promise<DecisionOutcome> {
    return this.#decide(approvalId, { approved: false, ...(typeof reason === 'string' && { reason }) });
  }

  /** Waits until the conversation is idle or its run is suspended, and gives the latest result. Never rejects. */
  waitForIdle(): Promise<RunResult<unknown> | undefined> {
    return this.#results.atRest();
  }

  /** Empties the history and both queues. The log keeps what they held. */
  async reset(): Promise<void> {
    const reset = (): Promise<boolean> =>
      this.#write({ records: [{ type: 'reset' }], onlyIf: () => !this.#ledger.run });
    if (!(await this.#request(reset))) throw this.#busy('reset');
  }

  /** Gives a function that unsubscribes. The run does not wait for a listener, but `prompt` does. */
  subscribe(listener: Listener): () => void {
    return this.#parts.view.listeners.add(listener);
  }

  /** The events of the open or the next run, up to its `agent_end` or to `close()`. */
  events(): AsyncIterableIterator<AgentEvent> {
    this.#refuseIfClosed();
    return eventsUntilEnd((listener, end) => {
      const unsubscribe = this.subscribe(listener);
      this.#streams.add(end);
      return () => {
        this.#streams.delete(end);
        unsubscribe();
      };
    });
  }

  /** Calls `listener` whenever `state` has changed, also between runs. */
  onChange(listener: () => void): () => void {
    return this.#parts.view.watchers.add(listener);
  }

  /** Lets go of this handle. An open run goes on, and a `prompt` that waits for it resolves as `suspended`. */
  close(): Promise<void> {
    const close = async (): Promise<void> => {
      await this.#requests.none();
      this.#results.close();
      await this.#parts.follower.stop();
      for (const end of this.#streams) end();
    };
    return (this.#closing ??= close());
  }

  async #launch(method: string, { prompt, output, signal }: Omit<Launch, 'owed'>): Promise<RunResult<unknown>> {
    if (this.#hasCaller) throw this.#busy(method);
    const ledger = this.#ledger;
    const start = async (): Promise<string> => {
      await this.#parts.workflow.refuseIfElsewhere();
      const runId = (!prompt && ledger.run?.runId) || randomId();
      this.#results.expect(runId, output);
      if (runId === ledger.run?.runId) return runId;
      if (!prompt && owedBy(ledger.messages) === 'nothing' && ledger.queued.size === 0)
        throw new Error('There is nothing to continue: no message awaits a reply, and none is queued. Use prompt().');
      const records = [{ type: 'run_start', runId, prompt, outputSchema: output?.jsonSchema } as const];
      const aborts = signal?.aborted ? [{ type: 'abort' } as const] : [];
      const onlyIf = (): boolean => !ledger.run && !this.#parts.log.journal.hasRival;
      if (!(await this.#write({ records: [...records, ...aborts], lease: 'need', onlyIf }))) throw this.#busy(method);
      return runId;
    };
    let onAbort = (): void => {};
    this.#hasCaller = true;
    try {
      const runId = await this.#request(start, () => true);
      onAbort = () => void this.#ask('abort', runId);
      signal?.addEventListener('abort', onAbort);
      if (signal?.aborted && !ledger.asked.abort) onAbort();
      const { result, cause } = await this.#results.of(runId);
      if (result.reason === 'error') throw new RunError(result, cause);
      return result;
    } finally {
      this.#hasCaller = false;
      signal?.removeEventListener('abort', onAbort);
    }
  }

  #queue(queue: Queue, given: Input, { wake = true }: QueueOptions = {}): RemoteTicket {
    const input = { id: randomId(), queue, message: toInputMessage(given) };
    const { id } = input;
    const { view, report } = this.#parts;
    const store = async (): Promise<boolean> => {
      const ledger = this.#ledger;
      if (wake && !ledger.run) await this.#parts.workflow.refuseIfElsewhere();
      const { run } = ledger;
      await this.#write({ records: [{ type: 'queued', ...input, wake }], anywhere: true });
      // A run that was open both before and after the write hears of the message before it ends.
      return wake && !(run && ledger.run === run && ledger.queued.has(id));
    };
    this.#refuseIfClosed();
    view.unstored.add(id);
    const delivered = view.inbox.add(input);
    const accepted = this.#request(store, (wakes) => wakes).then(() => {});
    accepted.catch((error: unknown) => {
      if (view.unstored.delete(id)) view.inbox.remove(id, false);
      view.changed();
      report(error);
    });
    view.changed();
    const unqueue: Write = { records: [{ type: 'unqueued', id }], onlyIf: () => this.#ledger.queued.has(id) };
    return { id, accepted, delivered, cancel: () => this.#request(() => this.#write(unqueue)) };
  }

  #ask(type: 'abort' | 'stop', runId?: string): Promise<void> {
    const ledger = this.#ledger;
    const store = async (): Promise<boolean> => {
      const meant = runId ?? ledger.run?.runId;
      const onlyIf = (): boolean => ledger.run !== undefined && ledger.run.runId === meant;
      return this.#write({ records: [{ type, runId: meant }], onlyIf, anywhere: true });
    };
    // A stop is only looked at when a turn ends, and that reads the log.
    const asked = this.#request(store, (stored) => stored && type === 'abort').then(() => {});
    // An Agent's abort() and stop() give nothing to await, so their callers may not.
    asked.catch(this.#parts.report);
    return asked;
  }

  #decide(approvalId: string, decision: Decision): Promise<DecisionOutcome> {
    const ledger = this.#ledger;
    const store = async (): Promise<DecisionOutcome> => {
      const request = ledger.pendingApprovals.find((pending) => pending.approvalId === approvalId);
      if (!request) return ledger.decided.has(approvalId) ? 'duplicate' : 'unknown';
      if (ledger.asked.abort) return 'unknown';
      const meant = unlessExpired(request, decision);
      const records = [{ type: 'approval_decision', approvalId, ...meant } as const];
      const stored = await this.#write({ records, onlyIf: conditionFor(ledger, records) });
      return stored && meant === decision ? 'accepted' : 'duplicate';
    };
    // Whoever decided first may have died before it could tell the workflow.
    return this.#request(store, (outcome) => outcome !== 'unknown' && ledger.run !== undefined);
  }

  #write(write: Write): Promise<boolean> {
    return this.#parts.log.write(write);
  }

  /** Runs `store` on an up-to-date ledger, in the order of the calls, and then tells the workflow if need be. */
  #request<T>(store: () => Promise<T>, needsWorkflow?: (outcome: T) => boolean): Promise<T> {
    const { log, follower, workflow } = this.#parts;
    const request = async (): Promise<T> => {
      this.#refuseIfClosed();
      const stored = this.#inOrder.then(() => log.pull()).then(store);
      this.#inOrder = stored.catch(() => {});
      const outcome = await stored.finally(() => follower.show());
      try {
        if (needsWorkflow?.(outcome)) await workflow.nudge();
      } catch (cause) {
        const advice = 'Call continue() once it can be.';
        throw new Error(
          `This is stored in conversation "${this.id}", but Temporal could not be told: ${describe(cause)}. ${advice}`,
          { cause },
        );
      }
      return outcome;
    };
    const done = request();
    this.#requests.add(done);
    return done;
  }

  #refuseIfClosed(): void {
    if (this.#closing) throw new Error(`Conversation "${this.id}" is closed here. Use connectConversation() again.`);
  }

  #busy(method: string): Error {
    const waits = this.#ledger.pendingApprovals.length > 0 ? ' This run waits for approve(), deny() or abort().' : '';
    return new Error(
      `${method}() cannot be called during a run. Add input with steer() or followUp(), or await waitForIdle() first.${waits}`,
    );
  }
}
