// The last step before a request: makes any history one that providers accept. Healthy messages pass through as they are.

import { copy } from './json.ts';
import { callsOf, isUnfinished, seal, textBlock } from './messages.ts';
import type { AssistantMessage, Message, ToolCall, ToolResultMessage } from './messages.ts';
import { REFUSALS } from './tool-output.ts';
import { TOOL_NAME } from './tool.ts';

const CONTINUE: Message = seal({ role: 'user', content: [textBlock('Continue.')] });
const NO_OUTPUT = [textBlock('(no output)')];

const isIllFormed = (value: unknown): boolean =>
  typeof value === 'string'
    ? !value.isWellFormed()
    : typeof value === 'object' &&
      value !== null &&
      Object.keys(value).some((key) => !key.isWellFormed() || isIllFormed(Reflect.get(value, key)));

const legalName = (name: string): string => name.replaceAll(/[^\w-]/g, '_').slice(0, 64) || 'unnamed';

type Block = Message['content'][number];
const isBlank = (block: Block): boolean => block.type === 'text' && !/\S/.test(block.text);
const isMisnamed = (block: Block): block is ToolCall => block.type === 'toolCall' && !TOOL_NAME.test(block.name);

const cleaned = new WeakMap<Message, Message>();

/** The faults that one message has by itself. A sealed message cannot change, so each is looked at once. */
function clean<M extends Message>(message: M): M {
  let result = cleaned.get(message) ?? message;
  if (cleaned.has(message)) return result as M;
  if (isIllFormed(message)) result = copy(message, (text) => text.toWellFormed());
  const blocks: Block[] = result.content;
  if (blocks.length === 0 || blocks.some((block) => isBlank(block) || isMisnamed(block))) {
    const content = blocks
      .filter((block) => !isBlank(block))
      .map((block) => (isMisnamed(block) ? { ...block, name: legalName(block.name) } : block));
    result = { ...result, content: content.length === 0 && result.role === 'toolResult' ? NO_OUTPUT : content } as M;
  }
  cleaned.set(message, seal(result));
  return result as M;
}

const keep = (message: AssistantMessage, wanted: (block: Block) => boolean): AssistantMessage =>
  message.content.every(wanted) ? message : seal({ ...message, content: message.content.filter(wanted) });

/** `id`, or a stand-in if it is empty or in `used`. The same history always gives the same stand-in. */
export function uniqueId(id: string, used: Set<string>): string {
  for (let n = used.size; !id || used.has(id); n++) id = `call_${n}`;
  used.add(id);
  return id;
}

/** A reply and exactly one result for each of its calls, taken from the messages before the next reply. */
function paired(reply: AssistantMessage, following: readonly Message[], used: Set<string>): Message[] {
  const calls = callsOf(reply);
  if (calls.length === 0) return [reply];
  const found = following.filter((message) => message.role === 'toolResult');
  const renamed = new Map<Block, ToolCall>();
  const results = calls.map((call): ToolResultMessage => {
    const at = found.findIndex(({ toolCallId }) => toolCallId === call.id);
    const [result] = at === 0 ? [found.shift()] : at < 0 ? [] : found.splice(at, 1);
    const id = uniqueId(call.id, used);
    if (id !== call.id) renamed.set(call, { ...call, id });
    if (result && id === call.id && result.toolName === call.name) return result;
    const body = result ?? { role: 'toolResult', content: [textBlock(REFUSALS.unknown)], isError: true };
    return seal({ ...body, toolCallId: id, toolName: call.name });
  });
  if (renamed.size > 0) reply = seal({ ...reply, content: reply.content.map((block) => renamed.get(block) ?? block) });
  return [reply, ...results];
}

/** Takes sealed messages, and gives what `ModelRequest.messages` promises. */
export function repairHistory(history: readonly Message[], dropThinking = false): Message[] {
  const messages = history.map(clean);
  const thinkingFrom = dropThinking
    ? Infinity
    : messages.findLastIndex((message) => message.role === 'assistant' && message.thinkingReset);
  const repaired: Message[] = [];
  const used = new Set<string>();
  const giveTheModelItsTurn = (): void => {
    const last = repaired.at(-1);
    if (!last || (last.role === 'assistant' && last.stopReason !== 'paused')) repaired.push(CONTINUE);
  };

  for (let index = 0; index < messages.length; index++) {
    let message = messages[index] as Message;
    if (message.role === 'user' && message.content.length > 0) repaired.push(message);
    if (message.role !== 'assistant') continue;
    let end = index + 1;
    while (end < messages.length && messages[end]?.role !== 'assistant') end++;
    const following = messages.slice(index + 1, end);
    if (isUnfinished(message)) {
      // The user may be answering what they read before they aborted. With no answer, the model starts afresh.
      const wasAnswered = message.stopReason === 'aborted' && following.some(({ role }) => role === 'user');
      message = keep(message, (block) => wasAnswered && block.type === 'text');
    }
    if (index < thinkingFrom) message = keep(message, (block) => block.type !== 'thinking');
    if (message.content.length === 0) continue;
    giveTheModelItsTurn();
    repaired.push(...paired(message, following, used));
  }
  giveTheModelItsTurn();
  return repaired;
}
