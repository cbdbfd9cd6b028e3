// Anthropic refuses a tool with a parameter such as `$top` or `filter[id]`, wherever Claude is served. The model is given
// another name for it, and its arguments are mapped back before anything else sees them.

import { isObject, type JsonObject } from '../kernel/json.ts';
import type { ReplyWriter, ToolDefinition } from '../kernel/model/model.ts';
import { parseArguments } from '../kernel/model/reply.ts';
import { branches, memberSchema } from '../kernel/schema/coerce.ts';
import { placesOf } from '../kernel/schema/rewrite.ts';

const LEGAL = /^[\w.-]{1,64}$/;
/** Leaves room for a number that tells two aliases apart. */
const STEM_LENGTH = 58;

const known = new WeakMap<object, ReadonlyMap<string, string>>();

/** A legal name for each key in the schema that needs one. */
export function aliasesOf(schema: JsonObject): ReadonlyMap<string, string> {
  const kept = known.get(schema);
  if (kept) return kept;
  const keys = new Set<string>();
  for (const { node } of placesOf(schema)) {
    if (!isObject(node.properties)) continue;
    for (const key of [Object.keys(node.properties), node.required].flat()) if (typeof key === 'string') keys.add(key);
  }
  const aliases = new Map<string, string>();
  for (const key of [...keys].filter((name) => !LEGAL.test(name))) {
    const words = key.split(/[^\w.-]+/).filter(Boolean);
    const stem = words.join('_').slice(0, STEM_LENGTH) || 'field';
    let alias = stem;
    for (let n = 2; keys.has(alias); n++) alias = `${stem}_${n}`;
    keys.add(alias);
    aliases.set(key, alias);
  }
  if (Object.isFrozen(schema)) known.set(schema, aliases);
  return aliases;
}

/** Follows the schema, so that a key in free-form data stays as it is, though it looks like an alias. */
function restoreKeys(value: unknown, schemas: unknown[], root: JsonObject, originals: Map<string, string>): unknown {
  if (typeof value !== 'object' || value === null || schemas.length === 0) return value;
  const options = schemas.flatMap((schema) => branches(schema, root));
  const inner = (item: unknown, key: number | string): unknown =>
    restoreKeys(item, options.map((option) => memberSchema(option, key)).filter(Boolean), root, originals);
  if (Array.isArray(value)) return value.map(inner);
  const isDeclared = (key: string): boolean =>
    options.some(({ properties, required }) => Object.hasOwn(properties ?? {}, key) || [required].flat().includes(key));
  const entries = Object.entries(value).map(([given, item]) => {
    const original = originals.get(given);
    const key = original !== undefined && isDeclared(original) ? original : given;
    return [key, inner(item, key)];
  });
  return Object.fromEntries(entries);
}

/** A writer whose calls have their tools' own keys once `finish` has been called. */
export function withOriginalKeys(
  reply: ReplyWriter,
  tools: readonly ToolDefinition[],
): { writer: ReplyWriter; finish(): void } {
  const aliased = tools.filter(({ jsonSchema }) => aliasesOf(jsonSchema).size > 0);
  if (aliased.length === 0) return { writer: reply, finish() {} };

  const calls = new Map<number, { name: string; json: string }>();
  const writer: ReplyWriter = {
    text: (text) => reply.text(text),
    thinking: (text) => reply.thinking(text),
    usage: (counts) => reply.usage(counts),
    alive: () => reply.alive(),
    open(type, fields) {
      const index = reply.open(type, fields);
      if (type === 'toolCall') calls.set(index, { name: fields?.name ?? '', json: fields?.text ?? '' });
      return index;
    },
    append(index, text) {
      reply.append(index, text);
      const call = calls.get(index);
      if (call) call.json += text;
    },
    update(index, fields) {
      reply.update(index, fields);
      const call = calls.get(index);
      if (call) calls.set(index, { name: fields.name ?? call.name, json: fields.text ?? call.json });
    },
  };

  function finish(): void {
    for (const [index, { name, json }] of calls) {
      const schema = aliased.find((tool) => tool.name === name.trim())?.jsonSchema;
      const parsed = schema && parseArguments(json);
      if (!schema || !parsed || 'invalid' in parsed) continue;
      const originals = new Map([...aliasesOf(schema)].map(([key, alias]) => [alias, key]));
      reply.update(index, { text: JSON.stringify(restoreKeys(parsed.arguments, [schema], schema, originals)) });
    }
  }

  return { writer, finish };
}
