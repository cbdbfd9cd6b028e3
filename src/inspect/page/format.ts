// Numbers and long texts, for reading.

export function duration(ms: number): string {
  if (ms < 0.1) return '< 0.1 ms';
  if (ms < 1) return `${ms.toFixed(1)} ms`;
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  return hours ? `${hours} h ${minutes} m` : `${minutes} m ${seconds % 60} s`;
}

const numbers = new Intl.NumberFormat('en-US');
export const amount = (count: number): string => numbers.format(count);

export const plural = (count: number, noun: string): string => `${amount(count)} ${noun}${count === 1 ? '' : 's'}`;

export const clip = (text: string, limit: number): string => (text.length > limit ? `${text.slice(0, limit)}…` : text);

function parsed(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

/** Arguments on one line: `path: "a.txt", lines: 3`. */
export function inlineArguments(json: string): string {
  const value = json.length < 10_000 ? parsed(json) : undefined;
  if (typeof value !== 'object' || !value) return clip(json, 200);
  const fields = Object.entries(value).map(([key, field]) => `${key}: ${JSON.stringify(field)}`);
  return clip(fields.join(', '), 200);
}

export function indentedArguments(json: string): string {
  const value = parsed(json);
  return value === undefined ? json : JSON.stringify(value, undefined, 2);
}
