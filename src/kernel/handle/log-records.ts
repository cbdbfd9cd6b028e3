// Every kind of record that a conversation's log can hold.

import type { AgentChartEvent } from '../../../machines/agent.ts';
import type { Json } from '../json.ts';
import type { AgentMessage } from '../messages/messages.ts';
import type { Carried } from '../records/carried.ts';
import type { AgentRecord, RunRecord } from '../records/records.ts';
import type { NoteChange } from './message-tree.ts';

/** The first record of a log. A fork begins with what it takes over from its original. */
export interface FirstRecord {
  type: 'conversation';
  context?: Json;
  messages: AgentMessage[];
  carried?: Carried;
  notes?: Readonly<Record<string, Json>>;
  /** How the hooks' notes came to be, so that going back in a fork finds them as they were. */
  noteChanges?: NoteChange[];
  /** The ids of the messages that the loop wrote itself, to have an answer corrected. */
  corrections?: string[];
}

/** Asks a run to end, wherever it is driven. It means nothing once that run has ended. */
export interface EndRequest {
  type: 'abort' | 'stop';
  runId?: string;
}

export type LogRecord = AgentRecord | FirstRecord | EndRequest;

export type RecordOf<Type extends LogRecord['type']> = LogRecord & { type: Type };

const OUTSIDE_RUNS = new Set<string>([
  'conversation',
  'queued',
  'unqueued',
  'abort',
  'stop',
  'app_note',
  'reset',
  'switch',
  'request_left',
  'request_answered',
  'workflow_event',
]);

/** It changes the data of the open run, and not only the conversation around it. */
export const isRunRecord = (record: LogRecord): record is Exclude<RunRecord, { type: 'workflow_event' }> =>
  !OUTSIDE_RUNS.has(record.type);

/** What the agent chart would hear of an abort or of a run's end. */
export function endingEventOf(record: RecordOf<'abort' | 'run_end'>): AgentChartEvent {
  return record.type === 'run_end' ? { type: 'run.closing', reason: record.reason } : { type: 'abort' };
}
