// Whether a summary is due, and where the history is cut for it.

import { isModelMessage, isUnfinished, type AgentMessage } from '../kernel/messages/messages.ts';
import type { CompactionNeed } from '../kernel/options/compactor.ts';
import { overheadOf, reportedTokens, tokensOf } from '../kernel/messages/tokens.ts';
import { answeredOf, cutsOf, type Summary } from './view.ts';

/** The share of the window that a summary is given. */
export const SUMMARY_SHARE = 0.1;

export interface Shares {
  /** In tokens. */
  window: number;
  threshold: number;
  keep: number;
}

export interface Cut {
  /** The summary is to stand for the messages before this one. */
  upTo: number;
  /** The window, in estimated tokens. */
  window: number;
  /** The request could be sent as it is. */
  fits: boolean;
}

/** In estimated tokens. */
interface Kept {
  latestTurns: number;
  /** The last turn is kept even if it is over `latestTurns`, up to this size. */
  lastTurn: number;
}

/** Where the summary ends, or `from` if nothing can go. */
function chooseCut({ history, overflows }: CompactionNeed, from: number, kept: Kept): number {
  const answered = answeredOf(history, overflows > 1);
  const lastTurn = history[answered - 1]?.role === 'toolResult' ? answered : 0;
  let chosen: number | undefined;
  for (const cut of cutsOf(history, from)) {
    if (cut.upTo > answered) continue;
    const allowed = chosen === lastTurn ? Math.max(kept.lastTurn, kept.latestTurns) : kept.latestTurns;
    if (chosen !== undefined && cut.kept > allowed) break;
    chosen = cut.upTo;
  }
  return chosen ?? from;
}

async function estimateRequest(need: CompactionNeed): Promise<number> {
  const { request } = need;
  const sent = await need.sent();
  // Custom roles are dropped from a request, unless a hook converts them.
  const messages = sent.every(isModelMessage) ? sent : (await request.convert(sent)).filter(isModelMessage);
  return overheadOf(request) + tokensOf(messages);
}

async function atThreshold(
  need: CompactionNeed,
  earlier: Summary | undefined,
  shares: Shares,
): Promise<Cut | undefined> {
  const { history, request } = need;
  if (shares.window === Infinity || earlier?.at === history.length) return undefined;
  const estimate = await estimateRequest(need);
  const tokens = Math.max(estimate, reportedTokens(history, earlier?.at ?? 0));
  if (tokens < shares.window * shares.threshold) return undefined;
  // Where the provider counts more than the estimate does, the window is that much smaller in estimated tokens.
  const window = (shares.window * estimate) / tokens;
  const lastTurn = window * (shares.threshold - SUMMARY_SHARE) - overheadOf(request);
  const from = earlier?.upTo ?? 0;
  const upTo = chooseCut(need, from, { latestTurns: window * shares.keep, lastTurn });
  // A summary that frees less is not worth its price, or the cache that it throws away.
  if (tokensOf(history.slice(from, upTo)) <= window * SUMMARY_SHARE) return undefined;
  return { upTo, window, fits: tokens < shares.window };
}

async function afterOverflow(
  need: CompactionNeed,
  earlier: Summary | undefined,
  shares: Shares,
): Promise<Cut | undefined> {
  if (earlier?.at === need.history.length && earlier.attempt >= need.overflows) return undefined;
  // The provider has just shown that the window is smaller than this request, whatever was configured.
  const window = Math.min(shares.window, await estimateRequest(need));
  const kept =
    need.overflows === 1
      ? { latestTurns: window * shares.keep, lastTurn: window / 2 }
      : { latestTurns: 0, lastTurn: 0 };
  return { upTo: chooseCut(need, earlier?.upTo ?? 0, kept), window, fits: false };
}

/** Cuts before the latest reply and the input that it answers. */
function beforeLatestTurn({ history }: CompactionNeed, earlier: Summary | undefined, { window }: Shares): Cut {
  const isWholeReply = (message: AgentMessage): boolean => message.role === 'assistant' && !isUnfinished(message);
  const latest = history.findLastIndex(isWholeReply);
  const endsTurn = (message: AgentMessage, at: number): boolean =>
    at < latest && (message.role === 'toolResult' || (message.role === 'assistant' && message.stopReason !== 'paused'));
  return { upTo: Math.max(history.findLastIndex(endsTurn) + 1, earlier?.upTo ?? 0), window, fits: false };
}

const CUTS = { threshold: atThreshold, overflow: afterOverflow, manual: beforeLatestTurn };

/** Undefined if no summary is needed, or nothing is left to summarise. */
export async function cutFor(
  need: CompactionNeed,
  earlier: Summary | undefined,
  shares: Shares,
): Promise<Cut | undefined> {
  const cut = await CUTS[need.reason](need, earlier, shares);
  return cut && cut.upTo > (earlier?.upTo ?? 0) ? cut : undefined;
}
