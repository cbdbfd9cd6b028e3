// Hooks that keep requests within the context window, by sending a summary in place of old turns.

import { RunError } from '../kernel/errors.ts';
import { addUsage, isModelMessage, NO_USAGE, type AgentMessage, type Usage } from '../kernel/messages/messages.ts';
import type { Model } from '../kernel/model/model.ts';
import type { Hooks, OverflowContext, RequestContext, RetryOptions } from '../kernel/options/options.ts';
import { onCopies, readsOnly } from '../kernel/work/shape.ts';
import { summarise } from './summarise.ts';
import { overheadOf, reportedTokens, tokensOf, tokensOfMessage } from './tokens.ts';
import { answeredOf, cutsOf, markOf, summaryFor, viewOf, type Summary } from './view.ts';

type Shaping<Context> = Pick<Hooks<Context>, 'transformContext' | 'onOverflow'>;

/** Your own shaping hooks go in here. They apply to each request, and to what the summary's model is shown. */
export interface CompactionOptions<Context = unknown> extends Shaping<Context> {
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

export interface Compacted {
  summary: string;
  /** How many messages, from the first, the summary stands for. */
  messages: number;
  usage: Usage;
  afterOverflow: boolean;
}

// Hooks that asked for an unknown context would make it the type of the agent's that they are spread into.
type Needing<Context, Given> = unknown extends Context ? Omit<Given, 'context'> : Given;

export interface CompactionHooks<Context = unknown> {
  transformContext(
    messages: AgentMessage[],
    signal: AbortSignal,
    request: Needing<Context, RequestContext<Context>>,
  ): Promise<AgentMessage[]>;
  onOverflow(overflow: Needing<Context, OverflowContext<Context>>): Promise<AgentMessage[]>;
}

/** In estimated tokens. */
interface Budget {
  window: number;
  /** For the latest turns. */
  keep: number;
  /** The last turn is kept even if it is over `keep`, up to this size. */
  lastTurn: number;
  /** A summary that frees less is not worth its price, or the cache that it throws away. */
  worthwhile: number;
  attempt: number;
}

const NOTE = 'compaction';
const SUMMARY_SHARE = 0.1;
/** Leaves room for the notes so far, and for the new ones. */
const PART_SHARE = 0.7;
const MAX_SUMMARY_TOKENS = 3_000;
const OPTIONS = 'model contextWindow threshold keep instructions retry onCompact transformContext onOverflow'.split(
  ' ',
);

export function compaction<Context = unknown>(options: CompactionOptions<Context> = {}): CompactionHooks<Context> {
  const { threshold = 0.8, keep = threshold / 4 } = options;
  checkOptions({ ...options, threshold, keep });
  const windowOf = ({ model }: RequestContext): number => options.contextWindow ?? model.contextWindow ?? Infinity;
  // onOverflow is given only the view. A run has one signal, so one set of hooks can serve many agents.
  const histories = new WeakMap<AbortSignal, AgentMessage[]>();

  const outages = new WeakMap<AbortSignal, { model: Model; at: number }>();

  const hooks: Required<Shaping<Context>> = {
    async transformContext(history, signal, request) {
      histories.set(signal, history);
      const summary = summaryFor(history, request.notes[NOTE]);
      const view = await transformed(options, viewOf(history, summary), request);
      const overhead = overheadOf(request);
      const estimate = overhead + (await tokensOfSent(view, request));
      const tokens = Math.max(estimate, reportedTokens(history, summary?.at ?? 0));
      if (tokens < windowOf(request) * threshold || summary?.at === history.length) return view;
      // Where the provider counts more than the estimate does, the window is that much smaller in estimated tokens.
      const window = (windowOf(request) * estimate) / tokens;
      const lastTurn = window * (threshold - SUMMARY_SHARE) - overhead;
      const budget = { window, keep: window * keep, lastTurn, worthwhile: window * SUMMARY_SHARE, attempt: 0 };
      const mayWait = !options.model && tokens < windowOf(request);
      const outage = outages.get(signal);
      if (mayWait && outage?.model === request.model && outage.at === history.length) return view;
      try {
        return (await compact(options, history, request, budget)) ?? view;
      } catch (error) {
        // The agent's own request will meet the same outage, and the run chart knows its retries and its fallback.
        if (!mayWait || !((error as Error | undefined)?.cause instanceof RunError)) throw error;
        outages.set(signal, { model: request.model, at: history.length });
        return view;
      }
    },

    async onOverflow(overflow) {
      const { attempt, signal } = overflow;
      const history = histories.get(signal);
      if (!history)
        throw new TypeError(
          "Another transformContext has replaced compaction's. Pass yours to it: compaction({ transformContext }).",
        );
      const summary = summaryFor(history, overflow.notes[NOTE]);
      // The hook is called again when the smaller request is retried for another reason.
      const isDone = summary?.at === history.length && summary.attempt >= attempt;
      // The provider has just shown that the window is smaller than this request, whatever was configured.
      const window = Math.min(
        windowOf(overflow),
        overheadOf(overflow) + (await tokensOfSent(overflow.messages, overflow)),
      );
      const [kept, lastTurn] = attempt === 1 ? [window * keep, window / 2] : [0, 0];
      const budget = { window, keep: kept, lastTurn, worthwhile: 0, attempt };
      const messages = (isDone ? undefined : await compact(options, history, overflow, budget)) ?? overflow.messages;
      const { onOverflow } = options;
      return onOverflow ? onCopies(messages, (given) => onOverflow({ ...overflow, messages: given })) : messages;
    },
  };
  readsOnly(hooks.transformContext);
  readsOnly(hooks.onOverflow);
  return hooks as CompactionHooks<Context>;
}

/** Custom roles are dropped from a request, unless a hook converts them. */
const tokensOfSent = async (messages: readonly AgentMessage[], request: RequestContext): Promise<number> =>
  tokensOf(messages.every(isModelMessage) ? messages : (await request.convert(messages)).filter(isModelMessage));

const transformed = async <Context>(
  options: Shaping<Context>,
  messages: AgentMessage[],
  request: RequestContext<Context>,
): Promise<AgentMessage[]> =>
  options.transformContext
    ? onCopies(messages, (given) => options.transformContext?.(given, request.signal, request))
    : messages;

/** Where the summary ends, or `from` if nothing can go. */
function chooseCut(history: readonly AgentMessage[], from: number, budget: Budget): number {
  const answered = answeredOf(history, budget.attempt > 1);
  const lastTurn = history[answered - 1]?.role === 'toolResult' ? answered : 0;
  let chosen: number | undefined;
  for (const { upTo, kept } of cutsOf(history, from)) {
    if (upTo > answered) continue;
    if (chosen !== undefined && kept > (chosen === lastTurn ? Math.max(budget.lastTurn, budget.keep) : budget.keep))
      break;
    chosen = upTo;
  }
  return chosen ?? from;
}

/** Writes and commits a summary, and gives the new view. Gives nothing if there is too little to summarise. */
async function compact<Context>(
  options: CompactionOptions<Context>,
  history: AgentMessage[],
  request: RequestContext<Context>,
  budget: Budget,
): Promise<AgentMessage[] | undefined> {
  const earlier = summaryFor(history, request.notes[NOTE]);
  const from = earlier?.upTo ?? 0;
  const upTo = chooseCut(history, from, budget);
  const old = history.slice(from, upTo);
  if (tokensOf(old) <= budget.worthwhile) return undefined;

  // What the user's hooks keep from the agent's model must not reach it, or another, by way of the summary.
  const messages = await request.convert(await transformed(options, old, request));
  const { model = request.model, instructions, retry } = options;
  const window = (model === request.model ? options.contextWindow : undefined) ?? model.contextWindow ?? Infinity;
  let usage = NO_USAGE;
  let text: string;
  try {
    text = await summarise({
      model,
      messages,
      earlier: earlier?.text,
      instructions,
      retry,
      partTokens: window * PART_SHARE,
      summaryTokens: Math.min(Math.max(budget.window * SUMMARY_SHARE, 100), MAX_SUMMARY_TOKENS),
      signal: request.signal,
      spend: (spent) => void (usage = addUsage(usage, spent)),
    });
  } catch (error) {
    if (usage.total > 0) await request.note(NOTE, earlier ?? null, usage);
    if (request.signal.aborted) return undefined;
    throw error;
  }

  const task = history.findLastIndex(({ role }) => role === 'user');
  const pins =
    task >= 0 && task < upTo && tokensOfMessage(history[task] as AgentMessage) <= budget.window * SUMMARY_SHARE;
  const { attempt } = budget;
  const summary: Summary = {
    text,
    upTo,
    at: history.length,
    pinned: pins ? task : null,
    attempt,
    mark: markOf(history, upTo),
  };
  await request.note(NOTE, summary, usage);
  await options.onCompact?.({ summary: text, messages: upTo, usage, afterOverflow: attempt > 0 });
  return transformed(options, viewOf(history, summary), request);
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
