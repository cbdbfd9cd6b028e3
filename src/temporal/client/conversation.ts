// A handle on a conversation that runs on Temporal.

import { Handle } from '../../kernel/handle/handle.ts';
import type { Ticket } from '../../kernel/handle/inbox.ts';
import type { Parts } from '../../kernel/handle/parts.ts';
import type { ConfiguredState, HandleState, Status } from '../../kernel/handle/state.ts';
import type { Input } from '../../kernel/messages/messages.ts';
import type { ForkOptions, QueueOptions } from '../../kernel/options/options.ts';
import type { RemoteRunner } from './remote-runner.ts';

/** An Agent's state, less what only the worker and the workflow know. */
export interface RemoteState<Context = unknown> extends Omit<HandleState<Context>, keyof ConfiguredState> {
  readonly status: 'idle' | 'running' | 'awaiting-approval' | 'awaiting-result';
}

/** A ticket whose `cancel` has to ask the store. */
export interface RemoteTicket extends Omit<Ticket, 'cancel'> {
  cancel(): Promise<boolean>;
}

/** `abort`, `stop` and `reset` resolve once their record is stored, whether or not a worker is running. */
export interface RemoteConversation<Context = unknown> {
  get state(): RemoteState<Context>;
  steer(input: Input, options?: QueueOptions): RemoteTicket;
  followUp(input: Input, options?: QueueOptions): RemoteTicket;
  abort(): Promise<void>;
  stop(): Promise<void>;
  reset(): Promise<void>;
  /** Close the fork too when you are done with it. */
  fork(options?: ForkOptions): Promise<RemoteConversation<Context>>;
}

export class RemoteConversation<Context = unknown> extends Handle<Context> {
  readonly id: string;
  readonly #runner: RemoteRunner;
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor(id: string, parts: Parts & { runner: RemoteRunner }) {
    super(parts);
    this.id = id;
    this.#runner = parts.runner;
  }

  /** The state that the charts are in. A worker has to answer, if a workflow is running. */
  chartState(): Promise<Status> {
    return this.#runner.chartState();
  }

  /** Lets go of this handle. An open run goes on, and a `prompt` that waits for it resolves as `suspended`. */
  close(): Promise<void> {
    return (this.#closing ??= this.#runner.close());
  }
}
