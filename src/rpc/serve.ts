// Serving one client, from its first line until its conversations are closed.

import { Readable, Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { ConversationStore } from '../durable/store.ts';
import { describe } from '../kernel/errors.ts';
import { checkKeys } from '../kernel/options/settings.ts';
import { Pending } from '../kernel/run/pending.ts';
import { alarm } from '../kernel/run/timers.ts';
import type { AgentSource } from '../serve/handles.ts';
import { Conversations, DEFAULT_ID } from './conversations.ts';
import { ProtocolError } from './errors.ts';
import { LineReader } from './lines.ts';
import { callMethod } from './methods.ts';
import { Outbox } from './outbox.ts';
import { answerLine, failure, toLine, type Dispatcher, type Response } from './requests.ts';

export interface RpcOptions {
  /** A Node stream, a web stream, or any other source of bytes or text. */
  input: AsyncIterable<Uint8Array | string> | ReadableStream<Uint8Array>;
  /** It is ended at the end, unless it is `process.stdout`. */
  output: Writable | WritableStream<Uint8Array>;
  /** Keeps the conversations. It is left open. */
  store?: ConversationStore;
  /** A longer line is refused. The default is 32 MiB. */
  maxLineBytes?: number;
  /** How long runs may go on after the input has ended. The default is 1,000. */
  graceMs?: number;
  /** Closes the conversations at once. */
  signal?: AbortSignal;
}

/** How long a client that was told to go away is given to read the last answers. */
const LAST_READ_MS = 1_000;

const ignore = (): void => {};

/**
 * Answers JSON-RPC requests until the input ends, the output breaks or `signal` fires, and resolves once the
 * conversations are closed. It rejects, before it reads anything, if the default conversation cannot be opened.
 */
export async function serveRpc<Context = unknown, Deps = unknown>(
  agent: AgentSource<Context, Deps>,
  options: RpcOptions,
): Promise<void> {
  const { input, output, store, maxLineBytes, graceMs, signal } = checkOptions(options);
  const outbox = new Outbox(output);
  const conversations = new Conversations(agent as AgentSource, store, outbox);
  const requests = new Pending();
  const dispatcher: Dispatcher = {
    call: (method, params) => callMethod(conversations, method, params),
    report: (error) => console.error(error),
  };

  function send(answer: Response | Response[] | undefined): void {
    if (answer) outbox.defer(() => toLine(answer));
  }

  const tooLong = new ProtocolError('invalidRequest', `The line is longer than the limit of ${maxLineBytes} bytes.`);
  const lines = new LineReader(maxLineBytes, {
    line: (line) => requests.add(answerLine(line, dispatcher).then(send)),
    tooLong: () => send(failure(null, tooLong)),
  });

  function read(chunk: Uint8Array | string): void {
    lines.push(typeof chunk === 'string' ? Buffer.from(chunk) : chunk);
    if (!outbox.isFull) return;
    input.pause();
    void outbox.emptied().then(() => input.listeners('data').includes(read) && input.resume());
  }

  const outputEnded = finished(output, { readable: false })
    .catch(ignore)
    .then(() => outbox.discard());
  const inputEnded = finished(input, { writable: false }).then(() => true, ignore);
  const stop = whenAborted(signal);
  try {
    await conversations.open(DEFAULT_ID);
    input.on('data', read).resume();
    const isWhole = await Promise.race([inputEnded, outputEnded, stop.aborted]);
    input.off('data', read).pause();
    if (isWhole) {
      lines.endLine();
      const allDone = Promise.resolve(requests.none()).then(() => conversations.allIdle());
      await firstOf([allDone, outputEnded, stop.aborted], graceMs);
    }
    await conversations.closeAll();
    await requests.none();

    const written = outbox.emptied().then(() => finish(output, outputEnded));
    await Promise.race([written, outputEnded, stop.aborted]);
    await firstOf([written, outputEnded], LAST_READ_MS);
  } finally {
    stop.forget();
  }
}

/** Resolves when the stream has passed on all that it was given. */
function finish(output: Writable, ended: Promise<void>): Promise<unknown> {
  if (output === process.stdout) return new Promise((resolve) => output.write('', resolve));
  output.end();
  return ended;
}

/** Waits for the first of `promises`, but `ms` at most. */
async function firstOf(promises: Promise<unknown>[], ms: number): Promise<void> {
  const deadline = Date.now() + ms;
  let cancel = ignore;
  const timeIsUp = new Promise<void>((resolve) => (cancel = alarm(() => deadline, resolve)));
  await Promise.race([...promises, timeIsUp]);
  cancel();
}

function whenAborted(signal: AbortSignal | undefined): { aborted: Promise<void>; forget(): void } {
  let resolve = ignore;
  const aborted = new Promise<void>((done) => (resolve = () => done()));
  if (signal?.aborted) resolve();
  signal?.addEventListener('abort', resolve);
  return { aborted, forget: () => signal?.removeEventListener('abort', resolve) };
}

function checkOptions(options: RpcOptions) {
  checkKeys(options, ['input', 'output', 'store', 'maxLineBytes', 'graceMs', 'signal']);
  const { input, output, maxLineBytes = 32 * 2 ** 20, graceMs = 1_000 } = options;
  if (typeof (input as AsyncIterable<unknown> | undefined)?.[Symbol.asyncIterator] !== 'function')
    throw new TypeError('The option "input" needs a stream to read, such as process.stdin.');
  // Asked first, since Node loads its web streams when `WritableStream` is first named.
  const isNodeOutput = typeof (output as Writable | undefined)?.write === 'function';
  if (!isNodeOutput && !(output instanceof WritableStream))
    throw new TypeError('The option "output" needs a stream to write to, such as process.stdout.');
  if (!Number.isSafeInteger(maxLineBytes) || maxLineBytes <= 0)
    throw new RangeError(`maxLineBytes must be a whole number above 0, but it is ${describe(maxLineBytes)}.`);
  if (typeof graceMs !== 'number' || !(graceMs >= 0))
    throw new RangeError(`graceMs must be a number of 0 or more, or Infinity, but it is ${describe(graceMs)}.`);
  return {
    ...options,
    input: input instanceof Readable ? input : Readable.from(input),
    output: isNodeOutput ? (output as Writable) : Writable.fromWeb(output as WritableStream),
    maxLineBytes,
    graceMs,
  };
}
