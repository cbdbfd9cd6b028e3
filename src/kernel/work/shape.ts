// From the history to a request's messages: the user's hooks, then the repair.

import type { Work } from '../../../machines/effects.ts';
import { callHook } from '../errors.ts';
import { copy, sameJson, toJson } from '../json.ts';
import { toMessage, type AgentMessage, type Message } from '../messages/messages.ts';
import type { Model } from '../model/model.ts';
import type { Hooks, RequestContext } from '../options/hooks.ts';
import { repairHistory } from '../messages/repair.ts';
import type { Run } from '../run/run.ts';

type Shaper = (messages: AgentMessage[]) => unknown;

async function checked(shaped: unknown): Promise<AgentMessage[]> {
  const messages: unknown = await shaped;
  if (!Array.isArray(messages)) throw new TypeError('it must return an array of messages.');
  return messages as AgentMessage[];
}

/** A hook may change what it is given in place, so it gets copies. Those that it left alone are swapped back. */
async function onCopies(messages: readonly AgentMessage[], hook: Shaper): Promise<AgentMessage[]> {
  const originals = new Map(messages.map((message) => [copy(message), message]));
  return (await checked(hook([...originals.keys()]))).map((message) => {
    const original = originals.get(message);
    return original && sameJson(original, message) ? original : toMessage(message);
  });
}

/** The model that gets the next request. `fallback` is the chart's word that the main one has been given up on. */
export const modelFor = (run: Run, fallback: boolean): Model =>
  (fallback && run.env.settings.options.fallbackModel) || run.config.model;

/** What the shaping hooks are told of the request. */
export function requestContext(run: Run, model: Model): RequestContext {
  return run.hookContext({
    model,
    systemPrompt: run.config.systemPrompt,
    tools: run.config.definitions,
    notes: run.data.carried.notes,
    convert: (messages: readonly AgentMessage[]) => convert(run, model, messages),
    async note(key: string, value: unknown, usage?: object): Promise<void> {
      await run.write({ type: 'note', key, value: toJson(value), usage });
    },
  });
}

type Messages = readonly AgentMessage[];

/** Gives nothing once the run is cancelled: what a hook has not seen must not go on. */
async function through(run: Run, name: keyof Hooks, messages: Messages, hook: Shaper): Promise<Messages> {
  if (run.cancelled) return [];
  return callHook(name, () => run.named(name, () => onCopies(messages, hook)));
}

/** The agent's own hooks come first, then those that were given to compaction(). */
function shapersOf({ env }: Run): Pick<Hooks, 'transformContext' | 'onOverflow'>[] {
  const { options } = env.settings;
  return options.compaction ? [options, options.compaction] : [options];
}

export async function transform(run: Run, model: Model, given: Messages): Promise<Messages> {
  let messages = given;
  for (const hooks of shapersOf(run)) {
    const hook: Shaper = (copies) => hooks.transformContext?.(copies, run.signal, requestContext(run, model));
    if (hooks.transformContext) messages = await through(run, 'transformContext', messages, hook);
  }
  return messages;
}

async function convert(run: Run, model: Model, messages: Messages): Promise<Messages> {
  const { options } = run.env.settings;
  if (!options.convertToLlm) return messages;
  return through(run, 'convertToLlm', messages, (copies) => options.convertToLlm?.(copies, requestContext(run, model)));
}

/** The history with its summary, if it has one, after `transformContext`. */
export function transformedView(run: Run, model: Model): Promise<Messages> {
  const { messages, carried } = run.data;
  return transform(run, model, run.env.settings.options.compaction?.view(messages, carried.notes) ?? messages);
}

/** Takes what `transformedView` gave the rest of the way. */
export async function shapeMessages(
  run: Run,
  model: Model,
  view: Messages,
  { overflows, dropThinking }: Extract<Work, { type: 'request' }>,
): Promise<Message[]> {
  let messages = view;
  for (const hooks of overflows > 0 ? shapersOf(run) : []) {
    const hook: Shaper = (copies) =>
      hooks.onOverflow?.(Object.assign(requestContext(run, model), { messages: copies, attempt: overflows }));
    if (hooks.onOverflow) messages = await through(run, 'onOverflow', messages, hook);
  }
  return repairHistory(await convert(run, model, messages), run.env.settings, dropThinking);
}
