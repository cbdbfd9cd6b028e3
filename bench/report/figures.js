// Medians, and how figures and tables are written.

/** The median of each field. One sample over the time limit makes the whole cell so. */
export function summarize(samples) {
  if (!samples?.length) return undefined;
  const over = samples.find(({ overLimit }) => overLimit);
  if (over) return { overLimit: over.overLimit };
  const cpu = samples.map(({ cpuMs }) => cpuMs);
  const medians = Object.keys(samples[0]).map((field) => [field, median(samples.map((sample) => sample[field]))]);
  return { ...Object.fromEntries(medians), count: samples.length, cpuRange: [Math.min(...cpu), Math.max(...cpu)] };
}

function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** Three significant digits. A figure that was not measured is left blank. */
export const figure = (value, unit = '') =>
  Number.isFinite(value) ? value.toLocaleString('en-US', { maximumSignificantDigits: 3 }) + unit : '';

/** Rounded down, so that it never claims more than was measured. */
export const times = (ratio) => (Number.isFinite(ratio) ? `${(Math.floor(ratio * 100) / 100).toFixed(2)}x` : '');

export const overLimit = (cell) => cell?.overLimit && `over ${cell.overLimit} s`;

/** A Markdown table whose columns line up in a terminal too. */
export function table(head, rows) {
  const widths = head.map((_, i) => Math.max(3, ...[head, ...rows].map((row) => (row[i] ?? '').length)));
  const line = (row) => `| ${widths.map((width, i) => (row[i] ?? '').padEnd(width)).join(' | ')} |`;
  return [head, widths.map((width) => '-'.repeat(width)), ...rows].map(line).join('\n');
}
