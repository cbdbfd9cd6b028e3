// The result of a run, for a caller in a process that did not drive it to its end.

import { describe, type Failure } from '../errors.ts';
import { RunError, resultOf, type RunResult } from '../records/result.ts';
import type { CompiledSchema } from '../schema/schema.ts';
import { invalidOutput, validateOutput } from '../work/output.ts';
import type { RunSummary } from './conversation-data.ts';

export interface Settled {
  result: RunResult<unknown>;
  /** What was thrown, if the run failed in this process. */
  cause?: unknown;
}

/**
 * A run that is still open counts as suspended. The log has only the JSON Schema of a typed answer, so `output` brings
 * the schema's own transforms and refinements.
 */
export async function settledFrom(
  { data, ending }: Omit<RunSummary, 'runId'>,
  output?: CompiledSchema,
): Promise<Settled> {
  const result = resultOf(data, ending ?? { reason: 'suspended' });
  if (!data.outputSchema || result.text === undefined) return { result };
  const { messages, usage, text: partialText } = result;
  const failed = (error: Failure): RunResult<unknown> => ({ reason: 'error', error, partialText, messages, usage });
  try {
    const checked = await validateOutput({ data, start: { output } });
    if (checked.issues === undefined) return { result: { ...result, output: checked.value } };
    return { result: failed(invalidOutput(checked.issues)) };
  } catch (error) {
    return { result: failed({ code: 'hook_error', message: describe(error) }), cause: (error as Error).cause };
  }
}

/** What `prompt` gives. */
export function resultOrThrow({ result, cause }: Settled): RunResult<unknown> {
  if (result.reason === 'error') throw new RunError(result, cause);
  return result;
}
