// Strings that fit a shape. Every tool gets the same ones, so that a `read` and a `write` can name one file.

import { below, seeded } from './chance.ts';
import { compilePattern, writerFor } from './patterns.ts';
import type { Shape } from './shapes.ts';

/** a, b, … z, aa, ab, … */
const word = (index: number): string =>
  (index < 26 ? '' : word(Math.floor(index / 26) - 1)) + String.fromCodePoint(97 + (index % 26));

const instant = (days: number, minutes = 0): string => new Date(Date.UTC(2030, 0, 1 + days, 12, minutes)).toISOString();

// The hosts and addresses are those reserved for documentation.
const url = (index: number): string => `https://${word(index)}.example/`;
const FORMATS: Readonly<Record<string, (index: number) => string>> = {
  email: (index) => `${word(index)}@example.com`,
  uri: url,
  url,
  hostname: (index) => `${word(index)}.example`,
  ipv4: (index) => `192.0.2.${index + 1}`,
  ipv6: (index) => `2001:db8::${index + 1}`,
  uuid: (index) => `00000000-0000-4000-8000-${String(index + 1).padStart(12, '0')}`,
  date: (index) => instant(index).slice(0, 10),
  'date-time': (index) => `${instant(index).slice(0, 19)}Z`,
  time: (index) => `${instant(0, index).slice(11, 19)}Z`,
  duration: (index) => `P${index + 1}D`,
  'json-pointer': (index) => `/${word(index)}`,
  base64: (index) => btoa(word(index)),
};

/** The kinds of text that a refinement, which no schema shows, most often asks for. */
export function commonStrings(index: number): string[] {
  const text = word(index);
  const forms = [text.toUpperCase(), text.repeat(3), text.toUpperCase().repeat(3), text.repeat(12), `${text} ${text}`];
  const data = [`${index + 1}`, `${text}.txt`, `/tmp/${text}`, `src/${text}.ts`, `{"${text}":1}`];
  return [...forms, ...data, ...Object.values(FORMATS).map((make) => make(index))];
}

/** What the schema's own words quote, as in "An id such as 'A-17'". */
export const quotedIn = (text = ''): string[] =>
  Array.from(text.matchAll(/(?<!\w)(['"`])([^'"`\n]{1,80})\1(?!\w)/g), (found) => found[2] ?? '');

export function fitsString({ minLength = 0, maxLength = Infinity, patterns = [] }: Shape, text: string): boolean {
  const { length } = Array.from(text);
  return length >= minLength && length <= maxLength && patterns.every((pattern) => compilePattern(pattern).test(text));
}

const TRIES = 300;

function* candidates({ format = '', patterns = [], minLength = 0, examples = [], description }: Shape, count: number) {
  const make = Object.hasOwn(FORMATS, format) ? FORMATS[format] : undefined;
  const padded = (text: string): string => text.padEnd(minLength, 'a');
  for (let index = 0; index < count; index++) yield make ? make(index) : padded(word(index));
  yield* examples.filter((example) => typeof example === 'string');
  const writers = patterns.map(writerFor);
  for (let index = 0; index < count; index++) {
    const shortest = writers.map((write) => write((choices, what) => (what === 'repeats' ? 0 : index % choices)));
    const filler = word(index).padEnd(minLength - shortest.join('').length, 'a');
    yield* shortest.filter(Boolean);
    // A pattern that only fixes the start or the end leaves the rest free.
    yield* shortest.flatMap((text) => [padded(text + filler), filler + text]);
    yield* [shortest.join(filler), shortest.toReversed().join(filler)].filter(Boolean);
  }
  yield* quotedIn(description);
  const random = seeded(1);
  for (let tries = 0; tries < TRIES; tries++) yield* writers.map((write) => write((choices) => below(choices, random)));
}

/** So many different strings, or as many as were found. */
export function distinctStrings(shape: Shape, count: number): readonly string[] {
  const found = new Set<string>();
  for (const text of candidates(shape, count)) {
    if (fitsString(shape, text)) found.add(text);
    if (found.size === count) break;
  }
  return [...found];
}

const LONGEST_BOUND = 1_000;

/** The strings at the schema's bounds on length. `distinctStrings` is at the lower one already, unless that is 0. */
export function boundaryStrings(shape: Shape): string[] {
  const { minLength, maxLength = Infinity, format } = shape;
  const longest = maxLength <= LONGEST_BOUND && !format ? distinctStrings({ ...shape, minLength: maxLength }, 1) : [];
  return [...longest, ...(minLength === 0 && fitsString(shape, '') ? [''] : [])];
}
