// The size of the next request, for a context meter.

import type { AgentMessage } from '../messages/messages.ts';
import { isModelMessage } from '../messages/messages.ts';
import { overheadOf, reportedTokens, tokensOf, tokensOfText } from '../messages/tokens.ts';
import type { Config } from '../options/settings.ts';
import { summaryIn, type Notes } from '../records/carried.ts';

/** The provider's count for the last request, and an estimate of what came since. Without such a count, all is estimated. */
export function contextTokensOf(messages: readonly AgentMessage[], notes: Notes, config: Config | undefined): number {
  const summary = summaryIn(notes);
  const reported = reportedTokens(messages, summary?.at ?? 0);
  if (reported > 0) return reported;
  const overhead = config ? overheadOf({ systemPrompt: config.systemPrompt, tools: config.definitions }) : 0;
  const kept = messages.filter((_, at) => at >= (summary?.upTo ?? 0) || at === summary?.pinned);
  return overhead + tokensOfText(summary?.text ?? '') + tokensOf(kept.filter(isModelMessage));
}
