// Proves that the workflow keeps the policies, whatever the model, the customer and the tools do.
//   npx tsx examples/airline/prove.ts

import { check } from 'loopchart/check';
import { given, givenCalledOff, options } from './proof.ts';
import { airlineDesk } from './workflow.ts';

for (const day of [given, givenCalledOff]) {
  const report = await check({ ...options, workflow: airlineDesk }, day);
  console.log(`${String(report)}\n`);
  if (report.verdict !== 'holds') process.exitCode = 1;
}
