// The user may queue a message or call stop() at any moment, but only a few moments differ. A message has its effect
// when the loop looks at the queues or halts, and stop() when the turn ends. So unless an invariant watches the queues,
// the graph has input only at those moments, which makes it about a fifth of the size. The tests of the charts
// themselves take every moment.

import type { Snapshot } from './next-control.ts';

const nextWork = ({ jobs, outbox, cancelled }: Snapshot): string | undefined =>
  outbox.length === 0 && !cancelled ? jobs[0]?.work.type : undefined;

export const isAboutToPeek = (state: Snapshot): boolean => nextWork(state) === 'peek';

export const isAboutToEndTurn = (state: Snapshot): boolean => nextWork(state) === 'endTurn';

/** A message that is still waiting as a request starts has had no effect, and could as well be sent later. */
export const hasInputTooEarly = (state: Snapshot): boolean =>
  nextWork(state) === 'request' && state.input.tickets.length > 0;
