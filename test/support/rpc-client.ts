// A JSON-RPC client, and a handle that is made of its requests.

import { createInterface } from 'node:readline';
import { PassThrough, type Readable, type Writable } from 'node:stream';
import { serveRpc, type AgentSource, type RpcOptions } from 'loopchart/rpc';
import { onTestFinished } from 'vitest';
import { z } from 'zod';
import { VERBS } from '../../src/kernel/handle/verbs/names.ts';
import { frozenJson } from '../../src/kernel/json.ts';
import type { Handle } from './behaviours.ts';
import { watch } from './script.ts';

export function rpcClient(toServer: Writable, fromServer: Readable) {
  /** Every message that has come, in order. */
  const received = [];
  const listeners = new Set<(message) => void>();
  let lastId = 0;
  createInterface({ input: fromServer }).on('line', (line) => {
    const message = JSON.parse(line);
    received.push(message);
    for (const listener of listeners) listener(message);
  });

  /** The first message from now on that passes `test`. */
  const next = (test: (message) => boolean = () => true) =>
    new Promise((resolve) => {
      listeners.add(function listener(message) {
        if (!test(message)) return;
        listeners.delete(listener);
        resolve(message);
      });
    });

  /** Rejects with the response's error object. */
  async function call(method: string, params?: object) {
    const id = ++lastId;
    const answer = next((message) => message.id === id);
    toServer.write(`${JSON.stringify({ jsonrpc: '2.0', id, method, params })}\n`);
    const { result, error } = await answer;
    if (error) throw error;
    return result;
  }

  function subscribe(listener) {
    const hear = ({ method, params }) => method === 'event' && listener(params);
    listeners.add(hear);
    return () => listeners.delete(hear);
  }

  function sendRaw(text: string | Uint8Array) {
    const answer = next();
    toServer.write(text);
    return answer;
  }

  return { call, sendRaw, subscribe, received, seen: watch({ subscribe }) };
}

/** Serves an agent in this process until the test ends. `end` ends the input, and waits for the server. */
export function served(agent: AgentSource, options: Partial<RpcOptions> = {}) {
  const input = new PassThrough();
  const output = new PassThrough();
  const done = serveRpc(agent, { input, output, graceMs: 0, ...options });
  async function end() {
    input.end();
    await done;
  }
  onTestFinished(async () => {
    output.resume();
    await end();
  });
  return { ...rpcClient(input, output), input, output, done, end };
}

/** What a client library would be: each verb's arguments go by name, with its options beside them. */
export function handleOver({ call, subscribe }: ReturnType<typeof rpcClient>): Handle {
  async function callVerb(verb: string, args: unknown[]) {
    const { options, ...named } = Object.fromEntries(VERBS[verb].map((name, at) => [name, args[at]]));
    const params = { ...named, ...options };
    if (params.output instanceof z.ZodType) params.output = structuredClone(z.toJSONSchema(params.output));
    // As in other languages, what is not JSON is refused and not converted.
    const result = await call(verb, frozenJson(params, 'params')).catch(({ code, message, data }) => {
      throw Object.assign(new Error(message), data, code === -32_000 && { name: 'RunError' });
    });
    if (verb !== 'steer' && verb !== 'followUp') return result ?? undefined;
    const { id } = result;
    const delivered = call('delivered', { id });
    delivered.catch(() => {});
    return { id, accepted: Promise.resolve(), delivered, cancel: () => call('unqueue', { id }) };
  }
  return {
    ...Object.fromEntries(Object.keys(VERBS).map((verb) => [verb, (...args) => callVerb(verb, args)])),
    subscribe,
    get state() {
      return call('state');
    },
  };
}
