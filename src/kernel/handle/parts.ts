// What a handle is made of. The verbs are the same everywhere; these parts are all that differs.

import type { AnyActorRef } from 'xstate';
import type { LeftRequest } from '../records/records.ts';
import type { RunResult } from '../records/result.ts';
import type { Pending } from '../run/pending.ts';
import type { CompiledSchema } from '../schema/schema.ts';
import type { ConversationData } from './conversation-data.ts';
import type { Launch } from './launch.ts';
import type { LocalRunner } from './local-runner.ts';
import type { LogRecord } from './log-records.ts';
import type { Status } from './state.ts';
import type { View } from './view.ts';

/** Gives the records to store, or undefined to store none. It may throw, and it may be asked more than once. */
export type Decide = (data: ConversationData) => readonly LogRecord[] | undefined;

export interface Write {
  /** A function is asked on the newest data, and its records are stored only if nothing came in between. */
  records: readonly LogRecord[] | Decide;
  /** The records are right after any entry, so they need not win a race with a busy writer. */
  anywhere?: boolean;
  /** It is tried again for as long as the handle is open. */
  untilStored?: boolean;
  /** The write keeps its place in the order, and waits for this. If it rejects, so does the write. */
  after?: Promise<unknown> | undefined;
}

/** Where the records are kept: in memory, or in a store that other processes share. */
export interface Log {
  readonly data: ConversationData;
  /** Other processes can write to it. */
  readonly isShared: boolean;
  /** A process has a claim on the open run. */
  readonly isRunHeld: boolean;
  /** When another process gave the conversation the run, or the waking input, that it has now. By that process's clock. */
  readonly busySince?: number | undefined;
  /** Writes are stored in the order of the calls. Gives false if there was nothing to store. */
  write(write: Write): Promise<boolean>;
  /** Reads what other processes have written. Gives no promise where there are none. */
  refresh(): Promise<unknown> | undefined;
}

/** Something that a verb stores, and that a run has to act on. */
export type Cause =
  | { type: 'input'; id: string }
  /** On an approval, or else a call's result or abort. */
  | { type: 'decision'; approvalId?: string }
  | { type: 'abort' | 'left' };

/** Gets runs driven: by this process, or by a Temporal worker. */
export interface Runner {
  /** The charts in this process. On Temporal there are none. */
  readonly local: LocalRunner | undefined;
  /** On a store: the actor of the chart that says who drives the run. */
  readonly ownership?: AnyActorRef;
  readonly status: Status;
  /** True on one handle at most: the one that drives the open run, or that had Temporal start it. */
  readonly ownsRun: boolean;
  /** The verbs that are on their way to a store. */
  readonly requests?: Pending;
  /** The error for a verb that cannot be called while a run is open. */
  busyError(verb: string): Error;
  /** Both resolve when the run ends or suspends, and reject if it fails. */
  start(launch: Launch): Promise<RunResult<unknown>>;
  resume(launch: Launch): Promise<RunResult<unknown>>;
  /** Tells a run of this process at once, without waiting for the store. */
  interrupt(type: 'abort' | 'stop'): void;
  /** What may be stored of a request that is left for another process. */
  withhold?(request: LeftRequest): LeftRequest;
  /** Called before a cause is stored. The write waits for it. */
  prepare?(cause: Cause): Promise<unknown> | undefined;
  /** Sees to it that a run acts on a cause, which has been stored. */
  actOn?(cause: Cause): Promise<void>;
  /** Resolves when the log has been looked at again. */
  nextLook?(): Promise<void>;
  /** Waits until no run is open or the open one is suspended, and gives the latest result. Never rejects. */
  waitForIdle(): Promise<RunResult<unknown> | undefined>;
}

export interface Parts {
  readonly log: Log;
  readonly view: View;
  readonly runner: Runner;
  readonly context: unknown;
  /** Stands in for the schema of a typed run that another handle started. */
  readonly output?: CompiledSchema | undefined;
  newId(): string;
  now(): number;
  /** Takes the errors that have no caller. */
  report(error: unknown): void;
  /** Starts a new conversation of the same kind with these records, and gives a handle on it. */
  fork(records: readonly LogRecord[], id: string | undefined): Promise<object>;
}

const partsByHandle = new WeakMap<object, Parts>();

export function keepParts(handle: object, parts: Parts): void {
  partsByHandle.set(handle, parts);
}

/** For the checker and the inspector. Undefined for a handle that is made of other parts, such as an RPC client. */
export const partsOf = (handle: object): Parts | undefined => partsByHandle.get(handle);

/** Several handles can hear one run. This is true on just one of them, so that the run is counted once. */
export const ownsRun = (handle: object): boolean => partsOf(handle)?.runner.ownsRun ?? true;
