// Sends through the user's undici dispatcher. That spares a request what fetch spends on web streams and on copies of
// the body.

import { directBodies, type Chunks } from './chunks.ts';
import type { Fetch } from './transport.ts';

/** What is used of an undici `Dispatcher`, of any version. */
export interface Dispatcher {
  request(options: never): Promise<{ statusCode: number; headers: object; body: AsyncIterable<unknown> }>;
}

type Body = import('node:stream').Readable;

const NO_BODY = [204, 205, 304];

export const dispatcherFetch =
  (dispatcher: Dispatcher): Fetch =>
  async (url, { method, headers: given, body: sent, signal } = {}) => {
    const { origin, pathname, search } = new URL(url);
    const headers = Object.fromEntries(given instanceof Headers ? given : new Headers(given));
    const request = { origin, path: pathname + search, method, headers, body: sent, signal };
    const answer = await dispatcher.request(request as never);
    const { statusCode: status } = answer;
    const body = answer.body as Body;
    // Giving a body up is an error to it, which would end the process if nobody heard it.
    body.on('error', () => {});

    const init = { status, headers: new Headers() };
    for (const [name, values] of Object.entries(answer.headers) as [string, string | string[]][])
      for (const value of [values].flat()) init.headers.append(name, value);
    if (NO_BODY.includes(status)) {
      body.resume();
      return new Response(null, init);
    }

    // The request asks for no compression, but some gateways compress all the same.
    const coding = init.headers.get('content-encoding')?.toLowerCase();
    const isCompressed = coding === 'gzip' || coding === 'deflate';
    // The SDK reads a failure itself, and the answer to a request of its own, such as one for a token.
    if (isCompressed || status >= 300 || !(sent instanceof Uint8Array)) {
      const { Readable } = globalThis.process.getBuiltinModule('node:stream');
      const stream = Readable.toWeb(body) as ReadableStream<Uint8Array<ArrayBuffer>>;
      return new Response(isCompressed ? stream.pipeThrough(new DecompressionStream(coding)) : stream, init);
    }
    const response = new Response(null, init);
    directBodies.set(response, chunksOf(body));
    return response;
  };

/** Each turn of the loop takes all that has arrived, though each event in it is an HTTP chunk of its own. */
function chunksOf(body: Body): Chunks {
  return {
    async read(take) {
      const decoder = new (globalThis.process.getBuiltinModule('node:string_decoder').StringDecoder)();
      for await (const bytes of body) take(decoder.write(bytes as Uint8Array));
    },
    close: () => void body.destroy(),
  };
}
