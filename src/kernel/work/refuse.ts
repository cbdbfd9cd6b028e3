// Answering a call in its tool's place: one that may not run, and one that is given up while it runs.

import { textBlock, type ContentBlock } from '../messages/messages.ts';
import { approvalOf, callAt, type CallData } from '../records/run-data.ts';
import type { LiveCall, Run } from '../run/run.ts';
import { unlessLate } from '../run/timers.ts';
import { errorResult, fromValue, REFUSALS } from '../tools/tool-output.ts';
import { askAfterHook } from './after-hook.ts';
import { answer, refused, unknownOutcome, type CallEnding } from './answer.ts';
import { liveCall } from './call.ts';
import type { Answer, Handler } from './handler.ts';

const WITHHELD = 'The tool ran, but its result is withheld: it was aborted before afterToolCall had passed it.';
const NOT_STARTED = 'This call was not run: it was aborted before it started.';

/** A call that is given up has to end, so `afterToolCall` gets only this long for its last update. */
const HOOK_PATIENCE_MS = 5_000;

/** What the tool last gave to `update`, as content. Empty if that is nothing, or cannot be stored. */
export function lastUpdateOf(live: LiveCall): ContentBlock[] {
  if (live.lastUpdate === undefined) return [];
  const { content, isError } = fromValue(live.lastUpdate);
  return isError ? [] : content.filter((block) => block.type !== 'text' || block.text !== '');
}

/** The ending of a call that is given up. The warning comes first, so that the cap on results cannot cut it. */
export function givenUp(warning: string, update: ContentBlock[]): CallEnding {
  if (update.length === 0) return unknownOutcome(warning);
  const content = [textBlock(`${warning} Its output so far:\n`), ...update];
  return { result: { ...errorResult(''), content }, outcome: 'unknown' };
}

/** The ending of a call whose tool has returned, while `afterToolCall` has not. */
export const withheld = ({ returned }: LiveCall): CallEnding | undefined =>
  returned && { result: errorResult(WITHHELD), ...returned };

/** The hook may be there to redact, so an update that it does not pass is left out. */
async function passUpdate(run: Run, data: CallData, live: LiveCall, content: ContentBlock[]): Promise<ContentBlock[]> {
  const call = { data, args: live.args?.value, signal: () => run.signal };
  const passed = askAfterHook(run, call, { content, isError: true, terminate: false }).catch(() => undefined);
  return (await unlessLate(HOOK_PATIENCE_MS, passed, run))?.content ?? [];
}

async function giveUp(run: Run, call: number, warning: string, why: DOMException): Promise<Answer> {
  const data = callAt(run.data, call);
  const live = liveCall(run, call);
  let update = lastUpdateOf(live);
  live.isGivenUp = true;
  live.controller ??= new AbortController();
  live.controller.abort(why);
  if (update.length > 0 && !live.returned && run.env.settings.options.afterToolCall)
    update = await passUpdate(run, data, live, update);
  if (run.data.calls[call] !== data) return undefined;
  if (data.starts === 0) return answer(run, call, refused('aborted', NOT_STARTED));
  return answer(run, call, withheld(live) ?? givenUp(warning, update));
}

export const refuse: Handler<'refuse'> = async (run, { call, why }) => {
  const data = callAt(run.data, call);
  if (why === 'unknown') return answer(run, call, unknownOutcome(REFUSALS.unknown));
  if (why === 'timeout')
    return giveUp(run, call, REFUSALS.timeout, new DOMException('The tool timed out.', 'TimeoutError'));
  if (why === 'aborted') {
    // What is being committed for the call decides whether it has started, and what there is to close.
    await liveCall(run, call).starting;
    await run.commits.none();
    if (run.data.calls[call] !== data) return undefined;
    return giveUp(run, call, REFUSALS.aborted, new DOMException('The call was aborted.', 'AbortError'));
  }
  // A second start follows a first whose outcome nobody knows.
  if (data.starts > 1) return answer(run, call, unknownOutcome(REFUSALS.aborted));
  const reason = why === 'denied' && approvalOf(run.data, call)?.decision?.reason;
  return answer(run, call, refused(why, REFUSALS[why] + (reason ? ` Reason: ${reason}` : '')));
};
