// A model that follows a script, for tests that need no network.

import type { JsonObject } from '../kernel/json.ts';
import type { Usage } from '../kernel/messages/messages.ts';
import { ModelError, type Model, type ModelRequest, type ReplyEnd, type ReplyWriter } from '../kernel/model/model.ts';
import { pause } from '../kernel/run/pause.ts';

export interface ScriptedCall {
  name: string;
  /** A string is sent as it is, so it can be broken JSON. */
  arguments?: JsonObject | string;
  id?: string;
}

export interface ScriptedReply {
  /** An array is streamed piece by piece. */
  text?: string | readonly string[];
  thinking?: string;
  toolCalls?: readonly ScriptedCall[];
  stopReason?: ReplyEnd['stopReason'];
  usage?: Partial<Omit<Usage, 'total'>>;
  /** Thrown after the rest is streamed. A `ModelError` acts as a provider's would. */
  error?: unknown;
  /** A pause before each piece. */
  delayMs?: number;
}

type Answer = string | ScriptedReply | Error;

/** A reply, or a function that makes one. `index` counts the requests from 0. */
export type ScriptStep = Answer | ((request: ModelRequest, index: number) => Answer | Promise<Answer>);

export interface ScriptedModel extends Model {
  /** What the model was sent, in order. */
  readonly requests: readonly ModelRequest[];
}

const KEYS = ['text', 'thinking', 'toolCalls', 'stopReason', 'usage', 'error', 'delayMs'];

/** Answers each request with the next step, or every request with one function. */
export function scriptedModel(
  script: readonly ScriptStep[] | Exclude<ScriptStep, Answer>,
  { id = 'scripted', contextWindow }: { id?: string; contextWindow?: number } = {},
): ScriptedModel {
  if (typeof script !== 'function' && !Array.isArray(script))
    throw new TypeError('scriptedModel takes an array of replies, or a function that makes them.');
  const requests: ModelRequest[] = [];
  return {
    provider: 'scripted',
    id,
    contextWindow,
    requests,
    async stream(request, writer) {
      const index = requests.push(request) - 1;
      const step = typeof script === 'function' ? script : script[index];
      if (step === undefined)
        throw new ModelError('model_error', `The script has ${index} replies, but the model was asked for another.`);
      const answer = typeof step === 'function' ? await step(request, index) : step;
      if (answer instanceof Error) throw answer;
      return play(typeof answer === 'string' ? { text: answer } : answer, index, writer, request.signal);
    },
  };
}

async function play(reply: ScriptedReply, index: number, writer: ReplyWriter, signal: AbortSignal): Promise<ReplyEnd> {
  const { text = [], thinking, toolCalls = [], stopReason = 'stop', usage = {}, error, delayMs } = reply;
  const unknown = Object.keys(reply).find((key) => !KEYS.includes(key));
  if (unknown) throw new TypeError(`A scripted reply has no field "${unknown}". Use one of: ${KEYS.join(', ')}.`);
  const writeCall =
    ({ id, name, arguments: args = {} }: ScriptedCall, position: number) =>
    (): void => {
      const block = writer.open('toolCall', { id: id ?? `call_${index}_${position}`, name });
      writer.append(block, typeof args === 'string' ? args : JSON.stringify(args));
    };
  const pieces = [
    ...(thinking ? [() => writer.thinking(thinking)] : []),
    ...[text].flat().map((piece) => () => writer.text(piece)),
    ...toolCalls.map(writeCall),
  ];
  writer.usage(usage);
  for (const write of pieces) {
    if (delayMs) await pause(delayMs, signal);
    signal.throwIfAborted();
    write();
  }
  if (error !== undefined) throw error;
  return { stopReason };
}
