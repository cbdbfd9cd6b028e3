import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ticketsIn, withoutTicket, withTicket, type Tickets } from '../../machines/tickets.ts';

test('a queue of tickets holds what a plain list would, and stays short when that is long', () => {
  const step = fc.oneof({ arbitrary: fc.constant('add'), weight: 3 }, { arbitrary: fc.nat(999), weight: 1 });
  const holds = (steps) => {
    let tickets: Tickets = [];
    const list: string[] = [];
    for (const [at, each] of steps.entries()) {
      if (each === 'add') tickets = withTicket(tickets, list[list.push(`t${at}`) - 1]);
      else tickets = withoutTicket(tickets, list.splice(each % (list.length + 1), 1)[0] ?? 'none');
    }
    expect([ticketsIn(tickets), tickets.length < 150]).toEqual([list, true]);
    expect(list.reduce(withoutTicket, tickets)).toEqual([]);
  };
  fc.assert(fc.property(fc.array(step, { minLength: 900, maxLength: 1_000 }), holds), { seed: 1, numRuns: 10 });
});
