// The figures of growth and size.

import { CASES } from '../scaling/cases.js';
import { figure, overLimit, summarize, table } from './figures.js';

const ARROW = ' → ';

export function scalingTable({ samples }) {
  const rows = Object.entries(CASES).flatMap(([name, { title, unit, sizes }]) => {
    const cellsOf = (side) => sizes.flatMap((size) => summarize(samples[`${name}/${size}/${side}`]) ?? []);
    const cpuOf = (cells) => cells.map((cell) => overLimit(cell) ?? figure(cell.cpuMs)).join(ARROW);
    const ours = cellsOf('setUp');
    if (ours.length === 0) return [];
    const { peakMb, heapKbEach } = ours.at(-1);
    const memory = figure(peakMb) + (heapKbEach ? ` (${figure(heapKbEach)} kB of heap each)` : '');
    const job = `${sizes.map((size) => figure(size)).join(ARROW)} ${unit}`;
    return [[title, job, cpuOf(ours), cpuOf(cellsOf('reference')), memory]];
  });
  return table(['Case', 'Size', 'CPU, ms', 'Reference, ms', 'Peak, MB'], rows);
}

export function sizeSentence({ samples }) {
  const { minifiedKb, gzippedKb } = summarize(samples.size) ?? {};
  const sizes = `${figure(minifiedKb, ' kB')} minified, and ${figure(gzippedKb, ' kB')} gzipped`;
  return `Bundled for the browser by esbuild, \`loopchart\` with its dependencies is ${sizes}.`;
}
