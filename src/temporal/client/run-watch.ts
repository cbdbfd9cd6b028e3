// Waiting for a run on Temporal to end or suspend. An end is in the log; a suspension only the workflow knows of.

import type { Journal } from '../../durable/journal.ts';
import { ConversationError } from '../../kernel/handle/errors.ts';
import type { View } from '../../kernel/handle/view.ts';
import type { Pending } from '../../kernel/run/pending.ts';
import { POLL_MS } from '../storage.ts';
import type { WorkflowLink } from './workflow-link.ts';

export interface WatchSetup {
  journal: Journal;
  link: WorkflowLink;
  view: View;
  /** The handle's verbs that are under way. */
  requests: Pending;
}

/** A workflow says that it has suspended moments after it stores its requests. */
const FIRST_LOOK_MS = 10;
/** Another client may be between its write and its signal, so one look that finds no workflow is not enough. */
const LOOKS_FOR_A_WORKFLOW = 3;

export class RunWatch {
  readonly #setup: WatchSetup;
  readonly #waiters = new Set<() => void>();

  constructor(setup: WatchSetup) {
    this.#setup = setup;
  }

  noteProgress(): void {
    for (const wake of this.#waiters) wake();
  }

  /** Resolves with true when the log has grown or the handle has ended, and with false after `ms`. */
  nextProgress(ms: number): Promise<boolean> {
    const { journal } = this.#setup;
    const { seq } = journal.copy;
    return new Promise((resolve) => {
      const settle = (hasGrown: boolean): void => {
        clearTimeout(timer);
        this.#waiters.delete(look);
        resolve(hasGrown);
      };
      const look = (): void => {
        if (journal.copy.seq > seq || journal.endedBy) settle(true);
      };
      const timer = setTimeout(settle, ms, false);
      this.#waiters.add(look);
    });
  }

  /** Rejects if the conversation is deleted, or its store stays down. */
  async until(isDone: () => boolean): Promise<'done' | 'closed' | 'suspended' | 'orphaned'> {
    const { journal, link, view, requests } = this.#setup;
    const mayWaitForPerson = (): boolean => journal.data.hasOpenRequests;
    let waitMs = FIRST_LOOK_MS;
    let looksWithoutWorkflow = 0;
    let isQuiet = false;
    for (;;) {
      if (mayWaitForPerson()) {
        // A listener may still answer.
        await view.listening.none();
        await requests.none();
      }
      if (isDone()) return 'done';
      if (journal.endedBy instanceof ConversationError && journal.endedBy.code === 'closed') return 'closed';
      if (journal.endedBy) throw journal.endedBy;

      const progress = this.nextProgress(mayWaitForPerson() ? waitMs : POLL_MS);
      if (mayWaitForPerson() || isQuiet) {
        // The run goes on while Temporal cannot be reached from here, and so does the wait.
        const workflow = await link.describe().catch(() => undefined);
        const isStill = !view.listening.none() && !requests.none();
        if (workflow && isStill && mayWaitForPerson() && workflow.suspendedAt >= journal.copy.movedAt)
          return 'suspended';
        const hasWaitedLong = isQuiet && waitMs === POLL_MS;
        if (hasWaitedLong) await this.#readOrThrow();
        if (workflow?.isRunning !== false || journal.copy.hasRival) looksWithoutWorkflow = 0;
        else if (hasWaitedLong) looksWithoutWorkflow++;
        if (looksWithoutWorkflow >= LOOKS_FOR_A_WORKFLOW && !isDone()) return 'orphaned';
      }

      isQuiet = !(await progress);
      if (!isQuiet) waitMs = FIRST_LOOK_MS;
      else waitMs = mayWaitForPerson() ? Math.min(2 * waitMs, POLL_MS) : POLL_MS;
    }
  }

  async #readOrThrow(): Promise<void> {
    const { journal } = this.#setup;
    await journal.refresh().catch((error: unknown) => {
      if (!journal.endedBy) throw error;
    });
  }
}
