// The tables of the comparison with the peers.

import { CONTENDERS } from '../contenders/index.js';
import { WORKLOADS } from '../harness/workloads.js';
import { figure, overLimit, summarize, table, times } from './figures.js';

export const WIRE_TITLES = { anthropic: 'Anthropic', chat: 'Chat Completions', responses: 'Responses' };
export const titleOf = (workload) => workload.replace('-', ' ');

/** Everyone's medians on one workload and wire, and the peers that are hardest to beat. */
export function standing(samples, workload, wire) {
  const cells = Object.entries(CONTENDERS).flatMap(([name, contender]) => {
    const medians = summarize(samples[`${workload}/${wire}/${name}`]);
    return medians ? [{ name, ...contender, ...medians }] : [];
  });
  const peers = cells.filter((cell) => cell.peer && !cell.overLimit);
  const least = (field) => peers.toSorted((a, b) => a[field] - b[field])[0];
  const [ours, fastest, leanest] = [cells.find(({ name }) => name === 'loopchart'), least('cpuMs'), least('peakMb')];
  const speedUp = fastest?.cpuMs / ours?.cpuMs;
  return { workload, wire, cells, ours, fastest, leanest, speedUp };
}

export const standings = (samples) =>
  Object.keys(WORKLOADS)
    .flatMap((workload) => Object.keys(WIRE_TITLES).map((wire) => standing(samples, workload, wire)))
    .filter(({ cells }) => cells.length);

const contests = (samples) => standings(samples).filter(({ ours, fastest }) => ours && fastest);
const place = ({ workload, wire }) => [titleOf(workload), WIRE_TITLES[wire]];

const withDispatcher = ({ cells }) => cells.find(({ name }) => name === 'loopchart-dispatcher');

function geometricMean(ratios) {
  if (ratios.length < Object.keys(WORKLOADS).length) return Number.NaN;
  return ratios.reduce((product, ratio) => product * ratio) ** (1 / ratios.length);
}

/** A table with a row for each workload that `cellOf` has something for, and a column for each wire. */
function byWire(samples, cellOf, more = []) {
  const all = contests(samples);
  const wires = Object.keys(WIRE_TITLES);
  const rows = Object.keys(WORKLOADS).map((workload) => [
    titleOf(workload),
    ...wires.map((wire) => {
      const row = all.find((one) => one.workload === workload && one.wire === wire);
      return (row && cellOf(row)) ?? '';
    }),
  ]);
  const head = ['Workload', ...Object.values(WIRE_TITLES)];
  return table(head, [...rows.filter((row) => row.slice(1).some(Boolean)), ...more]);
}

export function cpuTable({ samples }) {
  const speedUpsOn = (wire) => contests(samples).flatMap((row) => (row.wire === wire ? row.speedUp : []));
  const means = Object.keys(WIRE_TITLES).map((wire) => times(geometricMean(speedUpsOn(wire))));
  const cellOf = ({ speedUp, ours, fastest }) =>
    overLimit(ours) ??
    `${times(speedUp)}: ${figure(ours.cpuMs, ' ms')}, ${fastest.title} ${figure(fastest.cpuMs, ' ms')}`;
  return byWire(samples, cellOf, [['geometric mean', ...means]]);
}

/** The rows of the workloads that hold memory, each with default settings and with a dispatcher. */
export function serverTable({ samples }) {
  const rows = Object.keys(WORKLOADS)
    .filter((workload) => WORKLOADS[workload].holdsMemory)
    .flatMap((workload) => {
      const wires = Object.keys(WIRE_TITLES).map((wire) => standing(samples, workload, wire));
      const speedUp = (row) => times(row.fastest?.cpuMs / withDispatcher(row)?.cpuMs);
      const memory = (row) => [withDispatcher(row), row.ours, row.leanest].map((cell) => figure(cell?.peakMb));
      return [
        [`${titleOf(workload)}: speed-up`, ...wires.map(speedUp)],
        [`${titleOf(workload)}: peak MB`, ...wires.map((row) => memory(row).join(' / '))],
      ];
    });
  return table(['With a dispatcher', ...Object.values(WIRE_TITLES)], rows);
}

export function fullTable({ samples }) {
  const rows = standings(samples).flatMap((row) =>
    row.cells.map((cell, index) => [
      ...(index ? ['', ''] : place(row)),
      cell.title,
      overLimit(cell) ?? figure(cell.cpuMs),
      cell.count > 1 ? cell.cpuRange.map((value) => figure(value)).join(' to ') : '',
      figure(cell.wallMs),
      figure(cell.peakMb),
      figure(cell.count),
    ]),
  );
  return table(['Workload', 'Wire', 'Contender', 'CPU, ms', 'CPU range', 'Wall, ms', 'Peak, MB', 'Samples'], rows);
}
