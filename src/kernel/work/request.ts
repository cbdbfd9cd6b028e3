// One attempt at the model's reply.

import { idsAfter } from '../messages/call-ids.ts';
import { withoutRefusedMedia } from '../messages/media.ts';
import { digestOfRequest } from '../digest.ts';
import { checkToolChoice } from '../options/settings.ts';
import { describe, Fatal } from '../errors.ts';
import { replyFacts } from '../records/facts.ts';
import { nameOfModel } from '../records/run-data.ts';
import { type AssistantMessage, type Message } from '../messages/messages.ts';
import { ModelError, type Model, type ModelRequest, type ReplyEnd, type ToolChoice } from '../model/model.ts';
import { Reply } from '../model/reply.ts';
import { showRequest } from '../run/probe.ts';
import type { Run } from '../run/run.ts';
import { inScope } from '../run/scopes.ts';
import { alarm } from '../run/timers.ts';
import type { Answer, Handler } from './handler.ts';
import { outputInstruction } from './output.ts';
import { planCompaction } from './compact.ts';
import { eventsOfWhole, review, shownError } from './review.ts';
import { modelFor, shapeMessages, transformedView } from './shape.ts';
import { openTurn } from './turn.ts';
import { configForRequest } from './workflow.ts';

export const request: Handler<'request'> = async (run, work) => {
  const { data, env } = run;
  if (run.cancelled) return undefined;
  if (openTurn(run).length > 0) await run.write(...openTurn(run));
  await run.listeners.none();
  if (run.halted) return undefined;
  run.config = configForRequest(run);
  run.live = [];
  if (work.fallback && hasModelChanged(run)) return { type: 'model.changed' };
  run.mainModel = run.config.model;
  try {
    checkToolChoice(toolChoiceOf(run), run.config.definitions);
  } catch (error) {
    throw new Fatal('invalid_request', 'The request was not sent', error);
  }
  const model = modelFor(run, work.fallback);
  const view = await transformedView(run, model);
  const isFull = work.mayCompact && (await planCompaction(run, model, { reason: 'threshold', overflows: 0 }, view));
  if (run.cancelled) return undefined;
  if (isFull) return { type: 'context.full' };
  const shaped = await shapeMessages(run, model, view, work);
  if (run.cancelled) return undefined;
  const { messages, leftOut } = withoutRefusedMedia(shaped, data.messages, model, work.mediaCut);
  const contents = contentsOf(run, messages);

  const reply = (run.reply = new Reply(model, run.emit, idsAfter(data.messages, env.settings)));
  const { afterReply } = env.settings.options;
  if (afterReply) reply.hold();
  await run.write({
    type: 'reply_start',
    provider: model.provider,
    model: model.id,
    ...(work.fallback && { fallback: true }),
    // Only a log is ever replayed.
    ...(env.commit && { sent: digestOfRequest(contents) }),
  });
  await run.listeners.none();
  if (run.halted) return undefined;
  let message: AssistantMessage;
  try {
    message = await stream(run, model, contents, reply);
  } catch (error) {
    return run.cancelled ? undefined : failAttempt(run, reply, error);
  }

  if (afterReply) {
    message = await review(run, message);
    if (run.cancelled) return undefined;
    for (const event of eventsOfWhole(message)) run.emit(event);
  }
  if (leftOut.length > 0) message.mediaLeftOut = leftOut;
  if (work.dropThinking) message.thinkingReset = true;
  await run.write({ type: 'message', message });
  run.reply = undefined;
  return { type: 'replied', reply: replyFacts(data, env.settings, run.config) };
};

const toolChoiceOf = ({ data }: Run): ToolChoice | undefined => (data.turns === 0 ? data.toolChoice : undefined);

type Contents = Omit<ModelRequest, 'signal'>;

function contentsOf(run: Run, messages: Message[]): Contents {
  const { config, data } = run;
  const systemPrompt = [config.systemPrompt, outputInstruction(data.outputSchema)].filter(Boolean).join('\n\n');
  return {
    systemPrompt,
    messages,
    tools: config.definitions,
    thinkingLevel: config.thinkingLevel,
    toolChoice: toolChoiceOf(run),
  };
}

/** A run that was resumed knows the model that failed only by its name. */
function hasModelChanged({ config: { model }, mainModel, data }: Run): boolean {
  if (mainModel) return mainModel !== model;
  return data.mainModel !== undefined && data.mainModel !== nameOfModel(model.provider, model.id);
}

/** Ends on an abort or a stall, whether or not the model listens to its signal. */
async function stream(run: Run, model: Model, contents: Contents, reply: Reply): Promise<AssistantMessage> {
  if (run.cancelled) throw run.signal.reason;
  const { streamIdleMs } = run.env.settings;
  const controller = new AbortController();
  const request = { ...contents, signal: controller.signal };
  const hold = showRequest(run.env.probes, model, request);
  if (hold) await hold;
  if (run.cancelled) throw run.signal.reason;
  let reject: (error: unknown) => void;
  const giveUp = (error: unknown): void => {
    reply.mute();
    reject(error);
    controller.abort();
  };
  const onCancel = (): void => giveUp(run.signal.reason);
  reply.alive();
  const stopAlarm = alarm(
    () => reply.lastWrite + streamIdleMs,
    () => giveUp(new ModelError('timeout', `The model sent nothing for ${streamIdleMs} ms.`)),
  );
  run.onCancel.add(onCancel);
  try {
    const end = await new Promise<ReplyEnd>((resolve, fail) => {
      reject = fail;
      Promise.resolve(inScope(run.data.runId, undefined, () => model.stream(request, reply))).then(resolve, giveUp);
    });
    return reply.finish(end);
  } finally {
    reply.mute();
    stopAlarm();
    run.onCancel.delete(onCancel);
  }
}

export async function failAttempt(run: Run, reply: Reply, error: unknown): Promise<Answer> {
  const { code, retryable, retryAfterMs, mediaFault } =
    error instanceof ModelError ? error : new ModelError('model_error', '');
  const wait = retryAfterMs === undefined ? '' : ` The provider asks for a wait of ${retryAfterMs / 1000} s.`;
  const wayOut =
    code === 'context_overflow' ? ' Shrink the history with compaction() or onOverflow, or reset() it.' : '';
  run.cause = shownError(run, reply, code, error);
  const failure = { code, message: describe(run.cause) + wait + wayOut, ...(wait && { retryAfterMs }) };
  await run.write({ type: 'failure', error: failure, remains: reply.remains('error') });
  run.reply = undefined;
  return {
    type: 'attempt.failed',
    code,
    retryable,
    retryAfterMs,
    mediaFault,
    jitter: Math.random(),
    tokens: run.data.usage.total,
  };
}

export const retry: Handler<'retry'> = async (run, record) => {
  if (run.cancelled) return undefined;
  run.cause = undefined;
  await run.write(record);
  return { type: 'retry.noted' };
};
