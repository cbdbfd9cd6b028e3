// The workflow outside a run's own steps: its state, and the events that a handle gives it.

import { describe } from '../errors.ts';
import type { Settings } from '../options/settings.ts';
import type { AgentRecord } from '../records/records.ts';
import { Stepper } from '../workflow/steps.ts';
import type { ApplicationEvent, WorkflowView } from '../workflow/types.ts';
import type { ConversationData } from './conversation-data.ts';

export const NO_WORKFLOW = 'send() needs a workflow to send to. Give the agent the option "workflow".';
export const HISTORY_CHANGED: ApplicationEvent = { type: 'history.changed' };

export const leftEvent = (id: string, event: ApplicationEvent): AgentRecord => ({
  type: 'request_left',
  id,
  request: { verb: 'send', event },
});

/**
 * Gives a function that gives `state.workflow`. Without `settings` there is no machine here, and it shows what is stored.
 * Both throw if the machine cannot start, or no longer has the stored state.
 */
export function workflowViewer(data: ConversationData, settings?: Settings): () => WorkflowView | undefined {
  const workflow = settings?.workflow;
  const initial = workflow?.initial(settings?.options.context);
  function view(): WorkflowView | undefined {
    const state = data.carried.workflow?.state ?? initial;
    if (settings) return state && workflow?.view(state);
    return state && Object.freeze({ value: state.value, context: state.context });
  }
  view();
  return view;
}

/**
 * The records that give the workflow the events which handles without its machine have left for it, and then `event`.
 * Throws if `event` makes a guard or an action throw.
 */
export function workflowRecords(data: ConversationData, settings: Settings, event?: ApplicationEvent): AgentRecord[] {
  const { workflow, options } = settings;
  const stepper = workflow && new Stepper(workflow, data.carried.workflow, data.context ?? options.context);
  const records: AgentRecord[] = [];
  for (const [id, left] of data.leftRequests.events)
    try {
      if (!stepper) throw new Error(NO_WORKFLOW);
      records.push(
        { type: 'workflow_event', event: left, workflow: stepper.send(left) },
        { type: 'request_answered', id },
      );
    } catch (error) {
      records.push({ type: 'request_answered', id, error: describe(error) });
    }
  if (stepper && event) records.push({ type: 'workflow_event', event, workflow: stepper.send(event) });
  return records;
}
