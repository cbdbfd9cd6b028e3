// What the desk remembers, and the questions that the workflow's guards ask of it.

import type { Booking, Cabin, Leg, Profile, Reservation } from './tools.ts';

export interface Customer {
  membership: Profile['membership'];
  paymentIds: string[];
}

export interface Trip {
  userId: string;
  cabin: Cabin;
  legs: Leg[];
  passengers: number;
  bags: number;
  insured: boolean;
  bookedAt: string;
}

export interface Desk {
  /** In the airline's own time, as a reservation's `created_at` is. */
  now: string;
  customers: Record<string, Customer>;
  trips: Record<string, Trip>;
  /** The ids of the reservations whose flights the airline has called off. */
  calledOff: string[];
  /** The ids of those that were changed or cancelled in this conversation. */
  altered: string[];
}

export const customerFrom = ({ membership, payment_methods }: Profile): Customer => ({
  membership,
  paymentIds: Object.keys(payment_methods),
});

export const tripFrom = (reservation: Reservation): Trip => ({
  userId: reservation.user_id,
  cabin: reservation.cabin,
  legs: reservation.flights.map(({ flight_number, date }) => ({ flight_number, date })),
  passengers: reservation.passengers.length,
  bags: reservation.total_baggages,
  insured: reservation.insurance === 'yes',
  bookedAt: reservation.created_at,
});

/** Sorted, so that the order of events makes no new state for the checker. */
export const withId = (ids: string[], id: string): string[] => [...new Set([...ids, id])].toSorted();

export function mixesPaymentsFairly({ payment_methods }: Booking): boolean {
  const count = (kind: string): number =>
    payment_methods.filter(({ payment_id }) => payment_id.startsWith(kind)).length;
  return count('certificate') <= 1 && count('credit_card') <= 1 && count('gift_card') <= 3;
}

const FREE_BAGS = {
  regular: { basic_economy: 0, economy: 1, business: 2 },
  silver: { basic_economy: 1, economy: 2, business: 3 },
  gold: { basic_economy: 2, economy: 3, business: 3 },
};

export function chargesForExtraBags(
  { membership }: Customer,
  { cabin, passengers }: Pick<Trip, 'cabin' | 'passengers'>,
  bags: Pick<Booking, 'total_baggages' | 'nonfree_baggages'>,
): boolean {
  return bags.nonfree_baggages === Math.max(0, bags.total_baggages - passengers * FREE_BAGS[membership][cabin]);
}

const nameOf = (legs: Leg[]): string =>
  legs
    .map(({ flight_number, date }) => `${date} ${flight_number}`)
    .toSorted()
    .join();

export const keepsItsFlights = (trip: Trip, legs: Leg[]): boolean => nameOf(trip.legs) === nameOf(legs);

const DAY_MS = 24 * 60 * 60 * 1000;

export function isRefundable(trip: Trip, now: string): boolean {
  const isFresh = Date.parse(`${now}Z`) - Date.parse(`${trip.bookedAt}Z`) <= DAY_MS;
  return isFresh || trip.cabin === 'business' || trip.insured;
}

export const hasBegun = (trip: Trip, now: string): boolean => trip.legs.some(({ date }) => date < now.slice(0, 10));

/** 100 for each traveller makes up for a flight that was called off, and 50 for a delay that led to a change. */
export function isDueCompensation(desk: Desk, userId: string, amount: number): boolean {
  const isMember = (desk.customers[userId]?.membership ?? 'regular') !== 'regular';
  return Object.entries(desk.trips).some(([id, trip]) => {
    const isEntitled = trip.userId === userId && (isMember || trip.insured || trip.cabin === 'business');
    const rates = desk.altered.includes(id) ? [100, 50] : [100];
    return isEntitled && rates.some((rate) => amount === rate * trip.passengers);
  });
}
