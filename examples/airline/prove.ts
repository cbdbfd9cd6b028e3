// Proves that the workflow keeps the policies, whatever the model, the customer and the tools do.
//   npx tsx examples/airline/prove.ts

import { check } from 'loopchart/check';
import { given, options } from './proof.ts';
import { airlineDesk } from './workflow.ts';

const report = await check({ ...options, workflow: airlineDesk }, given);
console.log(String(report));
process.exitCode = report.verdict === 'holds' ? 0 : 1;
