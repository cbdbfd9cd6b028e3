// One face for Standard Schemas and plain JSON Schemas: what to tell the model, and how to validate its answer.

import { Validator } from '@cfworker/json-schema';
import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec';
import { coerce, DATE_MARK } from './coerce.ts';
import { describe } from '../errors.ts';
import { checkedSchema } from './json-schema.ts';
import { follow, placesOf, type SchemaNode } from './rewrite.ts';
import { copy, freeze, isObject, sameJson, toJson, type JsonObject } from '../json.ts';

/** A Standard Schema (Zod, Valibot, ArkType) or a plain JSON Schema. */
export type Schema = StandardSchemaV1 | object;

/** What a schema gives. A plain JSON Schema has no type of its own, and gives `Otherwise`. */
export type Infer<S, Otherwise = unknown> = S extends StandardSchemaV1 ? StandardSchemaV1.InferOutput<S> : Otherwise;

export type Validation = { value: unknown; issues?: undefined } | { issues: string };

export interface CompiledSchema {
  jsonSchema: JsonObject;
  /** Leaves its argument unchanged. */
  validate(value: unknown): Promise<Validation>;
}

const MAX_ISSUES = 20;
const listIssues = (issues: [path: string, message: string][]): Validation => ({
  issues: issues
    .slice(0, MAX_ISSUES)
    .map(([path, message]) => `- ${path || '(root)'}: ${message}`)
    .join('\n'),
});

type Standard = StandardSchemaV1.Props & Partial<Pick<StandardJSONSchemaV1.Props, 'jsonSchema'>>;

/** JSON has no dates, so Zod refuses to describe one unless it is told how. */
const ZOD_OPTIONS = {
  libraryOptions: {
    unrepresentable: ({ message }: { message: string }) =>
      message.startsWith('Date ') ? { type: 'string', format: 'date-time', [DATE_MARK]: true } : 'throw',
  },
};

function fromStandard(standard: Standard) {
  if (!standard.jsonSchema)
    throw new TypeError(
      standard.vendor === 'valibot'
        ? 'Valibot cannot describe a schema to a model by itself. Wrap it in toStandardJsonSchema() from "@valibot/to-json-schema".'
        : `this ${standard.vendor} schema cannot give a JSON Schema. Use a version that has Standard JSON Schema (Zod 4.2, ArkType 2.1.28), or pass a plain JSON Schema.`,
    );
  return {
    source: toJson(
      standard.jsonSchema.input({ target: 'draft-2020-12', ...(standard.vendor === 'zod' && ZOD_OPTIONS) }),
    ),
    async check(value: unknown): Promise<Validation> {
      const result = await standard.validate(value);
      if (!result.issues) return { value: result.value };
      // Array.from, because some libraries answer with subclasses of Array that do not survive map().
      const pathOf = (issue: StandardSchemaV1.Issue): string =>
        Array.from(issue.path ?? [], (part) => String(typeof part === 'object' ? part.key : part)).join('.');
      return listIssues(Array.from(result.issues, (issue) => [pathOf(issue), issue.message]));
    },
  };
}

function fromJsonSchema(schema: object) {
  const { current, forValidator } = checkedSchema(schema);
  let validator: Validator | undefined;
  return {
    source: current,
    check(value: unknown): Validation {
      validator ??= new Validator(forValidator, { shortCircuit: false });
      const { valid, errors } = validator.validate(value);
      if (valid) return { value };
      return listIssues(errors.map((unit) => [unit.instanceLocation.slice(2).replaceAll('/', '.'), unit.error]));
    },
  };
}

const compiled = new WeakMap<object, CompiledSchema>();

/** `owner` starts the message of the error that an unusable schema throws. */
export function compileSchema(schema: Schema, owner: string): CompiledSchema {
  const known = compiled.get(schema);
  if (known) return known;
  try {
    if (!isObject(schema) && typeof schema !== 'function')
      throw new TypeError('it is not a Standard Schema or a JSON Schema.');
    const { source, check } =
      '~standard' in schema ? fromStandard(schema['~standard'] as Standard) : fromJsonSchema(schema);
    const { $schema: _dialect, ...jsonSchema } = copy(source as JsonObject, (text) => text.toWellFormed());
    for (const { node } of placesOf(jsonSchema)) delete node[DATE_MARK];
    // The root is only a reference where a schema has an id or a name.
    const named =
      typeof jsonSchema.$ref === 'string' && (follow(jsonSchema, jsonSchema.$ref) as SchemaNode | undefined);
    if (named && named.type === 'object') (jsonSchema as SchemaNode).type ??= 'object';
    async function validate(value: unknown): Promise<Validation> {
      const result = await check(copy(value));
      if (result.issues === undefined) return result;
      const converted = coerce(value, source);
      return sameJson(converted, value) ? result : check(converted);
    }
    const result = { jsonSchema: freeze(jsonSchema), validate };
    compiled.set(schema, result);
    return result;
  } catch (cause) {
    const reason = describe(cause).replace(/^Maximum call stack.*/, 'it is nested too deeply.');
    throw new TypeError(`${owner} cannot be used: ${reason}`, { cause });
  }
}
