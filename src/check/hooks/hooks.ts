// Putting a question to one of the user's hooks, and noting what it looks at to answer.

import { describe } from '../../kernel/errors.ts';
import { isObject, stringify } from '../../kernel/json.ts';
import { watched, type Reads } from './reads.ts';
import { CAUSES, sampleOf } from './samples.ts';
import type { MessageKinds } from './sifting.ts';

/** The user's functions whose answers steer a run. */
export type HookName = 'afterReply' | 'beforeToolCall' | 'needsApproval' | 'afterToolCall' | 'shouldStopAfterTurn';

export interface HookCall {
  hook: HookName;
  /** The tool of the call that it is about. */
  tool?: string;
  fields: Record<string, unknown>;
  invoke: (fields: never) => unknown;
  /** Given by a search that keeps of `messages` only what the hooks sift out. */
  kinds?: MessageKinds | undefined;
  /** It reads only fields of `toolCall`, and so cannot tell which block of a reply is that very object. */
  ignoresIdentity?: boolean;
}

/** `yes` stops the run, blocks the call, changes the reply, or asks for an approval. */
export type HookVerdict = 'no' | 'yes' | 'throws';

export interface HookAnswer {
  /** What the hook gave, or threw. */
  answer: Promise<unknown>;
  verdict: HookVerdict;
  /** Equal for answers that are the same. */
  text: string;
  reads: Reads;
  changedArguments: boolean;
  /** It looked at a call's arguments as the model wrote them, before the schema converted them. */
  readRawArguments: boolean;
}

/** A hook needed more than the graph keeps, so the graph went on as if it had given this verdict. */
export interface Question {
  call: HookCall;
  verdict: HookVerdict;
}

// The kernel takes an answer that looks like a misspelt block for one.
function blocks(answer: unknown): boolean {
  if (!isObject(answer)) return answer === true || (typeof answer === 'string' && answer !== '');
  return 'block' in answer ? Boolean(answer.block) || 'text' in answer : Object.keys(answer).length > 0;
}

/** Any value as text, also one that is no JSON. */
export function textOfValue(value: unknown): string {
  try {
    return stringify(value) ?? 'undefined';
  } catch {
    return 'no JSON';
  }
}

const RAW_ARGUMENTS = ['message.content.*.arguments', 'messages.assistant.content.*.arguments'];

export async function askHook({ hook, fields, invoke, kinds, ignoresIdentity }: HookCall): Promise<HookAnswer> {
  const reads: Reads = new Set();
  const isGuard = hook === 'beforeToolCall' || hook === 'afterReply';
  const argsBefore = textOfValue(fields.args);
  let readOwnArguments = false;
  const onArguments = (): boolean => (readOwnArguments = true);
  const answer = (async () => invoke(watched(fields, reads, { onArguments, kinds, ignoresIdentity }) as never))();
  let verdict: HookVerdict;
  let text: string;
  try {
    const value = await answer;
    verdict = (isGuard ? blocks(value) : value) ? 'yes' : 'no';
    text = textOfValue(value);
  } catch (error) {
    // To the charts, a guard that throws is one that blocks.
    verdict = isGuard ? 'yes' : 'throws';
    text = `throws ${describe(error)}`;
    // A watched context cannot be cloned, which is no fault of the hook's.
    if (error instanceof Error && error.name === 'DataCloneError') reads.add(sampleOf(CAUSES.unfrozen('context')));
  }
  const argsAfter = textOfValue(fields.args);
  const readRawArguments = readOwnArguments || RAW_ARGUMENTS.some((path) => reads.has(path));
  return {
    answer,
    verdict,
    text: `${text} ${argsAfter}`,
    reads,
    changedArguments: argsAfter !== argsBefore,
    readRawArguments,
  };
}

type Guess = { verdict: HookVerdict; give: () => unknown };

const giving = (verdict: HookVerdict, answer: unknown): Guess => ({ verdict, give: () => answer });

const THROWING: Guess = {
  verdict: 'throws',
  give() {
    throw new Error(sampleOf('the wording of an error that a hook may throw'));
  },
};

const CHANGED = { content: sampleOf(CAUSES.changedResult), details: sampleOf(CAUSES.changedResult) };

/** Every kind of answer that a hook can give. The one that lets a run go on as it would without the hook is first. */
export const GUESSES: Record<HookName, readonly Guess[]> = {
  afterReply: [
    giving('no', undefined),
    giving('yes', { block: true, reason: sampleOf(CAUSES.block) }),
    giving('yes', { text: sampleOf(CAUSES.rewrite) }),
  ],
  beforeToolCall: [giving('no', undefined), giving('yes', { block: true, reason: sampleOf(CAUSES.block) })],
  needsApproval: [giving('no', false), giving('yes', true), THROWING],
  afterToolCall: [
    giving('yes', CHANGED),
    ...[false, true].flatMap((isError) =>
      [false, true].map((terminate) => giving('yes', { ...CHANGED, isError, terminate })),
    ),
    THROWING,
  ],
  shouldStopAfterTurn: [giving('no', false), giving('yes', true), THROWING],
};
