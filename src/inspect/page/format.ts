// Numbers and long texts, for reading.

import { tryParse } from '../../kernel/json.ts';

export function duration(ms: number): string {
  if (ms < 0.1) return '< 0.1 ms';
  if (ms < 1) return `${ms.toFixed(1)} ms`;
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  const hours = Math.floor(seconds / 3600);
  const minutes = Math.floor(seconds / 60) % 60;
  return hours ? `${hours} h ${minutes} m` : `${minutes} m ${seconds % 60} s`;
}

const numbers = new Intl.NumberFormat('en-US');
export const amount = (count: number): string => numbers.format(count);

const dates = new Intl.DateTimeFormat(undefined, { dateStyle: 'short', timeStyle: 'medium' });
export const dateOf = (ms: number): string => dates.format(ms);

export const plural = (count: number, noun: string): string => `${amount(count)} ${noun}${count === 1 ? '' : 's'}`;

export const clip = (text: string, limit: number): string => (text.length > limit ? `${text.slice(0, limit)}…` : text);

/** Where room is short, a name such as `mcp__github__create_issue` is known by its end. */
export const shortName = (name: string): string => (name.length > 24 ? name.replace(/^.*__(?=.)/, '…') : name);

const CAUSES = new Map([
  ['limit turns', 'the turn limit was reached'],
  ['limit tokens', 'the token limit was reached'],
  ['limit repeatedCalls', 'one call was repeated too often'],
  ['limit callsPerReply', 'one reply had too many calls'],
  ['stopped stop', 'by stop()'],
  ['stopped hook', 'by shouldStopAfterTurn'],
  ['stopped workflow', 'the workflow reached its final state'],
]);

interface Ending {
  reason: string;
  detail?: string;
  stoppedBy?: string;
}

export const detailOf = ({ reason, detail, stoppedBy }: Ending): string =>
  CAUSES.get(`${reason} ${detail ?? stoppedBy}`) ?? detail ?? '';

export const endingOf = (end: Ending, limit: number): string =>
  detailOf(end) ? `${end.reason} (${clip(detailOf(end), limit)})` : end.reason;

/** Arguments on one line: `path: "a.txt", lines: 3`. */
export function inlineArguments(json: string): string {
  const value = json.length < 10_000 ? tryParse(json) : undefined;
  if (typeof value !== 'object' || !value) return clip(json, 200);
  const fields = Object.entries(value).map(([key, field]) => `${key}: ${JSON.stringify(field)}`);
  return clip(fields.join(', '), 200);
}

export function indentedArguments(json: string): string {
  const value = tryParse(json);
  return value === undefined ? json : JSON.stringify(value, undefined, 2);
}
