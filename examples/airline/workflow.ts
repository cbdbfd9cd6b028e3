// The airline's rules as one statechart. Each region is a rule, and a call runs only if every region allows it.

import type { WorkflowTypes } from 'loopchart';
import { assign, setup } from 'xstate';
import {
  chargesForExtraBags,
  customerFrom,
  hasBegun,
  isDueCompensation,
  isRefundable,
  keepsItsFlights,
  mixesPaymentsFairly,
  tripFrom,
  withId,
  type Desk,
  type Trip,
} from './rules.ts';
import type { AirlineTools, Reservation } from './tools.ts';
import { saysNo, saysYes } from './words.ts';

/** No tool tells whether a flight was called off, so the application does, with `agent.send()`. */
export type CalledOff = { type: 'airline.calledOff'; reservationId: string };

const desk = setup({ types: {} as WorkflowTypes<AirlineTools, Desk, CalledOff, { now: string }> });

const remember = ({ trips }: Desk, reservation: Reservation): Partial<Desk> => ({
  trips: { ...trips, [reservation.reservation_id]: tripFrom(reservation) },
});

function amend({ trips }: Desk, id: string, changes: Partial<Trip>): Partial<Desk> {
  const trip = trips[id];
  return trip ? { trips: { ...trips, [id]: { ...trip, ...changes } } } : {};
}

const askFirst = { description: 'List the details of this change, and wait for the customer to say yes.' };

export const airlineDesk = desk.createMachine({
  id: 'airline',
  context: ({ input }) => ({ now: input.now, customers: {}, trips: {}, calledOff: [], altered: [] }),
  initial: 'serving',
  states: {
    serving: {
      type: 'parallel',
      meta: {
        tools: [
          'get_user_details',
          'get_reservation_details',
          'list_all_airports',
          'search_direct_flight',
          'search_onestop_flight',
          'calculate',
          'think',
          'transfer_to_human_agents',
        ],
      },
      on: { 'result.transfer_to_human_agents': 'transferred' },
      states: {
        records: {
          description: 'Remember what the tools have said.',
          on: {
            'result.get_user_details': {
              actions: assign({
                customers: ({ context, event }) => ({
                  ...context.customers,
                  [event.args.user_id]: customerFrom(event.result),
                }),
              }),
            },
            'result.get_reservation_details': {
              actions: assign(({ context, event }) => remember(context, event.result)),
            },
            'result.book_reservation': { actions: assign(({ context, event }) => remember(context, event.result)) },
            'result.update_reservation_baggages': {
              actions: assign(({ context, event }) =>
                amend(context, event.args.reservation_id, { bags: event.args.total_baggages }),
              ),
            },
            'result.update_reservation_flights': {
              actions: assign(({ context, event: { args } }) => ({
                ...amend(context, args.reservation_id, { cabin: args.cabin, legs: args.flights }),
                altered: withId(context.altered, args.reservation_id),
              })),
            },
            'result.cancel_reservation': {
              actions: assign({ altered: ({ context, event }) => withId(context.altered, event.args.reservation_id) }),
            },
            'airline.calledOff': {
              actions: assign({ calledOff: ({ context, event }) => withId(context.calledOff, event.reservationId) }),
            },
          },
        },

        consent: {
          description: 'A yes lasts until it is taken back, or until the customer speaks again after a change.',
          initial: 'missing',
          // The yes may have been edited away.
          on: { 'history.changed': '.missing' },
          states: {
            missing: {
              on: {
                'user.message': { guard: ({ event }) => saysYes(event.text), target: 'given' },
                'call.book_reservation': askFirst,
                'call.update_reservation_flights': askFirst,
                'call.update_reservation_baggages': askFirst,
                'call.update_reservation_passengers': askFirst,
              },
            },
            given: {
              on: {
                'user.message': { guard: ({ event }) => saysNo(event.text), target: 'missing' },
                'result.book_reservation': 'used',
                'result.update_reservation_flights': 'used',
                'result.update_reservation_baggages': 'used',
                'result.update_reservation_passengers': 'used',
              },
            },
            used: {
              on: {
                'user.message': [{ guard: ({ event }) => saysYes(event.text), target: 'given' }, { target: 'missing' }],
              },
            },
          },
        },

        party: {
          on: {
            'call.book_reservation': {
              description: 'A reservation is for five travellers at most.',
              guard: ({ event }) => event.args.passengers.length <= 5,
            },
            'call.update_reservation_passengers': {
              description: 'Read the reservation first. Its number of travellers cannot change.',
              guard: ({ context, event: { args } }) =>
                context.trips[args.reservation_id]?.passengers === args.passengers.length,
            },
          },
        },

        payment: {
          on: {
            'call.book_reservation': {
              description:
                'Read the profile first, and pay from it, with up to one certificate, one credit card and three gift cards.',
              guard: ({ context, event: { args } }) => {
                const own = context.customers[args.user_id]?.paymentIds;
                return (
                  mixesPaymentsFairly(args) && args.payment_methods.every(({ payment_id }) => own?.includes(payment_id))
                );
              },
            },
            'call.update_reservation_flights': {
              description: 'New flights are paid for with a credit card or a gift card.',
              guard: ({ context, event: { args } }) => {
                const trip = context.trips[args.reservation_id];
                return (
                  !args.payment_id.startsWith('certificate') ||
                  (trip !== undefined && keepsItsFlights(trip, args.flights))
                );
              },
            },
          },
        },

        baggage: {
          on: {
            'call.book_reservation': {
              description: "Read the profile first, and charge for just the bags beyond the customer's allowance.",
              guard: ({ context, event: { args } }) => {
                const customer = context.customers[args.user_id];
                const party = { cabin: args.cabin, passengers: args.passengers.length };
                return customer !== undefined && chargesForExtraBags(customer, party, args);
              },
            },
            'call.update_reservation_baggages': {
              description: 'Read the reservation first. Bags can be added, and never taken off.',
              guard: ({ context, event: { args } }) =>
                args.total_baggages >= (context.trips[args.reservation_id]?.bags ?? Infinity),
            },
          },
        },

        fares: {
          on: {
            'call.update_reservation_flights': {
              description: 'Read the reservation first. In basic economy the cabin can change, but not the flights.',
              guard: ({ context, event: { args } }) => {
                const trip = context.trips[args.reservation_id];
                return trip !== undefined && (trip.cabin !== 'basic_economy' || keepsItsFlights(trip, args.flights));
              },
            },
            'call.cancel_reservation': {
              description:
                'Read the reservation first. Unless the airline called it off, it must not have begun, and must be under a day old, insured or in business.',
              guard: ({ context, event: { args } }) => {
                const trip = context.trips[args.reservation_id];
                if (!trip) return false;
                if (context.calledOff.includes(args.reservation_id)) return true;
                return isRefundable(trip, context.now) && !hasBegun(trip, context.now);
              },
            },
          },
        },

        compensation: {
          on: {
            'call.send_certificate': {
              description:
                'Read the reservation first. Members, the insured and those in business get 100 a traveller for a flight that was called off, or 50 for a delay, once the trip has been changed or cancelled.',
              guard: ({ context, event: { args } }) => isDueCompensation(context, args.user_id, args.amount),
            },
          },
        },
      },
    },
    transferred: { type: 'final' },
  },
});
