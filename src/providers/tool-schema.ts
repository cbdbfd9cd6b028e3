// The APIs refuse a tool whose schema has `anyOf`, `oneOf` or `allOf` at its root.

import { isObject, type JsonObject } from '../kernel/json.ts';
import type { ToolDefinition } from '../kernel/model/model.ts';

/** Lifts the branches' properties to the root, and moves the rule to the description. The agent still enforces it. */
export function withPlainRoot(tool: ToolDefinition): ToolDefinition {
  const { anyOf, oneOf, allOf, ...root } = tool.jsonSchema;
  if (!anyOf && !oneOf && !allOf) return tool;
  const variants = new Map<string, Set<string>>();
  for (const [name, schema] of branchesOf(tool.jsonSchema).flatMap(propertiesOf))
    variants.set(name, (variants.get(name) ?? new Set<string>()).add(JSON.stringify(schema)));
  const lifted = [...variants].map(([name, texts]): [string, unknown] => {
    const schemas = [...texts].map((text): unknown => JSON.parse(text));
    return [name, schemas.length > 1 ? { anyOf: schemas } : schemas[0]];
  });
  const rule = `The arguments must also match this JSON Schema: ${JSON.stringify({ anyOf, oneOf, allOf })}`;
  return {
    name: tool.name,
    description: `${tool.description}\n\n${rule}`.trim(),
    jsonSchema: { ...root, properties: Object.fromEntries([...lifted, ...propertiesOf(root)]) as JsonObject },
  };
}

const branchesOf = ({ anyOf, oneOf, allOf }: Record<string, unknown>): Record<string, unknown>[] =>
  [anyOf, oneOf, allOf].flat().flatMap((branch) => (isObject(branch) ? [branch, ...branchesOf(branch)] : []));

const propertiesOf = ({ properties }: Record<string, unknown>): [string, unknown][] =>
  isObject(properties) ? Object.entries(properties) : [];
