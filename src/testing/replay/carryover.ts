// What outlives a run besides its messages: the workflow's state, the summary, and the guards on calls that must not be
// repeated unasked. A trace does not hold that, so it is worked out from what happened between the runs.

import { summaryFor, type Summary } from '../../compaction/view.ts';
import { LeftBranchCalls } from '../../kernel/handle/left-branch-calls.ts';
import type { AgentMessage, ToolCall, ToolResultMessage } from '../../kernel/messages/messages.ts';
import { addRepeatGuard, carriedPastReset, guardOn, signaturesOf, type Carried } from '../../kernel/records/carried.ts';
import type { WorkflowState } from '../../kernel/workflow/types.ts';

export class Carryover {
  /** As the trace had it last. */
  workflow: WorkflowState | undefined;
  /** An event has taken the workflow there, so it is not just where the recorded machine starts. */
  hasWorkflowMoved = false;
  /** Those that the played runs have written, on any branch. */
  readonly #summaries = new Set<Summary>();
  #leftBranchCalls = new LeftBranchCalls();
  /** Since the last run began. */
  #changes: ((carried: Carried) => Carried | void)[] = [];
  /** Where the messages begin that a change of branch has put back in the history. */
  #enteredAt: number | undefined;

  /** The run may be aborted, and so not played as far as this call. */
  abandon(call: ToolCall, { executedArgs }: ToolResultMessage): void {
    const signatures = signaturesOf(call, executedArgs);
    this.#changes.push((carried) => {
      if (!signatures.some((one) => guardOn(carried, one)))
        addRepeatGuard(carried, { signatures, idempotencyKey: call.id });
    });
  }

  reset(): void {
    this.#changes.push(carriedPastReset, () => this.#summaries.clear());
    this.#leftBranchCalls = new LeftBranchCalls();
    this.#enteredAt = undefined;
  }

  /** The history is about to be cut to `kept` messages. */
  goBack(history: readonly AgentMessage[], kept: number): void {
    this.#enter(history);
    const leftBranchCalls = this.#leftBranchCalls;
    const left = history.slice(kept);
    this.#changes.push((carried) => leftBranchCalls.leave(carried, left));
    this.#enteredAt = kept;
  }

  /** Is told each summary that is written as a run is played. */
  keep(summary: Summary): void {
    this.#summaries.add(summary);
  }

  /** For a run that starts on `history`: from what the run before it left, to what it starts with. */
  take(history: readonly AgentMessage[]): (before: Carried) => Carried {
    if (this.#enteredAt !== undefined) this.#changes.push((carried) => this.#withSummaryFor(history, carried));
    this.#enter(history);
    const changes = this.#changes;
    this.#changes = [];
    // Until something has happened, the workflow is where today's machine starts.
    const state = history.length > 0 || this.hasWorkflowMoved ? this.workflow : undefined;
    return (before) => {
      let carried = before;
      for (const change of changes) carried = change(carried) ?? carried;
      return state ? { ...carried, workflow: { revision: carried.workflow?.revision ?? 0, state } } : carried;
    };
  }

  /** After a change of branch, the summary that stands for the most of this history. */
  #withSummaryFor(history: readonly AgentMessage[], carried: Carried): Carried {
    const fitting = [...this.#summaries].filter((summary) => summaryFor(history, summary));
    const [best] = fitting.toSorted((a, b) => b.upTo - a.upTo);
    if (!best) return carried;
    return { ...carried, notes: { ...carried.notes, compaction: { ...best, at: Math.min(best.at, history.length) } } };
  }

  #enter(history: readonly AgentMessage[]): void {
    if (this.#enteredAt === undefined) return;
    const leftBranchCalls = this.#leftBranchCalls;
    const entered = history.slice(this.#enteredAt);
    this.#changes.push((carried) => leftBranchCalls.enter(carried, entered));
    this.#enteredAt = undefined;
  }
}
