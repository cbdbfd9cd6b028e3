// The path for servers: the kept bytes go through an undici dispatcher, and not through fetch.

import { Agent } from 'undici';
import { connect as connectLoopchart } from './loopchart.js';

export const connect = (job) => connectLoopchart({ ...job, modelOptions: { dispatcher: new Agent() } });
