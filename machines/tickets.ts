// A queue of ticket ids that is never changed in place, and still costs little to change when it is long.

/** Oldest first. A short queue is a plain list. In a long one the older tickets are packed into pages. */
export type Tickets = readonly (string | readonly string[])[];

const PAGE_SIZE = 128;

export const ticketsIn = (tickets: Tickets): string[] => tickets.flat();

export function withTicket(tickets: Tickets, ticket: string): Tickets {
  const isPageFull = typeof tickets.at(-PAGE_SIZE) === 'string';
  if (!isPageFull) return [...tickets, ticket];
  return [...tickets.slice(0, -PAGE_SIZE), ticketsIn(tickets.slice(-PAGE_SIZE)), ticket];
}

export function withoutTicket(tickets: Tickets, ticket: string): Tickets {
  const index = tickets.findIndex((item) => (typeof item === 'string' ? item === ticket : item.includes(ticket)));
  const found = tickets[index];
  if (found === undefined) return tickets;
  const rest = typeof found === 'string' ? [] : found.filter((other) => other !== ticket);
  const changed = tickets.slice();
  if (rest.length > 0) changed[index] = rest;
  else changed.splice(index, 1);
  return changed;
}
