// What a chat has answered: decisions on approvals, and the results of tools that the browser runs.

import type { UIMessage } from 'ai';
import type { AgentHandle } from '../kernel/handle/handle.ts';
import { isObject } from '../kernel/json.ts';
import type { DecisionOutcome } from '../kernel/work/intervene.ts';

/** It may come from a browser, so no field is sure to have its usual type. */
export interface ToolPart {
  toolCallId: string;
  state?: unknown;
  output?: unknown;
  errorText?: unknown;
  preliminary?: unknown;
  /** False, and not merely absent, while the server waits for the browser to give the result. */
  providerExecuted?: unknown;
  /** The id of the approval whose decision the server has recorded. */
  callProviderMetadata?: { loopchart?: { decided?: unknown } };
  approval?: { id?: unknown; approved?: unknown; reason?: unknown; descriptor?: { canDecide?: unknown } };
}

export interface ChatDecision {
  approvalId: string;
  toolCallId: string;
  approved: boolean;
  reason: string | undefined;
}

/** The tool parts of a reply's last step. A run can wait for no others. */
export function lastStepOf(reply: { parts?: unknown } | undefined): ToolPart[] {
  const parts = Array.isArray(reply?.parts) ? reply.parts.filter(isObject) : [];
  const step = parts.slice(parts.findLastIndex(({ type }) => type === 'step-start') + 1);
  return step.filter((part): part is typeof part & ToolPart => typeof part.toolCallId === 'string');
}

/** The id of the queued message at which this reply's stream ended, if it did. */
export function nextInputOf(reply: { metadata?: unknown } | undefined): string | undefined {
  const next = isObject(reply?.metadata) ? reply.metadata.nextInput : undefined;
  return typeof next === 'string' ? next : undefined;
}

/** Those that the server has yet to record. */
export function decisionsIn(parts: readonly ToolPart[]): ChatDecision[] {
  return parts.flatMap(({ toolCallId, state, approval, callProviderMetadata }) => {
    if (state !== 'approval-responded' || typeof approval?.id !== 'string') return [];
    if (callProviderMetadata?.loopchart?.decided === approval.id) return [];
    const reason = typeof approval.reason === 'string' ? approval.reason : undefined;
    return { approvalId: approval.id, toolCallId, approved: approval.approved === true, reason };
  });
}

export const hasResult = ({ state, preliminary }: ToolPart): boolean =>
  state === 'output-error' || (state === 'output-available' && !preliminary);

export const hasUnsentAnswers = (parts: readonly ToolPart[]): boolean =>
  decisionsIn(parts).length > 0 || parts.some((part) => hasResult(part) && part.providerExecuted === false);

function awaitsAnswer({ state, approval, providerExecuted }: ToolPart): boolean {
  if (state === 'approval-requested') return approval?.descriptor?.canDecide !== false;
  return state === 'input-available' && providerExecuted === false;
}

/** It need not be the last message: the user may have typed while it waited. */
const lastReplyIn = (messages: readonly UIMessage[]): UIMessage | undefined =>
  messages.findLast((message) => message?.role === 'assistant');

/**
 * For `sendAutomaticallyWhen`: the user has answered all that the run asks of them, or a queued message has had its
 * turn and its reply has to be fetched. The AI SDK's own tests also wait for the other calls of the step, which here
 * do not start until every approval is answered.
 */
export function approvalsAnswered({ messages }: { messages: readonly UIMessage[] }): boolean {
  const reply = lastReplyIn(messages);
  if (!reply) return false;
  const next = nextInputOf(reply);
  if (messages.slice(messages.lastIndexOf(reply) + 1).some(({ id }) => id === next)) return true;
  const parts = lastStepOf(reply);
  return hasUnsentAnswers(parts) && !parts.some(awaitsAnswer);
}

/** Gives the agent the decisions in a chat's last reply. Only ids and decisions are read, never arguments. */
export function answerApprovals<Context>(
  agent: AgentHandle<Context>,
  messages: readonly UIMessage[],
  options: { by?: string } = {},
): Promise<DecisionOutcome[]> {
  return giveDecisions(agent, decisionsIn(lastStepOf(lastReplyIn(messages))), options);
}

export function giveDecisions<Context>(
  agent: AgentHandle<Context>,
  decisions: readonly ChatDecision[],
  { by }: { by?: string | undefined },
): Promise<DecisionOutcome[]> {
  return Promise.all(
    decisions.map(({ approvalId, approved, reason }) =>
      approved ? agent.approve(approvalId, { by }) : agent.deny(approvalId, reason, { by }),
    ),
  );
}
