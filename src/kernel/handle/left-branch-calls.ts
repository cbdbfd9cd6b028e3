// Going back changes the talk and not the world. A call that ran on a branch that was left has still had its effect, so
// an identical one needs approval.

import { callsOf, type AgentMessage, type ToolCall } from '../messages/messages.ts';
import { addRepeatGuard, guardOn, removeRepeatGuard, signaturesOf, type Carried } from '../records/carried.ts';
import type { CallData } from '../records/run-data.ts';

/** The signatures of each call in `messages` that started, with those of nested agents. */
function startedCallsIn(messages: readonly AgentMessage[]): string[][] {
  const calls = new Map<string, ToolCall>();
  const started: string[][] = [];
  for (const message of messages) {
    if (message.role === 'assistant') for (const call of callsOf(message)) calls.set(call.id, call);
    // A result that does not say whether its call started is taken on the safe side.
    if (message.role !== 'toolResult' || message.started === false) continue;
    const call = calls.get(message.toolCallId);
    if (call) started.push(signaturesOf(call, message.executedArgs));
    if (message.nestedCalls) started.push(message.nestedCalls);
  }
  return started;
}

const startedCallsOf = (batch: readonly CallData[]): string[][] =>
  batch
    .filter(({ starts }) => starts > 0)
    .map(({ toolCall, executedArgs, nestedCalls = [] }) => [...signaturesOf(toolCall, executedArgs), ...nestedCalls]);

export class LeftBranchCalls {
  /** By signature: how many calls ran that are not in the history. */
  readonly #counts = new Map<string, number>();

  /** The calls that a fork inherits guards on ran outside its tree, so nothing brings them back into its history. */
  constructor({ repeatGuards = {} }: Pick<Carried, 'repeatGuards'> = {}) {
    for (const [signature, guard] of Object.entries(repeatGuards))
      if (guard && guard.idempotencyKey === undefined) this.#counts.set(signature, 1);
  }

  /** Guards the calls of messages that leave the history, and those of a `batch` that a fork leaves while it runs. */
  leave(carried: Carried, messages: readonly AgentMessage[], batch: readonly CallData[] = []): void {
    for (const signatures of [...startedCallsIn(messages), ...startedCallsOf(batch)])
      for (const signature of signatures) {
        this.#counts.set(signature, (this.#counts.get(signature) ?? 0) + 1);
        // The guard on an unknown outcome says more: it has the key that a repeat must keep.
        if (!guardOn(carried, signature)) addRepeatGuard(carried, { signatures: [signature] });
      }
  }

  /** Lifts the guards of calls that are back in the history, where the model sees them. */
  enter(carried: Carried, messages: readonly AgentMessage[]): void {
    for (const signature of startedCallsIn(messages).flat()) {
      const count = (this.#counts.get(signature) ?? 0) - 1;
      this.#counts.set(signature, count);
      if (count === 0) removeRepeatGuard(carried, { signatures: [signature] });
    }
  }
}
