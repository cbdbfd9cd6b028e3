// What the page keeps of a trace. Everything notes the entries at which it begins and ends, so that any moment can be
// shown by looking it up, with no replay.

import type { Entry, EntryOf } from '../trace.ts';

/** An entry, and its position in the trace. */
export type At<Type extends Entry['type'] = Entry['type']> = EntryOf<Type> & { at: number };

export interface Visit {
  at: number;
  t: number;
  state: string;
  /** When the state was entered. A step can stay in its state. */
  since: number;
  /** When it was left. Visits that stay in one state share this. */
  left: { t?: number };
  /** It was entered before the recording began. */
  earlier?: boolean;
  final?: boolean;
  /** The actor's process is gone. */
  crashed?: boolean;
  step?: At<'step'>;
}

export interface ActorLog {
  at: number;
  visits: Visit[];
  call?: CallLog;
}

export interface ApprovalLog {
  request: At<'approval_request'>;
  end?: At<'approval_end'>;
}

export interface CallLog {
  id: string;
  name: string;
  args: string;
  /** Its position among its reply's calls, and their number. */
  position: number;
  of: number;
  actor?: ActorLog;
  start?: At<'call_start'>;
  /** When the tool itself began. */
  began?: number;
  end?: At<'call_end'>;
  updates: At<'call_update'>[];
  approvals: ApprovalLog[];
}

export interface ReplyLog {
  type: 'reply';
  at: number;
  start?: At<'reply_start'>;
  request?: At<'request'>;
  deltas: At<'delta'>[];
  end?: At<'message' | 'retry' | 'run_end' | 'crash'>;
  calls: CallLog[];
}

export interface RunLog extends ActorLog {
  /** The tool actors of each turn that had any. */
  batches: { at: number; reply: ReplyLog | undefined; tools: ActorLog[] }[];
  replies: ReplyLog[];
  end?: At<'run_end'>;
}

/** A time in which a run waited for the user's code, for a summary, or at a breakpoint. */
export interface Stay<Type extends Entry['type']> {
  at: number;
  start: At<Type>;
  end?: At;
}

export type Item = ReplyLog | At<'message' | 'run_end' | 'note' | 'compaction_end' | 'crash'>;

/** The conversation from one entry on: its last item, and through `before` all the others. */
export interface Thread {
  at: number;
  last?: { item: Item; before: Thread['last']; count: number };
}
