// The tables of growth and size.

import { CASES } from '../scaling/cases.js';
import { figure, overLimit, summarize, table } from './figures.js';

// For ten times the job.
const MOST_GROWTH = 15;

export function scalingTable({ samples }) {
  const rows = Object.entries(CASES).flatMap(([name, { title, unit, sizes }]) =>
    sizes.flatMap((size, index) => {
      const at = (which, side = 'setUp') => summarize(samples[`${name}/${which}/${side}`]);
      const cell = at(size);
      if (!cell) return [];
      const growth = cell.cpuMs / at(sizes[index - 1])?.cpuMs;
      return [
        [
          index ? '' : title,
          `${figure(size)} ${unit}`,
          overLimit(cell) ?? figure(cell.cpuMs),
          growth > MOST_GROWTH ? `**${figure(growth, 'x')}**` : figure(growth, 'x'),
          figure(at(size, 'reference')?.cpuMs),
          figure(cell.peakMb) + (cell.heapKbEach ? ` (${figure(cell.heapKbEach)} kB of heap each)` : ''),
        ],
      ];
    }),
  );
  return table(['Case', 'Size', 'CPU, ms', 'Growth', 'Reference, ms', 'Peak, MB'], rows);
}

export function sizeTable({ samples }) {
  const { minifiedKb, gzippedKb } = summarize(samples.size) ?? {};
  return table(
    ['Entry point', 'Minified', 'Gzipped'],
    [['`loopchart`, with its dependencies', figure(minifiedKb, ' kB'), figure(gzippedKb, ' kB')]],
  );
}
