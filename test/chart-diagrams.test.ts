import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { createMachine } from 'xstate';
import { fullChart, PAGES, shortChart, withDiagrams } from '../scripts/chart-diagrams.ts';

const door = createMachine({
  id: 'door',
  initial: 'shut',
  on: { smash: '.gone' },
  states: {
    shut: { description: 'Closed.', on: { push: 'lock-check', knock: {} } },
    'lock-check': {
      always: [{ guard: 'isFree', target: 'open' }, { guard: 'isRotten', target: 'gone' }, { target: 'shut' }],
    },
    open: { initial: 'ajar', states: { ajar: { on: { push: 'wide' } }, wide: {} }, on: { pull: 'shut', slam: 'shut' } },
    gone: { type: 'final' },
  },
});
const linesOf = (text: string) => text.split('\n').map((line) => line.trim().replaceAll(/ +/g, ' '));

test.for(PAGES)('%s shows the charts as they are', (name) => {
  const page = readFileSync(new URL(`../${name}`, import.meta.url), 'utf8');
  expect(page).toContain('<!-- chart:');
  expect(page, 'Run: npx tsx scripts/chart-diagrams.ts').toBe(withDiagrams(page));
});

test('a full chart has the eventless, nested, shared and targetless transitions', () => {
  expect(linesOf(fullChart(door))).toEqual(
    expect.arrayContaining([
      'door_lock_check --> door_open: [isFree]',
      'door_lock_check --> door_shut: [else]',
      'door_open_ajar --> door_open_wide: push',
      'door_open --> door_shut: pull<br>slam',
      'door_any --> door_gone: smash',
      'door_gone --> [*]',
      '| `shut` | Closed. | `knock` |',
    ]),
  );
});

test('a short chart joins the ways through the states that it leaves out', () => {
  expect(linesOf(shortChart(door, ['shut', 'open', 'gone'])).filter((line) => line.includes('-->'))).toEqual([
    '[*] --> door_shut',
    'door_shut --> door_open: isFree',
    'door_open --> door_shut: pull<br>slam',
  ]);
  expect(() => shortChart(door, ['closed'])).toThrow('no state "closed"');
});

test('only the text between the markers is replaced, with the line endings of the page', () => {
  const page = withDiagrams('Before\r\n<!-- chart:run -->\r\nstale\r\n<!-- /chart -->\r\nAfter\r\n');
  expect(page).toMatch(
    /^Before\r\n<!-- chart:run -->\r\n\r\n```mermaid\r\n[^]*```\r\n\r\n<!-- \/chart -->\r\nAfter\r\n$/,
  );
  expect(page).not.toMatch(/stale|[^\r]\n/);
});

test('a wrong or unclosed marker is an error, and costs no text', () => {
  expect(() => withDiagrams('<!-- chart:walk --><!-- /chart -->')).toThrow('names no diagram');
  expect(() => withDiagrams('<!-- chart:run --> text <!-- chart:run --><!-- /chart -->')).toThrow(
    'has no <!-- /chart -->',
  );
});
