// approve(), deny(), respond() and abortCall(): the verbs that reach into one call, wherever its run is driven.

import { describe } from '../../errors.ts';
import { sameJson, storedJson, toJson } from '../../json.ts';
import type { ApproveOptions, DecisionOptions, RespondOptions } from '../../options/options.ts';
import { checkKeys } from '../../options/settings.ts';
import { callOf, isOpenTo, type Intervention } from '../../records/interventions.ts';
import type { GivenAnswer, OutsideResult } from '../../records/records.ts';
import { errorResult, fromFields, fromValue } from '../../tools/tool-output.ts';
import { isToolResult } from '../../tools/tool.ts';
import { type DecisionOutcome, intervene } from '../../work/intervene.ts';
import { canVet, inTime, positionOf, vet } from '../answers.ts';
import type { ConversationData } from '../conversation-data.ts';
import { ConversationError } from '../errors.ts';
import type { Cause, Parts } from '../parts.ts';
import { leave } from './leave.ts';
import { refuseIfClosed, track } from './write.ts';

type Outcome = Promise<DecisionOutcome>;

export function approve(parts: Parts, approvalId: string, options: ApproveOptions): Outcome {
  checkKeys(options, ['args', 'by']);
  const by = byIn(options);
  if (options.args === undefined) return store(parts, { type: 'approval_decision', approvalId, approved: true, ...by });
  const args = storedJson(options.args, 'args', 'The edit');
  return give(parts, { verb: 'approve', approvalId, args, ...by });
}

export function deny(parts: Parts, approvalId: string, reason: string | undefined, options: DecisionOptions): Outcome {
  checkKeys(options, ['by']);
  if (typeof (reason ?? '') !== 'string') throw new TypeError('The reason for deny() must be a string.');
  const why = typeof reason === 'string' && { reason };
  return store(parts, { type: 'approval_decision', approvalId, approved: false, ...why, ...byIn(options) });
}

export function respond(parts: Parts, toolCallId: string, value: unknown, options: RespondOptions): Outcome {
  checkKeys(options, ['isError', 'by']);
  const { isError = false } = options;
  if (typeof isError !== 'boolean') throw new TypeError('The option "isError" must be true or false.');
  return give(parts, { verb: 'respond', toolCallId, response: toOutsideResult(value, isError), ...byIn(options) });
}

export async function abortCall(parts: Parts, toolCallId: string): Outcome {
  refuseIfClosed(parts);
  const { log, runner } = parts;
  if (positionOf(log.data.run, toolCallId) < 0 && log.isShared) await track(parts, Promise.resolve(log.refresh()));
  const call = positionOf(log.data.run, toolCallId);
  // Its result is on its way to the log.
  const run = runner.local?.run;
  if (run && run.data.calls[call]?.toolCall.id === toolCallId && run.live[call]?.answering)
    return log.data.abortedCalls.has(toolCallId) ? 'duplicate' : 'unknown';
  return store(parts, { type: 'call_abort', call, toolCallId });
}

function byIn({ by }: DecisionOptions): { by?: string } {
  if (by === undefined) return {};
  if (typeof by !== 'string' || !by) throw new TypeError('The option "by" must be a string that names who decided.');
  return { by };
}

function toOutsideResult(value: unknown, isError: boolean): OutsideResult {
  if (value instanceof Error) return { fields: errorResult(describe(value)) };
  if (isToolResult(value)) {
    const fields = fromFields({ ...value, ...(isError && { isError }) });
    return { fields: value.abandoned === true ? { ...fields, abandoned: true } : fields };
  }
  const result = fromValue(value);
  if (result.isError) throw new TypeError('respond() takes a string, a JSON value or a toolResult().');
  if (isError) return { fields: { ...result, isError } };
  return value === undefined ? {} : { value: toJson(value) };
}

/** What a verb resolves to when there is nothing left for it to do. */
function tooLate(data: ConversationData, about: Intervention | GivenAnswer): DecisionOutcome {
  if ('approvalId' in about) return data.decided.has(about.approvalId) ? 'duplicate' : 'unknown';
  const isAbort = 'type' in about && about.type === 'call_abort';
  return (isAbort ? data.abortedCalls : data.awaitedCalls).has(about.toolCallId) ? 'duplicate' : 'unknown';
}

/** A request that a running tool made has gone with that tool's process. */
function isAnswerable({ log }: Parts, about: Intervention | GivenAnswer): boolean {
  const { data } = log;
  if ('verb' in about ? !data.awaits(about) : !isOpenTo(data.run, about)) return false;
  const isOfTool = 'approvalId' in about && data.approvalsOfTools.has(about.approvalId);
  return !data.asked.abort && (!isOfTool || log.isRunHeld);
}

const causeOf = (about: Intervention | GivenAnswer): Cause => ({
  type: 'decision',
  ...('approvalId' in about && { approvalId: about.approvalId }),
});

/** Also after a duplicate: it may be a client's retry, and the first may have crashed before the run went on. */
async function haveRunAct({ log, runner }: Parts, about: Intervention | GivenAnswer): Promise<void> {
  const { run } = log.data;
  if (!run) return;
  const isOfThisTurn =
    'approvalId' in about ? Object.hasOwn(run.approvals, about.approvalId) : positionOf(run, about.toolCallId) >= 0;
  if (isOfThisTurn) await runner.actOn?.(causeOf(about));
}

function store(parts: Parts, record: Intervention): Outcome {
  refuseIfClosed(parts);
  return track(parts, storeAndAct(parts, record));
}

async function storeAndAct(parts: Parts, given: Intervention): Outcome {
  const { log, runner, now } = parts;
  const run = runner.local?.run;
  let stored: Intervention | undefined;
  let needsLog = true;
  if (run && callOf(run.data, given) !== undefined) {
    const record = inTime(run.data, given, now());
    const outcome = await intervene(run, record).finally(() => runner.local?.wakeIdlers());
    if (outcome === 'accepted') stored = record;
    // A run that is let go of stops waiting for its write, which may yet be stored.
    needsLog = !stored && run.closed && log.isShared;
  }
  if (needsLog) {
    const isStored = await log.write({
      after: runner.prepare?.(causeOf(given)),
      records(data) {
        stored = data.run && isAnswerable(parts, given) ? inTime(data.run, given, now()) : undefined;
        return stored && [stored];
      },
    });
    if (!isStored && log.data.interventions.has(given)) stored = given;
  }
  const outcome = stored === given ? 'accepted' : tooLate(log.data, given);
  if (outcome !== 'unknown' || 'approvalId' in given) await haveRunAct(parts, given);
  return outcome;
}

const refusalOf = ({ verb }: GivenAnswer, reason: string, cause?: unknown): Error =>
  verb === 'approve'
    ? new ConversationError('edit_refused', `The edit is refused, and the request stays open. ${reason}`, { cause })
    : new ConversationError('invalid_result', `The result is refused, and the call waits on. ${reason}`, { cause });

/** For an answer that has to be checked before it is stored. */
function give(parts: Parts, answer: GivenAnswer): Outcome {
  refuseIfClosed(parts);
  const { local } = parts.runner;
  const given = answer.verb === 'respond' ? afterEarlierResponses(parts, answer) : checkAndStore(parts, answer);
  // A run that is open here does not suspend while its answer is being checked.
  local?.run?.vetting.add(given);
  return given.finally(() => local?.wakeIdlers());
}

/** By call id: a handle's latest response that has not settled. */
const responding = new WeakMap<Parts, Map<string, Outcome>>();

/** Responses to one call take turns, so that the first wins and `afterToolCall` hears of no duplicate. */
function afterEarlierResponses(parts: Parts, answer: Extract<GivenAnswer, { verb: 'respond' }>): Outcome {
  const { toolCallId } = answer;
  const latest = responding.get(parts) ?? new Map<string, Outcome>();
  responding.set(parts, latest);
  const check = (): Outcome => {
    refuseIfClosed(parts);
    return checkAndStore(parts, answer);
  };
  const given: Outcome = (latest.get(toolCallId)?.then(check, check) ?? check()).finally(() => {
    if (latest.get(toolCallId) === given) latest.delete(toolCallId);
  });
  latest.set(toolCallId, given);
  return given;
}

async function checkAndStore(parts: Parts, answer: GivenAnswer): Outcome {
  const { log } = parts;
  const outcome = await track(parts, checkHere(parts, answer));
  if (outcome) return outcome;
  const answered = await leave(parts, answer, () => isAnswerable(parts, answer));
  if (answered?.error !== undefined) throw refusalOf(answer, answered.error);
  if (answered) await track(parts, haveRunAct(parts, answer));
  return answered?.outcome ?? tooLate(log.data, answer);
}

/** Undefined if only another process can check the answer. */
async function checkHere(parts: Parts, answer: GivenAnswer): Promise<DecisionOutcome | undefined> {
  const { log, runner } = parts;
  const { data } = log;
  if (!data.awaits(answer)) await log.refresh();
  if (!data.awaits(answer)) {
    const outcome = tooLate(data, answer);
    if (outcome === 'duplicate') await haveRunAct(parts, answer);
    return outcome;
  }
  if (answer.verb === 'approve' && sameJson(answer.args, data.pendingApprovals.get(answer.approvalId)?.args)) {
    const { approvalId, by } = answer;
    return storeAndAct(parts, { type: 'approval_decision', approvalId, approved: true, ...byIn({ by }) });
  }
  const run = runner.local?.runToVetOn();
  const isOnlyForCheck = run !== runner.local?.run;
  // The request may be in the log, and not yet in the run's own data.
  await run?.commits.none();
  if (!run || !canVet(run, answer)) return undefined;
  if (!data.awaits(answer)) return tooLate(data, answer);
  // A hook that hangs must not outlast the request.
  const closed = new Promise<undefined>((resolve) => data.beingChecked.set(answer, () => resolve(undefined)));
  let record: Intervention | undefined;
  try {
    record = await Promise.race([vet(run, answer), closed]);
  } catch (error) {
    if (data.awaits(answer)) throw refusalOf(answer, describe(error), error);
  } finally {
    data.beingChecked.delete(answer);
  }
  if (record) return storeAndAct(parts, record);
  // Nothing else would abort the signal of a run that was made only for this check.
  if (isOnlyForCheck) run.cancel();
  if (data.awaits(answer)) refuseIfClosed(parts);
  return tooLate(data, answer);
}
