// Keeps requests within the context window, by sending a summary in place of old turns.

import { RunError } from '../kernel/records/result.ts';
import { addUsage, NO_USAGE, type AgentMessage, type Usage } from '../kernel/messages/messages.ts';
import type { Model } from '../kernel/model/model.ts';
import type { CompactionNeed, Compactor, WrittenSummary } from '../kernel/options/compactor.ts';
import type { RetryOptions } from '../kernel/options/options.ts';
import type { Hooks } from '../kernel/options/hooks.ts';
import { cutFor, SUMMARY_SHARE, type Cut } from './budget.ts';
import { summarise } from './summarise.ts';
import { tokensOfMessage } from '../kernel/messages/tokens.ts';
import { markOf, summaryFor, viewOf, type Summary } from './view.ts';

/** `transformContext` and `onOverflow` apply as the agent's own do, and after them. */
export interface CompactionOptions<Context = unknown> extends Pick<Hooks<Context>, 'transformContext' | 'onOverflow'> {
  /** Writes the summaries. The agent's model by default. */
  model?: Model;
  /** In tokens. The agent's model's by default. With neither, a summary is written only after an overflow. */
  contextWindow?: number;
  /** The share of the window at which a summary is written. 0.8 by default. */
  threshold?: number;
  /** The share of the window that the latest turns may keep, word for word. A quarter of `threshold` by default. */
  keep?: number;
  /** What else the summary must keep. */
  instructions?: string;
  /** For the requests that write a summary. */
  retry?: RetryOptions;
  onCompact?(compacted: Compacted): unknown;
}

export interface Compacted extends WrittenSummary {
  usage: Usage;
  afterOverflow: boolean;
}

/** Spread it into an agent's options. */
export interface CompactionHooks<Context = unknown> {
  compaction: Compactor<Context>;
}

const NOTE = 'compaction';
/** Leaves room for the notes so far, and for the new ones. */
const PART_SHARE = 0.7;
const MAX_SUMMARY_TOKENS = 3_000;
const OPTIONS = 'model contextWindow threshold keep instructions retry onCompact transformContext onOverflow'.split(
  ' ',
);

export function compaction<Context = unknown>(options: CompactionOptions<Context> = {}): CompactionHooks<Context> {
  const { threshold = 0.8, keep = threshold / 4 } = options;
  checkOptions({ ...options, threshold, keep });
  const compactor: Compactor<Context> = {
    transformContext: options.transformContext?.bind(options),
    onOverflow: options.onOverflow?.bind(options),
    view: (history, notes) => viewOf(history, summaryFor(history, notes[NOTE])),
    async plan(need) {
      const { history, request } = need;
      const window = options.contextWindow ?? request.model.contextWindow ?? Infinity;
      const earlier = summaryFor(history, request.notes[NOTE]);
      const cut = await cutFor(need, earlier, { window, threshold, keep });
      if (!cut) return undefined;
      return {
        model: options.model ?? request.model,
        write: (spend, standIn) => writeSummary({ options, need, earlier, cut, standIn }, spend),
        canWait: (error) => cut.fits && !options.model && (error as Error | undefined)?.cause instanceof RunError,
      };
    },
  };
  return { compaction: compactor };
}

interface Task<Context> {
  options: CompactionOptions<Context>;
  need: CompactionNeed<Context>;
  earlier: Summary | undefined;
  cut: Cut;
  standIn: Model | undefined;
}

async function writeSummary<Context>(
  { options, need, earlier, cut, standIn }: Task<Context>,
  spend: (usage: Usage) => void,
): Promise<WrittenSummary> {
  const { history, request } = need;
  const { upTo } = cut;
  // What the user's hooks keep from the agent's model must not reach it, or another, by way of the summary.
  const messages = await request.convert(await need.transform(history.slice(earlier?.upTo ?? 0, upTo)));
  const { model = request.model, retry } = options;
  const window = (model === request.model ? options.contextWindow : undefined) ?? model.contextWindow ?? Infinity;
  let usage = NO_USAGE;
  const text = await summarise({
    model: standIn ?? model,
    messages,
    earlier: earlier?.text,
    instructions: [options.instructions, need.instructions].filter(Boolean).join('\n\n'),
    retry,
    partTokens: window * PART_SHARE,
    summaryTokens: Math.min(Math.max(cut.window * SUMMARY_SHARE, 100), MAX_SUMMARY_TOKENS),
    signal: request.signal,
    spend(spent) {
      usage = addUsage(usage, spent);
      spend(spent);
    },
  });

  const task = history.findLastIndex(({ role }) => role === 'user');
  const pins = task >= 0 && task < upTo && tokensOfMessage(history[task] as AgentMessage) <= cut.window * SUMMARY_SHARE;
  const summary: Summary = {
    text,
    upTo,
    at: history.length,
    pinned: pins ? task : null,
    attempt: need.overflows,
    mark: markOf(history, upTo),
  };
  await request.note(NOTE, summary);
  await options.onCompact?.({ summary: text, messages: upTo, usage, afterOverflow: need.reason === 'overflow' });
  return { summary: text, messages: upTo };
}

function checkOptions<Context>(options: CompactionOptions<Context> & { threshold: number; keep: number }): void {
  const { threshold, keep, contextWindow = 1, model } = options;
  const unknown = Object.keys(options).find((key) => !OPTIONS.includes(key));
  if (unknown) throw new TypeError(`compaction has no option "${unknown}". Use one of: ${OPTIONS.join(', ')}.`);
  if (!(threshold > 0 && threshold <= 1))
    throw new RangeError('"threshold" is a share of the context window: above 0, and 1 at most.');
  if (!(keep >= 0 && keep < threshold))
    throw new RangeError('"keep" is a share of the context window: 0 or more, and below "threshold".');
  if (!(contextWindow > 0)) throw new RangeError('"contextWindow" must be a number of tokens above 0.');
  if (model !== undefined && typeof model?.stream !== 'function')
    throw new TypeError('The option "model" of compaction needs a model, such as anthropic(id) or openai(id).');
}
