// Joins the fragments of Chat Completions tool calls. Servers disagree on what `index` and `id` mean.

import { isObject, type JsonObject } from '../../kernel/json.ts';
import type { ReplyWriter } from '../../kernel/model.ts';
import { badReply } from '../errors.ts';
import { optionalText } from '../events.ts';

export interface Fragment {
  index?: number | null;
  id?: string | null;
  function?: { name?: string | null; arguments?: unknown } | null;
  /** Where Gemini puts the signature that it wants back. */
  extra_content?: JsonObject;
}

interface Call {
  /** Its place in the reply. */
  block: number;
  id: string;
  name: string;
  /** The index that it came under. */
  key: unknown;
}

/** Gives a function that takes each fragment, with its position in its chunk. */
export function callJoiner(reply: ReplyWriter): (fragment: Fragment, position: number) => void {
  const byKey = new Map<unknown, Call>();
  const byId = new Map<string, Call>();

  /** The call that a fragment continues. Undefined if it begins one. */
  function continued(key: unknown, id: string, name: string): Call | undefined {
    const current = byKey.get(key);
    if (current && (!id || !current.id || id === current.id))
      return name && current.name && name !== current.name ? undefined : current;
    const earlier = byId.get(id);
    // One id on two indexes is two calls if both are named. A new id without a name is a server that rotates ids.
    if (earlier) return earlier.key === key || !name ? earlier : undefined;
    return name ? undefined : current;
  }

  return (fragment, position) => {
    if (!isObject(fragment as unknown) || !isObject(fragment.function ?? {}))
      throw badReply('The stream holds a tool call that is not an object.');
    const key = fragment.index ?? position;
    const id = optionalText(fragment.id, 'id');
    const name = optionalText(fragment.function?.name, 'name');
    const pieces = fragment.function?.arguments;
    const text = isObject(pieces) ? JSON.stringify(pieces) : optionalText(pieces, 'arguments');

    const call = continued(key, id, name) ?? { block: reply.open('toolCall', { id, name }), id: '', name: '', key };
    byKey.set(key, call);
    if ((id && !call.id) || (name && !call.name)) {
      call.id ||= id;
      call.name ||= name;
      if (call.id) byId.set(call.id, call);
      reply.update(call.block, { id: call.id, name: call.name });
    }
    if (fragment.extra_content) reply.update(call.block, { providerData: { extra_content: fragment.extra_content } });
    if (text) reply.append(call.block, text);
  };
}
