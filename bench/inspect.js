// Measures what the inspector costs: watching a 200-turn run over HTTP, one event as the history grows, and opening a
// long trace in Chromium.
// node bench/inspect.js [--no-build] [--reps N] [watch] [growth] [open]

import { equal, ok } from 'node:assert';
import { fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { PROMPT, resultOf, shapeOf, SMALL, SYSTEM_PROMPT, TOOL, WARM_UP_PROMPT } from './harness/workloads.js';
import { inProject, prepare } from './setup.js';

const options = { 'no-build': { type: 'boolean' }, reps: { type: 'string', default: '41' }, child: { type: 'string' } };
const { values, positionals } = parseArgs({ options, allowPositionals: true });
prepare({ build: !values['no-build'] && !values.child });

const { Agent, tool } = await import('loopchart');
const { recordTrace, startInspector } = await import('loopchart/inspect');
const { scriptedModel } = await import('loopchart/testing');

const LONG_RUN = shapeOf('long-run', 1);
const limits = { turns: Infinity };
const reps = Number(values.reps);
const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];
const spread = (numbers) => [median(numbers), Math.min(...numbers), Math.max(...numbers)].map((n) => n.toFixed(0));
const summary = (numbers) => (([middle, least, most]) => `${middle} ms (${least} to ${most})`)(spread(numbers));
const percent = (share) => `${(share * 100).toFixed(1)}%`;
const answerOf = async (child) => (await once(child, 'message'))[0];

function goal(name, met) {
  console.log(`  ${name}: ${met ? 'met' : 'MISSED'}`);
  if (!met) process.exitCode = 1;
}

/** One sample, in a process of its own. The parent reads the page's stream, so that its CPU is not counted. */
async function sample({ origin, watched }) {
  const { modelFor } = await import('./contenders/loopchart.js');
  const model = await modelFor('anthropic', origin);
  const inspector = watched ? await startInspector() : undefined;
  process.send({ url: inspector?.url });
  await answerOf(process);
  const run = async (prompt, shape) => {
    const tools = [tool({ ...TOOL, execute: ({ id }) => resultOf(shape, id) })];
    const agent = new Agent({ model, systemPrompt: SYSTEM_PROMPT, tools, limits });
    inspector?.watch(agent);
    agent.subscribe(() => {});
    equal((await agent.prompt(prompt)).messages.length, 2 * (shape.toolTurns + 1));
  };
  await run(WARM_UP_PROMPT, SMALL);
  await sleep(100);
  const before = process.cpuUsage();
  await run(PROMPT, LONG_RUN);
  // The span stays open until the page has been sent the last entries.
  await sleep(110);
  const { user, system } = process.cpuUsage(before);
  await inspector?.close();
  process.send((user + system) / 1000, () => process.exit());
}

async function watch() {
  const server = fork(inProject('bench/harness/server.js'), { env: {} });
  const origin = `http://127.0.0.1:${await answerOf(server)}`;
  server.send({ load: { wire: 'anthropic', shape: LONG_RUN, packing: 1 } });
  await answerOf(server);
  const cpu = { plain: [], watched: [] };
  for (let round = 0; round < reps; round++)
    for (const watched of round % 2 ? [true, false] : [false, true]) {
      const child = fork(import.meta.filename, ['--child', JSON.stringify({ origin, watched })], { env: {} });
      const { url } = await answerOf(child);
      const stream = url && (await fetch(url.replace('/?', '/trace?'))).text();
      child.send('go');
      cpu[watched ? 'watched' : 'plain'].push(await answerOf(child));
      if (watched) equal((await stream).match(/"type":"call_end"/g).length, LONG_RUN.toolTurns + SMALL.toolTurns);
    }
  server.kill();
  // A machine's speed drifts by more than the difference, so each run is compared with its neighbour.
  const ratios = cpu.watched.map((ms, round) => ms / cpu.plain[round] - 1).toSorted((a, b) => a - b);
  const added = median(ratios);
  const [low, high] = [0.25, 0.75].map((share) => percent(ratios[Math.floor(reps * share)]));
  console.log(`CPU of a 200-turn run over HTTP, median of ${reps}: ${summary(cpu.plain)} unwatched,`);
  console.log(`  ${summary(cpu.watched)} watched with a page connected.`);
  console.log(`  Pair by pair that is ${percent(added)} more (quartiles ${low} and ${high})`);
  goal('at most 10%', added <= 0.1);
}

function scriptedAgent(turns, messages) {
  const reply = { text: ['Reading ', 'on.'], toolCalls: [{ name: 'read', arguments: { path: 'a.txt' } }] };
  const script = scriptedModel((_, index) => (index < turns ? reply : 'Done.'));
  // A scripted model keeps each request, and so a copy of each history.
  const model = { ...script, stream: (request, writer) => script.stream({ signal: request.signal }, writer) };
  const read = tool({ name: 'read', description: 'Read', execute: () => 'line\n'.repeat(40) });
  return new Agent({ model, tools: [read], limits, messages });
}

/** Times the inspector's own callbacks. The loop's work, which does grow with the history, would drown a difference. */
async function microsecondsPerEvent(history) {
  const messages = Array.from({ length: history }, (_, i) => ({ role: i % 2 ? 'assistant' : 'user', content: 'Hi' }));
  const agent = scriptedAgent(200, messages);
  agent.subscribe(({ type }) => void (type === 'tool_execution_start' && agent.steer('Go on.')));
  let [ms, events] = [0, 0];
  for (const [owner, method] of [
    [agent, 'subscribe'],
    [agent, 'onChange'],
    [agent.actor.system, 'inspect'],
  ]) {
    const listen = owner[method].bind(owner);
    owner[method] = (listener) =>
      listen((event) => {
        const start = performance.now();
        listener(event);
        ms += performance.now() - start;
        if (method === 'subscribe') events++;
      });
  }
  const trace = recordTrace(agent);
  await agent.prompt('Go');
  ok(trace.text().includes('"reason":"completed"'));
  return (ms * 1000) / events;
}

async function growth() {
  const costs = new Map([100, 1_000, 10_000].map((history) => [history, []]));
  await microsecondsPerEvent(100);
  for (let round = 0; round < reps; round++)
    for (const [history, samples] of costs) samples.push(await microsecondsPerEvent(history));
  console.log(`Recording one event, with a steer() in each turn, median of ${reps}:`);
  for (const [history, samples] of costs) console.log(`  after ${history} messages: ${median(samples).toFixed(1)} µs`);
  goal(
    'no more than 1.5 times as much after 100 times the history',
    median(costs.get(10_000)) <= 1.5 * median(costs.get(100)),
  );
}

async function open() {
  const { launchBrowser } = await import('../test/support/browser.ts');
  const agent = scriptedAgent(2_600);
  const trace = recordTrace(agent);
  await agent.prompt('Go');
  const file = inProject('.cache/bench/long-trace.jsonl');
  mkdirSync(inProject('.cache/bench'), { recursive: true });
  await trace.save(file);
  const { entries } = JSON.parse(trace.text().split('\n', 1)[0]);
  ok(entries >= 50_000, `The trace has only ${entries} entries.`);

  const browser = await launchBrowser();
  const [opening, stepping] = [[], []];
  const painted = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  for (let round = 0; round < reps; round++) {
    const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
    let start = performance.now();
    const command = spawn(process.execPath, [inProject('dist/cli.js'), 'inspect', file], { env: {} });
    await page.goto(String(await once(command.stdout, 'data')).match(/http\S+/)[0]);
    await page.waitForFunction(() => document.querySelector('.sentence').textContent === 'Run ended: completed');
    await page.evaluate(painted);
    opening.push(performance.now() - start);
    start = performance.now();
    await page.keyboard.press('ArrowLeft');
    await page.evaluate(painted);
    stepping.push(performance.now() - start);
    command.kill();
    await page.close();
  }
  await browser.close();
  console.log(`A trace of ${entries} entries, median of ${reps}: ${summary(opening)} from starting the command`);
  console.log(`  to the painted page, and ${summary(stepping)} for a step back`);
  goal('opens in under 2 s', median(opening) < 2_000);
}

if (values.child) await sample(JSON.parse(values.child));
else
  for (const [name, measure] of Object.entries({ watch, growth, open }))
    if (positionals.length === 0 || positionals.includes(name)) await measure();
