// A history as the messages of a chat.

import type { UIMessage } from 'ai';
import type { AgentHandle } from '../kernel/handle/handle.ts';
import type { Json } from '../kernel/json.ts';
import type { AgentMessage, AssistantMessage, ToolCall, UserMessage } from '../kernel/messages/messages.ts';
import type { ResultRequest } from '../kernel/records/events.ts';
import {
  APPROVED,
  decisionOf,
  errorTextOf,
  openTurnOf,
  outputOf,
  partsOfInput,
  recorded,
  withRefusalText,
} from './ui-content.ts';
import type { OpenTurn, ShownDecision, UIContentOptions } from './ui-content.ts';
import { BEFORE_ANY_INPUT, idInChat, idOfReplyTo } from './ui-ids.ts';

type Part = UIMessage['parts'][number];
type Approval = OpenTurn['approvals'][number];

/** All that is known of some calls, by their ids. */
interface Calls {
  results: OpenTurn['results'];
  approvals: Map<string, Approval>;
  waiting: Map<string, ResultRequest>;
}

/**
 * What `useChat` takes as `messages`. Given a handle, it adds what the history lacks: the reply so far, what the run
 * waits for, and queued input, which has the metadata `{ queued: true }`. Custom roles are left out.
 */
export function toUIMessages<Context>(
  source: AgentHandle<Context> | readonly AgentMessage[],
  options: UIContentOptions = {},
): UIMessage[] {
  if (!('state' in source))
    return fromHistory(source, { results: new Map(), approvals: new Map(), waiting: new Map() }, options);

  const { messages, streamingMessage, pendingResults, queued } = source.state;
  const { results, approvals } = openTurnOf(source);
  const ofCalls = approvals.filter(({ request }) => !request.fromTool);
  const calls: Calls = {
    results,
    approvals: new Map(ofCalls.map((approval) => [approval.request.toolCallId, approval])),
    waiting: new Map(pendingResults.map((pending) => [pending.toolCallId, pending])),
  };
  // A call whose arguments are still being written shows once it is whole.
  const words = streamingMessage?.content.filter(({ type }) => type !== 'toolCall');
  const history = streamingMessage && words ? [...messages, { ...streamingMessage, content: words }] : messages;
  const shown = fromHistory(history, calls, options);
  const last = shown.at(-1);
  if (last?.role === 'assistant' && !streamingMessage)
    last.parts.push(...approvals.filter(({ request }) => request.fromTool).map(partOfRequest));
  for (const { id, message } of queued)
    if (message.role === 'user') shown.push({ ...inputMessage(message, id), metadata: { queued: true } });
  return shown;
}

function fromHistory(messages: readonly AgentMessage[], calls: Calls, options: UIContentOptions): UIMessage[] {
  const shown: UIMessage[] = [];
  for (const [at, message] of messages.entries()) {
    if (message.role === 'user') shown.push(inputMessage(message, message.id ?? `message-${at}`));
    if (message.role !== 'assistant') continue;
    // A history that was written by hand can use a call's id again, so each reply takes the results that follow it.
    for (let next = at + 1; next < messages.length && messages[next]?.role !== 'assistant'; next++) {
      const result = messages[next];
      if (result?.role === 'toolResult') calls.results.set(result.toolCallId, result);
    }
    let reply = shown.at(-1);
    if (reply?.role !== 'assistant') {
      reply = { id: idOfReplyTo(reply?.id ?? BEFORE_ANY_INPUT), role: 'assistant', parts: [] };
      shown.push(reply);
    }
    reply.parts.push({ type: 'step-start' }, ...partsOfReply(withRefusalText(message, options), calls, options));
  }
  return shown;
}

const inputMessage = (message: UserMessage, id: string): UIMessage => ({
  id: idInChat(id),
  role: 'user',
  parts: partsOfInput(message),
});

function partsOfReply({ content }: AssistantMessage, calls: Calls, options: UIContentOptions): Part[] {
  return content.flatMap((block): Part | [] => {
    if (block.type === 'toolCall') return partOfCall(block, calls, options);
    if (block.type === 'text' && block.text) return { type: 'text', text: block.text, state: 'done' };
    if (block.type === 'thinking' && block.thinking && options.sendReasoning)
      return { type: 'reasoning', text: block.thinking, state: 'done' };
    return [];
  });
}

function partOfCall({ id, name, arguments: written }: ToolCall, calls: Calls, options: UIContentOptions): Part {
  const result = calls.results.get(id);
  const asked = calls.approvals.get(id);
  const decision = asked?.decision ?? (result && decisionOf(result));
  const isClientTool = options.clientTools?.includes(name) === true;
  const waiting = isClientTool ? calls.waiting.get(id) : undefined;
  const part = {
    ...toolPart(name, id, decision?.args ?? asked?.request.args ?? written),
    ...approvalFields(asked?.request.approvalId, decision),
    ...(isClientTool && { providerExecuted: true }),
  };
  if (decision?.approved === false) return part as Part;
  if (result?.isError) return { ...part, state: 'output-error', errorText: errorTextOf(result, options) } as Part;
  if (result) return { ...part, state: 'output-available', output: outputOf(result) } as Part;
  if (waiting) return { ...part, state: 'input-available', input: waiting.args, providerExecuted: false } as Part;
  return part as Part;
}

/** What a running tool has asked. */
function partOfRequest({ request: { approvalId, toolName, args }, decision }: Approval): Part {
  return {
    ...toolPart(toolName, approvalId, decision?.args ?? args),
    ...approvalFields(approvalId, decision),
    ...(decision?.approved && { state: 'output-available', output: APPROVED }),
  } as Part;
}

const toolPart = (name: string, toolCallId: string, input: Json) => ({
  type: `tool-${name}`,
  toolCallId,
  state: 'input-available',
  input,
});

function approvalFields(pendingId: string | undefined, decision: ShownDecision | undefined): object {
  if (!decision) return pendingId === undefined ? {} : { state: 'approval-requested', approval: { id: pendingId } };
  const { approvalId, approved, reason } = decision;
  return {
    state: approved ? 'approval-responded' : 'output-denied',
    approval: { id: approvalId, approved, ...(reason && { reason }) },
    callProviderMetadata: recorded(approvalId),
  };
}
