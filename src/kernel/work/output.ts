// A typed final answer. It is asked for in words and checked here, so it works the same with every model.

import { callHook, describe, type Failure } from '../errors.ts';
import { parseJson, type JsonObject } from '../json.ts';
import { toMessage } from '../messages/messages.ts';
import { answerOf } from '../records/result.ts';
import type { Run } from '../run/run.ts';
import { compileSchema, type Validation } from '../schema/schema.ts';
import type { Handler } from './handler.ts';
import { openTurn } from './turn.ts';

export const outputInstruction = (schema: JsonObject | undefined): string | undefined =>
  schema &&
  `Give your final answer as one JSON value and nothing else. It must fit this JSON Schema:\n${JSON.stringify(schema)}`;

export const invalidOutput = (issues: string): Failure => ({
  code: 'invalid_output',
  message: `The final answer does not fit its schema:\n${issues}`,
});

const FENCED = /^```(?:json)?([^]*)```$/i;

/** A run that was resumed elsewhere has only the JSON Schema. */
export async function validateOutput(run: Pick<Run, 'start' | 'data'>): Promise<Validation> {
  const schema = run.start.output ?? compileSchema(run.data.outputSchema ?? {}, 'The output schema');
  const text = answerOf(run.data).trim();
  let value: unknown;
  try {
    value = parseJson(FENCED.exec(text)?.[1] ?? text);
  } catch (error) {
    return { issues: `- its JSON cannot be read: ${describe(error)}` };
  }

  return callHook('The output schema', () => schema.validate(value));
}

export const checkOutput: Handler<'checkOutput'> = async (run) => {
  if (run.cancelled) return undefined;
  const result = await validateOutput(run);
  if (result.issues === undefined) run.output = result.value;
  else await run.write({ type: 'failure', error: invalidOutput(result.issues) });
  return { type: 'output.checked', valid: result.issues === undefined };
};

export const correct: Handler<'correct'> = async (run) => {
  if (run.cancelled) return undefined;
  const message = toMessage(`${run.data.failure?.message}\nAnswer again, with only the corrected JSON.`);
  await run.write(...openTurn(run), { type: 'message', message, correction: true });
  return { type: 'corrected' };
};
