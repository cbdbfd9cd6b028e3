// Decisions and the results of client tools. Only those count that the run waits for, and that this user may give.

import type { AgentHandle } from '../../kernel/handle/handle.ts';
import { callsOf } from '../../kernel/messages/messages.ts';
import { decisionsIn, giveDecisions, hasResult, type ChatDecision, type ToolPart } from '../approvals.ts';
import { latestInputId } from '../ui-ids.ts';
import { Refusal, refuseBadInput } from './errors.ts';
import type { ReplyStream } from './reply-stream.ts';
import type { Visit } from './visit.ts';

interface Answers {
  decisions: ChatDecision[];
  results: ToolPart[];
}

/** The chat goes on in the message that has these parts. */
export async function answer(visit: Visit, parts: readonly ToolPart[]): Promise<ReplyStream<unknown>> {
  if (parts.length === 0) throw new Refusal('nothing_to_do', 'The last reply asks for nothing. Send a message.');
  const answers = await allowedAnswers(visit, parts);
  const stream = visit.openStream({ type: 'rest', after: positionOfStep(visit.agent, parts), had: parts });
  await give(visit, answers);
  return stream;
}

/** The chat has asked on behalf of a queued message, and so starts from an empty reply, which takes the old one's place. */
export async function answerBeforeQueued(visit: Visit, parts: readonly ToolPart[]): Promise<ReplyStream<unknown>> {
  const answers = await allowedAnswers(visit, parts);
  const to = latestInputId(visit.agent.state.messages);
  await give(visit, answers);
  return visit.openStream({ type: 'reply', to, isRepeat: true });
}

function positionOfStep({ state }: AgentHandle, parts: readonly ToolPart[]): number {
  const ids = new Set(parts.map(({ toolCallId }) => toolCallId));
  const at = state.messages.findLastIndex(
    (message) => message.role === 'assistant' && callsOf(message).some(({ id }) => ids.has(id)),
  );
  if (at < 0) throw new Refusal('unknown_message');
  return at;
}

/** All are checked before any is given. An answer to what is no longer open is a retry, or late, and changes nothing. */
async function allowedAnswers(visit: Visit, parts: readonly ToolPart[]): Promise<Answers> {
  const { pendingApprovals, pendingResults } = visit.agent.state;
  const given = new Map(decisionsIn(parts).map((decision) => [decision.approvalId, decision]));
  const decisions: ChatDecision[] = [];
  for (const approval of pendingApprovals) {
    const decision = given.get(approval.approvalId);
    if (!decision) continue;
    if (!(await visit.canDecide(approval))) throw new Refusal('forbidden', 'You may not decide this approval.');
    decisions.push(decision);
  }

  const finished = new Map(parts.filter(hasResult).map((part) => [part.toolCallId, part]));
  const results: ToolPart[] = [];
  for (const { toolCallId, toolName } of pendingResults) {
    const part = finished.get(toolCallId);
    if (!part) continue;
    if (!visit.options.clientTools?.includes(toolName))
      throw new Refusal(
        'forbidden',
        `"${toolName}" is not among the server's clientTools, so a browser cannot answer it.`,
      );
    results.push(part);
  }
  return { decisions, results };
}

async function give(visit: Visit, { decisions, results }: Answers): Promise<void> {
  const { by } = visit;
  const agent = visit.act();
  async function respond({ toolCallId, state, output, errorText }: ToolPart): Promise<unknown> {
    if (state === 'output-available') return agent.respond(toolCallId, output, { by }).catch(refuseBadInput);
    const text = typeof errorText === 'string' && errorText ? errorText : 'The call failed in the browser.';
    return agent.respond(toolCallId, text, { by, isError: true });
  }
  await Promise.all([giveDecisions(agent, decisions, { by }), ...results.map(respond)]);
}
