// Booking a run's tokens under the model that spent them.

import { freeze } from '../json.ts';
import type { Usage } from '../messages/messages.ts';
import { addModelUsage, UNNAMED, type UsageByModel } from '../messages/usage.ts';
import type { RunRecord } from '../records/records.ts';

/** Books what a record has `added` to its run's usage. `summariser` is the model of a summary that is being written. */
export function usageAfter(byModel: UsageByModel, record: RunRecord, added: Usage, summariser?: string): UsageByModel {
  let after = byModel;
  if ((record.type === 'tool_result' || record.type === 'call_progress') && record.usageByModel) {
    for (const [model, usage] of Object.entries(record.usageByModel)) after = addModelUsage(after, model, usage);
    return freeze(after);
  }
  let model = summariser;
  if (record.type === 'message' && record.message.role === 'assistant') model = record.message.model;
  if (record.type === 'failure') model = record.remains?.model;
  return freeze(addModelUsage(after, model ?? UNNAMED, added));
}
