// Chooses which combinations of its fields' values an object is given.

import { pick, seeded } from './chance.ts';

/** For each field, the position of its value. */
type Row = number[];

const MOST_ROWS_FOR_ALL = 32;
const MOST_ROWS_FOR_PAIRS = 64;

const upTo = (count: number): number[] => Array.from({ length: count }, (_, index) => index);

function allRows(sizes: readonly number[]): Row[] {
  let rows: Row[] = [[]];
  for (const size of sizes) rows = rows.flatMap((row) => upTo(size).map((value) => [...row, value]));
  return rows;
}

/** Rows in which every two values of different fields meet. Each row starts from a pair that has not met yet. */
function pairRows(sizes: readonly number[]): Row[] {
  const rows: Row[] = [];
  const random = seeded(1);
  const met = new Set<string>();
  const nameOf = (field: number, value: number, other: number, otherValue: number): string =>
    field < other ? `${field}=${value} ${other}=${otherValue}` : `${other}=${otherValue} ${field}=${value}`;

  function complete(chosen: Map<number, number>): Row {
    for (const [field, size] of sizes.entries()) {
      if (chosen.has(field)) continue;
      const gains = upTo(size).map(
        (value) => [...chosen].filter((pair) => !met.has(nameOf(field, value, ...pair))).length,
      );
      const best = upTo(size).filter((value) => gains[value] === Math.max(...gains));
      // The first row is the plainest. After it, breaking ties at random needs fewer rows than any fixed rule.
      chosen.set(field, (rows.length > 0 ? pick(best, random) : best[0]) ?? 0);
    }
    for (const one of chosen) for (const other of chosen) met.add(nameOf(...one, ...other));
    return sizes.map((_, field) => chosen.get(field) ?? 0);
  }

  const values = sizes.flatMap((size, field) => upTo(size).map((value) => [field, value] as const));
  for (const one of values)
    for (const other of values)
      if (one[0] < other[0] && !met.has(nameOf(...one, ...other))) rows.push(complete(new Map([one, other])));
  return rows;
}

/** Rows in which each value from position `from` on appears once. */
const singleRows = (sizes: readonly number[], from: number): Row[] =>
  upTo(Math.max(...sizes))
    .slice(from)
    .map((value) => sizes.map((size) => value % size));

/** Every combination if they are few, else every pair, as far as that stays small, and always every value. */
export function combine(sizes: readonly number[], { isNested }: { isNested: boolean }): Row[] {
  const count = sizes.reduce((product, size) => product * size, 1);
  // The rows of a nested object are combined again, as the values of one field.
  if (count <= MOST_ROWS_FOR_ALL / (isNested ? 4 : 1) || sizes.length === 1) return allRows(sizes);
  const [largest = 1, second = 1] = sizes.toSorted((a, b) => b - a);
  let width = largest;
  while (width * Math.min(width, second) > MOST_ROWS_FOR_PAIRS / (isNested ? 4 : 1)) width--;
  return [...pairRows(sizes.map((size) => Math.min(size, width))), ...singleRows(sizes, width)];
}
