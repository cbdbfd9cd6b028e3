// The chart: one panel for each workload and wire, with a bar for each contender's CPU.

import { WORKLOADS } from '../harness/workloads.js';
import { standing, titleOf, WIRE_TITLES } from './comparison.js';
import { figure, overLimit, times } from './figures.js';

const [MARGIN, PANEL, LABEL, BAR, ROW] = [16, 320, 116, 136, 17];
// A bar ends at this multiple of the fastest peer's, or one slow peer would flatten all the others.
const CUT = 3;

const text = (x, y, content, attributes = '') => `<text x="${x}" y="${y}"${attributes}>${content}</text>`;

function panel({ workload, wire, cells, fastest, speedUp }, x, y) {
  const longest = Math.max(...cells.map(({ cpuMs = Infinity }) => cpuMs));
  const full = Math.min(longest, CUT * (fastest?.cpuMs ?? Infinity));
  const bars = cells.flatMap((cell, index) => {
    const top = y + 10 + index * ROW;
    const share = cell.overLimit ? Infinity : cell.cpuMs / full;
    const [left, width] = [x + LABEL, Math.max(1, Math.round(BAR * Math.min(share, 1)))];
    const colour = cell.name.startsWith('loopchart') ? '#0b62d6' : cell.peer ? '#7d8590' : '#c9ced6';
    return [
      text(left - 6, top + 10, cell.title, ' text-anchor="end"'),
      `<rect x="${left}" y="${top}" width="${width}" height="12" fill="${colour}"/>`,
      share > 1 ? `<path d="M${left + BAR - 14} ${top + 13}l5 -14" stroke="#fff" stroke-width="3"/>` : '',
      text(left + width + 5, top + 10, overLimit(cell) ?? figure(cell.cpuMs)),
    ];
  });
  const lead = Number.isFinite(speedUp)
    ? `: <tspan fill="${speedUp < 1 ? '#c62828' : '#0b62d6'}">${times(speedUp)}</tspan>`
    : '';
  const title = `${titleOf(workload)}, ${WIRE_TITLES[wire]}${lead}`;
  return [text(x, y, title, ' font-size="13" font-weight="600"'), ...bars];
}

export function chart({ samples }) {
  const wires = Object.keys(WIRE_TITLES);
  const parts = [];
  let y = 76;
  for (const workload of Object.keys(WORKLOADS)) {
    const row = wires.map((wire) => standing(samples, workload, wire));
    for (const [column, one] of row.entries())
      if (one.cells.length) parts.push(...panel(one, MARGIN + column * PANEL, y));
    y += 40 + ROW * Math.max(...row.map(({ cells }) => cells.length));
  }
  const [width, height] = [2 * MARGIN + wires.length * PANEL, y - 16];
  const title = 'Client CPU in milliseconds: shorter is better';
  const note = `Each heading gives loopchart's speed-up over the fastest peer. Panels have their own scales, and a broken bar is cut at ${CUT} times that peer.`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" width="${width}" height="${height}" role="img" font-family="system-ui, sans-serif" font-size="11" fill="#1f2328">`,
    `<title>${title}</title>`,
    `<rect width="${width}" height="${height}" fill="#fff"/>`,
    text(MARGIN, 26, title, ' font-size="16" font-weight="600"'),
    text(MARGIN, 44, note),
    ...parts.filter(Boolean),
    '</svg>\n',
  ].join('\n');
}
