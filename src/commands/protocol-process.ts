// Keeps standard input and output for a protocol alone.
//
// Replacing `console.log` would not do: loggers write to descriptor 1 themselves, and a program that a tool starts
// inherits descriptors 0 and 1. Node cannot move a descriptor, so the command starts itself again. In that second
// process, which does all the work, 0 is empty, 1 is standard error, and the client's streams are on other numbers.
// The first process only waits: no byte passes through it.

import type { Readable, Writable } from 'node:stream';

// An `import` of one of Node's modules reads all its exports, and so loads much that Node would otherwise put off, such
// as `fs.promises`. The client would wait for that in both processes.
const { once } = process.getBuiltinModule('node:events');
const fs = process.getBuiltinModule('node:fs');
const { Socket } = process.getBuiltinModule('node:net');
const { isatty, ReadStream, WriteStream } = process.getBuiltinModule('node:tty');

const INPUT = 3;
const OUTPUT = 4;
/** A pipe that nothing is written to. It closes when the first process dies. */
const LIFELINE = 5;
const IS_SECOND = 'LOOPCHART_PROTOCOL_PROCESS';
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
/** For closing after a signal. A store or a module that hangs must not keep the process for ever. */
const LONGEST_CLOSE_MS = 10_000;

export interface Client {
  input: Readable;
  output: Writable;
  /** Fires when the process is asked to end. */
  signal: AbortSignal;
}

/** Calls `serve` in the second process, which exits when it settles, whatever the agent's module has left running. */
export async function withProtocolStreams(serve: (client: Client) => Promise<void>): Promise<void> {
  if (process.env[IS_SECOND] === undefined) return runSecondProcess();
  // A tool may start this command too.
  delete process.env[IS_SECOND];
  // A kill -9 of the command must end its tools as well.
  new Socket({ fd: LIFELINE, readable: true, writable: false })
    .on('error', () => {})
    .on('close', () => process.kill(process.pid, 'SIGKILL'))
    .resume();
  // A client may close standard error, and a log line must not crash the agent.
  for (const log of [process.stdout, process.stderr]) log.on('error', () => {});

  const ending = new AbortController();
  for (const signal of SIGNALS)
    process.on(signal, () => {
      ending.abort();
      setTimeout(() => process.exit(1), LONGEST_CLOSE_MS);
    });
  let code = 0;
  try {
    await serve({ input: openInput(), output: openOutput(), signal: ending.signal });
  } catch (error) {
    console.error(error instanceof Error ? error.message : error);
    code = 1;
  }
  await logsWritten();
  process.exit(code);
}

async function runSecondProcess(): Promise<void> {
  const { spawn } = process.getBuiltinModule('node:child_process');
  const child = spawn(process.execPath, [...process.execArgv, ...process.argv.slice(1)], {
    stdio: ['ignore', 2, 2, 0, 1, 'pipe'],
    env: { ...process.env, [IS_SECOND]: '1' },
  });
  for (const signal of SIGNALS) process.on(signal, () => child.kill(signal));
  const [code, signal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
  process.exit(code ?? 128 + process.getBuiltinModule('node:os').constants.signals[signal]);
}

function isFileOrDevice(fd: number): boolean {
  const stats = fs.fstatSync(fd);
  return stats.isFile() || stats.isCharacterDevice();
}

function openInput(): Readable {
  if (isatty(INPUT)) return new ReadStream(INPUT);
  if (isFileOrDevice(INPUT)) return fs.createReadStream('', { fd: INPUT });
  return new Socket({ fd: INPUT, readable: true, writable: false });
}

function openOutput(): Writable {
  if (isatty(OUTPUT)) return new WriteStream(OUTPUT);
  if (isFileOrDevice(OUTPUT)) return fs.createWriteStream('', { fd: OUTPUT });
  return new Socket({ fd: OUTPUT, readable: false, writable: true });
}

/** Nobody may be reading them, so the wait is short. */
function logsWritten(): Promise<unknown> {
  const written = [process.stdout, process.stderr].map((log) => new Promise((resolve) => log.write('', resolve)));
  return Promise.race([Promise.all(written), new Promise((resolve) => setTimeout(resolve, 500))]);
}
