// send() and note(): the application's own data.

import { storedJson } from '../../json.ts';
import { sendDuringRun } from '../../work/workflow.ts';
import { toApplicationEvent } from '../../workflow/steps.ts';
import type { ApplicationEvent } from '../../workflow/types.ts';
import type { LocalRunner } from '../local-runner.ts';
import type { Parts } from '../parts.ts';
import { NO_WORKFLOW, workflowRecords } from '../workflow-events.ts';
import { leave } from './leave.ts';
import { refuseIfClosed, track } from './write.ts';

export function sendEvent(parts: Parts, given: unknown): Promise<void> {
  const event = toApplicationEvent(given);
  refuseIfClosed(parts);
  const { local } = parts.runner;
  return local ? track(parts, sendHere(parts, local, event)) : leaveForWorker(parts, event);
}

async function sendHere({ log, view }: Parts, local: LocalRunner, event: ApplicationEvent): Promise<void> {
  const { settings } = local;
  if (!settings.workflow) throw new TypeError(NO_WORKFLOW);
  // A store keeps two steps from building on one state. Without one they have to take turns, which the run sees to.
  if (!log.isShared) {
    while (local.run && local.run.data.runId === undefined) await view.nextChange();
    const { run } = local;
    try {
      if (run && !run.closed && (await sendDuringRun(run, settings.workflow, event))) return;
    } catch (error) {
      // The run ended before the event had its turn.
      if (!run?.closed) throw error;
    }
  }
  await log.write({ records: (data) => workflowRecords(data, settings, event) });
}

/** On Temporal only the workers have the machine. */
async function leaveForWorker(parts: Parts, event: ApplicationEvent): Promise<void> {
  const answered = await leave(parts, { verb: 'send', event });
  if (answered?.error !== undefined) throw new Error(answered.error);
}

export async function writeNote(parts: Parts, key: string, given: unknown): Promise<void> {
  if (typeof key !== 'string' || !key) throw new TypeError('note() needs a key, such as "title".');
  const value = given === undefined ? undefined : storedJson(given, 'value', `The note "${key}"`);
  refuseIfClosed(parts);
  await track(parts, parts.log.write({ records: [{ type: 'app_note', key, value }] }));
}
