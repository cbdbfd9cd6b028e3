// An airline's 14 tools. Their names and arguments are those of tau-bench (Sierra, MIT licence), so that its recorded
// conversations can be replayed. None of them checks a rule: that is the workflow's job.

import { tool } from 'loopchart';
import { z } from 'zod';

const cabin = z.enum(['basic_economy', 'economy', 'business']);
const legs = z.array(z.object({ flight_number: z.string(), date: z.string() }));
const passengers = z.array(z.object({ first_name: z.string(), last_name: z.string(), dob: z.string() }));
const route = z.object({ origin: z.string(), destination: z.string(), date: z.string() });
const reservationId = z.object({ reservation_id: z.string() });
const bags = { total_baggages: z.int(), nonfree_baggages: z.int() };

const booking = z.object({
  user_id: z.string(),
  origin: z.string(),
  destination: z.string(),
  flight_type: z.enum(['one_way', 'round_trip']),
  cabin,
  flights: legs,
  passengers,
  payment_methods: z.array(z.object({ payment_id: z.string(), amount: z.number() })),
  ...bags,
  insurance: z.enum(['yes', 'no']),
});

export type Cabin = z.infer<typeof cabin>;
export type Leg = z.infer<typeof legs>[number];
export type Booking = z.infer<typeof booking>;

export interface Profile {
  membership: 'regular' | 'silver' | 'gold';
  /** By id. An id starts with `credit_card`, `gift_card` or `certificate`. */
  payment_methods: Record<string, unknown>;
}

export interface Reservation extends Pick<Booking, 'user_id' | 'cabin' | 'flights' | 'passengers' | 'insurance'> {
  reservation_id: string;
  /** In the airline's own time, without a zone: `2024-05-15T15:00:00`. */
  created_at: string;
  total_baggages: number;
}

/** The airline's booking system. It throws to say no. */
export type BookingSystem = (toolName: string, args: object) => unknown;

export function airlineTools(system: BookingSystem) {
  function define<Result>() {
    return <Name extends string, Parameters extends z.ZodObject>(
      name: Name,
      description: string,
      parameters: Parameters,
    ) =>
      tool({
        name,
        description,
        parameters,
        // A change must see what the change before it did.
        executionMode: /^(book|cancel|update|send)_/.test(name) ? 'sequential' : 'parallel',
        execute: async (args) => (await system(name, args)) as Result,
      });
  }
  const plainTool = define<unknown>();
  const profileTool = define<Profile>();
  const reservationTool = define<Reservation>();

  return [
    profileTool('get_user_details', "Read a customer's profile.", z.object({ user_id: z.string() })),
    reservationTool('get_reservation_details', 'Read one reservation.', reservationId),
    plainTool('list_all_airports', 'Give the code and city of every airport.', z.object({})),
    plainTool('search_direct_flight', 'Find nonstop flights on a day (YYYY-MM-DD).', route),
    plainTool('search_onestop_flight', 'Find connections with one stop on a day (YYYY-MM-DD).', route),
    plainTool('calculate', 'Work out a sum.', z.object({ expression: z.string() })),
    plainTool('think', 'Make a private note.', z.object({ thought: z.string() })),
    reservationTool('book_reservation', 'Make and pay for a new reservation.', booking),
    reservationTool(
      'update_reservation_flights',
      'Set the cabin and the flights. List every flight, also those that stay.',
      reservationId.extend({ cabin, flights: legs, payment_id: z.string() }),
    ),
    reservationTool(
      'update_reservation_baggages',
      'Set how many bags are checked, and how many of them are paid for.',
      reservationId.extend({ ...bags, payment_id: z.string() }),
    ),
    reservationTool(
      'update_reservation_passengers',
      'Replace the list of travellers.',
      reservationId.extend({ passengers }),
    ),
    reservationTool('cancel_reservation', 'Call off a trip, and refund it.', reservationId),
    plainTool(
      'send_certificate',
      'Give a customer a voucher, in dollars.',
      z.object({ user_id: z.string(), amount: z.number() }),
    ),
    plainTool('transfer_to_human_agents', 'Hand the conversation to a person.', z.object({ summary: z.string() })),
  ] as const;
}

export type AirlineTools = ReturnType<typeof airlineTools>;
