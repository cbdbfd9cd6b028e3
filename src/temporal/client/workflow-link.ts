// A client's line to a conversation's workflow.

import type { Client } from '@temporalio/client';
import type { Status } from '../../kernel/handle/state.ts';
import { NUDGE, STATUS, SUSPENDED_AT, WORKFLOW, workflowIdOf } from '../protocol.ts';

export interface WorkflowState {
  isRunning: boolean;
  /** The log entry at which its run last came to wait for a person. */
  suspendedAt: number;
  taskQueue?: string;
}

export class WorkflowLink {
  readonly #client: Pick<Client, 'workflow'>;
  readonly #taskQueue: string;
  readonly #id: string;

  constructor(client: Pick<Client, 'workflow'>, taskQueue: string, id: string) {
    [this.#client, this.#taskQueue, this.#id] = [client, taskQueue, id];
  }

  /** Has the workflow read the log, and starts it if it is not running. */
  async nudge(): Promise<void> {
    const [id, taskQueue] = [this.#id, this.#taskQueue];
    await this.#client.workflow.signalWithStart(WORKFLOW, {
      workflowId: workflowIdOf(id),
      taskQueue,
      args: [id],
      signal: NUDGE,
      retry: { initialInterval: 1_000, maximumInterval: 60_000 },
    });
  }

  /** A workflow stays on the queue that it began on, so another agent would answer, or nobody. */
  async refuseIfElsewhere(): Promise<void> {
    // If Temporal cannot be reached, the input is stored all the same, and telling it says so.
    const found = await this.describe().catch(() => undefined);
    if (!found?.isRunning || found.taskQueue === this.#taskQueue) return;
    throw new Error(
      `Conversation "${this.#id}" has a workflow on task queue "${found.taskQueue}", not "${this.#taskQueue}". Connect with that taskQueue, or terminate the workflow "${workflowIdOf(this.#id)}" and try again. An idle one ends by itself after a minute.`,
    );
  }

  /** The server answers this by itself, so it needs no worker. */
  async describe(): Promise<WorkflowState> {
    try {
      const { status, memo, taskQueue } = await this.#handle().describe();
      return { isRunning: status.name === 'RUNNING', suspendedAt: Number(memo?.[SUSPENDED_AT] ?? 0), taskQueue };
    } catch (error) {
      // By name, as the client may come from another copy of its package.
      if ((error as Error).name === 'WorkflowNotFoundError') return { isRunning: false, suspendedAt: 0 };
      throw error;
    }
  }

  status(): Promise<Status> {
    return this.#handle().query<Status>(STATUS);
  }

  #handle() {
    return this.#client.workflow.getHandle(workflowIdOf(this.#id));
  }
}
