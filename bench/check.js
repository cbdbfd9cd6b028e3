// How long a check takes, and how much memory. Each sample is a process of its own, so nothing is warm.
// Run `npm run build` first. Arguments name the cases to run.

import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { tool } from 'loopchart';
import { alwaysStops, approvedFirst, check, neverEnds } from 'loopchart/check';
import { z } from 'zod';

const toolNamed = (name, more) =>
  tool({ name, description: name, parameters: z.object({ path: z.string() }), execute() {}, ...more });
const two = [toolNamed('read'), toolNamed('deploy', { needsApproval: true })];
const five = [...two, toolNamed('write'), toolNamed('search'), toolNamed('shell', { executionMode: 'sequential' })];
const usual = [alwaysStops(), approvedFirst('deploy')];
const wide = { callsPerReply: 3 };

const CASES = {
  'two-tools': { options: { tools: two }, goal: { seconds: 2 } },
  'million-turns': { options: { tools: two, limits: { turns: 1e6 } } },
  'stop-at-turn-20': {
    options: { tools: two, shouldStopAfterTurn: ({ turn }) => turn >= 20 },
    properties: [neverEnds('limit')],
  },
  'token-budget': {
    options: { tools: two, shouldStopAfterTurn: ({ usage }) => usage.total >= 50_000 },
    properties: [neverEnds('limit')],
    bounds: { tokens: [1_000, 30_000] },
  },
  'one-crash': { options: { tools: two }, bounds: { crashes: 1 } },
  'five-tools': { options: { tools: five }, bounds: wide, goal: { seconds: 20, mb: 1_000 } },
  'five-tools-stop-at-turn-5': {
    options: { tools: five, shouldStopAfterTurn: ({ turn }) => turn >= 5 },
    properties: [neverEnds('limit')],
    bounds: wide,
  },
  'five-tools-timeouts': { options: { tools: five, timeouts: { toolMs: 1_000 } }, bounds: wide },
};

async function sample({ options, properties = usual, bounds }) {
  const calls = options.tools.map(({ name }) => ({ name, arguments: { path: 'a' } }));
  const start = performance.now();
  const { verdict, states } = await check(options, { calls, properties, bounds });
  return { verdict, states, seconds: (performance.now() - start) / 1000, mb: process.resourceUsage().maxRSS / 1000 };
}

const { values: flags, positionals } = parseArgs({
  options: { reps: { type: 'string', default: '3' }, sample: { type: 'string' } },
  allowPositionals: true,
});

if (flags.sample) console.log(JSON.stringify(await sample(CASES[flags.sample])));
else {
  console.log('| Case | Verdict | States | Median s | Peak MB |\n|---|---|--:|--:|--:|');
  for (const name of positionals.length > 0 ? positionals : Object.keys(CASES)) {
    if (!CASES[name]) throw new Error(`There is no case "${name}". Use one of: ${Object.keys(CASES).join(', ')}.`);
    const run = () => JSON.parse(execFileSync(process.execPath, [fileURLToPath(import.meta.url), '--sample', name]));
    const samples = Array.from({ length: Number(flags.reps) }, run).toSorted((a, b) => a.seconds - b.seconds);
    const { verdict, states, seconds } = samples[samples.length >> 1];
    const mb = Math.max(...samples.map((one) => one.mb));
    console.log(
      `| ${name} | ${verdict} | ${states.toLocaleString('en')} | ${seconds.toFixed(1)} | ${Math.round(mb)} |`,
    );
    const { goal } = CASES[name];
    if (goal && (verdict !== 'holds' || seconds >= goal.seconds || mb >= (goal.mb ?? Infinity))) {
      console.error(`${name} misses its goal: ${JSON.stringify(goal)}.`);
      process.exitCode = 1;
    }
  }
}
