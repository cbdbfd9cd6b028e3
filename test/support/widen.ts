// How far the random tests look. `npm run test:thorough` runs each file that imports this one again, five times as wide.
//
// For a longer look: WIDEN=100 npm test -- test/durable/chaos.test.ts

export const WIDEN = Number(process.env.WIDEN ?? 1);
if (!Number.isInteger(WIDEN) || WIDEN < 1) throw new Error('WIDEN must be a whole number above 0.');

/** The number of cases to try, given the number that `npm test` has time for. */
export const widened = (cases: number): number => cases * WIDEN;
