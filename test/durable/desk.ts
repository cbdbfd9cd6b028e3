// A support desk: one store, and as many handles on one conversation as a test wants, each standing for a process.

import { textOf, tool } from 'loopchart';
import { memoryStore, openConversation, readLog } from 'loopchart/durable';
import { scriptedModel } from 'loopchart/testing';
import { vi } from 'vitest';
import { expireLease, mortal } from '../support/store-faults.ts';

export const call = (name, args = {}) => ({ name, arguments: args });
export const never = () => new Promise(() => {});
export const texts = (agent) => agent.state.messages.map(textOf);

export function gate() {
  let open;
  const promise = new Promise((resolve) => (open = resolve));
  return { promise, open };
}

/** `replies` are indexed by the number of replies in the history, so any process gives the same one. */
export function desk(replies) {
  const store = memoryStore();
  const runs = [];
  const errors = [];
  const model = scriptedModel(({ messages }) => {
    const reply = replies[messages.filter(({ role }) => role === 'assistant').length] ?? 'Done.';
    return Array.isArray(reply) ? { toolCalls: reply, usage: { input: 10 } } : reply;
  });
  const recorded = (name, more = {}) =>
    tool({
      name,
      description: name,
      parameters: { type: 'object' },
      ...more,
      execute(args, context) {
        runs.push({ name, args, key: context.idempotencyKey, context: context.context });
        return more.execute ? more.execute(args, context) : `${name} ok`;
      },
    });
  const open = (options = {}) =>
    openConversation({
      store,
      id: 'chat',
      model,
      leaseMs: 1000,
      pollMs: 50,
      onError: (error) => errors.push(error),
      ...options,
    });
  return {
    store,
    runs,
    errors,
    model,
    open,
    tool: recorded,
    log: () => readLog(store, 'chat'),
    /** Runs `act` in a process that is then killed, and lets its lease run out. */
    async crashAfter(options, act) {
      const process = mortal(store);
      const agent = await open({ ...options, store: process.store });
      void act(agent);
      await vi.advanceTimersByTimeAsync(60);
      process.kill();
      await expireLease(store, 'chat');
    },
  };
}
