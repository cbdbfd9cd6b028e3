// What the model, the tools and the user may do.

import { isObject } from '../../kernel/json.ts';

const USUAL_REPLIES = [
  'text',
  'calls',
  'unknownTool',
  'invalidArguments',
  'cut',
  'paused',
  'refusal',
  'unknownStop',
  'retryableError',
  'hardError',
  'overflow',
  'rejectedThinking',
] as const;
const USUAL_TOOLS = ['succeed', 'fail', 'terminate', 'timeout'] as const;

const KINDS = {
  replies: [...USUAL_REPLIES, 'tooManyCalls', 'rejectedMedia'],
  tools: [...USUAL_TOOLS, 'ask', 'lost', 'abort'],
  approvals: ['grant', 'deny', 'timeout', 'edit'],
} as const;

type Kinds<Name extends keyof typeof KINDS> = readonly (typeof KINDS)[Name][number][];

export interface Bounds {
  /** The most calls in one reply. */
  callsPerReply: number;
  /** How the model may answer. */
  replies: Kinds<'replies'>;
  /** What a reply may cost. 0 is a provider that reports no usage. */
  tokens: readonly number[];
  /** How a call may end. Only a tool that has a timeout can time out. */
  tools: Kinds<'tools'>;
  /** How an approval may end. Only one that has a deadline can time out. */
  approvals: Kinds<'approvals'>;
  /** How many of each the user may send in all. */
  prompts: number;
  steering: number;
  followUps: number;
  /** How many queued messages the user may take back. */
  cancels: number;
  /** How many of each may arrive in each run. */
  stops: number;
  aborts: number;
  storeFailures: number;
  /** How often the process may die, or close a durable conversation, and have the run resumed. */
  crashes: number;
}

/** How often the user may make each kind of input. */
export const allowance = ({ prompts, steering, followUps, cancels }: Bounds) => ({
  prompt: prompts,
  steering,
  followUp: followUps,
  cancel: cancels,
});

// A misspelt bound would otherwise narrow or widen nothing, in silence.
export function checkKeys(given: unknown, known: readonly string[], name: string): void {
  if (!isObject(given)) throw new TypeError(`${name} must be an object.`);
  const unknown = Object.keys(given).find((key) => !known.includes(key));
  if (unknown) throw new TypeError(`${name} has no "${unknown}". Use one of: ${known.join(', ')}.`);
}

const isCount = (value: unknown, least: number): boolean => Number.isInteger(value) && (value as number) >= least;

export function resolveBounds(given: Partial<Bounds> = {}, tokenLimit = 0): Bounds {
  const bounds: Bounds = {
    callsPerReply: 2,
    replies: USUAL_REPLIES,
    tokens: [10, 0, Math.max(1_000_000, tokenLimit)],
    tools: USUAL_TOOLS,
    approvals: KINDS.approvals,
    prompts: 2,
    steering: 1,
    followUps: 1,
    cancels: 0,
    stops: 1,
    aborts: 1,
    storeFailures: 0,
    crashes: 0,
  };
  checkKeys(given, Object.keys(bounds), '"bounds"');
  for (const [name, value] of Object.entries(given) as [keyof Bounds, unknown][]) {
    if (value === undefined) continue;
    const need = (ok: boolean, what: string): void => {
      if (!ok) throw new TypeError(`bounds.${name} must be ${what}, but it is ${JSON.stringify(value)}.`);
    };
    const listOf = (fits: (item: unknown) => boolean): boolean =>
      Array.isArray(value) && value.length > 0 && value.every(fits);
    const kinds: readonly unknown[] | undefined = KINDS[name as keyof typeof KINDS];
    const least = name === 'callsPerReply' || name === 'prompts' ? 1 : 0;
    if (kinds)
      need(
        listOf((item) => kinds.includes(item)),
        `a list of one or more of: ${kinds.join(', ')}`,
      );
    else if (name === 'tokens')
      need(
        listOf((item) => isCount(item, 0)),
        'a list of whole numbers of 0 or more',
      );
    else need(isCount(value, least), `a whole number of ${least} or more`);
    Object.assign(bounds, { [name]: value });
  }
  // Or else a wait that the bounds leave no way out of would be reported as a dead end.
  for (const [name, ends] of [
    ['tools', ['succeed', 'fail', 'terminate']],
    ['approvals', ['grant', 'deny']],
  ] as const)
    if (!ends.some((end) => (bounds[name] as readonly string[]).includes(end)))
      throw new TypeError(`bounds.${name} needs one of: ${ends.join(', ')}.`);
  return bounds;
}

function only<T>(kinds: readonly T[], plain: readonly T[]): readonly T[] {
  const kept = kinds.filter((kind) => plain.includes(kind));
  return kept.length > 0 ? kept : kinds;
}

/** Within `bounds`: a model that answers or calls, tools that return or throw, and a user who only prompts. */
export const plainBounds = (bounds: Bounds): Bounds => ({
  ...bounds,
  replies: bounds.replies.includes('text') ? only(bounds.replies, ['text', 'calls']) : bounds.replies,
  tokens: bounds.tokens.slice(0, 1),
  tools: only(bounds.tools, ['succeed', 'fail']),
  approvals: only(bounds.approvals, ['grant', 'deny']),
  steering: 0,
  followUps: 0,
  cancels: 0,
  stops: 0,
  aborts: 0,
  storeFailures: 0,
  crashes: 0,
});
