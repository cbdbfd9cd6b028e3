// Many runs on one Agent, with reset() between them. Fails unless the heap stays flat.
//
//   node bench/soak.js [--runs 100000] [--no-build]

import assert from 'node:assert/strict';
import { getEventListeners } from 'node:events';
import { parseArgs } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { prepare } from './setup.js';

const SAMPLES = 10;
// V8's own code and tables come and go by about 1 MB. One small object kept for each of 100,000 runs is 3 MB.
const ALLOWED_GROWTH = 2_000_000;

const { values } = parseArgs({
  options: { runs: { type: 'string', default: '100000' }, 'no-build': { type: 'boolean' } },
});
const runs = Number(values.runs);
if (!(runs > 0 && runs % SAMPLES === 0)) throw new RangeError(`--runs must be a multiple of ${SAMPLES} above 0.`);

prepare({ build: !values['no-build'] });
const { Agent, ModelError, tool } = await import('loopchart');
setFlagsFromString('--expose-gc');
const collect = runInNewContext('gc');

// scriptedModel keeps its requests, so this model is written by hand.
let script = [];
let callIds = 0;
const model = {
  provider: 'soak',
  id: 'soak',
  async stream(_request, reply) {
    const step = script.shift();
    if (step instanceof Error) throw step;
    reply.text('Working on it.');
    for (const name of step ?? []) reply.open('toolCall', { id: `call${++callIds}`, name, text: `{"n":${callIds}}` });
    return { stopReason: 'stop' };
  },
};

const parameters = { type: 'object', properties: { n: { type: 'number' } }, required: ['n'] };
const define = (name, execute, options) => tool({ name, description: name, parameters, execute, ...options });
const agent = new Agent({
  model,
  tools: [
    define('read', (args, { update }) => (update('Reading'), args), { timeoutMs: 60_000 }),
    define('write', () => 'Written', { needsApproval: true }),
    // Any other abandoned call leaves a guard against its repeat, which is meant to outlast a reset.
    define('quit', (_, { signal }) => (agent.abort(), signal.throwIfAborted()), { repeatable: true }),
  ],
  transformContext: (messages) => messages,
  commit: async () => {},
  retry: { baseDelayMs: 0 },
  timeouts: { approvalMs: 60_000 },
});
agent.subscribe(async () => agent.state.messages);
// One signal for every run, as a server's shutdown signal would be.
const { signal } = new AbortController();

function prompt(...steps) {
  script = steps;
  return agent.prompt('Go', { signal });
}

/** Each kind of run, with the way that it must end. */
const KINDS = [
  ['completed', () => prompt()],
  ['completed', () => prompt(['read', 'read', 'missing'])],
  ['completed', () => prompt(new ModelError('overloaded', 'Busy'))],
  ['error', () => prompt(new ModelError('quota', 'No credit')).catch((error) => error.result)],
  ['aborted', () => (agent.followUp('Left over', { wake: false }), prompt(['quit']))],
  ['completed', () => (agent.steer('Wake up'), agent.followUp('Never mind').cancel(), agent.waitForIdle())],
  [
    'completed',
    async () => {
      const { pendingApprovals } = await prompt(['write']);
      await agent.approve(pendingApprovals[0].approvalId);
      return agent.waitForIdle();
    },
  ],
  [
    'completed',
    async () => {
      const events = agent.events();
      void prompt();
      await Array.fromAsync(events);
      return agent.waitForIdle();
    },
  ],
];

const heap = [];
for (let run = 1; run <= runs; run++) {
  const [reason, start] = KINDS[run % KINDS.length];
  assert.equal((await start()).reason, reason);
  agent.reset();
  if (run % (runs / SAMPLES) > 0) continue;
  await new Promise((resolve) => setImmediate(resolve));
  collect();
  heap.push(process.memoryUsage().heapUsed);
  console.log(`${String(run).padStart(8)} runs  ${(heap.at(-1) / 1e6).toFixed(2)} MB`);
}

// The first sample ends the warm-up, in which code is compiled and caches fill.
const growth = heap.at(-1) - heap[0];
console.log(`The heap changed by ${Math.round(growth / 1000)} kB over the last ${runs - runs / SAMPLES} runs.`);
assert.ok(growth <= ALLOWED_GROWTH, `The heap is not flat: it may grow by ${ALLOWED_GROWTH / 1000} kB.`);
assert.deepEqual(getEventListeners(signal, 'abort'), []);
assert.ok(!process.getActiveResourcesInfo().includes('Timeout'), 'A timer was left behind.');
