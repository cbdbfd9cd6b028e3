// Carries decisions from a chat back to the agent.

import type { UIMessage } from 'ai';
import type { AgentHandle } from '../kernel/handle/handle.ts';
import type { DecisionOutcome } from '../kernel/work/approval.ts';

interface ToolPart {
  state?: string;
  approval?: { id: string; approved?: unknown; reason?: string };
}

const partsOf = (messages: readonly UIMessage[], state: string): ToolPart[] =>
  ((messages.at(-1)?.parts ?? []) as ToolPart[]).filter((part) => part?.state === state && part.approval);

/**
 * For `sendAutomaticallyWhen`. The AI SDK's own test also waits for the other calls of the step, which here do not
 * start until every approval is answered.
 */
export const approvalsAnswered = ({ messages }: { messages: readonly UIMessage[] }): boolean =>
  partsOf(messages, 'approval-responded').length > 0 && partsOf(messages, 'approval-requested').length === 0;

/** Gives the agent the decisions in a chat's last message. Only ids and decisions are read, never arguments. */
export function answerApprovals<Context>(
  agent: AgentHandle<Context>,
  messages: readonly UIMessage[],
): Promise<DecisionOutcome[]> {
  const decisions = partsOf(messages, 'approval-responded').flatMap(({ approval }) => approval ?? []);
  return Promise.all(
    decisions.map(({ id, approved, reason }) => (approved === true ? agent.approve(id) : agent.deny(id, reason))),
  );
}
