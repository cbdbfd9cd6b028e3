// The guardrail on output: `afterReply` sees each reply before anything else does.

import { copy, freeze, isObject } from '../json.ts';
import type { AssistantBlock, AssistantMessage, TextBlock } from '../messages/messages.ts';
import { ModelError, type ModelErrorCode } from '../model/model.ts';
import type { Reply, ReplyEvent } from '../model/reply.ts';
import type { Run } from '../run/run.ts';

const WRONG_ANSWER = 'afterReply must return nothing, { text }, or { block: true, reason }.';

function blocked({ role, usage, provider, model }: AssistantMessage, reason: string): AssistantMessage {
  return { role, content: [], stopReason: 'refusal', refusal: reason, blocked: true, usage, provider, model };
}

/** A provider may need its ids back with the block. The rest, such as citations, describes the old text. */
function rewritten(old: TextBlock | undefined, text: string): TextBlock {
  const ids = Object.entries(old?.providerData ?? {}).filter(([, value]) => typeof value === 'string');
  return { type: 'text', text, ...(ids.length > 0 && { providerData: Object.fromEntries(ids) }) };
}

function withText(message: AssistantMessage, text: string): AssistantMessage {
  const { content } = message;
  const old = content.find((block) => block.type === 'text');
  const at = old ? content.indexOf(old) : content.findIndex(({ type }) => type === 'toolCall');
  const others: AssistantBlock[] = content.filter(({ type }) => type !== 'text');
  // Some providers give a refusal's words beside the text, and they are the model's too.
  const { refusal, ...rest } = message;
  return {
    ...rest,
    ...(refusal && text && { refusal: text }),
    rewritten: true,
    content: text ? others.toSpliced(at < 0 ? others.length : at, 0, rewritten(old, text)) : others,
  };
}

function byVerdict(message: AssistantMessage, verdict: unknown): AssistantMessage {
  // `false` is nothing, because `condition && { block: true }` gives it.
  if (verdict === undefined || verdict === null || verdict === false) return message;
  if (!isObject(verdict) || verdict instanceof Error) throw new TypeError(WRONG_ANSWER);
  const { block, reason, text, ...misspelt } = verdict;
  if (block) return blocked(message, typeof reason === 'string' && reason ? reason : 'The reply was blocked.');
  if (Object.keys(misspelt).length > 0 || (text !== undefined && typeof text !== 'string'))
    throw new TypeError(WRONG_ANSWER);
  return text === undefined ? message : withText(message, text);
}

/** The reply as `afterReply` lets it through. */
export async function review(run: Run, message: AssistantMessage): Promise<AssistantMessage> {
  const { options, report } = run.env.settings;
  try {
    const hook = () => options.afterReply?.(run.hookContext({ message: freeze(copy(message)) }));
    return byVerdict(message, await run.named('afterReply', hook));
  } catch (error) {
    if (!run.cancelled) report(error);
    // The error may quote the reply, so its words stay out of the history.
    return blocked(message, 'The reply was blocked, because afterReply failed.');
  }
}

/** Servers and SDKs put output that they cannot parse into these, also before any of it has been written. */
const MAY_QUOTE_OUTPUT = new Set<ModelErrorCode>(['bad_reply', 'model_error', 'server_error']);

/** An attempt's error as it may be shown. One that may quote a reply that is held back goes to `onError` alone. */
export function shownError(run: Run, reply: Reply, code: ModelErrorCode, error: unknown): unknown {
  if (!reply.isHeld || !(reply.hasBegun || MAY_QUOTE_OUTPUT.has(code))) return error;
  run.env.settings.report(error);
  const message = `The model failed with "${code}". Only onError has the error, since it may quote a reply that afterReply has not passed.`;
  return new ModelError(code, message);
}

/** What a reply that was held back would have reported as it streamed, with each block in one piece. */
export function eventsOfWhole({ content }: AssistantMessage): ReplyEvent[] {
  return content.flatMap((block, index): ReplyEvent[] => {
    if (block.type === 'provider') return [];
    if (block.type === 'toolCall')
      return [
        { type: 'tool_call_start', index, toolCallId: block.id, toolName: block.name },
        { type: 'message_update', delta: { type: 'toolArguments', index, text: JSON.stringify(block.arguments) } },
      ];
    const text = block.type === 'text' ? block.text : block.thinking;
    return text ? [{ type: 'message_update', delta: { type: block.type, index, text } }] : [];
  });
}
