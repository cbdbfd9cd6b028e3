// A server's schemas, as far as they can be read.

import { isObject } from '../kernel/json.ts';
import { chainMeasurer, MAX_CHAIN } from '../kernel/schema/json-schema.ts';
import { follow, rewrite, type SchemaNode } from '../kernel/schema/rewrite.ts';
import { compileSchema } from '../kernel/schema/schema.ts';
import type { ListedTool, Result } from './client.ts';

function isUsable(schema: object): boolean {
  try {
    compileSchema(schema, 'A schema');
    return true;
  } catch {
    return false;
  }
}

const isSchema = (value: unknown): boolean => isObject(value) || typeof value === 'boolean';
const isSchemaList = (value: unknown): boolean => Array.isArray(value) && value.length > 0 && value.every(isSchema);
const isText = (value: unknown): boolean => typeof value === 'string';
const isNumber = (value: unknown): boolean => typeof value === 'number';

/** What the value of each keyword must be like, for an API not to refuse it. */
const KEYWORDS: readonly (readonly [keywords: RegExp, isSound: (value: unknown, keyword: string) => boolean])[] = [
  [/^type$/, (value) => [value].flat().length > 0 && isUsable({ type: value })],
  [/^(pattern|patternProperties)$/, (value, keyword) => isUsable({ [keyword]: value })],
  [/^required$/, (value) => Array.isArray(value) && value.every(isText)],
  [/^(properties|\$defs|definitions)$/, isObject],
  [/^(anyOf|oneOf|allOf|prefixItems)$/, isSchemaList],
  [/^items$/, (value) => isSchema(value) || isSchemaList(value)],
  [/^(additionalProperties|propertyNames|not)$/, isSchema],
  [/^(enum|examples)$/, (value) => Array.isArray(value) && value.length > 0],
  [/^(description|title|format|\$ref)$/, isText],
  [/^m(in|ax)imum$/, isNumber],
  [/^m(in|ax)(Length|Items|Properties)$/, (value) => Number.isInteger(value) && Number(value) >= 0],
  [/^multipleOf$/, (value) => isNumber(value) && Number(value) > 0],
  [/^(uniqueItems|readOnly|writeOnly|deprecated)$/, (value) => typeof value === 'boolean'],
  [/^exclusiveM(in|ax)imum$/, (value) => isNumber(value) || typeof value === 'boolean'],
];

/** In Python and Rust, `\w` also stands for letters such as "ö". A pattern that negates anything is left as it is. */
function withUnicodeWords(pattern: string): string {
  if (/\[\^|\(\?<?!/.test(pattern)) return pattern;
  let inClass = false;
  return pattern.replaceAll(/\\w-?|\\.|[[\]]/g, (token) => {
    if (token === '[' || token === ']') inClass = token === '[';
    if (!token.startsWith('\\w')) return token;
    const letters = String.raw`\p{L}\p{M}\p{N}_`;
    const dash = token.endsWith('-') ? String.raw`\x2d` : '';
    return (inClass ? letters : `[${letters}]`) + dash;
  });
}

function dropUnsound(node: SchemaNode): void {
  for (const [keyword, value] of Object.entries(node)) {
    const isSound = KEYWORDS.find(([keywords]) => keywords.test(keyword))?.[1];
    if (isSound && !isSound(value, keyword)) delete node[keyword];
  }
  if (typeof node.pattern === 'string') node.pattern = withUnicodeWords(node.pattern);
  if (isObject(node.properties))
    for (const [key, schema] of Object.entries(node.properties)) if (!isSchema(schema)) node.properties[key] = {};
}

/**
 * The user cannot mend a server's schema, and the server checks the arguments itself. So a keyword that cannot be read
 * here, such as a pattern in Python's dialect, is left out, and does not cost the user every tool of that server.
 */
function readable(schema: object): object {
  try {
    const sound = rewrite(schema, dropUnsound);
    const chainFrom = chainMeasurer(sound);
    const whole = rewrite(sound, (node) => {
      const { $ref } = node;
      if (typeof $ref !== 'string') return;
      const target = /^#(\/|$)/.test($ref) && follow(sound, $ref);
      if (!target || (isObject(target) && chainFrom(target) >= MAX_CHAIN)) delete node.$ref;
    });
    if (isUsable(whole)) return whole;
  } catch {
    // Such as a reference that is no URI, or nesting that is too deep to walk.
  }
  return { type: 'object' };
}

/** A tool's arguments are an object, whatever its schema says or leaves out. */
export const parametersOf = ({ inputSchema }: ListedTool): object =>
  readable({ properties: {}, ...(isObject(inputSchema) && inputSchema), type: 'object', nullable: undefined });

const outputSchemas = new WeakMap<ListedTool, object>();

/** Why a result does not keep the promise of its tool's output schema, if it does not. */
export async function outputProblem(
  source: ListedTool,
  { structuredContent, isError }: Result,
): Promise<string | undefined> {
  if (isError || !isObject(source.outputSchema)) return undefined;
  if (structuredContent === undefined) return 'the tool has an output schema, but gave no structured content.';
  const schema = outputSchemas.get(source) ?? readable(source.outputSchema);
  outputSchemas.set(source, schema);
  const { issues } = await compileSchema(schema, 'The output schema').validate(structuredContent);
  return issues && `its structured content does not fit the tool's output schema:\n${issues}`;
}
