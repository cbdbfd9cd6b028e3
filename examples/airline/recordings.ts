// Reads tau-bench's recorded conversations, and plays them to a real Agent that has the workflow.

import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Agent, textOf, type AgentMessage, type JsonObject } from 'loopchart';
import { scriptedModel, type ScriptedReply } from 'loopchart/testing';
import { z } from 'zod';
import { airlineTools } from './tools.ts';
import { airlineDesk } from './workflow.ts';

/** When every recording takes place. */
export const RECORDED_AT = '2024-05-15T15:00:00';

const recordedCall = z.object({ function: z.object({ name: z.string(), arguments: z.string() }) });
const recordedMessage = z.object({
  role: z.enum(['user', 'assistant', 'tool']),
  content: z.string().nullish(),
  tool_calls: z.array(recordedCall).max(1).nullish(),
});
const recordingSchema = z.object({ task: z.number(), trial: z.number(), messages: z.array(recordedMessage) });

export type Recording = z.infer<typeof recordingSchema>;

export async function readRecordings(folder: string): Promise<Recording[]> {
  const file = join(folder, 'runs.jsonl');
  const lines = (await readFile(file, 'utf8')).split('\n');
  return lines.flatMap((line, index) => {
    try {
      return line.trim() ? recordingSchema.parse(JSON.parse(line.trim())) : [];
    } catch (cause) {
      throw new Error(`Line ${index + 1} of ${file} is not a recorded conversation.`, { cause });
    }
  });
}

/** A call is known by the position of its message, because the recorded ids repeat. */
function callAt({ messages }: Recording, position: number) {
  const called = messages[position]?.tool_calls?.[0]?.function;
  return called && { id: String(position), name: called.name, arguments: JSON.parse(called.arguments) as JsonObject };
}

const isFailure = (content: string): boolean => content.startsWith('Error');

/** The conversation as it happened, with no workflow in the way. */
export function historyOf(recording: Recording): AgentMessage[] {
  return recording.messages.map(({ role, content }, position) => {
    const text = content ? [{ type: 'text', text: content }] : [];
    const call = callAt(recording, role === 'tool' ? position - 1 : position);
    if (role !== 'tool') return { role, content: call ? [...text, { type: 'toolCall', ...call }] : text };
    return {
      role: 'toolResult',
      toolCallId: call?.id,
      toolName: call?.name,
      content: text,
      isError: isFailure(content ?? ''),
    };
  }) as AgentMessage[];
}

export interface RefusedCall {
  /** Of the call's message in the recording. */
  position: number;
  name: string;
  arguments: JsonObject;
  /** What the model would have been told. */
  reason: string;
}

/** The model says what was recorded, also after a refusal, and each tool that runs gives its recorded result. */
export async function replay(recording: Recording): Promise<{ calls: number; refused: RefusedCall[] }> {
  const { messages } = recording;
  let position = 0;
  const model = scriptedModel((): ScriptedReply => {
    do position++;
    while (messages[position]?.role === 'tool');
    const call = callAt(recording, position);
    return { text: messages[position]?.content ?? [], toolCalls: call ? [call] : [] };
  });
  const tools = airlineTools(() => {
    const content = messages[position + 1]?.content ?? '';
    if (isFailure(content)) throw new Error(content);
    return /^[[{]/.test(content) ? JSON.parse(content) : content;
  });

  const agent = new Agent({ model, tools, workflow: airlineDesk, context: { now: RECORDED_AT } });
  for (const [index, { role, content }] of messages.entries()) {
    if (role !== 'user' || messages[index + 1]?.role !== 'assistant') continue;
    position = index;
    await agent.prompt(content ?? '');
  }

  const results = agent.state.messages.filter((message) => message.role === 'toolResult');
  const refused = results.flatMap((result) => {
    const call = callAt(recording, Number(result.toolCallId));
    if (result.started || !call) return [];
    return { position: Number(call.id), name: call.name, arguments: call.arguments, reason: textOf(result) };
  });
  return { calls: results.length, refused };
}
