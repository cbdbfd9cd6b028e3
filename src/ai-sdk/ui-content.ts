// What a chat is shown of a conversation. Streams and `toUIMessages` share it, so that a reload changes nothing.

import type { FileUIPart, TextUIPart } from 'ai';
import type { AgentHandle } from '../kernel/handle/handle.ts';
import { partsOf } from '../kernel/handle/parts.ts';
import type { Json } from '../kernel/json.ts';
import type { AssistantMessage, ContentBlock, ToolResultMessage, UserMessage } from '../kernel/messages/messages.ts';
import type { ApprovalRequest } from '../kernel/records/events.ts';
import { joinText } from '../providers/exchanges.ts';
import { dataUrl } from '../providers/files.ts';

export interface UIContentOptions {
  /** Whether the chat gets the model's thinking, which can repeat the system prompt. */
  sendReasoning?: boolean;
  /** Whether the chat gets the error that the model reads when a tool fails, which can name your servers. */
  sendToolErrors?: boolean;
  /** Your words for a reply that was refused or blocked, and has none. `reason` is the provider's, or `afterReply`'s. */
  refusalText?: (refusal: { reason: string | undefined; blocked: boolean }) => string;
  /** The tools without `execute` whose results the browser gives. */
  clientTools?: readonly string[];
}

export interface ShownDecision {
  approvalId: string;
  approved: boolean;
  reason?: string | undefined;
  /** If the approver edited the arguments. */
  args?: Json | undefined;
}

/** How far the calls of the open turn have come. Their results join the history only when the turn ends. */
export interface OpenTurn {
  /** By the call's id. */
  results: Map<string, ToolResultMessage>;
  approvals: { request: ApprovalRequest; decision?: ShownDecision }[];
}

export function openTurnOf<Context>(agent: AgentHandle<Context>): OpenTurn {
  // A handle in another process, such as an RPC client, has only its state.
  const run = partsOf(agent)?.log.data.run;
  const { pendingApprovals } = agent.state;
  const pendingIds = new Set(pendingApprovals.map(({ approvalId }) => approvalId));
  const decided = Object.values(run?.approvals ?? {}).flatMap(({ request, decision }) => {
    const { approvalId } = request;
    return decision && !pendingIds.has(approvalId) ? { request, decision: { ...decision, approvalId } } : [];
  });
  const results = run?.calls.flatMap(({ result }) => result ?? []) ?? [];
  return {
    results: new Map(results.map((result) => [result.toolCallId, result])),
    approvals: [...decided, ...pendingApprovals.map((request) => ({ request }))],
  };
}

/** The decision that let a call run, or kept it from running. A history keeps no approval's id, and a chat needs one. */
export function decisionOf(result: ToolResultMessage, knownId?: string): ShownDecision | undefined {
  const { toolCallId, approved = false, denied, edited, executedArgs } = result;
  if (!approved && !denied && knownId === undefined) return undefined;
  return { approvalId: knownId ?? `${toolCallId}:approval`, approved, args: edited ? executedArgs : undefined };
}

/** Marks a decision as one that the server has, so that the chat does not send it again. */
export const recorded = (approvalId: string) => ({ loopchart: { decided: approvalId } });

/** The output of the part that a running tool's request has. */
export const APPROVED = 'Approved.';

/** Without the note that tells the model of an edit. */
const ownContent = ({ content, edited }: ToolResultMessage): ContentBlock[] =>
  edited ? content.slice(0, -1) : content;

export function errorTextOf(result: ToolResultMessage, { sendToolErrors }: UIContentOptions): string {
  if (sendToolErrors) return joinText(ownContent(result));
  // Whoever reads that a payment has failed will make it again.
  return result.outcome ? 'The result of this call is not known. It may have taken effect.' : 'The call failed.';
}

const REFUSAL_TEXT = 'This request could not be answered.';

/** A refusal without words would be an empty message. Its reason can name the rule, so that is not shown unasked. */
export function withRefusalText(reply: AssistantMessage, { refusalText }: UIContentOptions): AssistantMessage {
  const { stopReason, content, refusal, blocked = false } = reply;
  if (stopReason !== 'refusal' || content.some((block) => block.type === 'text' && block.text)) return reply;
  const text = refusalText?.({ reason: refusal, blocked }) ?? REFUSAL_TEXT;
  return { ...reply, content: [...content, { type: 'text', text }] };
}

export function outputOf(result: ToolResultMessage): string | ContentBlock[] {
  const content = ownContent(result);
  return content.every(({ type }) => type === 'text') ? joinText(content) : content;
}

export function partsOfInput({ content }: UserMessage): (TextUIPart | FileUIPart)[] {
  return content.map((block) => {
    if (block.type === 'text') return { type: 'text', text: block.text };
    const filename = block.type === 'file' ? block.name : undefined;
    return { type: 'file', mediaType: block.mimeType, url: dataUrl(block), ...(filename && { filename }) };
  });
}
