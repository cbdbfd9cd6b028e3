// One conversation's events, as notifications.

import { describe } from '../kernel/errors.ts';
import { stringify } from '../kernel/json.ts';
import type { AgentEvent, Listener } from '../kernel/records/events.ts';
import type { Outbox } from './outbox.ts';

/** The events that a model or a tool sends at its own pace. No listener can make them wait. */
type Progress = Extract<AgentEvent, { type: 'message_update' | 'tool_execution_update' }>;

/** `conversationId` is added to each event. The default conversation has none. */
export function eventWriter(outbox: Outbox, conversationId: string | undefined): Listener {
  const address = conversationId === undefined ? '' : `,"conversationId":${JSON.stringify(conversationId)}`;
  const lineOf = (event: AgentEvent): string =>
    `{"jsonrpc":"2.0","method":"event","params":${toText(event).slice(0, -1)}${address}}}`;
  /** While the outbox is full: the one unsent event of each block and each call, which later ones are merged into. */
  const merging = new Map<string | number, { event: Progress }>();

  function merge(event: Progress): void {
    const key = event.type === 'message_update' ? event.delta.index : event.toolCallId;
    const unsent = merging.get(key);
    if (unsent) {
      unsent.event = merged(unsent.event, event);
      return;
    }
    const entry = { event };
    merging.set(key, entry);
    outbox.defer(() => {
      if (merging.get(key) === entry) merging.delete(key);
      return lineOf(entry.event);
    });
  }

  return (event) => {
    const isProgress = event.type === 'message_update' || event.type === 'tool_execution_update';
    if (isProgress && outbox.isFull) return merge(event);
    // What comes after this event must not be merged into a line that is ahead of it.
    if (merging.size > 0) merging.clear();
    outbox.add(lineOf(event));
    if (event.type === 'message_update') return undefined;
    // At once, since a tool that blocks the process may be next.
    outbox.flush();
    return !isProgress && outbox.isBehind ? outbox.emptied() : undefined;
  };
}

/** Deltas are joined. Of a tool's updates the latest is kept. */
function merged(earlier: Progress, later: Progress): Progress {
  if (earlier.type !== 'message_update' || later.type !== 'message_update') return later;
  return { ...later, delta: { ...later.delta, text: earlier.delta.text + later.delta.text } };
}

/** A tool's update can be any value. All other events are JSON already. */
function toText(event: AgentEvent): string {
  if (event.type !== 'tool_execution_update') return JSON.stringify(event);
  try {
    return stringify(event) as string;
  } catch (error) {
    return JSON.stringify({ ...event, update: `This update cannot be sent as JSON: ${describe(error)}` });
  }
}
