// The same rules as properties. They use none of the workflow's guards, so a mistake there is not repeated here.

import { monitor, precededBy, type Monitor } from 'loopchart/check';
import type { Booking, Profile, Reservation } from './tools.ts';
import { saysNo, saysYes } from './words.ts';

/** Every argument that a rule reads, of whichever tool. */
type Args = Booking & { reservation_id: string; payment_id: string; amount: number };

const UPDATES = ['update_reservation_flights', 'update_reservation_baggages', 'update_reservation_passengers'];
const CHANGES = ['book_reservation', ...UPDATES];

/** A rule about the arguments of one call. */
const eachCall = (name: string, tool: string, allows: (args: Args) => boolean): Monitor =>
  monitor<boolean, Args>(name, {
    tools: tool,
    initial: true,
    next: (_, { type, args }) => type !== 'call' || allows(args),
    holds: (allowed) => allowed,
  });

interface Known {
  profiles: Record<string, Profile>;
  reservations: Record<string, Pick<Reservation, Remembered> & { travellers: number }>;
  /** The reservations whose flights were changed or cancelled. */
  altered: Record<string, true>;
}

type Remembered = 'user_id' | 'cabin' | 'flights' | 'insurance' | 'created_at' | 'total_baggages';

function learn(known: Known, name: string, args: Args, result: unknown): void {
  const reservation = known.reservations[args.reservation_id];
  if (name === 'get_user_details') {
    const { membership, payment_methods } = result as Profile;
    known.profiles[args.user_id] = { membership, payment_methods };
  } else if (name === 'get_reservation_details' || name === 'book_reservation') {
    const { reservation_id, user_id, cabin, flights, insurance, created_at, total_baggages, passengers } =
      result as Reservation;
    const read = { user_id, cabin, flights, insurance, created_at, total_baggages, travellers: passengers.length };
    known.reservations[reservation_id] = read;
  } else if (reservation) {
    if (name === 'update_reservation_baggages') reservation.total_baggages = args.total_baggages;
    if (name === 'update_reservation_flights') Object.assign(reservation, { cabin: args.cabin, flights: args.flights });
  }
  if (name === 'update_reservation_flights' || name === 'cancel_reservation') known.altered[args.reservation_id] = true;
}

/** A rule about a call, given what the tools have said before it. */
const givenTheRecords = (name: string, tool: string, allows: (args: Args, known: Known) => boolean): Monitor =>
  monitor<Known & { allowed: boolean }, Args>(name, {
    tools: ['get_user_details', 'get_reservation_details', 'cancel_reservation', ...CHANGES, tool],
    initial: { profiles: {}, reservations: {}, altered: {}, allowed: true },
    next(state, event) {
      if (event.type === 'result') learn(state, event.name, event.args, event.result);
      return { ...state, allowed: event.type !== 'call' || event.name !== tool || allows(event.args, state) };
    },
    holds: ({ allowed }) => allowed,
  });

/** A rule about a call and its reservation. It says nothing of a reservation that was never read. */
const givenTheReservation = (
  name: string,
  tool: string,
  allows: (args: Args, reservation: Known['reservations'][string]) => boolean,
): Monitor =>
  givenTheRecords(name, tool, (args, { reservations }) => {
    const reservation = reservations[args.reservation_id];
    return !reservation || allows(args, reservation);
  });

const hasSameFlights = (one: Pick<Booking, 'flights'>, other: Pick<Booking, 'flights'>): boolean =>
  one.flights.length === other.flights.length &&
  one.flights.every((leg) =>
    other.flights.some(({ flight_number, date }) => flight_number === leg.flight_number && date === leg.date),
  );

const agreedFirst = monitor('each change follows a yes that still stands', {
  tools: CHANGES,
  initial: { agreed: false, changed: false, unasked: false },
  onUserMessage: ({ agreed, changed }, text) => ({
    agreed: saysYes(text) || (agreed && !changed && !saysNo(text)),
    changed: false,
    unasked: false,
  }),
  next: (state, { type }) => ({
    ...state,
    changed: state.changed || type === 'result',
    unasked: type === 'call' && !state.agreed,
  }),
  holds: ({ unasked }) => !unasked,
});

/** `calledOff` has the ids of the reservations whose flights the airline has called off. */
export const airlinePolicies = (now: string, calledOff: readonly string[] = []): Monitor[] => [
  agreedFirst,
  precededBy<Args>('book_reservation', 'get_user_details', { per: (args) => args.user_id }),
  givenTheRecords(
    'a reservation is read before it is cancelled',
    'cancel_reservation',
    (args, { reservations }) => args.reservation_id in reservations,
  ),
  eachCall('five travellers at most', 'book_reservation', ({ passengers }) => passengers.length < 6),
  eachCall('one certificate, one credit card and three gift cards at most', 'book_reservation', (args) => {
    const kinds = args.payment_methods.map(({ payment_id }) => payment_id.replace(/_\d+$/, ''));
    return kinds.every((kind) => kinds.filter((other) => other === kind).length <= (kind === 'gift_card' ? 3 : 1));
  }),
  givenTheRecords('a booking is paid from the profile', 'book_reservation', (args, { profiles }) => {
    const profile = profiles[args.user_id];
    return !profile || args.payment_methods.every(({ payment_id }) => payment_id in profile.payment_methods);
  }),
  givenTheRecords('only bags beyond the allowance are charged for', 'book_reservation', (args, { profiles }) => {
    const profile = profiles[args.user_id];
    if (!profile) return true;
    const rank =
      ['regular', 'silver', 'gold'].indexOf(profile.membership) +
      ['basic_economy', 'economy', 'business'].indexOf(args.cabin);
    const free = Math.min(args.total_baggages, Math.min(rank, 3) * args.passengers.length);
    return free + args.nonfree_baggages === args.total_baggages;
  }),
  givenTheReservation(
    'flights in basic economy stay',
    'update_reservation_flights',
    (args, reservation) => reservation.cabin !== 'basic_economy' || hasSameFlights(args, reservation),
  ),
  givenTheReservation(
    'no certificate pays for new flights',
    'update_reservation_flights',
    (args, reservation) => hasSameFlights(args, reservation) || /^(credit|gift)_card/.test(args.payment_id),
  ),
  givenTheReservation(
    'no bag is taken off',
    'update_reservation_baggages',
    (args, reservation) => args.total_baggages >= reservation.total_baggages,
  ),
  givenTheReservation(
    'the number of travellers stays',
    'update_reservation_passengers',
    (args, { travellers }) => args.passengers.length === travellers,
  ),
  givenTheReservation(
    'only a refundable trip that has not begun is cancelled',
    'cancel_reservation',
    (args, reservation) => {
      const hoursOld = (Date.parse(`${now}Z`) - Date.parse(`${reservation.created_at}Z`)) / 3_600_000;
      const isRefundable = hoursOld <= 24 || reservation.insurance === 'yes' || reservation.cabin === 'business';
      const isAhead = reservation.flights.every(({ date }) => `${date}T23:59:59` >= now);
      return calledOff.includes(args.reservation_id) || (isRefundable && isAhead);
    },
  ),
  givenTheRecords(
    'a certificate goes to the entitled, at the stated rate',
    'send_certificate',
    ({ user_id, amount }, known) =>
      Object.entries(known.reservations).some(([id, reservation]) => {
        const isMember = ['silver', 'gold'].includes(known.profiles[user_id]?.membership ?? '');
        const isEntitled = isMember || reservation.insurance === 'yes' || reservation.cabin === 'business';
        const each = amount / reservation.travellers;
        return reservation.user_id === user_id && isEntitled && (each === 100 || (each === 50 && id in known.altered));
      }),
  ),
];
