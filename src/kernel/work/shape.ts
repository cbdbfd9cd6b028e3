// From the history to a request's messages: the user's hooks, then the repair.

import type { Work } from '../../../machines/effects.ts';
import { callHook } from '../errors.ts';
import { copy, sameJson, toJson } from '../json.ts';
import { toMessage, type AgentMessage, type Message } from '../messages/messages.ts';
import type { Model } from '../model/model.ts';
import type { Hooks, RequestContext } from '../options/options.ts';
import { repairHistory } from '../messages/repair.ts';
import type { Run } from '../run/run.ts';

type Shaper = (messages: AgentMessage[]) => unknown;

const readers = new WeakSet<object>();

/** Marks a hook that changes no message in place, and so needs no copies. */
export function readsOnly<Hook extends object>(hook: Hook): Hook {
  readers.add(hook);
  return hook;
}

async function checked(shaped: unknown): Promise<AgentMessage[]> {
  const messages: unknown = await shaped;
  if (!Array.isArray(messages)) throw new TypeError('it must return an array of messages.');
  return messages as AgentMessage[];
}

/** A hook may change what it is given in place, so it gets copies. Those that it left alone are swapped back. */
export async function onCopies(messages: readonly AgentMessage[], hook: Shaper): Promise<AgentMessage[]> {
  const originals = new Map(messages.map((message) => [copy(message), message]));
  return (await checked(hook([...originals.keys()]))).map((message) => {
    const original = originals.get(message);
    return original && sameJson(original, message) ? original : toMessage(message);
  });
}

export async function shapeMessages(
  run: Run,
  model: Model,
  { overflows, dropThinking }: Extract<Work, { type: 'request' }>,
): Promise<Message[]> {
  const { options } = run.env.settings;
  let { messages } = run.data;

  async function through(name: keyof Hooks, hook: Shaper): Promise<void> {
    if (run.cancelled) return;
    const onOriginals = async (): Promise<AgentMessage[]> => (await checked(hook(messages.slice()))).map(toMessage);
    const isReader = readers.has(Reflect.get(options, name) as object);
    messages = await callHook(name, () => run.named(name, isReader ? onOriginals : () => onCopies(messages, hook)));
  }

  const request = <T extends object>(more: T): T & RequestContext =>
    run.hookContext({
      ...more,
      model,
      systemPrompt: run.config.systemPrompt,
      tools: run.config.definitions,
      notes: run.data.carried.notes,
      convert: async (given: readonly AgentMessage[]) =>
        options.convertToLlm ? onCopies(given, (copies) => options.convertToLlm?.(copies, request({}))) : given,
      note: async (key: string, value: unknown, usage?: object) =>
        void (await run.write({ type: 'note', key, value: toJson(value), usage })),
    });

  if (options.transformContext)
    await through('transformContext', (given) => options.transformContext?.(given, run.signal, request({})));
  if (overflows > 0)
    await through('onOverflow', (given) => options.onOverflow?.(request({ messages: given, attempt: overflows })));
  if (options.convertToLlm) await through('convertToLlm', (given) => options.convertToLlm?.(given, request({})));
  return repairHistory(messages, run.env.settings, dropThinking);
}
