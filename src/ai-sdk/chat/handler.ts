// The server's side of `useChat`: one function from a Request to a Response.

import { logError, shield } from '../../kernel/errors.ts';
import type { AgentHandle } from '../../kernel/handle/handle.ts';
import { partsOf } from '../../kernel/handle/parts.ts';
import { isObject } from '../../kernel/json.ts';
import { checkAiVersion } from '../ai-version.ts';
import { idInChat, latestInputId } from '../ui-ids.ts';
import { toUIMessages } from '../ui-messages.ts';
import { answer } from './answer.ts';
import { hasCode, Refusal, refusalFor } from './errors.ts';
import { checkOptions, type ChatAccess, type ChatHandlerOptions, type ChatUser } from './options.ts';
import type { ReplyStream } from './reply-stream.ts';
import { readRequest, type Wish } from './request.ts';
import { empty, eventStream, json, markApprovals } from './responses.ts';
import { say } from './say.ts';
import { Visit } from './visit.ts';

const DEFAULT_MAX_REQUEST_BYTES = 10_000_000;
/** How long a stop waits for the run to end. On Temporal there may be no worker to end it. */
const STOP_WAIT_MS = 10_000;

/**
 * Serves `POST <api>`, `GET <api>/<id>/messages`, and `GET` and `DELETE <api>/<id>/stream`, wherever it is mounted.
 * The function that it gives never rejects.
 */
export function chatHandler<User extends ChatUser>(
  given: ChatHandlerOptions<User>,
): (request: Request) => Promise<Response> {
  const options: ChatHandlerOptions = given;
  checkOptions(options);
  const { onError = logError, maxRequestBytes = DEFAULT_MAX_REQUEST_BYTES } = options;
  const report = (error: unknown): void => void shield(() => onError(error), logError);

  async function serve(request: Request): Promise<Response> {
    const { conversationId, wish, isFirst, body } = await readRequest(request, maxRequestBytes);
    const access = { request, id: conversationId, body };
    const user = await admit(options, access);
    if (user instanceof Response) return user;
    await checkAiVersion();
    const agent = await openIfThere(options, { ...access, user, create: isFirst });
    // A new chat resumes too, when its page loads.
    if (!agent && wish.type === 'resume') return empty(204);
    if (!agent) throw new Refusal('deleted');

    const visit = new Visit(agent, { ...access, user }, options, report);
    try {
      const outcome = await carryOut(visit, wish);
      if (outcome instanceof Response) return outcome;
      void visit.follow(outcome);
      return eventStream(visit, outcome);
    } catch (error) {
      visit.cancel();
      throw error;
    } finally {
      const left = visit.leave();
      void shield(() => options.waitUntil?.(left), report);
    }
  }

  return (request) =>
    serve(request).catch((error: unknown) => {
      if (error instanceof Response) return error;
      const { code, message, status, headers } = refusalFor(error);
      if (status >= 500) report(error);
      return json({ code, message }, status, headers);
    });
}

async function admit(options: ChatHandlerOptions, access: ChatAccess): Promise<ChatUser | Response> {
  const user: unknown = await options.canOpen(access);
  if (!user) throw new Refusal('forbidden');
  if (user === true || typeof user === 'string' || user instanceof Response) return user;
  if (isObject(user) && (typeof user.id === 'number' || (typeof user.id === 'string' && user.id)))
    return user as ChatUser;
  // Such as the empty rows of a query, or { allowed: false }.
  throw new TypeError('canOpen must give a name, an object with an "id", true, a Response, or nothing to refuse.');
}

async function openIfThere(options: ChatHandlerOptions, access: Parameters<ChatHandlerOptions['open']>[0]) {
  try {
    return (await options.open(access)) as AgentHandle | null | undefined;
  } catch (error) {
    if (hasCode(error, 'deleted')) return undefined;
    throw error;
  }
}

function carryOut(visit: Visit, wish: Wish): Promise<Response | ReplyStream<unknown>> {
  switch (wish.type) {
    case 'say':
      return say(visit, wish);
    case 'answer':
      return answer(visit, wish.parts);
    case 'history':
      return history(visit);
    case 'resume':
      return resume(visit, wish.replayFinished);
    case 'stop':
      return stop(visit);
  }
}

/** Input that a run is about to take: its process has yet to start the run, or has died before it could. */
function wakingInput(agent: AgentHandle) {
  const waking = partsOf(agent)?.log.data.waking;
  return agent.state.status === 'idle' ? agent.state.queued.find(({ id }) => waking?.has(id)) : undefined;
}

async function history(visit: Visit): Promise<Response> {
  const { agent, options } = visit;
  const isRunning = agent.state.status !== 'idle' || wakingInput(agent) !== undefined;
  const messages = toUIMessages(agent, options);
  await markApprovals(visit, messages);
  return json({ messages, isRunning });
}

async function resume(visit: Visit, replayFinished: boolean): Promise<Response | ReplyStream<unknown>> {
  const { agent } = visit;
  const waking = wakingInput(agent);
  if (waking) {
    await visit.act().steer(waking.message, { id: waking.id }).accepted;
    return visit.openStream({ type: 'reply', to: idInChat(waking.id) });
  }
  const { status, messages } = agent.state;
  const hasReply = messages.length > 0 && messages.at(-1)?.role !== 'user';
  if (status === 'idle' && !(replayFinished && hasReply)) return empty(204);
  return visit.openStream({ type: 'reply', to: latestInputId(messages), isRepeat: true });
}

/** It answers when the run has ended, so that an edit which follows is not refused as busy. */
async function stop(visit: Visit): Promise<Response> {
  const agent = visit.act();
  let timer: ReturnType<typeof setTimeout> | undefined;
  try {
    await agent.abort();
    const tooLong = new Promise<number>((resolve) => (timer = setTimeout(resolve, STOP_WAIT_MS, 202)));
    return empty(await Promise.race([agent.waitForIdle().then(() => 204), tooLong]));
  } finally {
    clearTimeout(timer);
  }
}
