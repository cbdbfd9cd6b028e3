// The CPU of each feature through each interface, at a usual size and at ten times it.
//
//   .ci/with-services node bench/features.js [--no-build] [--interface <name>]... [part of a case's name]...
//
// The interfaces are Agent, RPC, SQLite, Postgres and Temporal. The first three need no services.

import { parseArgs } from 'node:util';
import { prepare } from './setup.js';

const { values, positionals } = parseArgs({
  options: { 'no-build': { type: 'boolean' }, interface: { type: 'string', multiple: true } },
  allowPositionals: true,
});
prepare({ build: !values['no-build'] });
const { CASES } = await import('./features/cases.js');
const { hasServices, INTERFACES } = await import('./features/interfaces.js');

function fail(message) {
  console.error(message);
  process.exit(1);
}

function interfaceNamed(wanted) {
  const names = Object.keys(INTERFACES);
  const name = names.find((known) => known.toLowerCase() === wanted.toLowerCase());
  if (!name) fail(`There is no interface "${wanted}". Use one of: ${names.join(', ')}.`);
  if (INTERFACES[name].needsServices && !hasServices)
    fail(`${name} needs its server. Run this under .ci/with-services, or choose others with --interface.`);
  return { name, ...INTERFACES[name] };
}

async function cpuMs(setUp, open) {
  let opened;
  const job = await setUp(async (options) => (opened = await open(options)).handle);
  const before = process.cpuUsage();
  await job();
  const { user, system } = process.cpuUsage(before);
  await opened.close?.();
  return (user + system) / 1000;
}

async function medianMs(setUp, size, { open, samples }) {
  const times = [];
  for (let count = 0; count < samples; count++) times.push(await cpuMs(setUp(size), open));
  return Number(times.toSorted((a, b) => a - b)[samples >> 1].toPrecision(2));
}

const shown = (number) => number.toLocaleString('en');

async function cell({ size: usual, setUp, countsSteps, needsHandle }, through) {
  if (needsHandle && through.hasNoHandle) return '';
  const size = countsSteps ? usual / (through.fewerSteps ?? 1) : usual;
  // The larger size goes first, so that the smaller is not timed on cold code.
  const large = await medianMs(setUp, 10 * size, through);
  const small = await medianMs(setUp, size, through);
  return `${shown(small)} / ${shown(large)}${size === usual ? '' : ` (n = ${size})`}`;
}

const isWanted = (name) => positionals.length === 0 || positionals.some((part) => name.includes(part));
const cases = Object.entries(CASES).filter(([name]) => isWanted(name));
if (cases.length === 0) fail(`No case has such a name. The cases are:\n${Object.keys(CASES).join('\n')}`);
const interfaces = [];
for (const chosen of (values.interface ?? Object.keys(INTERFACES)).map(interfaceNamed))
  interfaces.push({ ...chosen, ...(await chosen.start()) });

const row = (cells) => console.log(`| ${cells.join(' | ')} |`);
console.log('CPU in ms, at n / at 10 n.\n');
row(['Case', 'n', ...interfaces.map(({ name }) => name)]);
row(['---', '--:', ...interfaces.map(() => '--:')]);
for (const [name, given] of cases) {
  const cells = [];
  for (const through of interfaces) cells.push(await cell(given, through));
  row([name, shown(given.size), ...cells]);
}
for (const { stop } of interfaces) await stop?.();
