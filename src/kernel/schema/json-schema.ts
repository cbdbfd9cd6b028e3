// Readies a plain JSON Schema for the validator. Its mistakes are found now, or they would fail every call later.

import { copy, isObject } from '../json.ts';
import { inCurrentDraft } from './dialects.ts';
import { follow, placesOf, type SchemaNode } from './rewrite.ts';

const TYPES: unknown[] = ['object', 'array', 'string', 'number', 'integer', 'boolean', 'null'];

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
const isLibrarySchema = (node: SchemaNode): boolean =>
  '~standard' in node && (Object.getPrototypeOf(node) !== Object.prototype || Object.keys(node).includes('~standard'));

/** These apply a schema to the very value that their own schema is applied to, and not to a part of it. */
const IN_PLACE = ['allOf', 'anyOf', 'oneOf', 'not', 'if', 'then', 'else'];

function appliedInPlace(node: SchemaNode, root: object): SchemaNode[] {
  const target = typeof node.$ref === 'string' && follow(root, node.$ref);
  const dependent = isObject(node.dependentSchemas) ? Object.values(node.dependentSchemas) : [];
  return [target, ...dependent, ...IN_PLACE.flatMap((keyword) => node[keyword])].filter(isObject);
}

/** The validator calls itself for each schema of a chain, and Node's stack has room for fewer than 500 of those calls. */
export const MAX_CHAIN = 400;

/**
 * Gives a function that says how many schemas in a row a schema in `root` leads through, with no property or item
 * between: Infinity for a loop, and any number over `MAX_CHAIN` for a longer chain. Each schema is looked at once,
 * however many refer to it.
 */
export function chainMeasurer(root: object): (node: SchemaNode) => number {
  const lengths = new Map<SchemaNode, number>();
  return function chainFrom(node, before = 0): number {
    const known = lengths.get(node);
    if (known !== undefined) return known;
    if (before > MAX_CHAIN) return before;
    // To meet it again before it has its length is to have gone round.
    lengths.set(node, Infinity);
    let length = 0;
    for (const next of appliedInPlace(node, root)) length = Math.max(length, 1 + chainFrom(next, before + 1));
    lengths.set(node, length);
    return length;
  };
}

/** The schema in the current draft, and a copy of that for the validator, which writes into it. */
export function checkedSchema(schema: object): { current: object; forValidator: object } {
  const current = inCurrentDraft(schema);
  if (Array.from(placesOf(schema)).some(({ node }) => isLibrarySchema(node)))
    throw new TypeError('a Standard Schema is inside a plain JSON Schema. Write all of it in one of the two.');
  const forValidator = copy(current);
  const chainFrom = chainMeasurer(forValidator);
  for (const { node } of placesOf(forValidator)) {
    // It only annotates. Validators differ on it, and a tool's server may well take what one of them would refuse.
    delete node.format;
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
    if (typeof $ref === 'string' && (!/^#(\/|$)/.test($ref) || follow(current, $ref) === undefined))
      throw new TypeError(`the reference "${$ref}" points to nothing in this schema.`);
    const chain = chainFrom(node);
    if (typeof $ref === 'string' && chain === Infinity)
      throw new TypeError(
        `the reference "${$ref}" leads to a schema that refers to itself, with no property or item between.`,
      );
    if (chain > MAX_CHAIN && chain < Infinity)
      throw new TypeError(`more than ${MAX_CHAIN} schemas lead one to the next, with no property or item between.`);
  }
  return { current, forValidator };
}
