// What outlives a run besides its messages: the workflow's state, and the guards on calls that must not be repeated
// unasked. A trace does not hold that, so it is worked out from what happened between the runs that are played.

import { LeftCalls } from '../../kernel/handle/left-calls.ts';
import type { AgentMessage, ToolCall, ToolResultMessage } from '../../kernel/messages/messages.ts';
import { addRepeatGuard, carriedPastReset, signaturesOf, type Carried } from '../../kernel/records/carried.ts';
import type { WorkflowState } from '../../kernel/workflow/types.ts';

export class Carryover {
  /** As the trace had it last. */
  workflow: WorkflowState | undefined;
  #leftCalls = new LeftCalls();
  /** Since the last run began. */
  #changes: ((carried: Carried) => Carried | void)[] = [];
  /** Where the messages begin that a change of branch has put back in the history. */
  #enteredAt: number | undefined;

  /** The run may be aborted, and so not played as far as this call. */
  abandon(call: ToolCall, { executedArgs }: ToolResultMessage): void {
    const signatures = signaturesOf(call, executedArgs);
    this.#changes.push((carried) => {
      if (!signatures.some((one) => carried.repeatGuards?.[one]))
        addRepeatGuard(carried, { signatures, idempotencyKey: call.id });
    });
  }

  reset(): void {
    this.#changes.push(carriedPastReset);
    this.#leftCalls = new LeftCalls();
    this.#enteredAt = undefined;
  }

  /** The history is about to be cut to `kept` messages. */
  goBack(history: readonly AgentMessage[], kept: number): void {
    this.#enter(history);
    const leftCalls = this.#leftCalls;
    const left = history.slice(kept);
    this.#changes.push((carried) => leftCalls.leave(carried, left));
    this.#enteredAt = kept;
  }

  /** For a run that starts on `history`: from what the run before it left, to what it starts with. */
  take(history: readonly AgentMessage[]): (before: Carried) => Carried {
    this.#enter(history);
    const changes = this.#changes;
    this.#changes = [];
    // With no history, the workflow starts where today's machine starts.
    const state = history.length > 0 ? this.workflow : undefined;
    return (before) => {
      let carried = before;
      for (const change of changes) carried = change(carried) ?? carried;
      return state ? { ...carried, workflow: { revision: carried.workflow?.revision ?? 0, state } } : carried;
    };
  }

  #enter(history: readonly AgentMessage[]): void {
    if (this.#enteredAt === undefined) return;
    const leftCalls = this.#leftCalls;
    const entered = history.slice(this.#enteredAt);
    this.#changes.push((carried) => leftCalls.enter(carried, entered));
    this.#enteredAt = undefined;
  }
}
