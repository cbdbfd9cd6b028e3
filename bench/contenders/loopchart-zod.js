// Importing Zod is a large part of a cold start, so that workload also shows loopchart with it.

import { connect as connectLoopchart } from './loopchart.js';
import { parameters } from './zod-parameters.js';

export const connect = (job) => connectLoopchart({ ...job, parameters });
