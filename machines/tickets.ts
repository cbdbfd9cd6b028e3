// A queue of ticket ids, which is never changed in place.

/** Oldest first. */
export type Tickets = readonly string[];

export const ticketsIn = (tickets: Tickets): string[] => tickets.flat();

export const withTicket = (tickets: Tickets, ticket: string): Tickets => [...tickets, ticket];

export function withoutTicket(tickets: Tickets, ticket: string): Tickets {
  const index = tickets.indexOf(ticket);
  return index < 0 ? tickets : tickets.toSpliced(index, 1);
}
