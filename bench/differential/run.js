// Plays random fault-free conversations on loopchart and on Pi's agent core, and fails on any difference in their
// events or requests.
//
//   node bench/differential/run.js [--runs 1000] [--seed 1] [--no-build]

import { parseArgs } from 'node:util';
import { prepare } from '../setup.js';
import { play, scenarioOf } from './scenario.js';

const { values } = parseArgs({
  options: {
    runs: { type: 'string', default: '1000' },
    seed: { type: 'string', default: '1' },
    'no-build': { type: 'boolean' },
  },
});
const [runs, first] = [Number(values.runs), Number(values.seed)];
if (!Number.isInteger(runs) || runs < 1 || !Number.isInteger(first))
  throw new RangeError('--runs and --seed take whole numbers, and --runs one above 0.');

prepare({ build: !values['no-build'] });
const [loopchart, pi] = await Promise.all([import('./loopchart.js'), import('./pi.js')]);

let [differences, compared] = [0, 0];
for (let seed = first; seed < first + runs; seed++) {
  const scenario = scenarioOf(seed);
  const [ours, theirs] = [await play(scenario, loopchart.open), await play(scenario, pi.open)];
  compared += theirs.length;
  // Both traces end with a line that no other is like, so a shorter one differs too.
  const at = theirs.findIndex((line, index) => line !== ours[index]);
  if (at < 0 || ++differences > 3) continue;
  console.log(`--seed ${seed} differs at line ${at + 1}:`);
  for (const line of theirs.slice(Math.max(0, at - 5), at)) console.log(`  both       ${line}`);
  console.log(`  loopchart  ${ours[at]}\n  Pi         ${theirs[at]}\n`);
}
console.log(`${runs - differences} of ${runs} conversations match, over ${compared} events, requests and calls.`);
process.exitCode = differences > 0 ? 1 : 0;
