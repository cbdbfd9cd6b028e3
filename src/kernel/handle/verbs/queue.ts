// steer(), followUp() and unqueue().

import type { Queue } from '../../../../machines/run-context.ts';
import { toInputMessage, type Input } from '../../messages/messages.ts';
import { stamp } from '../../messages/stamp.ts';
import type { QueueOptions } from '../../options/options.ts';
import { checkInputId, checkKeys } from '../../options/settings.ts';
import type { ConversationData } from '../conversation-data.ts';
import { mayBeStored } from '../errors.ts';
import type { HandleTicket } from '../inbox.ts';
import type { Parts } from '../parts.ts';
import { refuseIfClosed, track } from './write.ts';

export function queueInput(parts: Parts, queue: Queue, given: Input, options: QueueOptions): HandleTicket {
  const { log, view, runner } = parts;
  const { inbox } = view;
  checkKeys(options, ['wake', 'id']);
  const { wake = true, id: givenId } = options;
  const id = checkInputId(givenId) ?? parts.newId();
  const input = { id, queue, message: stamp(toInputMessage(given, runner.local?.config.model), id, parts.now()) };
  refuseIfClosed(parts);

  const records = [{ type: 'queued', ...input, wake } as const];
  const unlessKnown = (data: ConversationData) => (data.knows(id) ? undefined : records);
  const isRepeat = givenId !== undefined && (inbox.has(id) || log.data.knows(id));
  if (!isRepeat) inbox.add(input);
  const delivered = inbox.deliveryOf(id) ?? Promise.resolve(log.data.wasDelivered(id));
  const written = log.write({
    records: givenId === undefined ? records : unlessKnown,
    anywhere: true,
    after: wake ? runner.prepare?.({ type: 'input', id }) : undefined,
  });

  async function accept(): Promise<void> {
    try {
      await written;
    } catch (error) {
      if (inbox.isUnstored(id)) inbox.remove(id, mayBeStored(error) ? error : false);
      view.changed();
      throw error;
    }
    // Another handle gave this id first, and that input has left the queue since.
    if (inbox.isUnstored(id) && log.data.knows(id)) {
      inbox.remove(id, log.data.wasDelivered(id));
      view.changed();
    }
  }

  const stored = accept();
  const accepted = track(
    parts,
    wake && runner.actOn ? stored.then(() => runner.actOn?.({ type: 'input', id })) : stored,
  );
  accepted.catch(parts.report);
  if (!isRepeat) inbox.announce(id, wake, stored);
  view.changed();
  return { id, accepted, delivered, cancel: () => cancel(parts, id) };
}

/** Where the charts are in this process, it answers at once, and `delivered` tells if another process was faster. */
function cancel(parts: Parts, id: string): boolean | Promise<boolean> {
  if (!parts.runner.local) return unqueueInput(parts, id);
  if (!parts.view.inbox.canWithdraw(id)) return false;
  refuseIfClosed(parts);
  unqueueInput(parts, id).catch(parts.report);
  return true;
}

export async function unqueueInput(parts: Parts, id: string): Promise<boolean> {
  const { log, view } = parts;
  const { inbox } = view;
  if (typeof id !== 'string') throw new TypeError('unqueue() takes the id of queued input.');
  refuseIfClosed(parts);
  if (inbox.has(id) && !inbox.canWithdraw(id)) return false;
  const written = log.write({ records: ({ queued }) => (queued.has(id) ? [{ type: 'unqueued', id }] : undefined) });
  if (inbox.has(id)) {
    void inbox.withdrawFor(id, written).then(() => view.changed());
    view.changed();
  }
  return track(parts, written);
}
