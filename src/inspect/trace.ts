// The trace format: a header line, then one entry a line. The live page is fed the same lines.

import type { Usage } from '../kernel/messages/messages.ts';
import type { Graph, TransitionName } from './chart.ts';

export const FORMAT = 'loopchart-trace';
/** Version 2 only adds to version 1, so one reader takes both. */
export const VERSION = 2;

/** What the checker says of the run in a trace. */
export interface Story {
  property: string;
  message: string;
  /** False for a run that shows what can happen, and breaks nothing. */
  violated: boolean;
  /** As in the report, whose numbers count from 1. */
  steps: string[];
  /** The number of the first step of a loop that never ends. It runs to the step before the last. */
  loopFrom?: number;
}

export interface Header {
  format: typeof FORMAT;
  version: number;
  /** The moment that `t` counts from, in ISO 8601. */
  startedAt: string;
  title?: string;
  /** False if texts are replaced by their lengths. */
  content?: boolean;
  story?: Story;
  /** In a file: how many entries follow, so that a cut between two lines shows. */
  entries?: number;
  /** In a file: `t` as it was saved. What was still going on then had lasted that long. */
  savedAt?: number;
  /** Why the end of the trace is missing. */
  partial?: string;
  /** In a live stream: `t` as the header was sent. */
  now?: number;
  /** In a live stream that may set breakpoints: the page's name for doing so. */
  page?: string;
  /** In a stream from a database: there are other conversations to choose from. */
  library?: boolean;
}

/** `type` is that of the message's block. For a tool call, `text` holds the arguments as JSON. */
export interface Block {
  type: string;
  text: string;
  id?: string;
  name?: string;
  /** Why a call's arguments could not be read. */
  invalid?: string;
}

/** A part's number, or `[from, count]` for a stretch of the request before. */
export type Stretch = number | [from: number, count: number];

/** The end of a branch of a conversation. `messages` are those since it parted from the branch that is in use. */
export interface Branch {
  id: string;
  current: boolean;
  /** How many messages it shares with the branch in use. */
  shared: number;
  messages: { role: string; text: string }[];
}

/**
 * `earlier` marks what had begun before the recording did, so that its time is only that of its discovery. `part`
 * numbers whatever a request can hold, so that a request need not repeat it.
 */
export type Fact =
  | {
      type: 'agent';
      name: string;
      model: string;
      systemPrompt: string;
      tools?: string[];
      parent?: number;
      call?: string;
      /** For a stored conversation: the moment that its own `t` counts from. */
      storedAt?: string;
    }
  | { type: 'actor'; actor: string; chart: string; state: string; call?: string; earlier?: boolean; final?: boolean }
  | { type: 'step'; actor: string; from: string; to: string; event: string; guard?: string; final?: boolean }
  | { type: 'run_start'; earlier?: boolean; outputSchema?: string; toolChoice?: string }
  | { type: 'run_end'; reason: string; detail?: string; stoppedBy?: string; usage: Usage }
  | { type: 'reply_start'; model: string }
  | { type: 'part'; part: number; role: string; blocks: Block[]; name?: string; isError?: boolean }
  /** `changedAt` is the first part that is not as in the request before, unless this one only adds to that. */
  | {
      type: 'request';
      number: number;
      model: string;
      thinkingLevel?: string;
      toolChoice?: string;
      parts: Stretch[];
      changedAt?: number;
    }
  | { type: 'delta'; kind: string; index: number; text: string }
  | {
      type: 'message';
      role: string;
      blocks: Block[];
      part?: number;
      queue?: string;
      stopReason?: string;
      refusal?: string;
      /** What `afterReply` did to it. */
      blocked?: boolean;
      rewritten?: boolean;
      usage?: Usage;
    }
  | { type: 'retry'; attempt: number; delayMs: number; error: string }
  | { type: 'compaction_start'; reason: string }
  | { type: 'compaction_end'; text: string; isError: boolean }
  | { type: 'call_start'; call: string; name: string; args: string }
  | { type: 'call_update'; call: string; text: string }
  | {
      type: 'call_end';
      call: string;
      isError: boolean;
      text: string;
      part?: number;
      refusal?: string;
      abandoned?: boolean;
      forbiddenBy?: TransitionName[];
      /** How the tool gave its result, unless as a text, and whether `afterToolCall` changed it. */
      returned?: string;
      /** What `execute` got, where that differs from what the model wrote. */
      executedArgs?: string;
      outcome?: string;
      /** The result had `details`, which no trace holds. */
      hasDetails?: boolean;
      /** The end of `text`, if that tells the model of an approver's edit. */
      editNote?: string;
      rewritten?: boolean;
    }
  | { type: 'approval_request'; id: string; call: string; name: string; args: string }
  | { type: 'approval_end'; id: string; approved: boolean; reason?: string; by?: string; args?: string }
  | { type: 'wait'; id: string; name: string; since: number; call?: string }
  | { type: 'wait_end'; id: string }
  | ({ type: 'workflow' } & Graph)
  /** `value`, `context` and `sent`, which is the application's own event, are JSON. */
  | {
      type: 'workflow_step';
      states: string[];
      value: string;
      context: string;
      event?: string;
      taken?: TransitionName[];
      sent?: string;
    }
  | { type: 'queued'; id: string; queue: string; text: string }
  | { type: 'unqueued'; id: string }
  | { type: 'pause'; before: string }
  | { type: 'pause_end' }
  | { type: 'crash' }
  /** The history loses its last `drop` messages, results not counted, or else all. */
  | { type: 'reset'; drop?: number }
  | { type: 'branches'; branches: Branch[] }
  | { type: 'unwatched' }
  | { type: 'note'; text: string; step?: number }
  | { type: 'gap'; dropped: number };

/** `t` is in milliseconds. Agents are numbered from 1; a `gap` belongs to none and has 0. */
export type Entry = Fact & { t: number; agent: number };

export type FactOf<Type extends Fact['type']> = Extract<Fact, { type: Type }>;
export type EntryOf<Type extends Entry['type']> = Extract<Entry, { type: Type }>;

export interface Trace {
  header: Header;
  entries: Entry[];
}

export const toLine = (value: Header | Entry): string => `${JSON.stringify(value)}\n`;

export const toText = ({ header, entries }: Trace): string =>
  toLine({ ...header, now: undefined, page: undefined, library: undefined, entries: entries.length }) +
  entries.map(toLine).join('');

/** A request's parts by their numbers. Undefined stands for one that was in a request which the trace has lost. */
export function partsIn(stretches: Stretch[], before: readonly (number | undefined)[]): (number | undefined)[] {
  const parts: (number | undefined)[] = [];
  for (const stretch of stretches) {
    if (typeof stretch === 'number') parts.push(stretch);
    else for (let index = 0; index < stretch[1]; index++) parts.push(before[stretch[0] + index]);
  }
  return parts;
}
