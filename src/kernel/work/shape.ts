// From the history to a request's messages: the user's hooks, then the repair.

import type { Work } from '../../../machines/effects.ts';
import { callHook } from '../errors.ts';
import { copy, sameJson, toJson } from '../json.ts';
import { isModelMessage, toMessage, type AgentMessage, type Message } from '../messages.ts';
import type { Model } from '../model.ts';
import type { RequestContext } from '../options.ts';
import { repairHistory } from '../repair.ts';
import type { Run } from '../run.ts';

export async function shapeMessages(
  run: Run,
  model: Model,
  { overflows, dropThinking }: Extract<Work, { type: 'request' }>,
): Promise<Message[]> {
  const { options } = run.env.settings;
  let { messages } = run.data;

  /** A hook may change what it is given in place, so it gets copies. Those it left alone are swapped back. */
  async function through(name: string, hook: (messages: AgentMessage[]) => unknown): Promise<void> {
    if (run.cancelled) return;
    const originals = new Map(messages.map((message) => [copy(message), message]));
    messages = await callHook(name, async () => {
      const shaped = await hook([...originals.keys()]);
      if (!Array.isArray(shaped)) throw new TypeError('it must return an array of messages.');
      return shaped.map((message: AgentMessage) => {
        const original = originals.get(message);
        return original && sameJson(original, message) ? original : toMessage(message);
      });
    });
  }

  const request = <T extends object>(more: T): T & RequestContext =>
    run.hookContext({
      ...more,
      model,
      systemPrompt: run.config.systemPrompt,
      tools: run.config.definitions,
      notes: run.data.notes,
      note: async (key: string, value: unknown, usage?: object) =>
        run.write({ type: 'note', key, value: toJson(value), usage }),
    });

  if (options.transformContext)
    await through('transformContext', (given) => options.transformContext?.(given, run.signal, request({})));
  if (overflows > 0)
    await through('onOverflow', (given) => options.onOverflow?.(request({ messages: given, attempt: overflows })));
  if (options.convertToLlm) await through('convertToLlm', (given) => options.convertToLlm?.(given, request({})));
  return repairHistory(messages.filter(isModelMessage), dropThinking);
}
