// What a task adds to the counters and the history that the graph forgets, and what it has guessed about them.

import type { Spent } from '../../../machines/run-context.ts';
import type { AgentMessage, Usage } from '../../kernel/messages/messages.ts';
import type { Question } from '../hooks/hooks.ts';

export interface PastChange {
  turns: number;
  usage: Usage;
  messages: AgentMessage[];
  questions: Question[];
  /** Gives the counters of the run that it resumes. */
  resumes?: (turns: number, usage: Usage) => Spent;
}
