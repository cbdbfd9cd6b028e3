// Older drafts of JSON Schema and OpenAPI's dialect, restated in draft 2020-12, which validator and providers share.

import { isObject } from '../json.ts';
import { rewrite, type SchemaNode } from './rewrite.ts';

export const inCurrentDraft = (schema: object): SchemaNode => rewrite(schema, restate);

export function restate(node: SchemaNode): void {
  // Many languages write a field that is not set as null.
  for (const [keyword, value] of Object.entries(node))
    if (value === null && keyword !== 'const' && keyword !== 'default') delete node[keyword];
  if (isObject(node.properties))
    for (const [name, schema] of Object.entries(node.properties)) if (schema === null) node.properties[name] = {};
  if (Array.isArray(node.type)) node.type = [...new Set(node.type.map((name: unknown) => name ?? 'null'))];

  restateBound(node, 'minimum', 'exclusiveMinimum');
  restateBound(node, 'maximum', 'exclusiveMaximum');

  // Up to draft 2019, a list under "items" is a tuple.
  if (Array.isArray(node.items)) {
    if (node.items.length > 0) node.prefixItems = node.items;
    delete node.items;
    if ('additionalItems' in node) node.items = node.additionalItems;
  }
  delete node.additionalItems;

  if (node.nullable === true) allowNull(node);
  delete node.nullable;
}

/** In draft 4, the exclusive keyword is a flag on the plain one. */
function restateBound(node: SchemaNode, plain: string, exclusive: string): void {
  const flag = node[exclusive];
  if (typeof flag !== 'boolean') return;
  delete node[exclusive];
  if (!flag || !(plain in node)) return;
  node[exclusive] = node[plain];
  delete node[plain];
}

function allowNull(node: SchemaNode): void {
  if (node.type) node.type = [...new Set([node.type, 'null'].flat())];
  if (Array.isArray(node.enum) && !node.enum.includes(null)) node.enum.push(null);
  const rules: SchemaNode = {};
  for (const keyword of ['$ref', 'allOf', 'anyOf', 'oneOf', 'const']) {
    if (keyword in node) rules[keyword] = node[keyword];
    delete node[keyword];
  }
  if (Object.keys(rules).length > 0) node.anyOf = [rules, { type: 'null' }];
}
