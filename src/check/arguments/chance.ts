// Seeded choices, so that a check gives the same report each time.

/** Gives a number from 0 up to, and not including, 1. */
export type Random = () => number;

export function seeded(seed: number): Random {
  const modulus = 2 ** 31 - 1;
  let state = (seed * 1_000_003 + 12_345) % modulus;
  return () => {
    state = (state * 48_271) % modulus;
    return state / modulus;
  };
}

export const below = (count: number, random: Random): number => Math.floor(random() * count);

export const pick = <T>(list: readonly T[], random: Random): T | undefined => list[below(list.length, random)];
