// Joins the fragments of Chat Completions tool calls. Servers disagree on what `index` and `id` mean.

import { isObject, tryParse, type JsonObject } from '../../kernel/json.ts';
import type { ReplyWriter } from '../../kernel/model/model.ts';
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
  json: string;
  /** Its name has come again since the last of its JSON. */
  renamed: boolean;
}

interface CallJoiner {
  /** Takes each fragment, with its position in its chunk. */
  readonly addFragment: (fragment: Fragment, position: number) => void;
  /** Takes a fragment that has only arguments. False, with nothing done, unless it surely continues a call. */
  readonly addArguments: (index: number, text: string) => boolean;
}

export function callJoiner(reply: ReplyWriter): CallJoiner {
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

  function begin(key: unknown, id: string, name: string): Call {
    const call = { block: reply.open('toolCall', { id, name }), id, name, key, json: '', renamed: false };
    if (id) byId.set(id, call);
    return call;
  }

  function extend(call: Call, text: string): void {
    if (!text) return;
    call.json += text;
    call.renamed = false;
    reply.append(call.block, text);
  }

  function addArguments(index: number, text: string): boolean {
    const call = byKey.get(index);
    if (!call || call.renamed) return false;
    extend(call, text);
    return true;
  }

  function addFragment(fragment: Fragment, position: number): void {
    if (!isObject(fragment as unknown) || !isObject(fragment.function ?? {}))
      throw badReply('The stream holds a tool call that is not an object.');
    const key = fragment.index ?? position;
    const id = optionalText(fragment.id, 'id');
    const name = optionalText(fragment.function?.name, 'name');
    const pieces = fragment.function?.arguments;
    const text = isObject(pieces) ? JSON.stringify(pieces) : optionalText(pieces, 'arguments');

    let call = continued(key, id, name);
    if (call && name && call.name) call.renamed = true;
    if (call && beginsAnother(call, text)) call = begin(key, id || call.id, call.name);
    call ??= begin(key, id, name);
    byKey.set(key, call);
    if ((id && !call.id) || (name && !call.name)) {
      call.id ||= id;
      call.name ||= name;
      if (call.id) byId.set(call.id, call);
      reply.update(call.block, { id: call.id, name: call.name });
    }
    if (fragment.extra_content) reply.update(call.block, { providerData: { extra_content: fragment.extra_content } });
    extend(call, text);
  }

  return { addFragment, addArguments };
}

/** Some servers give each call the same index and id, so only the name and a second JSON object tell them apart. */
function beginsAnother({ renamed, id, json }: Call, text: string): boolean {
  if (!renamed || !text.trimStart().startsWith('{') || !json.trimEnd().endsWith('}')) return false;
  // Under one id this may be the same call sent twice, which must not run twice. Joined, it is refused as bad JSON.
  if (id && (json === text || json === '{}')) return false;
  return tryParse(json) !== undefined;
}
