// The path that a user's own fetch or client, a proxy or a tracer takes: through fetch, with no kept bytes.

import { connect as connectLoopchart } from './loopchart.js';

export const connect = (job) => connectLoopchart({ ...job, modelOptions: { fetch: (url, init) => fetch(url, init) } });
