// What a conversation carries from one run to the next, besides its messages. It is plain JSON.

import { digestOf } from '../digest.ts';
import { canonical, isObject, type Json } from '../json.ts';
import type { ToolCall } from '../messages/messages.ts';
import type { WorkflowPlace } from '../workflow/steps.ts';

export type Notes = Readonly<Record<string, Json>>;

/** The note `compaction`. The numbers are positions in the full history. */
export type Summary = {
  text: string;
  /** It stands for the messages before this one. */
  upTo: number;
  /** The length of the history when it was written. */
  at: number;
  /** The user's latest message, if it is among the summarised ones and is sent word for word too. */
  pinned: number | null;
  /** Which overflow of a request led to it, or 0. */
  attempt: number;
  /** Tells the history that it was written for from another. */
  mark: string;
};

export const summaryIn = ({ compaction }: Notes): Summary | undefined =>
  isObject(compaction) && typeof compaction.upTo === 'number' ? (compaction as Summary) : undefined;

/** Makes a later, identical call wait for approval. */
export interface RepeatGuard {
  /** The call as the model wrote it, and as it ran if that differs. */
  signatures: readonly string[];
  /** That of a call whose outcome is unknown, which a repeat keeps. Without one, a repeat is a new call. */
  idempotencyKey?: string;
  /** The workflow has started again since, and knows nothing of that call. */
  beforeReset?: true;
}

export interface Carried {
  /** The hooks' notes. */
  notes: Notes;
  /** By each of their signatures. Changed in place, and absent until there has been one. False lifts one of those below. */
  repeatGuards?: Record<string, RepeatGuard | false>;
  /** These pile up for as long as the conversation lives. So runs share them, and only a reset changes them. */
  guardsBeforeReset?: Record<string, RepeatGuard>;
  /** Absent without a workflow, and until its first step. */
  workflow?: WorkflowPlace;
}

export const nothingCarried = (): Carried => ({ notes: {} });

/** A copy that a run can change without changing the original. */
export function carriedForRun(carried: Carried): Carried {
  return carried.repeatGuards ? { ...carried, repeatGuards: { ...carried.repeatGuards } } : { ...carried };
}

/** A copy that can also be reset. */
export function copyCarried(carried: Carried): Carried {
  const copied = carriedForRun(carried);
  copied.guardsBeforeReset &&= { ...copied.guardsBeforeReset };
  return copied;
}

/** A reset empties the conversation, but undoes nothing that its calls may have done. It uses its argument up. */
export function carriedPastReset({ repeatGuards = {}, guardsBeforeReset, workflow }: Carried): Carried {
  for (const [signature, guard] of Object.entries(repeatGuards)) {
    guardsBeforeReset ??= {};
    // One without a key is about a branch that was left, and after a reset there are none.
    if (guard && guard.idempotencyKey !== undefined) guardsBeforeReset[signature] = { ...guard, beforeReset: true };
    else delete guardsBeforeReset[signature];
  }
  return { notes: {}, guardsBeforeReset, workflow: workflow && { revision: workflow.revision + 1 } };
}

export const guardOn = ({ repeatGuards, guardsBeforeReset }: Carried, signature: string): RepeatGuard | undefined =>
  (repeatGuards?.[signature] ?? guardsBeforeReset?.[signature]) || undefined;

/** A repeat under this guard is the same call again, which the workflow and any monitor have counted. */
export const isCounted = (guard: RepeatGuard | undefined): boolean =>
  guard?.idempotencyKey !== undefined && !guard.beforeReset;

/** Equal for calls of one tool with equal arguments. */
export const signatureOf = (name: string, args: Json): string => canonical([name, args]);

/** Two calls are identical if the model wrote them alike, or if they come to the same once validated. */
export function signaturesOf({ name, arguments: written }: ToolCall, executed: Json | undefined): string[] {
  const signatures = [signatureOf(name, written)];
  if (executed !== undefined) signatures.push(signatureOf(name, executed));
  return signatures;
}

/** Stands for the signature of a nested agent's call, whose arguments its parent does not keep. A digest stays as it is. */
export const digestOfSignature = (signature: string): string =>
  signature.startsWith('[') ? digestOf(signature) : signature;

export function addRepeatGuard(carried: Carried, guard: RepeatGuard): void {
  carried.repeatGuards ??= {};
  for (const signature of guard.signatures) carried.repeatGuards[signature] = guard;
}

/** Leaves a guard that a later call has put in its place. */
export function removeRepeatGuard(carried: Carried, { signatures, idempotencyKey }: RepeatGuard): void {
  for (const signature of signatures) {
    if (guardOn(carried, signature)?.idempotencyKey !== idempotencyKey) continue;
    if (carried.guardsBeforeReset?.[signature]) (carried.repeatGuards ??= {})[signature] = false;
    else delete carried.repeatGuards?.[signature];
  }
}
