// A client's line to a conversation's workflow.

import type { Client } from '@temporalio/client';
import type { Status } from '../../kernel/state.ts';
import { NUDGE, STATUS, SUSPENDED_AT, WORKFLOW, workflowIdOf } from '../protocol.ts';

export interface WorkflowState {
  isRunning: boolean;
  /** The log entry at which its run last came to wait for a person. */
  suspendedAt: number;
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

  /** The server answers this by itself, so it needs no worker. */
  async describe(): Promise<WorkflowState> {
    try {
      const { status, memo } = await this.#handle().describe();
      return { isRunning: status.name === 'RUNNING', suspendedAt: Number(memo?.[SUSPENDED_AT] ?? 0) };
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
