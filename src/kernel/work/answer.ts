// Giving a call its one result.

import type { RefusalCause } from '../records/events.ts';
import { copy } from '../json.ts';
import { isCounted } from '../records/carried.ts';
import { textBlock, textOf, type ContentBlock, type ToolResultMessage } from '../messages/messages.ts';
import type { RunRecord } from '../records/records.ts';
import { callAt, pendingApprovals, type CallData } from '../records/run-data.ts';
import type { Run } from '../run/run.ts';
import { capText, errorResult, type ReturnForm } from '../tools/tool-output.ts';
import type { ToolResult } from '../tools/tool.ts';
import type { WorkflowStep } from '../workflow/steps.ts';
import type { Forbidden } from '../workflow/workflow.ts';
import { liveCall, toolOf } from './call.ts';
import type { Answer } from './handler.ts';
import { cancelUsageWrite } from './progress.ts';
import { writeSteps } from './workflow.ts';

/** How a call ended. With neither `refusal` nor `outcome`, its tool succeeded or failed as `result` says. */
export interface CallEnding {
  result: ToolResult;
  refusal?: RefusalCause;
  forbiddenBy?: Forbidden['forbiddenBy'];
  outcome?: ToolResultMessage['outcome'];
  /** `afterToolCall` changed the result, or failed. */
  rewritten?: true;
  /** What the workflow is told of: the arguments as `execute` got them, and the form of what it returned. */
  ran?: { args: unknown; returned: ReturnForm };
}

export const refused = (refusal: RefusalCause, text: string): CallEnding => ({ result: errorResult(text), refusal });

export const forbidden = ({ reason, forbiddenBy }: Forbidden): CallEnding => ({
  ...refused('workflow', `This call was not run. ${reason}`),
  forbiddenBy,
});

export const unknownOutcome = (text: string): CallEnding => ({ result: errorResult(text), outcome: 'unknown' });

/** What a result keeps of how its call ran, so that a history can be audited. */
function howItRan(call: CallData, { refusal, outcome, result, ran: how }: CallEnding): Partial<ToolResultMessage> {
  if (refusal) return refusal === 'denied' ? { started: false, denied: true } : { started: false };
  const { executedArgs, approvalId, repeats, startedAfter } = call;
  const ran: Partial<ToolResultMessage> = { started: true };
  if (executedArgs !== undefined) ran.executedArgs = executedArgs;
  if (approvalId) ran.approved = true;
  if (isCounted(repeats)) ran.repeat = true;
  if (startedAfter) ran.startedAfter = startedAfter;
  if (outcome) ran.outcome = outcome;
  if (how && how.returned !== 'text' && !result.isError && result.details === undefined) ran.returned = how.returned;
  return ran;
}

export const wordsOnEdit = (edit: unknown): string =>
  `\n[The user edited this call before approving it. Its arguments were replaced by: ${JSON.stringify(edit)}]`;

/** It is capped by itself, so that no result can crowd it out. */
function noteOnEdit(run: Run, { edit }: CallData): ContentBlock {
  return capText([textBlock(wordsOnEdit(edit))], run.env.settings.toolResultChars)[0] as ContentBlock;
}

/** The records that give a call its result. They also open it, and close its approvals, where that is still to do. */
export function answerRecords(run: Run, call: number, ending: CallEnding, workflow?: WorkflowStep): RunRecord[] {
  const data = callAt(run.data, call);
  const { toolCall, open } = data;
  const { terminate, ...result } = ending.result;
  const content = capText(result.content, run.env.settings.toolResultChars);
  const isEdited = data.edit !== undefined;
  const records: RunRecord[] = open ? [] : [{ type: 'call_open', call }];
  for (const { approvalId } of pendingApprovals(run.data, call))
    records.push({ type: 'approval_decision', approvalId, approved: false, reason: 'The call ended first.' });
  records.push({
    type: 'tool_result',
    call,
    result: {
      role: 'toolResult',
      toolCallId: toolCall.id,
      toolName: toolCall.name,
      ...result,
      content: isEdited ? [...content, noteOnEdit(run, data)] : content,
      ...(isEdited && { edited: true }),
      ...howItRan(data, ending),
      ...(data.nestedCalls && { nestedCalls: [...new Set(data.nestedCalls)] }),
    },
    terminate,
    abandoned: ending.outcome === 'unknown' && !toolOf(run, data)?.repeatable,
    refusal: ending.refusal,
    forbiddenBy: ending.forbiddenBy,
    rewritten: ending.rewritten,
    workflow,
    usage: run.live[call]?.usage,
    usageByModel: run.live[call]?.usageByModel,
  });
  return records;
}

/** The value is read back from the result as `afterToolCall` left it, so that what the hook took out stays out. */
export function returnedValue(result: Pick<ToolResult, 'content' | 'details'>, form?: ReturnForm): unknown {
  if (result.details !== undefined || form === 'toolResult') return copy(result.details);
  const text = textOf({ role: 'user', content: result.content });
  if (form === 'text') return text;
  try {
    return text ? JSON.parse(text) : undefined;
  } catch {
    return text;
  }
}

/**
 * Repeats under one key were counted once, so the workflow may hear of their failure only once: from the last to end,
 * and only if none of the others may have taken effect.
 */
function sharesItsCount({ data }: Run, call: number): boolean {
  const own = callAt(data, call);
  if (!isCounted(own.repeats)) return false;
  const twins = data.calls.filter((one) => one !== own && one.repeats?.idempotencyKey === own.idempotencyKey);
  return twins.some(({ result }) => !result?.isError || result.outcome !== undefined);
}

function writeAnswer(run: Run, call: number, ending: CallEnding): Promise<unknown> | undefined {
  const { workflow } = run.env.settings;
  const { ran, outcome, result } = ending;
  if (!workflow || !ran || outcome) return run.write(...answerRecords(run, call, ending));
  const { name } = callAt(run.data, call).toolCall;
  const event = result.isError
    ? { type: `failure.${name}`, args: ran.args }
    : { type: `result.${name}`, args: ran.args, result: returnedValue(result, ran.returned) };
  return writeSteps(run, workflow, (tell, stepper) => {
    const step = result.isError && sharesItsCount(run, call) ? stepper.passOver(event.type) : tell(event, call);
    return answerRecords(run, call, ending, step);
  });
}

/** The first result wins: a tool and its timeout may both arrive. */
export async function answer(run: Run, call: number, ending: CallEnding): Promise<Answer> {
  const data = callAt(run.data, call);
  const live = liveCall(run, call);
  const write = (): Promise<unknown> | undefined => writeAnswer(run, call, ending);
  cancelUsageWrite(live);
  // A request that the tool has just made can only be closed once it is committed. Its progress comes first too.
  const earlier = live.commits?.none();
  if (!data.result) await (live.answering ??= earlier ? earlier.then(write) : write());
  return { type: 'answered', terminate: data.terminate ?? false, abandoned: data.abandoned ?? false };
}
