// Nearly all of a stream's events are deltas of a few forms. One regular expression reads such an event for a fraction
// of what the event parser and JSON.parse would cost.
//
// This path is kept because it saves more than 15% of a run's CPU on every wire: 30 to 40% on the benchmark's "tokens"
// and "big-arguments" workloads. To measure that again, have `Feed` in events.ts skip the pattern.
//
// A pattern may match only valid JSON, and only with fields that it captures or that the wire's reader never looks at.
// Whatever it does not match is parsed in full.

/** The count of escapes is bounded because each takes room on the matcher's stack. */
export const STRING = String.raw`"[^"\\\x00-\x1f]*(?:\\(?:["\\/bfnrt]|u[\da-fA-F]{4})[^"\\\x00-\x1f]*){0,999}"`;
export const INTEGER = String.raw`(?:0|[1-9]\d*)`;

/**
 * Matches one event where `lastIndex` stands, up to and with its blank line. `name` and `fields` are patterns, for the
 * event's name and for what its JSON has between the outer braces.
 */
export const eventPattern = (name: string, fields: string): RegExp =>
  new RegExp(String.raw`(?:event: ${name}\n)?data: \{${fields} *\} *\n\n`, 'y');

/** V8 copies a slice of up to 12 characters. A longer one would keep the whole network chunk alive. */
const SHORT = 14;

export const stringOf = (json: string): string =>
  json.length <= SHORT && !json.includes('\\') ? json.slice(1, -1) : (JSON.parse(json) as string);
