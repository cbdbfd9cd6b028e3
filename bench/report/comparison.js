// The tables of the comparison with the peers.

import { CONTENDERS } from '../contenders/index.js';
import { WORKLOADS } from '../harness/workloads.js';
import { figure, overLimit, summarize, table, times, verdict } from './figures.js';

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
  const [speedUp, memoryShare] = [fastest?.cpuMs / ours?.cpuMs, ours?.peakMb / leanest?.peakMb];
  return { workload, wire, cells, ours, fastest, leanest, speedUp, memoryShare };
}

export const standings = (samples) =>
  Object.keys(WORKLOADS)
    .flatMap((workload) => Object.keys(WIRE_TITLES).map((wire) => standing(samples, workload, wire)))
    .filter(({ cells }) => cells.length);

const contests = (samples) => standings(samples).filter(({ ours, fastest }) => ours && fastest);
const place = ({ workload, wire }) => [titleOf(workload), WIRE_TITLES[wire]];

export function cpuTable({ samples }) {
  const all = contests(samples);
  const rows = all.map((row) => {
    const { goal } = WORKLOADS[row.workload];
    const floor = row.cells.find(({ name }) => name === 'floor');
    return [
      ...place(row),
      overLimit(row.ours) ?? figure(row.ours.cpuMs, ' ms'),
      `${row.fastest.title}, ${figure(row.fastest.cpuMs, ' ms')}`,
      figure(floor?.cpuMs, ' ms'),
      times(row.speedUp),
      verdict(`${goal}x`, row.speedUp >= goal),
    ];
  });
  const means = Object.entries(WIRE_TITLES).flatMap(([wire, title]) => {
    const ratios = all.filter((row) => row.wire === wire).map(({ speedUp }) => speedUp);
    if (ratios.length < Object.keys(WORKLOADS).length) return [];
    const mean = ratios.reduce((product, ratio) => product * ratio) ** (1 / ratios.length);
    return [['geometric mean', title, '', '', '', times(mean), verdict('2x', mean >= 2)]];
  });
  return table(['Workload', 'Wire', 'loopchart', 'Fastest peer', 'Floor', 'Speed-up', 'Goal'], [...rows, ...means]);
}

export function memoryTable({ samples }) {
  const rows = contests(samples)
    .filter(({ workload }) => WORKLOADS[workload].memoryGoal)
    .map((row) => {
      const { memoryGoal } = WORKLOADS[row.workload];
      return [
        ...place(row),
        overLimit(row.ours) ?? figure(row.ours.peakMb, ' MB'),
        `${row.leanest.title}, ${figure(row.leanest.peakMb, ' MB')}`,
        figure(row.cells.find(({ name }) => name === 'floor')?.peakMb, ' MB'),
        figure(row.memoryShare),
        verdict(`at most ${memoryGoal}`, row.memoryShare <= memoryGoal),
      ];
    });
  return table(['Workload', 'Wire', 'loopchart', 'Leanest peer', 'Floor', 'Share', 'Goal'], rows);
}

const UNITS = { cpuMs: ' ms', wallMs: ' ms', peakMb: ' MB' };

/** Every measure on which some peer's median is better than loopchart's. */
export function lossTable({ samples }) {
  const rows = contests(samples).flatMap((row) =>
    row.cells
      .filter(({ name }) => name.startsWith('loopchart'))
      .flatMap((ours) => {
        const losses = Object.entries(UNITS).map(([field, unit]) => {
          const [best] = row.cells
            .filter((cell) => cell.peer && cell[field] < (ours[field] ?? Infinity))
            .toSorted((a, b) => a[field] - b[field]);
          return best ? `${overLimit(ours) ?? figure(ours[field], unit)}; ${best.title} ${figure(best[field])}` : '';
        });
        const [workload, wire] = place(row);
        return losses.some(Boolean) ? [[workload + ours.title.replace('loopchart', ''), wire, ...losses]] : [];
      }),
  );
  if (rows.length === 0) return 'No peer has a better median on any measure of these workloads.';
  return table(['Workload', 'Wire', 'CPU', 'Wall time', 'Peak memory'], rows);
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
