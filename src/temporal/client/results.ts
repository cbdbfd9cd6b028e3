// Waiting for a run on Temporal to end or suspend. An end is in the log; a suspension only the workflow knows of.

import { ConversationDeleted } from '../../durable/journal.ts';
import { describe, type Failure } from '../../kernel/errors.ts';
import type { Pending } from '../../kernel/run/pending.ts';
import { resultOf, type RunResult } from '../../kernel/records/result.ts';
import { newRunData, type RunData } from '../../kernel/records/run-data.ts';
import type { CompiledSchema } from '../../kernel/schema/schema.ts';
import { validateOutput } from '../../kernel/work/output.ts';
import { POLL_MS, type SharedLog } from '../shared-log.ts';
import type { Follower } from './follower.ts';
import type { Ended, View } from './view.ts';
import type { WorkflowLink } from './workflow-link.ts';

export interface Parts<Context = unknown> {
  log: SharedLog;
  view: View<Context>;
  follower: Follower;
  workflow: WorkflowLink;
  report: (error: unknown) => void;
}

interface Settled {
  result: RunResult<unknown>;
  cause?: unknown;
}

/** A workflow says that it has suspended moments after it stores its requests. */
const FIRST_LOOK_MS = 10;
/** Another client may be between its write and its signal, so one look that finds no workflow is not enough. */
const LOOKS_FOR_A_WORKFLOW = 3;

export class Results {
  readonly #parts: Parts;
  readonly #requests: Pending;
  /** The latest run that this handle started or joined. */
  #own: { runId: string; output: CompiledSchema | undefined; ended?: Ended } | undefined;
  #closed = false;

  constructor(parts: Parts, requests: Pending) {
    [this.#parts, this.#requests] = [parts, requests];
    parts.view.onEnded = (ended) => {
      if (this.#own && this.#own.runId === ended.runId) this.#own.ended = ended;
      if (ended.result.reason === 'aborted') parts.view.listening.forget();
    };
  }

  /** Call it before the run can end. */
  expect(runId: string, output: CompiledSchema | undefined): void {
    if (this.#own?.runId !== runId || output) this.#own = { runId, output };
  }

  /** The result of the run that was expected last. */
  async of(runId: string): Promise<Settled> {
    const own = this.#own;
    const { view, log } = this.#parts;
    const stop = await this.#until(() => own?.ended !== undefined);
    if (own?.ended) {
      await view.listening.none();
      return this.#withOutput(own.ended);
    }
    if (stop === 'orphaned')
      throw new Error(
        `Run ${runId} of conversation "${log.journal.id}" is open, but its workflow has ended. Resume it with continue(), or end it with abort().`,
      );
    return { result: this.#suspended() ?? resultOf(newRunData([]), { reason: 'suspended' }) };
  }

  async atRest(): Promise<RunResult<unknown> | undefined> {
    const { view, follower, report } = this.#parts;
    try {
      await this.#requests.none();
      if (!this.#closed) await follower.sync();
      const stop = await this.#until(() => view.isCurrent && !view.run && !view.isWaking);
      if (!view.run) return view.latest && (await this.#withOutput(view.latest)).result;
      return stop === 'suspended' || view.state.pendingApprovals.length > 0 ? this.#suspended() : undefined;
    } catch (error) {
      report(error);
      return undefined;
    }
  }

  close(): void {
    this.#closed = true;
    this.#parts.view.listening.forget();
  }

  #suspended(): RunResult<unknown> | undefined {
    const { run } = this.#parts.log.journal.ledger;
    return run && resultOf(run, { reason: 'suspended' });
  }

  async #until(isDone: () => boolean): Promise<'done' | 'closed' | 'suspended' | 'orphaned'> {
    const { view, follower, workflow, log } = this.#parts;
    const mayWaitForAPerson = (): boolean => view.state.pendingApprovals.length > 0;
    for (let [waitMs, misses, isQuiet] = [FIRST_LOOK_MS, 0, false]; ;) {
      if (mayWaitForAPerson()) {
        // A listener may still answer.
        await view.listening.none();
        await this.#requests.none();
      }
      if (isDone()) return 'done';
      if (this.#closed) return 'closed';
      const changed = follower.next(mayWaitForAPerson() ? waitMs : POLL_MS);
      if (mayWaitForAPerson() || isQuiet) {
        // The run goes on while Temporal cannot be reached from here, and so does the wait.
        const found = await workflow.describe().catch(() => undefined);
        const isStill = view.isCurrent && !view.listening.none() && !this.#requests.none();
        if (found && isStill && mayWaitForAPerson() && found.suspendedAt >= view.movedAt) return 'suspended';
        if (isQuiet && waitMs === POLL_MS) await log.pull().catch(rethrowIfDeleted);
        misses = found?.isRunning === false && !log.journal.hasRival ? misses + Number(waitMs === POLL_MS) : 0;
        if (misses >= LOOKS_FOR_A_WORKFLOW && !isDone()) return 'orphaned';
      }
      isQuiet = !(await changed);
      waitMs = !isQuiet ? FIRST_LOOK_MS : mayWaitForAPerson() ? Math.min(2 * waitMs, POLL_MS) : POLL_MS;
    }
  }

  /** The worker has only the JSON Schema. The schema itself, with its transforms and refinements, is here. */
  async #withOutput({ runId, result, outputSchema }: Ended): Promise<Settled> {
    if (!outputSchema || result.text === undefined) return { result };
    const { messages, usage, text: partialText } = result;
    const data: RunData = { ...newRunData(messages), first: 0, outputSchema };
    const output = this.#own && this.#own.runId === runId ? this.#own.output : undefined;
    const failed = (error: Failure): RunResult<unknown> => ({ reason: 'error', error, partialText, messages, usage });
    try {
      const checked = await validateOutput({ data, start: { output } });
      if (checked.issues === undefined) return { result: { ...result, output: checked.value } };
      const message = `The final answer does not fit its schema:\n${checked.issues}`;
      return { result: failed({ code: 'invalid_output', message }) };
    } catch (error) {
      return { result: failed({ code: 'hook_error', message: describe(error) }), cause: (error as Error).cause };
    }
  }
}

function rethrowIfDeleted(error: unknown): void {
  if (error instanceof ConversationDeleted) throw error;
}
