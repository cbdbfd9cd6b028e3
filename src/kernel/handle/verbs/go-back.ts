// rewind(), switchTo(), regenerate() and fork(): the verbs that make the history end somewhere else.

import { isObject } from '../../json.ts';
import type { ForkOptions } from '../../options/options.ts';
import { checkKeys } from '../../options/settings.ts';
import { ConversationData } from '../conversation-data.ts';
import { ConversationError } from '../errors.ts';
import type { FirstRecord, LogRecord } from '../log-records.ts';
import type { Place } from '../message-tree.ts';
import type { Parts } from '../parts.ts';
import { HISTORY_CHANGED, leftEvent, workflowRecords } from '../workflow-events.ts';
import { refuseIfClosed, track, writeBetweenRuns } from './write.ts';

/** The last message of the history that would end at `place`, or undefined for the empty history. */
function endAt(data: ConversationData, place: Place) {
  const id = 'before' in place ? place.before : place.upTo;
  if (typeof id !== 'string')
    throw new TypeError(`Give the id of a message${isObject(id) ? ', and not the message' : ''}.`);
  if (!data.tree.find(id)) throw new ConversationError('unknown_message', `No message has the id "${id}".`);
  const end = data.tree.endAt(place);
  if (end?.isBeforeResult) {
    const advice = 'Go back to before the reply that made the call, or to its last result.';
    throw new ConversationError('splits_call', `That would part a tool call from its result. ${advice}`);
  }
  return end;
}

function tellWorkflow({ runner, newId }: Parts, data: ConversationData): LogRecord[] {
  if (runner.local) return workflowRecords(data, runner.local.settings, HISTORY_CHANGED);
  // The next worker to read the log tells it, before anything else.
  return data.carried.workflow ? [leftEvent(newId(), HISTORY_CHANGED)] : [];
}

/** `placeIn` is asked on the newest data. */
export async function goBack(parts: Parts, verb: string, placeIn: (data: ConversationData) => Place): Promise<void> {
  await goBackNow(parts, verb, placeIn);
  if (parts.log.data.leftRequests.events.length > 0) await parts.runner.actOn?.({ type: 'left' });
}

/** The same, but on a plain Agent it has happened, or thrown, when it returns. */
export function goBackNow(parts: Parts, verb: string, placeIn: (data: ConversationData) => Place): Promise<void> {
  return writeBetweenRuns(parts, verb, (data) => {
    const place = placeIn(data);
    if (endAt(data, place) === data.tree.last) return undefined;
    return [{ type: 'switch', ...place }, ...tellWorkflow(parts, data)];
  });
}

/** Just after the latest input. What the loop wrote itself, to have an answer corrected, is none. */
export function afterLatestInput({ messages, corrections }: ConversationData): Place {
  const at = messages.findLastIndex(
    ({ role, id }) => role !== 'assistant' && role !== 'toolResult' && !corrections.has(id),
  );
  if (at < 0) throw new ConversationError('nothing_to_do', 'There is nothing to regenerate: the history has no input.');
  // The id of a custom message may be one that the application gave it, and that others have too.
  const next = messages[at + 1];
  return next ? { before: next.id as string } : { upTo: messages[at]?.id as string };
}

export async function fork(parts: Parts, options: ForkOptions): Promise<object> {
  checkKeys(options, ['id', 'before']);
  const { id, before } = options;
  let records: LogRecord[] = [];
  function readFork(data: ConversationData): undefined {
    const end = before === undefined ? data.tree.last : endAt(data, { before });
    const first: FirstRecord = data.firstRecordOfFork(end);
    const forked = new ConversationData();
    forked.apply(first);
    const untold = data.leftRequests.events.map(([requestId, event]) => leftEvent(requestId, event));
    for (const record of untold) forked.apply(record);
    const told = end === data.tree.last ? [] : tellWorkflow(parts, forked);
    records = [first, ...untold, ...told];
    return undefined;
  }
  // Nothing is written. This waits for the verbs before it, and looks at the newest data.
  if (before === undefined) await writeBetweenRuns(parts, 'fork', readFork);
  else {
    // A run only adds to the history, so what comes before a message is settled even while one is open.
    refuseIfClosed(parts);
    await track(parts, parts.log.write({ records: readFork }));
  }
  return parts.fork(records, id);
}
