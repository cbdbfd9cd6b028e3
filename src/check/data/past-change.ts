// What a task adds to the past that the graph forgets, and what it has guessed about that past.

import type { Spent } from '../../../machines/run-context.ts';
import type { AgentMessage, Usage } from '../../kernel/messages/messages.ts';
import type { Question } from '../watch/hooks.ts';

export interface PastChange {
  turns: number;
  usage: Usage;
  messages: AgentMessage[];
  /** The signatures of the calls that it abandoned, and of those that a reply asked for. */
  abandoned: string[];
  asked?: string[];
  questions: Question[];
  /** For each call of the reply, whether it was repeated too often. */
  repeats?: boolean[];
  twin?: { signature: string; exists: boolean; isAmong(abandoned: readonly string[]): Promise<boolean> };
  /** Gives the counters of the run that it resumes. */
  resumes?: (turns: number, usage: Usage) => Spent;
}
