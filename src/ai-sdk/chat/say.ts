// Send, edit and regenerate. A chat asks for each by showing its last message as it wants it to be. What has to happen
// follows from how the conversation differs from that, so a request that comes twice finds nothing left to do.

import type { AgentHandle } from '../../kernel/handle/handle.ts';
import { sameJson } from '../../kernel/json.ts';
import { isModelMessage, toInputMessage, type AgentMessage, type UserMessage } from '../../kernel/messages/messages.ts';
import { hasUnsentAnswers } from '../approvals.ts';
import { partsOfInput } from '../ui-content.ts';
import { idInChat, idOfEdit, idOfReplyTo, isFromChat, positionOfInput } from '../ui-ids.ts';
import { answerBeforeQueued } from './answer.ts';
import { hasCode, Refusal, refuseBadInput } from './errors.ts';
import type { ReplyStream } from './reply-stream.ts';
import type { Say } from './request.ts';
import type { Visit } from './visit.ts';

type Stream = ReplyStream<unknown>;

const DEFAULT_MAX_QUEUED = 20;
/** How many ids are tried for an edit. One is used up each time that a queued edit is itself edited. */
const MAX_VERSIONS_TRIED = 100;

export async function say(visit: Visit, wish: Say): Promise<Stream> {
  const { agent } = visit;
  try {
    // Before anything is changed: an edit must not go back, and then be refused.
    toInputMessage(wish.message, agent.state.model);
  } catch (error) {
    refuseBadInput(error);
  }

  const stored = findInput(agent, wish.id);
  if (!stored || !isSame(stored, wish.message)) {
    if (wish.trigger !== 'new') return edit(visit, wish);
    const first = firstParked(agent, wish);
    if (stored || !(await send(visit, wish, wish.id))) throw new Refusal('id_taken');
    return replyTo(visit, wish, first);
  }
  const isQueued = positionOfInput(agent.state.messages, wish.id) < 0;
  if (wish.trigger === 'regenerate' && !isQueued) return regenerate(visit, wish);
  // An edit that changes no word still drops the messages after it from the chat.
  if (wish.trigger === 'again' && !isQueued && hasLaterInput(agent, wish.id)) return regenerate(visit, wish);
  return repeat(visit, wish, stored);
}

/** The version of a chat's message that is queued, or in the history. */
function findInput({ state }: AgentHandle, id: string): AgentMessage | undefined {
  const queued = state.queued.find((input) => idInChat(input.id) === id);
  return queued?.message ?? state.messages[positionOfInput(state.messages, id)];
}

const isSame = (stored: AgentMessage, message: UserMessage): boolean =>
  stored.role === 'user' && sameJson(partsOfInput(stored), partsOfInput(message));

const hasLaterInput = ({ state: { messages } }: AgentHandle, id: string): boolean =>
  messages.slice(positionOfInput(messages, id) + 1).some(isFromChat);

/** Messages that were waiting when a run was stopped, or failed, wake nothing. They go first in the next run. */
function firstParked({ state }: AgentHandle, { unanswered }: Say): string | undefined {
  if (state.status !== 'idle') return undefined;
  return state.queued.map(({ id }) => idInChat(id)).find((id) => unanswered.includes(id));
}

/** The chat shows it below its last message, also if it begins with the reply to an earlier one. */
const replyTo = (visit: Visit, wish: Say, first = wish.id): Stream =>
  visit.openStream({ type: 'reply', to: first, alsoTo: wish.unanswered });

/**
 * Steering starts a run on an idle conversation, and waits its turn in one that is busy. False if the id is that of a
 * message which is neither queued nor in the history any more.
 */
async function send(visit: Visit, wish: Say, storedId: string): Promise<boolean> {
  const { agent, options } = visit;
  const { queued, status } = agent.state;
  if (status !== 'idle' && queued.length >= (options.maxQueued ?? DEFAULT_MAX_QUEUED)) throw new Refusal('queue_full');
  await visit.act().steer(wish.message, { id: storedId }).accepted;
  const stored = findInput(agent, wish.id);
  // Another request has just used the id for other words.
  if (stored && !isSame(stored, wish.message)) throw new Refusal('id_taken');
  return stored !== undefined;
}

/** The conversation has the message already: this is a retry, or the chat has come for the reply. */
async function repeat(visit: Visit, wish: Say, stored: AgentMessage): Promise<Stream> {
  const { agent } = visit;
  const isQueued = (): boolean => agent.state.queued.some(({ id }) => id === stored.id);
  if (isQueued() && wish.trigger === 'again' && hasUnsentAnswers(wish.parts))
    return answerBeforeQueued(visit, wish.parts);

  // It adds nothing. But the process that took the message may have died, and then this one has to see it through.
  await visit.act().steer(stored, { id: stored.id as string }).accepted;
  const parked = wish.trigger === 'regenerate' && isQueued() ? firstParked(agent, wish) : undefined;
  if (parked) await startRun(visit, () => agent.continue());
  const { next } = wish;
  // Without its reply the chat would ask again, and again.
  if (next !== undefined && positionOfInput(agent.state.messages, next) < 0) throw new Refusal('unknown_message');
  return replyTo(visit, wish, next ?? parked);
}

async function edit(visit: Visit, wish: Say): Promise<Stream> {
  const { agent } = visit;
  if (agent.state.messages.some(({ id, role }) => id === wish.id && role !== 'user')) throw new Refusal('id_taken');
  const queued = agent.state.queued.find(({ id }) => idInChat(id) === wish.id);
  try {
    const wasQueued = queued !== undefined && (await agent.unqueue(queued.id));
    // All versions of a message follow the same one, so the first serves to go back, on whatever branch it is.
    if (!wasQueued) await agent.rewind(findInput(agent, wish.id)?.id ?? wish.id);
  } catch (error) {
    const stored = findInput(agent, wish.id);
    // The same request has got there first.
    if (hasCode(error, 'busy') && stored && isSame(stored, wish.message)) return repeat(visit, wish, stored);
    // It may never have arrived, and the user has mended it or pressed "retry".
    const mayBeLost = hasCode(error, 'unknown_message') || (hasCode(error, 'busy') && !stored);
    if (!mayBeLost || !followsHistory(agent, wish)) throw error;
    if (await send(visit, wish, wish.id)) return replyTo(visit, wish);
    if (hasCode(error, 'busy')) throw error;
  }
  await dropQueued(agent, wish);
  // Each edit adds a branch, so two processes that have the same request give it the same id.
  const first = agent.branches().length;
  for (let version = first; version < first + MAX_VERSIONS_TRIED; version++)
    if (await send(visit, wish, idOfEdit(wish.id, version))) return replyTo(visit, wish);
  throw new Refusal('id_taken');
}

/** Nothing that the conversation has comes between the chat's last reply and its last message. */
function followsHistory({ state: { messages } }: AgentHandle, { lastReplyId, unanswered }: Say): boolean {
  const latest = messages.findLast(isFromChat)?.id;
  if (latest === undefined) return true;
  return idOfReplyTo(latest) === lastReplyId || unanswered.includes(idInChat(latest));
}

async function regenerate(visit: Visit, wish: Say): Promise<Stream> {
  const { agent } = visit;
  const { messages, runStart, status } = agent.state;
  const at = positionOfInput(messages, wish.id);
  const nextAt = messages.findIndex((message, position) => position > at && isModelMessage(message));
  if (runStart !== undefined) {
    const isRegenerating = runStart > at && (nextAt < 0 || nextAt >= runStart);
    // After a crash this is the page's "retry". Nobody else would finish the reply, so the stream takes the run over.
    const canJoin = isRegenerating || status === 'interrupted';
    if (canJoin && !hasLaterInput(agent, wish.id)) return replyTo(visit, wish);
    throw new Refusal('busy');
  }
  if (nextAt >= 0) await agent.rewind(messages[nextAt]?.id as string);
  await dropQueued(agent, wish);
  await startRun(visit, () => agent.regenerate());
  return replyTo(visit, wish);
}

/** The chat has dropped all that came after its last message, and what was still queued must not come back. */
async function dropQueued(agent: AgentHandle, { unanswered }: Say): Promise<void> {
  const dropped = agent.state.queued.filter(
    ({ id, message }) => isFromChat(message) && !unanswered.includes(idInChat(id)),
  );
  await Promise.all(dropped.map(({ id }) => agent.unqueue(id)));
}

/** Resolves once the run has started, and rejects if it is refused. How it ends is for the stream to say. */
function startRun(visit: Visit, start: () => Promise<unknown>): Promise<void> {
  return new Promise((resolve, reject) => {
    let hasStarted = false;
    const unsubscribe = visit.act().subscribe(({ type }) => {
      if (type !== 'agent_start') return;
      hasStarted = true;
      resolve();
    });
    function refuse(error: unknown): void {
      if (!hasStarted) reject(error);
      else if (!hasCode(error, 'busy')) visit.report(error);
    }
    void start()
      .then(() => resolve(), refuse)
      .finally(unsubscribe);
  });
}
