// Gives a tool a schema that every API takes, since one that an API refuses would fail every request. What has to be
// left out of the schema is said in words. The agent still validates against the whole.

import { isObject, type JsonObject } from '../kernel/json.ts';
import type { ToolDefinition } from '../kernel/model/model.ts';
import { restate } from '../kernel/schema/dialects.ts';
import { follow, rewrite, type SchemaNode } from '../kernel/schema/rewrite.ts';
import { aliasesOf } from './argument-keys.ts';

// An agent's schemas are frozen, and agents share them.
const made = new WeakMap<object, { jsonSchema: JsonObject; rule: string }>();

export function portableTool({ name, description, jsonSchema: given }: ToolDefinition): ToolDefinition {
  const portable = made.get(given) ?? portableSchema(given);
  if (Object.isFrozen(given)) made.set(given, portable);
  const { jsonSchema, rule } = portable;
  return { name, description: rule ? `${description}\n\n${rule}`.trim() : description, jsonSchema };
}

function portableSchema(given: JsonObject): { jsonSchema: JsonObject; rule: string } {
  const aliases = aliasesOf(given);
  const renamed = rewrite(given, (node) => {
    restate(node);
    spellOutArray(node);
    spellOutObject(node);
    movePattern(node);
    if (aliases.size > 0) renameKeys(node, aliases);
  });
  let rule = '';
  const jsonSchema = rewrite(renamed, (node, root) => {
    if (node === root) rule = flattenRoot(root);
  });
  return { jsonSchema: jsonSchema as JsonObject, rule };
}

function addToDescription(node: SchemaNode, sentence: string): void {
  node.description = typeof node.description === 'string' ? `${node.description} ${sentence}` : sentence;
}

/** OpenAI and Gemini want every array to have a schema object as `items`, a tuple too. */
function spellOutArray(node: SchemaNode): void {
  const tuple = Array.isArray(node.prefixItems) ? node.prefixItems : [];
  if (node.items === false) node.maxItems = Math.min(tuple.length, Number(node.maxItems ?? Infinity));
  if (([node.type].flat().includes('array') || 'items' in node) && !isObject(node.items)) node.items = {};
}

function spellOutObject(node: SchemaNode): void {
  if (Array.isArray(node.required)) node.required = [...new Set(node.required)];
  if (!isObject(node.properties)) return;
  const members = new Map(Object.entries(node.properties).filter(([, schema]) => schema !== false));
  for (const [key, schema] of members) if (!isObject(schema)) members.set(key, {});
  // Gemini refuses a required name that is not among the properties.
  for (const key of Array.isArray(node.required) ? (node.required as string[]) : [])
    if (!members.has(key)) members.set(key, {});
  node.properties = Object.fromEntries(members);
}

/** The APIs compile a pattern in Python's dialect, which has no `\p{…}`, `\u{…}` or `(?<name>…)`. */
function movePattern(node: SchemaNode): void {
  if (typeof node.pattern !== 'string' || !/\\[pPu]\{|\(\?<\w/.test(node.pattern)) return;
  addToDescription(node, `Must match /${node.pattern}/u.`);
  delete node.pattern;
}

function renameKeys(node: SchemaNode, aliases: ReadonlyMap<string, string>): void {
  const aliasOf = (key: string): string => aliases.get(key) ?? key;
  if (Array.isArray(node.required)) node.required = (node.required as string[]).map(aliasOf);
  if (!isObject(node.properties)) return;
  const members = Object.entries(node.properties as Record<string, SchemaNode>);
  for (const [key, schema] of members) if (aliases.has(key)) addToDescription(schema, `Stands for "${key}".`);
  node.properties = Object.fromEntries(members.map(([key, schema]) => [aliasOf(key), schema]));
}

/** The APIs refuse these at a schema's root. */
const ROOT_RULES = ['anyOf', 'oneOf', 'allOf', 'not', 'enum', 'const', '$ref'];

/** Lifts the properties of the root's branches to the root. Gives the rule that is lost by it, in words. */
function flattenRoot(root: SchemaNode): string {
  const variants = new Map<string, Map<string, unknown>>();
  for (const branch of branchesOf(root, root, new Set()))
    for (const [key, schema] of Object.entries(branch.properties ?? {}))
      variants.set(key, (variants.get(key) ?? new Map<string, unknown>()).set(JSON.stringify(schema), schema));
  const lifted = [...variants].map(([key, byText]) => {
    const schemas = [...byText.values()];
    return [key, schemas.length > 1 ? { anyOf: schemas } : schemas[0]];
  });
  // OpenAI refuses a root with no "properties".
  root.properties = { ...(Object.fromEntries(lifted) as object), ...(root.properties as object) };

  if (Array.isArray(root.type)) root.type = 'object';
  const named = typeof root.$ref === 'string' ? follow(root, root.$ref) : undefined;
  if (isObject(named) && named.required) root.required ??= named.required;

  const rules = ROOT_RULES.filter((keyword) => keyword in root).map((keyword) => [keyword, root[keyword]]);
  for (const keyword of ROOT_RULES) delete root[keyword];
  if (rules.length === 0) return '';
  return `The arguments must also match this JSON Schema: ${JSON.stringify(Object.fromEntries(rules))}`;
}

function* branchesOf(node: SchemaNode, root: SchemaNode, seen: Set<unknown>): Generator<SchemaNode> {
  const { anyOf, oneOf, allOf, $ref } = node;
  for (const branch of [anyOf, oneOf, allOf, typeof $ref === 'string' && follow(root, $ref)].flat()) {
    if (!isObject(branch) || seen.has(branch)) continue;
    seen.add(branch);
    yield branch;
    yield* branchesOf(branch, root, seen);
  }
}
