// The last step before a request: makes any history one that providers accept. Healthy messages pass through as they are.

import { uniqueId } from './call-ids.ts';
import { copy } from '../json.ts';
import { callsOf, isModelMessage, isUnfinished, seal, textBlock } from './messages.ts';
import type { AgentMessage, AssistantMessage, Message, ToolCall, ToolResultMessage } from './messages.ts';
import { containsAt, PerHistory } from './per-history.ts';
import { REFUSALS } from '../tools/tool-output.ts';
import { TOOL_NAME } from '../tools/tool.ts';

const CONTINUE: Message = seal({ role: 'user', content: [textBlock('Continue.')] });
const NO_OUTPUT = [textBlock('(no output)')];

function isIllFormed(value: object): boolean {
  for (const key of Object.keys(value)) {
    const item: unknown = (value as Record<string, unknown>)[key];
    if (!key.isWellFormed()) return true;
    if (typeof item === 'string' ? !item.isWellFormed() : typeof item === 'object' && item && isIllFormed(item))
      return true;
  }
  return false;
}

const legalName = (name: string): string => name.replaceAll(/[^\w-]/g, '_').slice(0, 64) || 'unnamed';

type Block = Message['content'][number];
const isBlank = (block: Block): boolean => block.type === 'text' && !/\S/.test(block.text);
const isMisnamed = (block: Block): block is ToolCall => block.type === 'toolCall' && !TOOL_NAME.test(block.name);

const cleaned = new WeakMap<Message, Message>();

/** The faults that one message has by itself. A sealed message cannot change, so each is looked at once. */
function clean<M extends Message>(message: M): M {
  const known = cleaned.get(message);
  if (known) return known as M;
  let result: Message = message;
  if (message.id !== undefined || message.timestamp !== undefined) {
    const { id: _id, timestamp: _timestamp, ...unstamped } = result;
    result = unstamped;
  }
  if (isIllFormed(result)) result = copy(result, (text) => text.toWellFormed());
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

/** Gemini signs its thinking on a call. Only its provider knows that field, so the reply is marked for it. */
function withoutThinking(message: AssistantMessage): AssistantMessage {
  const reply = keep(message, (block) => block.type !== 'thinking');
  if (!callsOf(reply).some((call) => call.providerData)) return reply;
  return seal({ ...reply, providerData: { ...reply.providerData, thinkingRejected: true } });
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

/** A repair in progress. It only ever grows, by whole exchanges. */
class Repair {
  readonly source: AgentMessage[] = [];
  readonly repaired: Message[] = [];
  readonly used = new Set<string>();
  /** Thinking before this position is left out. */
  readonly thinkingFrom: number;

  constructor(thinkingFrom: number) {
    this.thinkingFrom = thinkingFrom;
  }

  /** Adds a reply and what follows it up to the next, or what comes before the first. */
  add(exchange: readonly AgentMessage[], at: number): void {
    const messages = exchange.filter(isModelMessage).map(clean);
    const said = messages.filter(({ role, content }) => role === 'user' && content.length > 0);
    let [reply] = messages;
    if (reply?.role === 'assistant') {
      // The user may be answering what they read before they aborted. With no answer, the model starts afresh.
      const wasAnswered = reply.stopReason === 'aborted' && said.length > 0;
      if (isUnfinished(reply)) reply = keep(reply, (block) => wasAnswered && block.type === 'text');
      if (at < this.thinkingFrom) reply = withoutThinking(reply);
      if (reply.content.length > 0) {
        this.giveTheModelItsTurn();
        this.repaired.push(...paired(reply, messages, this.used));
      }
    }
    for (const message of said) this.repaired.push(message);
  }

  giveTheModelItsTurn(): void {
    const last = this.repaired.at(-1);
    if (!last || (last.role === 'assistant' && last.stopReason !== 'paused')) this.repaired.push(CONTINUE);
  }
}

// The next request nearly always starts with all of this one.
const repairs = new PerHistory<Repair>();

const resetsThinking = (message: AgentMessage): boolean =>
  message.role === 'assistant' && message.thinkingReset === true;

/** Takes sealed messages, and gives what `ModelRequest.messages` promises. Custom roles are left out. */
export function repairHistory(history: readonly AgentMessage[], owner: object, dropThinking: boolean): Message[] {
  const [first] = history;
  if (!first) return [CONTINUE];
  let repair = dropThinking ? new Repair(Infinity) : repairs.get(owner, first);
  const canGoOn = ({ source, thinkingFrom }: Repair): boolean =>
    history[source.length]?.role === 'assistant' &&
    containsAt(history, source) &&
    history
      .slice(source.length)
      .every((message, at) => !resetsThinking(message) || source.length + at === thinkingFrom) &&
    (thinkingFrom < source.length || resetsThinking(history[thinkingFrom] ?? first));
  if (!repair || !(dropThinking || canGoOn(repair)))
    repairs.set(owner, first, (repair = new Repair(history.findLastIndex(resetsThinking))));

  const { source, repaired, used } = repair;
  for (let end = source.length + 1; end < history.length; end++) {
    if (history[end]?.role !== 'assistant') continue;
    const exchange = history.slice(source.length, end);
    repair.add(exchange, source.length);
    for (const message of exchange) source.push(message);
  }
  // The last exchange can still grow, so it is taken back out.
  const settled = repaired.length;
  repair.add(history.slice(source.length), source.length);
  repair.giveTheModelItsTurn();
  const result = repaired.slice();
  for (const message of repaired.splice(settled)) if (message.role === 'toolResult') used.delete(message.toolCallId);
  return result;
}
