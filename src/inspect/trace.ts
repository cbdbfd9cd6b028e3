// The trace format: a header line, then one entry a line. The live page is fed the same lines.

import type { Usage } from '../kernel/messages/messages.ts';

export const FORMAT = 'loopchart-trace';
export const VERSION = 1;

export interface Header {
  format: typeof FORMAT;
  version: typeof VERSION;
  /** The moment that `t` counts from, in ISO 8601. */
  startedAt: string;
  title?: string;
  /** In a file: how many entries follow, so that a cut between two lines shows. */
  entries?: number;
  /** In a live stream: `t` as the header was sent. */
  now?: number;
}

/** `type` is that of the message's block. For a tool call, `text` holds the arguments as JSON. */
export interface Block {
  type: string;
  text: string;
  id?: string;
  name?: string;
}

/** `earlier` marks what had begun before the recording did, so that its time is only that of its discovery. */
export type Fact =
  | { type: 'agent'; name: string; model: string; systemPrompt: string; parent?: number; call?: string }
  | { type: 'actor'; actor: string; chart: string; state: string; call?: string; earlier?: boolean; final?: boolean }
  | { type: 'step'; actor: string; from: string; to: string; event: string; guard?: string; final?: boolean }
  | { type: 'run_start'; earlier?: boolean }
  | { type: 'run_end'; reason: string; detail?: string; usage: Usage }
  | { type: 'reply_start'; model: string }
  | { type: 'delta'; kind: string; index: number; text: string }
  | { type: 'message'; role: string; blocks: Block[]; queue?: string; stopReason?: string; usage?: Usage }
  | { type: 'retry'; attempt: number; delayMs: number; error: string }
  | { type: 'call_start'; call: string; name: string; args: string }
  | { type: 'call_update'; call: string; text: string }
  | { type: 'call_end'; call: string; isError: boolean; text: string }
  | { type: 'approval_request'; id: string; call: string; name: string; args: string }
  | { type: 'approval_end'; id: string; approved: boolean; reason?: string }
  | { type: 'queued'; id: string; queue: string; text: string }
  | { type: 'unqueued'; id: string }
  | { type: 'reset' }
  | { type: 'unwatched' }
  | { type: 'note'; text: string }
  | { type: 'gap'; dropped: number };

/** `t` is in milliseconds. Agents are numbered from 1; a `gap` belongs to none and has 0. */
export type Entry = Fact & { t: number; agent: number };

export type EntryOf<Type extends Entry['type']> = Extract<Entry, { type: Type }>;

export interface Trace {
  header: Header;
  entries: Entry[];
}

export const toLine = (value: Header | Entry): string => `${JSON.stringify(value)}\n`;

export const toText = ({ header, entries }: Trace): string =>
  toLine({ ...header, now: undefined, entries: entries.length }) + entries.map(toLine).join('');
