// What the workflow, its activities and the clients say to one another. All of it enters workflow history, so it holds
// positions, ids and counters, and never a message.

import type { AgentChartEvent, Queues } from '../../machines/agent.ts';
import type { Work } from '../../machines/effects.ts';
import type { Owed, Policy, ResumePoint } from '../../machines/run-context.ts';
import type { Answer } from '../kernel/work/index.ts';

export const WORKFLOW = 'loopchartConversation';
/** A signal that a client is about to write, with a token. Until a nudge names the token, the workflow looks by itself. */
export const EXPECT = 'expect';
/** A signal that says only "read the log". It may name the tokens of the writes that are done. */
export const NUDGE = 'nudge';
/** A query for the state of the charts. */
export const STATUS = 'status';
/** A memo: the number of the log entry at which the run last came to wait for a person. */
export const SUSPENDED_AT = 'suspendedAt';
export const DEFAULT_TASK_QUEUE = 'loopchart';

export const workflowIdOf = (id: string): string => `loopchart:${id}`;

/** Something that happened in the log, as an event for the agent chart. */
export interface Notice {
  seq: number;
  /** `left` is not for the chart: it asks for `vet`. */
  event: AgentChartEvent | { type: 'left' };
}

/** The notices that the workflow had not heard, up to entry `seq`. */
export interface News {
  seq: number;
  notices: Notice[];
}

/** A conversation as the log has it, and how the worker wants it run. */
export interface Loaded {
  policy: Policy;
  leaseMs: number;
  maxHistoryEvents: number;
  /** The work that calls one of the user's hooks, and so may take any time. */
  hooked: Work['type'][];
  seq: number;
  mark: string;
  queues: Queues;
  run?: { owed: Owed; wantsOutput: boolean; resume: ResumePoint; stop: boolean; abort: boolean };
  /** A client has left an edit or a result to be checked. */
  mustVet?: boolean;
  /** A process outside Temporal drives the open run, and its lease lasts this much longer. */
  rivalMs?: number;
}

/**
 * The work that the workflow does not answer itself. Each is an activity of its own name, so that a history reads as
 * the loop, and a replay notices when the charts ask for other work.
 */
export type TaskType = Exclude<Work['type'], 'peek' | 'settle'>;

export interface Task {
  id: string;
  /** The latest entry that the workflow has heard of. */
  seq: number;
  /** Names the run's latest step. A task does nothing unless the log is at the same step. */
  mark: string;
  work: Work & { type: TaskType };
  /** For `start` and `execute`: how often the call has started so far. */
  starts?: number;
  /** For `execute`: a person has approved the call, so it may repeat one that is guarded. */
  mayRepeat?: boolean;
  /** For `execute`: a task of its own has committed the start. */
  isStarted?: boolean;
  /** For `ask`: put the request to `onApproval`, and wait for a decision. */
  consult?: boolean;
}

export interface Outcome extends News {
  answer?: Answer;
  /** The step that the task left the run at. Absent if the log had gone on without it. */
  mark?: string;
  /** For `reconcile`: how often the call has started. */
  starts?: number;
}

export interface Activities extends Record<TaskType, (task: Task) => Promise<Outcome>> {
  load(id: string): Promise<Loaded>;
  /** Checks the edits and results that clients have left, and stores those that pass. */
  vet(id: string, seq: number): Promise<News>;
  read(id: string, seq: number): Promise<News & { mark: string }>;
}
