// Numbers that fit a shape.

import type { Shape } from './shapes.ts';

/** Drops the error of binary fractions. */
export const tidy = (value: number): number => (Number.isInteger(value) ? value : Number(value.toPrecision(12)));

/** The distance between neighbouring values, if the shape has one. */
export const stepOf = ({ multipleOf, type }: Shape): number | undefined =>
  multipleOf ?? (type === 'integer' ? 1 : undefined);

export function fitsNumber(shape: Shape, value: number): boolean {
  const { minimum = -Infinity, maximum = Infinity, exclusiveMinimum = -Infinity, exclusiveMaximum = Infinity } = shape;
  const step = stepOf(shape);
  if (step && !Number.isInteger(tidy(value / step))) return false;
  return value >= minimum && value <= maximum && value > exclusiveMinimum && value < exclusiveMaximum;
}

/** The nearest round number above, in the shape's own step if it has one. */
function justAbove(shape: Shape, value: number): number {
  const size = Math.abs(value);
  const step = stepOf(shape) ?? (size >= 10 || size === 0 ? 1 : 10 ** (Math.floor(Math.log10(size)) - 1));
  return tidy((Math.floor(tidy(value / step)) + 1) * step);
}

const justBelow = (shape: Shape, value: number): number => 0 - justAbove(shape, -value);

const atOrBelow = (shape: Shape, value: number): number => (fitsNumber(shape, value) ? value : justBelow(shape, value));

/** One call of the first fits a limit, one of the second does not, and two of the third do not. */
export const aroundLimit = (shape: Shape, limit: number): number[] =>
  [atOrBelow(shape, limit), justAbove(shape, limit), justAbove(shape, limit / 2)].filter((value) =>
    fitsNumber(shape, value),
  );

// Zod gives every integer the bounds of the safe integers, which nobody meant as a rule.
const isStated = (bound: number | undefined): bound is number =>
  typeof bound === 'number' && Math.abs(bound) < Number.MAX_SAFE_INTEGER;

/** The least and the greatest value, where the schema states them. */
export function boundaryNumbers(shape: Shape): number[] {
  const { minimum, maximum, exclusiveMinimum, exclusiveMaximum } = shape;
  const values: number[] = [];
  if (isStated(minimum)) values.push(fitsNumber(shape, minimum) ? minimum : justAbove(shape, minimum));
  if (isStated(maximum)) values.push(atOrBelow(shape, maximum));
  if (isStated(exclusiveMinimum)) values.push(justAbove(shape, exclusiveMinimum));
  if (isStated(exclusiveMaximum)) values.push(justBelow(shape, exclusiveMaximum));
  return values.filter((value) => fitsNumber(shape, value));
}

/** So many different numbers, or as many as were found: 1, 2, 3 if they fit. */
export function distinctNumbers(shape: Shape, count: number): number[] {
  const step = stepOf(shape) ?? 1;
  const low = shape.minimum ?? shape.exclusiveMinimum ?? 0;
  const high = shape.maximum ?? shape.exclusiveMaximum ?? 0;
  const run = (from: number, by: number): number[] =>
    Array.from({ length: count }, (_, index) => tidy(from + index * by));
  const gap = (high - low) / (count + 1);
  const candidates = [
    ...run(step, step),
    ...boundaryNumbers(shape).flatMap((bound) => [...run(bound, step), ...run(bound, -step)]),
    ...run(low + gap, gap),
  ];
  return [...new Set(candidates.filter((value) => fitsNumber(shape, value)))].slice(0, count);
}
