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

interface Choice {
  field: number;
  value: number;
  /** The choices that it has shared a row with. */
  met: Set<Choice>;
}

/** Rows in which every two values of different fields meet. Each row starts from a pair that has not met yet. */
function pairRows(sizes: readonly number[]): Row[] {
  const rows: Row[] = [];
  const random = seeded(1);
  const fields = sizes.map((size, field) => upTo(size).map((value): Choice => ({ field, value, met: new Set() })));

  function complete(pair: readonly Choice[]): Row {
    const chosen = [...pair];
    for (const choices of fields) {
      if (pair.some((choice) => choices.includes(choice))) continue;
      const gains = choices.map(({ met }) => chosen.filter((other) => !met.has(other)).length);
      const best = choices.filter(({ value }) => gains[value] === Math.max(...gains));
      // The first row is the plainest. After it, breaking ties at random needs fewer rows than a fixed rule.
      const choice = rows.length > 0 ? pick(best, random) : best[0];
      if (choice) chosen.push(choice);
    }
    for (const one of chosen) for (const other of chosen) one.met.add(other);
    return chosen.toSorted((a, b) => a.field - b.field).map(({ value }) => value);
  }

  const choices = fields.flat();
  for (const one of choices)
    for (const other of choices) if (one.field < other.field && !one.met.has(other)) rows.push(complete([one, other]));
  return rows;
}

/** Rows in which each value from position `from` on appears once. */
const singleRows = (sizes: readonly number[], from: number): Row[] =>
  upTo(Math.max(...sizes))
    .slice(from)
    .map((value) => sizes.map((size) => value % size));

/** Every combination if they are few, else every pair, as far as that stays small, and always every value. */
export function combine(sizes: readonly number[], { isNested }: { isNested: boolean }): Row[] {
  if (sizes.includes(0)) return [];
  const count = sizes.reduce((product, size) => product * size, 1);
  // The rows of a nested object are combined again, as the values of one field.
  if (count <= MOST_ROWS_FOR_ALL / (isNested ? 4 : 1) || sizes.length === 1) return allRows(sizes);
  const [largest = 1, second = 1] = sizes.toSorted((a, b) => b - a);
  let width = largest;
  while (width * Math.min(width, second) > MOST_ROWS_FOR_PAIRS / (isNested ? 4 : 1)) width--;
  return [...pairRows(sizes.map((size) => Math.min(size, width))), ...singleRows(sizes, width)];
}
