// The top of a CPU profile, by the time spent in each function itself.

import { readJson } from '../setup.js';
import { figure, table } from './figures.js';

export function profileTable(file, count = 15) {
  const { nodes, samples, timeDeltas } = readJson(file);
  const frames = new Map(nodes.map(({ id, callFrame }) => [id, callFrame]));
  const [byFunction, bySource] = [new Map(), new Map()];
  for (const [index, id] of samples.entries()) {
    const { functionName, url, lineNumber } = frames.get(id);
    // Starting the profiler shows in its own profile.
    if (functionName === '(idle)' || url === 'node:inspector') continue;
    const where = url && ` ${url.split('/').at(-1)}:${lineNumber + 1}`;
    const add = (totals, key) => totals.set(key, (totals.get(key) ?? 0) + timeDeltas[index] / 1000);
    add(byFunction, (functionName || '(anonymous)') + where);
    add(bySource, sourceOf(url, functionName));
  }
  const top = (title, totals) => {
    const sorted = [...totals].toSorted((a, b) => b[1] - a[1]);
    const all = sorted.reduce((sum, [, ms]) => sum + ms, 0);
    const rows = sorted.slice(0, count).map(([key, ms]) => [key, figure(ms), `${Math.round((100 * ms) / all)}%`]);
    return table([title, 'Own ms', 'Share'], rows);
  };
  return `${top('Source', bySource)}\n\n${top('Function', byFunction)}`;
}

function sourceOf(url, functionName) {
  if (!url) return functionName.startsWith('(') ? functionName : '(native)';
  if (url.startsWith('node:')) return url.match(/undici|webstreams|modules/)?.[0] ?? 'node';
  return url.match(/.*node_modules\/((?:@[^/]+\/)?[^/]+)/)?.[1] ?? (url.includes('/dist/') ? 'loopchart' : 'other');
}
