// What the loop asks of compaction. The writing of summaries is outside the kernel, in `loopchart/compaction`.

import type { AgentMessage, Usage } from '../messages/messages.ts';
import type { Model } from '../model/model.ts';
import type { Notes } from '../records/carried.ts';
import type { CompactionReason } from '../records/events.ts';
import type { Hooks, RequestContext } from './hooks.ts';

export interface CompactionNeed<Context = unknown> {
  reason: CompactionReason;
  /** How many times the request has overflowed. */
  overflows: number;
  /** What else this one summary must keep. */
  instructions?: string;
  history: readonly AgentMessage[];
  request: RequestContext<Context>;
  /** What the request would hold as things are, after `transformContext`. */
  sent(): Promise<readonly AgentMessage[]>;
  /** Puts messages through `transformContext`. */
  transform(messages: readonly AgentMessage[]): Promise<readonly AgentMessage[]>;
}

export interface WrittenSummary {
  summary: string;
  /** How many messages, from the first, the summary stands for. */
  messages: number;
}

export interface CompactionJob {
  /** The model that writes the summary. */
  model: Model;
  /**
   * Writes the summary and commits it as a note. It calls `spend` for each request, also for one that fails.
   * A replay gives a `standIn`, which is asked in the place of `model`.
   */
  write(spend: (usage: Usage) => void, standIn?: Model): Promise<WrittenSummary>;
  /** The request still fits, and `error` is an outage that the request's own retries are there for. */
  canWait(error: unknown): boolean;
}

/** The option `compaction`. Its hooks apply after the agent's own. */
export interface Compactor<Context = unknown> extends Pick<Hooks<Context>, 'transformContext' | 'onOverflow'> {
  /** The history with its latest summary in place of the messages that this stands for. */
  view(history: readonly AgentMessage[], notes: Notes): AgentMessage[];
  /** Undefined if no summary is needed, or there is too little to summarise. */
  plan(need: CompactionNeed<Context>): Promise<CompactionJob | undefined>;
}
