// Notices that a call will get no answer. Over HTTP, neither client ends a request whose server has died.

import { describeWithCauses } from '../kernel/errors.ts';
import { isModern, isProtocolError, NO_TIMEOUT, request, statusOf, type McpClient } from './client.ts';

const PING_EVERY_MS = 2_000;
/** One failure may be a passing one, so a second ping follows it soon. */
const PING_AGAIN_MS = 500;

interface Watched {
  lost(reason: Error): void;
  /** The server numbers the call's events, so the client can take up its stream again. */
  resumable: boolean;
}

/** The calls that wait for one client's server. They share its pings. */
class Watch {
  readonly #client: McpClient;
  readonly #calls = new Set<Watched>();
  #timer: ReturnType<typeof setTimeout> | undefined;
  #pinging: AbortController | undefined;

  constructor(client: McpClient) {
    this.#client = client;
  }

  add(call: Watched): void {
    if (this.#calls.add(call).size === 1) this.#pingIn(PING_EVERY_MS, false);
  }

  remove(call: Watched): void {
    this.#calls.delete(call);
    if (this.#calls.size > 0) return;
    clearTimeout(this.#timer);
    this.#pinging?.abort();
  }

  #pingIn(ms: number, hasFailed: boolean): void {
    this.#timer = setTimeout(() => void this.#ping(hasFailed), ms);
  }

  // A busy server may answer late, so a ping has no timeout: only a failure counts.
  async #ping(hasFailed: boolean): Promise<void> {
    const { signal } = (this.#pinging = new AbortController());
    const method = isModern(this.#client) ? 'server/discover' : 'ping';
    const failure = await request(this.#client, method, undefined, { signal, timeout: NO_TIMEOUT }).then(
      () => undefined,
      (error: unknown) => (showsLoss(error) ? error : undefined),
    );
    if (signal.aborted) return;
    if (!failure) return this.#pingIn(PING_EVERY_MS, false);
    if (!hasFailed) return this.#pingIn(PING_AGAIN_MS, true);
    for (const call of this.#calls) call.lost(new Error(`The MCP server is gone: ${describeWithCauses(failure)}`));
    this.#pingIn(PING_EVERY_MS, false);
  }
}

/** No connection, a gateway that has none, or a server that has restarted and does not know the session. */
function showsLoss(error: unknown): boolean {
  const status = statusOf(error);
  return status === undefined ? !isProtocolError(error) : status === 400 || status === 404 || status >= 502;
}

const watches = new WeakMap<McpClient, Watch>();

// Behind a load balancer, another server answers the pings. The transport does report a stream that breaks, but not
// whose it is, and its idle stream for notifications breaks now and then too. The async context tells them apart.
let currentCall: import('node:async_hooks').AsyncLocalStorage<Watched> | undefined;
let callsInContext = 0;
const heard = new WeakSet<object>();

function hearBrokenStreams(transport: { onerror?: (error: Error) => void }): void {
  if (heard.has(transport)) return;
  heard.add(transport);
  const { onerror } = transport;
  transport.onerror = (error) => {
    const call = currentCall?.getStore();
    const isFinal = call?.resumable ? /^Maximum reconnection attempts/ : /^SSE stream disconnected/;
    if (isFinal.test(error.message)) call?.lost(error);
    onerror?.(error);
  };
}

async function inContextOf<T>(call: Watched, transport: object | undefined, work: () => Promise<T>): Promise<T> {
  const hooks = globalThis.process?.getBuiltinModule?.('node:async_hooks');
  if (!hooks || !transport || !('terminateSession' in transport)) return work();
  hearBrokenStreams(transport as object);
  currentCall ??= new hooks.AsyncLocalStorage();
  callsInContext++;
  try {
    return await currentCall.run(call, work);
  } finally {
    // Before Node 24, a context in use slows every promise of the process.
    if (--callsInContext === 0) currentCall.disable();
  }
}

/** Runs `work`, and rejects if its answer can no longer come. The signal that `work` gets then fires, as on an abort. */
export async function watched<T>(
  client: McpClient,
  signal: AbortSignal,
  work: (options: { signal: AbortSignal; onresumptiontoken(): void }) => Promise<T>,
): Promise<T> {
  const watch = watches.get(client) ?? new Watch(client);
  watches.set(client, watch);
  const loss = new AbortController();
  const call: Watched = { lost: (reason) => loss.abort(reason), resumable: false };
  const onresumptiontoken = (): void => {
    call.resumable = true;
  };
  watch.add(call);
  try {
    const options = { signal: AbortSignal.any([signal, loss.signal]), onresumptiontoken };
    return await inContextOf(call, client.transport, () => work(options));
  } catch (error) {
    throw loss.signal.aborted ? new UnknownOutcome(loss.signal.reason) : error;
  } finally {
    watch.remove(call);
  }
}

/** The call reached the server, and what became of it is not known. */
export class UnknownOutcome extends Error {
  constructor(cause: unknown) {
    super(describeWithCauses(cause), { cause });
  }
}
