// Asks a hook during a search, and says whether its answer can stand for every real run that gets here.

import type { AgentMessage } from '../../kernel/messages/messages.ts';
import { resultsOf, type RunData } from '../../kernel/records/run-data.ts';
import { askHook, type HookCall } from '../hooks/hooks.ts';
import { covers, readsGrowing, samplesIn, watch, type Reads } from '../hooks/reads.ts';
import { causeOf, CAUSES, sampleOf } from '../hooks/samples.ts';
import type { Subject } from '../subject/subject.ts';

export interface Setting {
  subject: Subject;
  /** A proof lets a hook answer either way wherever a real run could differ. A hunt takes the answer that it gets. */
  isProof: boolean;
}

export interface Consulted {
  call: HookCall;
  answer: Promise<unknown>;
  /** It read more of the past than the graph keeps. */
  needsPast: boolean;
  /** Why no knowledge of the past would make its answer sure. */
  doubt: string | undefined;
}

const QUIET = new AbortController().signal;

/** A message of the user's, as a search gives it to the kernel. */
export function asSearched({ isProof }: Setting, message: AgentMessage): AgentMessage {
  if (!isProof || message.role !== 'user') return message;
  const text = sampleOf(CAUSES.userWords);
  return { ...message, content: message.content.map((block) => (block.type === 'text' ? { ...block, text } : block)) };
}

/** Gives the hook a past that could be true, for as long as it does not look. */
function withPlausiblePast(setting: Setting, call: HookCall, data: RunData): HookCall {
  const { history, prompt } = setting.subject;
  const fields: Record<string, unknown> = {};
  for (const key of Object.keys(call.fields))
    if (key === 'signal') fields.signal = QUIET;
    else if (key === 'turn') fields.turn = 1;
    else if (key !== 'messages') fields[key] = call.fields[key];
    else {
      const results = call.hook === 'beforeToolCall' ? [] : resultsOf(data);
      fields.messages = [...history, asSearched(setting, prompt), data.reply, ...results];
    }
  return { ...call, fields };
}

/** The hook may change the result in place, so it is the real one that it gets afterwards. */
export async function sampleReadInResult(call: HookCall): Promise<string | undefined> {
  const { result } = call.fields;
  if (causeOf(JSON.stringify(result)) === undefined) return undefined;
  const reads: Reads = new Set();
  await askHook({ ...call, fields: { ...call.fields, result: watch(result, 'result', reads) } });
  return samplesIn(reads)[0];
}

export async function consult(setting: Setting, given: HookCall, data: RunData, kept: ReadonlySet<string>) {
  const { isProof } = setting;
  const { trust } = setting.subject;
  const call = withPlausiblePast(setting, given, data);
  const sampleInResult = isProof && call.hook === 'afterToolCall' ? await sampleReadInResult(call) : undefined;
  const asked = await trust.askInSearch(call, isProof);
  const samples = samplesIn(asked.reads);
  const ofPast = new Set([...asked.reads].filter((path) => causeOf(path) === undefined));
  const needsPast = !covers(kept, ofPast) || readsGrowing(ofPast);
  // With another past it might not have got to the sample, so that is left for the search to find out.
  const sample = needsPast ? undefined : (sampleInResult ?? samples[0]);
  const doubt = isProof
    ? (trust.sharingOf(call) ??
      trust.impurityOf(call) ??
      trust.unsurenessOf(call) ??
      (sample && `${call.hook} reads ${sample}`) ??
      trust.onesidednessOf(call))
    : undefined;
  if (isProof && !needsPast && !doubt && ofPast.size > 0) trust.tallyPast(call, asked);
  return { call, answer: asked.answer, needsPast, doubt } satisfies Consulted;
}
