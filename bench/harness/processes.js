// Starting the model server and the measured processes.

import { deepStrictEqual } from 'node:assert';
import { execFile, fork } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { inProject } from '../setup.js';
import { expectedWork, SMALL } from './workloads.js';

// Nothing is inherited, so no key, proxy or tracing setting can reach a contender.
const env = { OPENAI_AGENTS_DISABLE_TRACING: '1', LANGSMITH_TRACING: 'false' };

/** Runs a script of bench/ in a new process, and gives what it passed to `finish`. */
export async function inProcess(script, task, limitSeconds) {
  const args = ['--expose-gc', inProject(`bench/${script}`), JSON.stringify(task)];
  try {
    const options = { env, timeout: limitSeconds * 1000, killSignal: 'SIGKILL' };
    const { stdout } = await promisify(execFile)(process.execPath, args, options);
    return JSON.parse(stdout.slice(stdout.lastIndexOf('\n')));
  } catch (error) {
    if (error.killed && error.code === null) return { overLimit: limitSeconds };
    throw error;
  }
}

export async function startServer() {
  const server = fork(inProject('bench/harness/server.js'), { env, execArgv: [] });
  const gone = new AbortController();
  server.on('exit', () => gone.abort(new Error('The model server ended.')));
  const answer = async () => (await once(server, 'message', { signal: gone.signal }))[0];
  const ask = (message) => {
    server.send(message);
    return answer();
  };
  const origin = `http://127.0.0.1:${await answer()}`;
  return {
    /** One measurement. It throws unless the contender did all of the work, and no more. */
    async sample({ packing = 1, limit, ...task }) {
      const { contender, wire, shape } = task;
      await ask({ load: { wire, shape, packing } });
      const { work, ...measured } = await inProcess('harness/client.js', { ...task, origin }, limit);
      if (measured.overLimit) return measured;
      const { requests, problems } = await ask({});
      const done = { ...work, requests, problems };
      const wanted = { ...expectedWork(shape), requests: shape.agents * (shape.toolTurns + 1), problems: [] };
      const detail = `It did ${JSON.stringify(done)}, and the job is ${JSON.stringify(wanted)}.`;
      deepStrictEqual(done, wanted, `${contender} did other work on the ${wire} wire. ${detail}`);
      return measured;
    },
    /** Runs a script whose requests are counted and not read. Adds how many bytes they held. */
    async withSink(script, task, limit) {
      await ask({ load: { wire: 'anthropic', shape: { ...SMALL, sink: true }, packing: 1 } });
      const measured = await inProcess(script, { ...task, origin }, limit);
      return { ...measured, sentBytes: (await ask({})).bytes };
    },
    stop: () => server.kill(),
  };
}
