// What the model may answer.

import type { ModelErrorCode } from '../../kernel/model/model.ts';
import type { ScriptedCall } from '../../testing/index.ts';
import { Inconclusive } from '../explore/budget.ts';
import type { Bounds } from './bounds.ts';
import type { Reply } from './steps.ts';
import type { Subject } from './subject.ts';

const ERRORS: Partial<Record<Bounds['replies'][number], ModelErrorCode>> = {
  retryableError: 'overloaded',
  hardError: 'invalid_request',
  overflow: 'context_overflow',
  rejectedThinking: 'thinking_rejected',
  rejectedMedia: 'media_rejected',
  tooManyCalls: 'too_many_calls',
};

export const THINKING = 'Let me think.';
const MAX_BATCHES = 100_000;

/** The calls that the bounds allow and that no tool accepts. */
export function refusedCalls({ bounds, tools, invalid }: Subject): ScriptedCall[] {
  let unknown = 'no_such_tool';
  while (tools.has(unknown)) unknown += '_';
  return [
    ...(bounds.replies.includes('invalidArguments') ? invalid : []),
    ...(bounds.replies.includes('unknownTool') ? [{ name: unknown }] : []),
  ];
}

function batchesOf(calls: readonly ScriptedCall[], { callsPerReply }: Bounds): ScriptedCall[][] {
  if (calls.length ** callsPerReply > MAX_BATCHES || (calls.length > 0 && callsPerReply > 16))
    throw new Inconclusive(
      `there are over ${MAX_BATCHES.toLocaleString('en')} batches of up to ${callsPerReply} calls`,
    );
  const bySize: ScriptedCall[][][] = [[[]]];
  for (let size = 1; size <= callsPerReply && calls.length > 0; size++)
    bySize.push((bySize.at(-1) as ScriptedCall[][]).flatMap((batch) => calls.map((call) => [...batch, call])));
  return bySize.slice(1).flat();
}

export interface ReplyParts {
  /** The calls of whole replies, and those of replies that the token limit cuts. */
  calls: readonly ScriptedCall[];
  cutCalls: readonly ScriptedCall[];
  /** Something reads a reply's blocks, so it matters which there are, and in what order. */
  hasAllBlocks: boolean;
  /** It also matters whether a reply has two texts, or one after a call. */
  hasLastText?: boolean;
}

export function repliesOf({ bounds, texts, settings }: Subject, parts: ReplyParts): Reply[] {
  type Finished = Omit<Reply, 'tokens'>;
  const when = (kind: Bounds['replies'][number], replies: Finished[]) => (bounds.replies.includes(kind) ? replies : []);
  const withText = (reply: Finished): Finished[] =>
    parts.hasAllBlocks ? [reply, ...texts.map((text) => ({ ...reply, text }))] : [reply];
  const withThinking = (reply: Finished): Finished[] =>
    parts.hasAllBlocks ? [reply, { ...reply, thinking: THINKING }] : [reply];

  const answers = texts.map((text) => ({ text }));
  const cuts = [[], ...parts.cutCalls.map((call) => [call])];
  const others: Finished[] = [
    ...batchesOf(parts.calls, bounds).map((toolCalls) => ({ toolCalls })),
    ...when(
      'cut',
      cuts.map((toolCalls) => ({ toolCalls, stopReason: 'length' })),
    ),
    ...when('paused', [{ stopReason: 'paused' }]),
    ...when('refusal', [{ stopReason: 'refusal' }]),
    ...when('unknownStop', [{ stopReason: 'unknown' }]),
  ];
  const plain = texts.at(-1) as string;
  const twoTexts = texts.flatMap((text) => [
    { text, lastText: plain },
    ...(text === plain ? [] : [{ text: plain, lastText: text }]),
  ]);
  const textAfterCall = parts.calls.flatMap((call) => texts.map((lastText) => ({ toolCalls: [call], lastText })));
  const finished = [
    ...[...when('text', answers), ...others.flatMap(withText)].flatMap(withThinking),
    ...(parts.hasLastText ? [...when('text', twoTexts), ...textAfterCall] : []),
  ];
  // An attempt fails before it has cost anything. Under a limit, it may also fail at its dearest.
  const losses = settings.policy.limits.tokens === undefined ? [0] : [...new Set([0, Math.max(...bounds.tokens)])];
  const failed = bounds.replies
    .flatMap((kind) => ERRORS[kind] ?? [])
    .flatMap((error) => losses.map((tokens) => ({ error, tokens })));
  if (finished.length + failed.length === 0)
    throw new TypeError('bounds.replies leaves the model nothing to answer, as there are no tools. Add "text".');
  return [...bounds.tokens.flatMap((tokens) => finished.map((reply) => ({ ...reply, tokens }))), ...failed];
}
