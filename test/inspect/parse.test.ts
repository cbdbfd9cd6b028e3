import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { recordTrace } from 'loopchart/inspect';
import { expect, test } from 'vitest';
import { decodeTrace, parseTrace } from '../../src/inspect/parse.ts';
import { toText } from '../../src/inspect/trace.ts';
import { readingAgent } from './entries.ts';

const agent = readingAgent(() => 'naïve\r\n\u2028 🙂');
const recorder = recordTrace(agent);
await agent.prompt('Go');
const text = recorder.text();
const lines = text.trimEnd().split('\n');
const withLine = (number, line) => lines.with(number - 1, line).join('\n');

test.each([
  ['UTF-8', Buffer.from(`\uFEFF${text}`)],
  ['UTF-16', Buffer.from(`\uFEFF${text}`, 'utf16le')],
  ['big-endian UTF-16', Buffer.from(`\uFEFF${text}`, 'utf16le').swap16()],
])('decodes %s by its byte order mark', (_, bytes) => {
  expect(decodeTrace(bytes)).toBe(text);
});

test('reads a trace of version 1 whole', () => {
  const saved = readFileSync(new URL('fixtures/version-1.jsonl', import.meta.url), 'utf8');
  expect(parseTrace(saved).header.version).toBe(1);
  expect(toText(parseTrace(saved))).toBe(saved);
});

test('writes back what it read', () => {
  expect(toText(parseTrace(text))).toBe(text);
});

test.each([
  ['CRLF', lines.join('\r\n')],
  ['a byte order mark', `\uFEFF${text}`],
  ['blank lines', `\n${lines.join('\n \t\n')}\n\n`],
  ['no last newline', text.trimEnd()],
])('reads a file with %s like a clean one', (_, variant) => {
  expect(parseTrace(variant)).toEqual(parseTrace(text));
});

test('names the line of a cut, wherever it is', () => {
  const cutAt = fc.integer({ min: 1, max: text.length - 2 });
  fc.assert(
    fc.property(cutAt, (length) => {
      const cut = text.slice(0, length);
      expect(() => parseTrace(cut)).toThrow(`line ${cut.trimEnd().split('\n').length}: `);
    }),
    { seed: 5, numRuns: 300 },
  );
});

test.each([
  ['nothing', '', 'line 1: The file is empty'],
  ['other JSON Lines', '\n{"level":"info"}\n', 'line 2: This is not a loopchart trace'],
  ['prose', 'Dear reader,', 'line 1: This is not a loopchart trace'],
  ['another version', text.replace('"version":2', '"version":3'), 'line 1: The trace has version 3'],
  [
    'missing lines',
    lines.slice(0, 5).join('\n'),
    `line 5: The file was cut: it has 4 of its ${lines.length - 1} entries`,
  ],
  ['a foreign line', withLine(4, '{"type":"constructor"}'), 'line 4: This line is not a trace entry'],
  [
    'a wrong field',
    withLine(4, '{"t":9,"agent":1,"type":"note","text":5}'),
    'line 4: This "note" entry has no valid "text"',
  ],
  ['lines out of order', withLine(9, lines[1]), 'line 9: This entry is older'],
  ['two traces', text + text, `line ${lines.length + 1}: A second trace starts here`],
])('says what is wrong with a file of %s', (_, file, message) => {
  expect(() => parseTrace(file)).toThrow(message);
});
