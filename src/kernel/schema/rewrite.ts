// Changes each schema inside a JSON Schema, and keeps its references pointing at what they did.

import { schemaArrayKeyword, schemaKeyword, schemaMapKeyword } from '@cfworker/json-schema';
import { isObject, toJson } from '../json.ts';

export type SchemaNode = Record<string, unknown>;

/** A schema with its path from the root, and the nearest schema around it that has an id. */
interface Place {
  node: SchemaNode;
  path: string[];
  scope: SchemaNode;
}

const idOf = ({ $id, id }: SchemaNode): string | undefined => [$id, id].find((name) => typeof name === 'string');

/** A schema and all the schemas in it, but not its defaults and examples. */
export function* placesOf(value: unknown, path: string[] = [], outer?: SchemaNode): Generator<Place> {
  if (!isObject(value) && typeof value !== 'function') return;
  const node = value as SchemaNode;
  const scope = outer && !/^[^#]/.test(idOf(node) ?? '') ? outer : node;
  yield { node, path, scope };
  for (const [key, held] of Object.entries(node)) {
    if (schemaMapKeyword[key] === true || (schemaArrayKeyword[key] === true && Array.isArray(held)))
      for (const [name, child] of Object.entries(held ?? {})) yield* placesOf(child, [...path, key, name], scope);
    else if (schemaKeyword[key] === true) yield* placesOf(held, [...path, key], scope);
  }
}

/** What a fragment such as `#/$defs/order` points to. */
export function follow(root: unknown, fragment: string): unknown {
  let node = root;
  for (const step of decodeURIComponent(fragment).split('/').slice(1)) {
    const key = step.replaceAll('~1', '/').replaceAll('~0', '~');
    node = Object.hasOwn(node ?? {}, key) ? (node as SchemaNode)[key] : undefined;
  }
  return node;
}

const fragmentOf = (path: string[]): string =>
  ['#', ...path.map((key) => encodeURI(key.replaceAll('~', '~0').replaceAll('/', '~1')).replaceAll('#', '%23'))].join(
    '/',
  );

function targetOf(ref: string, { scope }: Place, places: Place[]): unknown {
  const [base = '', fragment = ''] = ref.split('#');
  const named = (matches: (id: string, node: SchemaNode) => boolean): SchemaNode | undefined =>
    places.find(({ node }) => matches(idOf(node)?.replace(/#$/, '') ?? '', node))?.node;
  if (/^[^/]/.test(fragment)) return named((id, { $anchor }) => $anchor === fragment || id === `#${fragment}`);
  if (base) {
    const isRelated = (id: string): boolean => id.endsWith(`/${base.replace(/^\.*\//, '')}`) || base.endsWith(`/${id}`);
    return follow(named((id) => id === base) ?? named(isRelated), fragment);
  }
  // Generators write an id on a part and still count from the root.
  return follow(scope, fragment) ?? follow(places[0]?.node, fragment);
}

/**
 * A copy in which `change` has altered each schema in place, inner ones first. Ids are dropped, since one that
 * repeats is an error, and each reference becomes a path from the root.
 */
export function rewrite(schema: object, change: (node: SchemaNode, root: SchemaNode) => void): SchemaNode {
  const root = toJson(schema) as SchemaNode;
  const places = [...placesOf(root)];
  const nodes = new Set(places.map(({ node }) => node));
  const targets = new Map<SchemaNode, SchemaNode>();
  for (const place of places) {
    const { $ref } = place.node;
    const target = typeof $ref === 'string' ? targetOf($ref, place, places) : undefined;
    if (!isObject(target)) continue;
    targets.set(place.node, target);
    if (nodes.has(target)) continue;
    // It lies under a keyword that JSON Schema does not have, such as OpenAPI's "components".
    root.$defs = { ...(root.$defs as object), [`referenced${targets.size}`]: target };
    for (const inner of placesOf(target, [], root)) {
      if (!nodes.has(inner.node)) places.push(inner);
      nodes.add(inner.node);
    }
  }

  for (const { node } of places.toReversed()) {
    for (const keyword of ['$id', 'id', '$anchor', '$schema']) delete node[keyword];
    change(node, root);
  }

  if (targets.size === 0) return root;
  const paths = new Map<SchemaNode, string[]>();
  for (const { node, path } of placesOf(root)) paths.set(node, path);
  for (const target of targets.values()) {
    if (paths.has(target)) continue;
    // `change` has removed the keyword under which it lay.
    const name = `moved${paths.size}`;
    root.$defs = { ...(root.$defs as object), [name]: target };
    for (const { node, path } of placesOf(target, ['$defs', name])) paths.set(node, path);
  }
  for (const [node, target] of targets) {
    const path = paths.get(target);
    // `change` may have moved the reference into an alternative.
    const holder = '$ref' in node ? node : (node.anyOf as SchemaNode[] | undefined)?.[0];
    if (path && holder) holder.$ref = fragmentOf(path);
  }
  return root;
}
