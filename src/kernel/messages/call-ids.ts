// Models send call ids that are empty or that repeat. Providers refuse both.

import { callsOf, type AgentMessage } from './messages.ts';
import { containsAt, PerHistory } from './per-history.ts';

/** `id`, or a stand-in if it is empty or in `used`. The same history always gives the same stand-in. */
export function uniqueId(id: string, used: Set<string>): string {
  for (let n = used.size; !id || used.has(id); n++) id = `call_${n}`;
  used.add(id);
  return id;
}

// The messages that have been read, and the ids in them.
const histories = new PerHistory<{ read: AgentMessage[]; used: Set<string> }>();

/** Gives the calls of one reply, which is about to join `history`, their ids. */
export function idsAfter(history: readonly AgentMessage[], owner: object): (id: string) => string {
  const given = new Set<string>();
  let used: Set<string> | undefined;
  return (wanted) => {
    // The reply may never be committed, so its ids stay out of `used`.
    used ??= idsIn(history, owner);
    let id = wanted;
    for (let n = used.size + given.size; !id || used.has(id) || given.has(id); n++) id = `call_${n}`;
    given.add(id);
    return id;
  };
}

function idsIn(history: readonly AgentMessage[], owner: object): Set<string> {
  let known = history[0] && histories.get(owner, history[0]);
  if (!known || !containsAt(history, known.read)) known = { read: [], used: new Set() };
  if (history[0]) histories.set(owner, history[0], known);
  const { read, used } = known;
  for (const message of history.slice(read.length)) {
    read.push(message);
    if (message.role === 'assistant') for (const { id } of callsOf(message)) used.add(id);
  }
  return used;
}
