// How loopchart's cost grows with the size of the job, and how large its core is.

import { ok } from 'node:assert';
import { relative } from 'node:path';
import { gzipSync } from 'node:zlib';
import { startServer } from './harness/processes.js';
import { SCRATCH, Series, start } from './harness/series.js';
import { writePage } from './report/page.js';
import { profileTable } from './report/profile.js';
import { scalingTable, sizeSentence } from './report/scaling.js';
import { CASES } from './scaling/cases.js';
import { inProject } from './setup.js';

const flags = start({
  cases: { type: 'string', choices: Object.keys(CASES), help: 'Any of' },
  profile: { type: 'boolean', help: "Write and summarize a CPU profile of each case's largest size" },
});
const server = await startServer();

async function sample(name, size, side, profile) {
  const task = { name, size, side, profile };
  const { sentBytes, ...measured } = await server.withSink('scaling/client.js', task, flags.limit);
  const { leastBytes, sizes } = CASES[name];
  if (leastBytes && !measured.overLimit)
    ok(sentBytes >= leastBytes(sizes[0]) + leastBytes(size), `The requests of "${name}" lack part of their payload.`);
  return measured;
}

async function coreSize() {
  const { build } = await import('esbuild');
  const options = { bundle: true, minify: true, format: 'esm', platform: 'browser', write: false };
  const [{ contents }] = (await build({ entryPoints: [inProject('dist/index.js')], ...options })).outputFiles;
  return { minifiedKb: contents.length / 1000, gzippedKb: gzipSync(contents, { level: 9 }).length / 1000 };
}

async function measure() {
  const series = new Series('scaling', flags);
  for (const name of flags.cases) {
    const sides = ['setUp', 'reference'].filter((side) => side in CASES[name]);
    const cell = (size, side) => ({ key: `${name}/${size}/${side}`, reps: 3, take: () => sample(name, size, side) });
    await series.interleave(CASES[name].sizes.flatMap((size) => sides.map((side) => cell(size, side))));
  }
  await series.interleave([{ key: 'size', reps: 1, take: coreSize }]);
  console.log(`\n${scalingTable(series.results)}\n\n${sizeSentence(series.results)}`);
  if (flags.publish) writePage();
}

async function writeProfiles() {
  for (const name of flags.cases) {
    const file = `${SCRATCH}/${name}.cpuprofile`;
    const { overLimit } = await sample(name, CASES[name].sizes.at(-1), 'setUp', file);
    console.log(`\n${relative('.', file)}\n\n${overLimit ? 'Over the limit: raise --limit.' : profileTable(file)}`);
  }
}

try {
  await (flags.profile ? writeProfiles() : measure());
} finally {
  server.stop();
}
