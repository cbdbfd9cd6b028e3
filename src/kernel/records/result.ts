// What a run gives back. Only a whole answer is called `text`.

import type { Ending, Limit, StopCause } from '../../../machines/run-context.ts';
import type { ErrorCode, Failure } from '../errors.ts';
import type { AgentEvent, ApprovalRequest, ResultRequest } from './events.ts';
import { copy } from '../json.ts';
import { textOf, type AgentMessage, type Usage } from '../messages/messages.ts';
import { pendingApprovals, pendingResults, type RunData } from './run-data.ts';

interface Outcome {
  /** The messages that this run added. */
  messages: AgentMessage[];
  usage: Usage;
}

interface Finished<Output> extends Outcome {
  text: string;
  output: Output;
  partialText?: undefined;
}

interface Unfinished extends Outcome {
  partialText: string;
  text?: undefined;
  output?: undefined;
}

export interface FailedResult extends Unfinished {
  reason: 'error';
  error: Failure;
}

export type RunResult<Output = unknown> =
  | (Finished<Output> & { reason: 'completed' })
  | (Finished<Output> & { reason: 'terminated' })
  | (Unfinished & { reason: 'stopped'; stoppedBy?: StopCause })
  | (Unfinished & { reason: 'truncated' })
  | (Unfinished & { reason: 'aborted' })
  | (Unfinished & { reason: 'refused'; refusal?: string })
  | (Unfinished & { reason: 'limit'; limit: Limit })
  | (Unfinished & { reason: 'suspended'; pendingApprovals: ApprovalRequest[]; pendingResults: ResultRequest[] })
  | FailedResult;

/** What `prompt` rejects with when a run ends with `error`. */
export class RunError extends Error {
  override readonly name = 'RunError';
  readonly code: ErrorCode;
  readonly result: FailedResult;

  constructor(result: FailedResult, cause?: unknown) {
    super(result.error.message, { cause });
    this.code = result.error.code;
    this.result = result;
  }
}

/** The run's last reply, with the paused ones that it continues. */
export function answerOf({ messages, first }: RunData): string {
  let text = '';
  let at = messages.findLastIndex(({ role }) => role === 'assistant');
  for (const last = at; at >= first; at--) {
    const message = messages[at];
    if (message?.role !== 'assistant' || (at < last && message.stopReason !== 'paused')) break;
    text = textOf(message) + text;
  }
  return text;
}

export function resultOf(
  data: RunData,
  { reason, limit = 'turns', stoppedBy }: Ending,
  output?: unknown,
): RunResult<unknown> {
  const outcome = { messages: data.messages.slice(data.first), usage: { ...data.usage } };
  if (reason === 'completed' || reason === 'terminated')
    return { reason, text: answerOf(data), ...(output !== undefined && { output }), ...outcome } as RunResult<unknown>;
  const unfinished = { partialText: answerOf(data), ...outcome };
  if (reason === 'limit') return { reason, limit, ...unfinished };
  if (reason === 'stopped') return { reason, stoppedBy, ...unfinished };
  if (reason === 'refused') return { reason, refusal: data.reply?.refusal, ...unfinished };
  if (reason === 'suspended')
    return {
      reason,
      pendingApprovals: copy(pendingApprovals(data)),
      pendingResults: pendingResults(data),
      ...unfinished,
    };
  if (reason === 'error')
    return { reason, error: data.failure ?? { code: 'internal', message: 'The run failed.' }, ...unfinished };
  return { reason, ...unfinished };
}

/** What listeners hear last of a run that no process drives any more, though it is still open. */
export const suspendedEnd = (data: RunData): AgentEvent => ({
  type: 'agent_end',
  reason: 'suspended',
  messages: data.messages.slice(data.first),
  usage: { ...data.usage },
});
