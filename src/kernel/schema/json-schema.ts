// Readies a plain JSON Schema for the validator. Its mistakes are found now, or they would fail every call later.

import { dereference, schemaArrayKeyword, schemaKeyword, schemaMapKeyword } from '@cfworker/json-schema';
import { isObject, toJson } from '../json.ts';

type Node = Record<string, unknown>;

const TYPES: unknown[] = ['object', 'array', 'string', 'number', 'integer', 'boolean', 'null'];

/** A schema and all the schemas in it, but not its defaults and examples. */
function* nodesOf(node: unknown): Generator<Node> {
  if (!isObject(node) && typeof node !== 'function') return;
  yield node as Node;
  for (const [key, value] of Object.entries(node)) {
    const holdsSchemas = schemaKeyword[key] === true || schemaArrayKeyword[key] === true;
    const children = schemaMapKeyword[key] === true ? Object.values(value ?? {}) : holdsSchemas ? [value].flat() : [];
    for (const child of children) yield* nodesOf(child);
  }
}

/** The validator's Unicode mode refuses `\_` and `[\w-.]`, which schemas from other languages often have. */
function strictPattern(pattern: string): string {
  const escaped = (mark: string): string => `\\x${mark.charCodeAt(0).toString(16)}`;
  const strict = pattern.replaceAll(/\\([ -/:-@[-`{-~])|(\\[dsw])-/gi, (_all, mark?: string, set?: string) =>
    mark ? escaped(mark) : set + escaped('-'),
  );
  RegExp(strict, 'u');
  return strict;
}

// What z.toJSONSchema() gives is a plain JSON Schema that only hides this key.
const isLibrarySchema = (node: Node): boolean =>
  '~standard' in node && (Object.getPrototypeOf(node) !== Object.prototype || Object.keys(node).includes('~standard'));

/** A copy for the validator, which writes into it. */
export function checkedCopy(schema: object): object {
  const own = toJson(schema) as object;
  if (Array.from(nodesOf(schema)).some(isLibrarySchema))
    throw new TypeError('a Standard Schema is inside a plain JSON Schema. Write all of it in one of the two.');
  let known: Record<string, unknown> | undefined;
  for (const node of nodesOf(own)) {
    const { type = [], required = [], pattern, patternProperties, $ref } = node;
    const wrong: unknown = [type].flat().find((name) => !TYPES.includes(name));
    if (wrong !== undefined)
      throw new TypeError(`JSON Schema has no type ${JSON.stringify(wrong)}. Use one of: ${TYPES.join(', ')}.`);
    if (!Array.isArray(required)) throw new TypeError('"required" must be an array of property names.');
    if (typeof pattern === 'string') node.pattern = strictPattern(pattern);
    if (isObject(patternProperties))
      node.patternProperties = Object.fromEntries(
        Object.entries(patternProperties).map(([key, value]) => [strictPattern(key), value]),
      );
    if (typeof $ref === 'string' && (known ??= dereference(own))[node.__absolute_ref__ as string] === undefined)
      throw new TypeError(`the reference "${$ref}" points to nothing in this schema.`);
  }
  return own;
}
