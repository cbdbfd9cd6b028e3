// The steps of a run that a replay compares, and the words for them. A recording's events and today's are read alike.

import { Content } from '../../inspect/content.ts';
import type { RequestDigest } from '../../kernel/digest.ts';
import { canonical } from '../../kernel/json.ts';
import { isUnfinished, type AgentMessage, type ToolResultMessage } from '../../kernel/messages/messages.ts';
import type { AgentEvent } from '../../kernel/records/events.ts';

/** A part of a request, as a trace has it. */
export interface SentPart {
  role: string;
  name?: string | undefined;
  text: string;
}

/** What a recording has of a request. One from version 0.1 has neither. */
export interface SentRequest {
  digest?: RequestDigest | undefined;
  parts?: () => SentPart[];
  thinkingLevel?: string | undefined;
}

export interface Step {
  kind: 'input' | 'request' | 'reply' | 'retry' | 'compaction' | 'approval' | 'result' | 'end';
  /** What happened, up to the text. Two steps are the same if this and `text` are. */
  what: string;
  text?: string;
  /** For a result: whether the tool ran, and with which arguments. Undefined if the recording does not say. */
  how?: string | undefined;
  request?: SentRequest;
}

export const content = new Content(true);

const EXCERPT_CHARS = 160;
const LEAD_CHARS = 40;

/** The part of a text at which it begins to differ from another. */
export function excerpt(text: string, other = ''): string {
  let shared = 0;
  while (shared < text.length && text[shared] === other[shared]) shared++;
  const from = text.length > EXCERPT_CHARS ? Math.max(0, shared - LEAD_CHARS) : 0;
  const rest = text.length > from + EXCERPT_CHARS ? '…' : '';
  return `"${from > 0 ? '…' : ''}${text
    .slice(from, from + EXCERPT_CHARS)
    .toWellFormed()
    .replaceAll('\n', '\\n')}${rest}"`;
}

function howItRan({ started, executedArgs }: ToolResultMessage): string | undefined {
  if (started === undefined) return undefined;
  if (!started) return 'was refused';
  return executedArgs === undefined ? 'ran' : `ran with ${canonical(executedArgs)}`;
}

function stepOfMessage(message: AgentMessage): Step | undefined {
  if (isUnfinished(message)) return undefined;
  if (message.role === 'assistant') return { kind: 'reply', what: 'the reply was', text: content.joined(message) };
  if (message.role !== 'toolResult')
    return { kind: 'input', what: 'the history got the message', text: content.joined(message) };
  const what = `${message.toolName} gave the ${message.isError ? 'error' : 'result'}`;
  return { kind: 'result', what, text: content.result(message), how: howItRan(message) };
}

export function stepOf(event: AgentEvent): Step | undefined {
  switch (event.type) {
    case 'message_start':
      return event.message.role === 'assistant' ? { kind: 'request', what: 'the model was asked' } : undefined;
    case 'message_end':
      return stepOfMessage(event.message);
    case 'retry':
      return { kind: 'retry', what: `the request was tried again after "${event.error.code}"` };
    case 'compaction_end':
      return { kind: 'compaction', what: event.error ? 'a summary failed' : 'a summary was written' };
    case 'approval_request':
      // What a running tool asks for is part of that tool, which is not run.
      if (event.fromTool) return undefined;
      return {
        kind: 'approval',
        what: `an approval was asked for ${event.toolName} with`,
        text: canonical(event.args),
      };
    case 'agent_end': {
      const cause = event.limit ?? event.error?.code;
      return { kind: 'end', what: `the run ended as "${event.reason}"${cause ? ` (${cause})` : ''}` };
    }
    default:
      return undefined;
  }
}

export const isSameStep = (recorded: Step, now: Step): boolean =>
  recorded.what === now.what && recorded.text === now.text && (recorded.how ?? now.how) === now.how;

export function wordsFor({ what, text, how }: Step, other?: Step): string {
  const action = how ? what.replace(' gave the ', ` ${how} and gave the `) : what;
  return text === undefined ? action : `${action} ${excerpt(text, other?.text)}`;
}
