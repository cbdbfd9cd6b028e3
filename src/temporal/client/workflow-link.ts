// A client's line to a conversation's workflow.

import type { Client } from '@temporalio/client';
import { within } from '../../durable/patience.ts';
import type { Status } from '../../kernel/handle/state.ts';
import { randomId } from '../../kernel/json.ts';
import { EXPECT, NUDGE, STATUS, SUSPENDED_AT, WORKFLOW, workflowIdOf } from '../protocol.ts';

export interface WorkflowState {
  isRunning: boolean;
  /** The log entry at which its run last came to wait for a person. */
  suspendedAt: number;
  taskQueue?: string;
}

/** How long a write waits for Temporal, which it does not need. */
const PATIENCE_MS = 2_000;

export class WorkflowLink {
  /** Resolves when the writes that have been asked for so far are over. */
  afterWrites: () => Promise<void> = async () => {};
  readonly #client: Pick<Client, 'workflow'>;
  readonly #taskQueue: string;
  readonly #id: string;
  /** The tokens of the writes that the workflow expects. */
  #tokens: string[] = [];
  /** Each is shared by the verbs that ask for it before it is sent. */
  readonly #unsent = new Map<string, Promise<void>>();

  constructor(client: Pick<Client, 'workflow'>, taskQueue: string, id: string) {
    this.#client = client;
    this.#taskQueue = taskQueue;
    this.#id = id;
  }

  /**
   * Tells the workflow that a write is coming, so that it finds the write even if this process dies before its nudge.
   * Never rejects: if Temporal cannot be reached, the write is stored all the same, and the nudge says so.
   */
  expect(): Promise<void> {
    return this.#together('expect', async () => {
      const token = randomId();
      await within(PATIENCE_MS, this.#signal(EXPECT, token)).catch(() => {});
      this.#tokens.push(token);
    });
  }

  /** The same for a write that starts a run. */
  expectRun(): Promise<void> {
    return this.#together('expectRun', () => this.refuseIfElsewhere().then(() => this.expect()));
  }

  /** Has the workflow read the log, and starts it if it is not running. */
  nudge(): Promise<void> {
    return this.#together('nudge', async () => {
      // A token stands for a write that may still be waiting behind others, so it is given back only after them.
      const tokens = this.#tokens.splice(0);
      await this.afterWrites();
      await this.#signal(NUDGE, tokens);
    });
  }

  /** A workflow stays on the queue that it began on, so another agent would answer, or nobody. */
  async refuseIfElsewhere(): Promise<void> {
    // If Temporal cannot be reached, the input is stored all the same, and telling it says so.
    const found = await within(PATIENCE_MS, this.describe()).catch(() => undefined);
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

  #together(name: string, send: () => Promise<void>): Promise<void> {
    const sendSoon = async (): Promise<void> => {
      await Promise.resolve();
      this.#unsent.delete(name);
      await send();
    };
    const sent = this.#unsent.get(name) ?? sendSoon();
    this.#unsent.set(name, sent);
    return sent;
  }

  async #signal(signal: string, argument: string | string[]): Promise<void> {
    await this.#client.workflow.signalWithStart(WORKFLOW, {
      workflowId: workflowIdOf(this.#id),
      taskQueue: this.#taskQueue,
      args: [this.#id],
      signal,
      signalArgs: [argument],
      retry: { initialInterval: 1_000, maximumInterval: 60_000 },
    });
  }

  #handle() {
    return this.#client.workflow.getHandle(workflowIdOf(this.#id));
  }
}
