// Reads from a recorded history the events that a workflow would have heard.

import { freeze, type Json } from '../../kernel/json.ts';
import {
  callsOf,
  textOf,
  type AgentMessage,
  type ToolCall,
  type ToolResultMessage,
} from '../../kernel/messages/messages.ts';
import type { CallArguments, Observation } from './monitor.ts';

export interface RecordedEvent {
  event: Observation;
  /** The call's result, and its position in the history. */
  answer: ToolResultMessage;
  index: number;
}

export interface UserWords {
  text: string;
  index: number;
}

export type Recorded = RecordedEvent | UserWords;

interface RecordedCall {
  toolCall: ToolCall;
  answered?: Omit<RecordedEvent, 'event'>;
}

/**
 * The user's messages, and the calls of each reply with their results. Ids may repeat, so a result belongs to the latest
 * reply that has its id.
 */
function partsOf(messages: readonly AgentMessage[]): (UserWords | RecordedCall[])[] {
  const parts: (UserWords | RecordedCall[])[] = [];
  const unanswered = new Map<string, RecordedCall[]>();
  for (const [index, message] of messages.entries()) {
    if (message.role === 'user') {
      parts.push({ text: textOf(message), index });
    } else if (message.role === 'assistant') {
      const batch = callsOf(message).map((toolCall): RecordedCall => ({ toolCall }));
      parts.push(batch);
      for (const { toolCall } of batch) unanswered.set(toolCall.id, []);
      for (const call of batch) unanswered.get(call.toolCall.id)?.push(call);
    } else if (message.role === 'toolResult') {
      const call = unanswered.get(message.toolCallId)?.shift();
      if (!call)
        throw new TypeError(
          `messages[${index}] is a result for "${message.toolCallId}", but no call before it waits for one. ` +
            'Give audit() the whole history.',
        );
      call.answered = { answer: message, index };
    }
  }
  return parts;
}

function valueOf(answer: ToolResultMessage): Json | undefined {
  const { details, returned, started } = answer;
  if (details !== undefined || returned === 'toolResult') return details;
  // The note on an edit is the loop's, and not the tool's.
  const text = textOf(answer.edited ? { ...answer, content: answer.content.slice(0, -1) } : answer);
  // A result without `started` does not say what its tool returned, so there all that is JSON is parsed.
  if (started && !returned) return text;
  if (started && !text) return undefined;
  try {
    return freeze(JSON.parse(text) as Json);
  } catch {
    return text;
  }
}

/** A history does not say in which order the calls that ran together ended. They are taken to end in the model's order. */
function* eventsOfBatch(batch: readonly RecordedCall[]): Generator<RecordedEvent> {
  // One for each call that has started: undefined if its outcome is unknown.
  const endings: (RecordedEvent | undefined)[] = [];
  let ended = 0;
  function* endUpTo(count: number): Generator<RecordedEvent> {
    for (; ended < Math.min(count, endings.length); ended++) {
      const ending = endings[ended];
      if (ending) yield ending;
    }
  }

  for (const { toolCall, answered } of batch) {
    if (!answered || answered.answer.started === false) continue;
    const { answer } = answered;
    const call = { name: toolCall.name, args: (answer.executedArgs ?? toolCall.arguments) as CallArguments };
    yield* endUpTo(answer.startedAfter ?? 0);
    if (!answer.repeat) yield { ...answered, event: { type: 'call', ...call, approved: answer.approved === true } };
    if (answer.outcome) endings.push(undefined);
    else if (answer.isError) endings.push({ ...answered, event: { type: 'failure', ...call } });
    else endings.push({ ...answered, event: { type: 'result', ...call, result: valueOf(answer) } });
  }
  yield* endUpTo(endings.length);
}

export const eventsIn = (messages: readonly AgentMessage[]): Recorded[] =>
  partsOf(messages).flatMap((part): Recorded[] => (Array.isArray(part) ? [...eventsOfBatch(part)] : [part]));
