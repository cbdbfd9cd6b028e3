// What `check` is given to prove the policies: calls on both sides of each rule, and what the tools may answer.

import { alwaysStops, canRun, type CheckOptions } from 'loopchart/check';
import { airlinePolicies } from './policies.ts';
import { airlineTools, type Booking, type Profile, type Reservation } from './tools.ts';

const now = '2030-03-10T09:00:00';

/** The agent's options, but for the workflow. */
export const options = {
  tools: airlineTools(() => {
    throw new Error('A check runs no tool.');
  }),
  context: Object.freeze({ now }),
};

const ada = { first_name: 'Ada', last_name: 'Moss', dob: '1990-01-01' };
const monday = [{ flight_number: 'LC1', date: '2030-03-18' }];
const tuesday = [{ flight_number: 'LC1', date: '2030-03-19' }];
const payWith = (...ids: string[]): Booking['payment_methods'] => ids.map((id) => ({ payment_id: id, amount: 100 }));

const booking: Booking = {
  user_id: 'ada',
  origin: 'BOS',
  destination: 'SEA',
  flight_type: 'one_way',
  cabin: 'economy',
  flights: monday,
  passengers: [ada],
  payment_methods: payWith('certificate_1', 'credit_card_1'),
  total_baggages: 1,
  nonfree_baggages: 0,
  insurance: 'no',
};

const regular: Profile = {
  membership: 'regular',
  payment_methods: { credit_card_1: {}, certificate_1: {}, certificate_2: {} },
};

const gold: Profile = { ...regular, membership: 'gold' };

const reservation_id = 'R1';
const basic: Reservation = {
  reservation_id,
  user_id: 'ada',
  cabin: 'basic_economy',
  flights: monday,
  passengers: [ada],
  insurance: 'no',
  created_at: '2030-03-01T12:00:00',
  total_baggages: 1,
};
const begun: Reservation = { ...basic, insurance: 'yes', flights: [{ flight_number: 'LC2', date: '2030-03-09' }] };
const justBooked: Reservation = { ...basic, cabin: 'economy', created_at: now };

const callsOf = (name: string, ...each: object[]) => each.map((args) => ({ name, arguments: { ...args } }));
const change = { reservation_id, payment_id: 'credit_card_1' };

export const given = {
  // The six tools that no rule mentions get generated arguments.
  calls: [
    ...callsOf('get_user_details', { user_id: 'ada' }),
    ...callsOf('get_reservation_details', { reservation_id }),
    ...callsOf(
      'book_reservation',
      booking,
      { ...booking, user_id: 'bo' },
      { ...booking, passengers: Array.from({ length: 6 }, () => ada) },
      { ...booking, payment_methods: payWith('certificate_1', 'certificate_2') },
      { ...booking, payment_methods: payWith('credit_card_9') },
      { ...booking, total_baggages: 2 },
    ),
    ...callsOf(
      'update_reservation_flights',
      { ...change, cabin: 'business', flights: monday },
      { ...change, cabin: 'business', flights: tuesday },
      { ...change, cabin: 'business', flights: tuesday, payment_id: 'certificate_1' },
    ),
    ...callsOf(
      'update_reservation_baggages',
      { ...change, total_baggages: 1, nonfree_baggages: 1 },
      { ...change, total_baggages: 2, nonfree_baggages: 2 },
    ),
    ...callsOf(
      'update_reservation_passengers',
      { reservation_id, passengers: [ada] },
      { reservation_id, passengers: [ada, ada] },
    ),
    ...callsOf('cancel_reservation', { reservation_id }),
    ...callsOf('send_certificate', ...[50, 100, 200].map((amount) => ({ user_id: 'ada', amount }))),
  ],
  results: {
    get_user_details: [regular, gold],
    get_reservation_details: [basic, begun],
    book_reservation: [justBooked],
    update_reservation_flights: [basic],
    update_reservation_baggages: [basic],
    update_reservation_passengers: [basic],
    cancel_reservation: [basic],
    send_certificate: ['Sent.'],
    transfer_to_human_agents: ['Transferred.'],
  },
  // On this day the airline calls no flight off.
  events: [],
  userTexts: ['Yes, please.', 'No, wait.', 'What would that cost?'],
  properties: [
    ...airlinePolicies(now),
    alwaysStops(),
    canRun('book_reservation'),
    canRun('cancel_reservation'),
    canRun('send_certificate'),
  ],
} satisfies CheckOptions;

const calledOff = 'R2';
const ofCancelling = ['get_user_details', 'get_reservation_details', 'cancel_reservation', 'send_certificate'];
const isFirstOfItsTool = ({ name }: { name: string }, at: number): boolean =>
  given.calls.findIndex((call) => call.name === name) === at;

/**
 * A day on which the airline calls a second reservation off, at any moment. That bears only on cancelling, and through
 * it on certificates, so these policies are proved again, and the other tools get one call each.
 */
export const givenCalledOff = {
  calls: [
    ...given.calls.filter((call, at) => ofCancelling.includes(call.name) || isFirstOfItsTool(call, at)),
    ...callsOf('cancel_reservation', { reservation_id: calledOff }),
  ],
  results: {
    ...given.results,
    get_user_details: [gold],
    book_reservation: [basic],
    get_reservation_details: [basic, { ...basic, reservation_id: calledOff }],
  },
  events: [{ type: 'airline.calledOff', reservationId: calledOff }],
  userTexts: ['Yes, please.'],
  properties: [
    ...airlinePolicies(now, [calledOff]).filter(({ name }) => /cancelled|entitled/.test(name)),
    alwaysStops(),
    canRun('cancel_reservation'),
  ],
} satisfies CheckOptions;
