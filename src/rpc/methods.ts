// The methods: every verb of the handle, and a few that stand for what JSON cannot carry.

import type { AgentHandle } from '../kernel/handle/handle.ts';
import type { HandleTicket } from '../kernel/handle/inbox.ts';
import { partsOf, type Parts } from '../kernel/handle/parts.ts';
import { VERBS, type Verb } from '../kernel/handle/verbs/names.ts';
import { isObject, randomId } from '../kernel/json.ts';
import { checkKeys } from '../kernel/options/settings.ts';
import { DEFAULT_ID, type Conversations } from './conversations.ts';
import { ProtocolError } from './errors.ts';
import { toRpcState } from './state.ts';

export type Params = Record<string, unknown>;

/** `id` is the request's `conversationId`, and `params` are its other parameters. */
type Method = (conversations: Conversations, id: string | undefined, params: Params) => Promise<unknown>;

const MAX_ID_LENGTH = 512;

function checkId(name: string, id: unknown): string {
  if (typeof id === 'string' && id !== '' && id.length <= MAX_ID_LENGTH) return id;
  throw new TypeError(`The parameter "${name}" must be text of 1 to ${MAX_ID_LENGTH} characters.`);
}

/** In many languages, null is how an option is left out. */
const withoutNulls = (options: Params): Params =>
  Object.fromEntries(Object.entries(options).filter(([, value]) => value !== null));

/** Turns named parameters into a verb's arguments. Whatever the verb does not name is one of its options. */
function argumentsOf(verb: Verb, params: Params): unknown[] {
  const names: readonly string[] = VERBS[verb];
  if (!names.includes('options')) checkKeys(params, names);
  return names.map((name) => {
    if (name === 'options') return optionsIn(params, names);
    // The verb would answer "unknown", and hide the misspelt name.
    if (name.endsWith('Id') && typeof params[name] !== 'string')
      throw new TypeError(`"${verb}" needs the parameter "${name}", as text.`);
    if (name === 'input' && params.input === undefined) throw new TypeError(`"${verb}" needs the parameter "input".`);
    return params[name];
  });
}

function optionsIn(params: Params, names: readonly string[]): Params {
  const nested = params.options ?? {};
  if (!isObject(nested)) throw new TypeError('The parameter "options" must be an object.');
  const flat = Object.fromEntries(Object.entries(params).filter(([name]) => !names.includes(name)));
  return { ...withoutNulls(nested), ...withoutNulls(flat) };
}

const isTicket = (value: unknown): value is HandleTicket => isObject(value) && value.accepted instanceof Promise;

// Each of these awaits its handle once and then acts, so requests take effect in the order of their lines.
function methodOf(verb: Verb): Method {
  return async (conversations, id = DEFAULT_ID, params) => {
    const args = argumentsOf(verb, params);
    const handle = await conversations.get(id);
    const result: unknown = await Reflect.apply(handle[verb], handle, args);
    if (!isTicket(result)) return result;
    await result.accepted;
    return { id: result.id };
  };
}

function deliveryOf(handle: AgentHandle, id: string): Promise<boolean> | boolean {
  const { view, log } = partsOf(handle) as Parts;
  return view.inbox.deliveryOf(id) ?? log.data.wasDelivered(id);
}

const METHODS: Record<string, Method> = {
  ...Object.fromEntries(Object.keys(VERBS).map((verb) => [verb, methodOf(verb as Verb)])),

  /** The verb gives a handle. That is kept open here, and the client gets its id. */
  async fork(conversations, id = DEFAULT_ID, params) {
    const options = optionsIn(params, VERBS.fork);
    const forkId = checkId('id', options.id ?? randomId());
    const original = conversations.get(id);
    await conversations.addFork(forkId, async () => (await original).fork({ ...options, id: forkId }));
    return { conversationId: forkId };
  },

  async state(conversations, id = DEFAULT_ID, params) {
    checkKeys(params, []);
    return toRpcState((await conversations.get(id)).state);
  },

  /** A ticket's `delivered`. */
  async delivered(conversations, id = DEFAULT_ID, params) {
    checkKeys(params, ['id']);
    const inputId = checkId('id', params.id);
    return deliveryOf(await conversations.get(id), inputId);
  },

  async open(conversations, id = randomId(), params) {
    checkKeys(params, ['conversationId', 'create', 'context']);
    const { create = true, context } = withoutNulls(params);
    if (typeof create !== 'boolean') throw new TypeError('The parameter "create" must be true or false.');
    await conversations.open(id, { create, context });
    return { conversationId: id };
  },

  async close(conversations, id = DEFAULT_ID, params) {
    checkKeys(params, ['conversationId']);
    return conversations.close(id);
  },

  /** It has no default, so that a slip cannot delete a conversation. */
  async delete(conversations, id, params) {
    checkKeys(params, ['conversationId']);
    return conversations.delete(checkId('conversationId', id));
  },

  list: (conversations, _id, params) => conversations.list(withoutNulls(params)),
};

export async function callMethod(conversations: Conversations, name: string, given: object): Promise<unknown> {
  const method = Object.hasOwn(METHODS, name) ? METHODS[name] : undefined;
  if (!method) {
    const known = Object.keys(METHODS).join(', ');
    throw new ProtocolError('methodNotFound', `There is no method "${name.slice(0, 100)}". Use one of: ${known}.`);
  }
  if (Array.isArray(given) && given.length > 0)
    throw new TypeError('Give the parameters by name, in an object, and not in an array.');
  const { conversationId = null, ...params } = given as Params;
  return method(conversations, conversationId === null ? undefined : checkId('conversationId', conversationId), params);
}
