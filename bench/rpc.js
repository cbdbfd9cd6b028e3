// Measures what `loopchart rpc` costs: a delta, against the same run in process, and the wait for the first answer.
// node bench/rpc.js [--no-build] [--reps N]

import { equal } from 'node:assert';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { parseArgs } from 'node:util';
import { inProject, prepare } from './setup.js';

const { values } = parseArgs({ options: { 'no-build': { type: 'boolean' }, reps: { type: 'string', default: '9' } } });
prepare({ build: !values['no-build'] });

const { Agent } = await import('../dist/index.js');
const { default: options, PIECE } = await import('./rpc/agent.js');

const reps = Number(values.reps);
const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];

function report(name, figure, unit, goal) {
  const isMet = figure < goal;
  console.log(`${name}: ${figure.toFixed(1)} ${unit} (under ${goal}: ${isMet ? 'met' : 'MISSED'})`);
  if (!isMet) process.exitCode = 1;
}

/** A client that parses every line. */
function startCommand(onEvent, ...flags) {
  const args = [inProject('dist/cli.js'), 'rpc', inProject('bench/rpc/agent.js'), ...flags];
  const child = spawn(process.execPath, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  let answer;
  createInterface({ input: child.stdout }).on('line', (line) => {
    const message = JSON.parse(line);
    if (message.method) onEvent(message.params);
    else answer(message.result);
  });
  return {
    call(method, params) {
      child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })}\n`);
      return new Promise((resolve) => (answer = resolve));
    },
    close() {
      child.stdin.end();
      return once(child, 'close');
    },
  };
}

async function timeDeltas(count, pace) {
  let heard = 0;
  function hear(event) {
    if (event.type === 'message_update') heard++;
  }
  async function microsecondsEach(prompt) {
    heard = 0;
    const start = performance.now();
    const { text } = await prompt(`${count} ${pace}`);
    const elapsed = performance.now() - start;
    // Merged deltas would be cheaper, and would not be the same work.
    equal(heard, count);
    equal(text.length, count * PIECE.length);
    return (elapsed * 1000) / count;
  }

  const agent = new Agent(options);
  agent.subscribe(hear);
  const command = startCommand(hear);
  const here = [];
  const there = [];
  // The first pair warms both up.
  for (let rep = 0; rep <= reps; rep++) {
    here.push(await microsecondsEach((input) => agent.prompt(input)));
    there.push(await microsecondsEach((input) => command.call('prompt', { input })));
    agent.reset();
    await command.call('reset');
  }
  await command.close();
  const more = median(there.slice(1)) - median(here.slice(1));
  report(`A delta, of ${count} that come ${pace}, costs more over RPC by`, more, 'µs', 10);
}

async function timeStart(name, flagsFor) {
  const samples = [];
  for (let rep = 0; rep < reps; rep++) {
    const start = performance.now();
    const command = startCommand(() => {}, ...flagsFor(rep));
    equal((await command.call('state')).status, 'idle');
    samples.push(performance.now() - start);
    await command.close();
  }
  report(`The first answer to state, ${name}`, median(samples), 'ms', 300);
}

for (const pace of ['together', 'apart']) for (const count of [10_000, 100_000]) await timeDeltas(count, pace);

const folder = mkdtempSync(join(tmpdir(), 'loopchart-rpc-'));
await timeStart('in memory', () => []);
await timeStart('with a new SQLite file', (rep) => ['--store', join(folder, `${rep}.db`)]);
rmSync(folder, { recursive: true });
