// loopchart beside its peers. `npm run bench -- --help` lists the flags, and docs/performance.md gives the method.

import { spawnSync } from 'node:child_process';
import { relative } from 'node:path';
import { CONTENDERS } from './contenders/index.js';
import { startServer } from './harness/processes.js';
import { fail, SCRATCH, Series, start } from './harness/series.js';
import { shapeOf, WORKLOADS } from './harness/workloads.js';
import { cpuTable, fullTable, serverTable, standing, WIRE_TITLES } from './report/comparison.js';
import { profileTable } from './report/profile.js';
import { inProject } from './setup.js';

// A peer that leads in neither CPU nor memory, and is not close to it, is not repeated once it has had this long.
const SLOW_PEER_MS = 5000;
const CLOSE = 1.25;

const flags = start({
  workloads: { type: 'string', choices: Object.keys(WORKLOADS), help: 'Any of' },
  wires: { type: 'string', choices: Object.keys(WIRE_TITLES), help: 'Any of' },
  contenders: { type: 'string', choices: Object.keys(CONTENDERS), help: 'Any of' },
  scale: { type: 'string', default: '1', help: "Multiplies each workload's size" },
  packing: { type: 'string', default: '1', help: 'Events in each HTTP chunk of a reply that is not paced' },
  profile: { type: 'boolean', help: 'Write and summarize CPU profiles of loopchart, and compare nothing' },
});
const { scale, packing, limit } = flags;
if (!Number.isInteger(packing)) fail('--packing needs a whole number.');
if (flags.publish && (scale !== 1 || packing !== 1 || flags.profile))
  fail('The page describes the usual workloads, so --publish takes no --scale, --packing or --profile.');

const server = await startServer();
const sample = (workload, wire, contender, profile) =>
  server.sample({ contender, wire, shape: shapeOf(workload, scale), packing, limit, profile });

async function writeProfiles() {
  for (const workload of flags.workloads)
    for (const wire of flags.wires) {
      const file = `${SCRATCH}/${workload}-${wire}.cpuprofile`;
      const { overLimit } = await sample(workload, wire, 'loopchart', file);
      console.log(`\n${relative('.', file)}\n\n${overLimit ? 'Over the limit: raise --limit.' : profileTable(file)}`);
    }
}

async function compare() {
  const series = new Series('comparison', flags, { scale, packing });
  const cell = (workload, wire, name) => ({
    key: `${workload}/${wire}/${name}`,
    reps: WORKLOADS[workload].reps,
    take: () => sample(workload, wire, name),
    enough(taken) {
      if (name === 'loopchart' || taken.reduce((sum, { processMs }) => sum + processMs, 0) < SLOW_PEER_MS) return false;
      const { cells, fastest, leanest } = standing(series.results.samples, workload, wire);
      const { peer, cpuMs, peakMb } = cells.find((other) => other.name === name);
      return !peer || (cpuMs > CLOSE * fastest.cpuMs && peakMb > leanest.peakMb);
    },
  });
  for (const workload of flags.workloads)
    for (const wire of flags.wires) {
      const entered = flags.contenders.filter((name) => {
        const { wires, workloads = [workload] } = CONTENDERS[name];
        return wires.includes(wire) && workloads.includes(workload);
      });
      await series.interleave(entered.map((name) => cell(workload, wire, name)));
    }
  const tables = [fullTable, cpuTable, serverTable].map((tableOf) => tableOf(series.results));
  console.log(`\n${tables.filter((table) => table.split('\n').length > 2).join('\n\n')}`);
}

try {
  await (flags.profile ? writeProfiles() : compare());
} finally {
  server.stop();
}

// The page also holds the other two benchmarks.
for (const script of flags.publish ? ['scaling.js', 'durable.js'] : []) {
  const left = flags['stop-after'] && Math.max(0.001, flags['stop-after'] - process.uptime());
  const args = ['--publish', '--no-build', `--limit=${limit}`];
  if (flags.resume) args.push('--resume');
  if (flags.reps) args.push(`--reps=${Number(flags.reps)}`);
  if (left) args.push(`--stop-after=${left}`);
  const { status } = spawnSync(process.execPath, [inProject(`bench/${script}`), ...args], { stdio: 'inherit' });
  if (status !== 0) process.exit(status ?? 1);
}
