// Other ways in which models write the same arguments. The kernel converts them, so only code that reads a call as the
// model wrote it can tell them apart.

import { isObject, sameJson, toJson, type Json, type JsonObject } from '../../kernel/json.ts';
import type { CompiledSchema } from '../../kernel/schema/schema.ts';
import { unique } from './covering.ts';
import { leavesOf, valueAt, withValueAt, type Path } from './paths.ts';

async function meaningOf(schema: CompiledSchema, args: Json | undefined): Promise<Json | undefined> {
  try {
    const validated = await schema.validate(args);
    return validated.issues === undefined ? toJson(validated.value) : undefined;
  } catch {
    return undefined;
  }
}

/** With numbers and booleans in quotes, with lists and objects as JSON text, and with null for what is left out. */
export async function slipsOf(schema: CompiledSchema, args: JsonObject): Promise<JsonObject[]> {
  const meaning = await meaningOf(schema, args);
  if (meaning === undefined) return [];

  /** Writes each of these fields anew, unless that changes what the call means. */
  async function respell(paths: readonly Path[]): Promise<JsonObject> {
    let slip = args;
    for (const path of paths) {
      const value = valueAt(args, path);
      const changed = withValueAt(slip, path, value === undefined ? null : JSON.stringify(value));
      if (sameJson(await meaningOf(schema, changed), meaning)) slip = changed as JsonObject;
    }
    return slip;
  }

  const { properties } = schema.jsonSchema;
  const fields = Object.keys(isObject(properties) ? properties : args);
  const slips = [
    await respell([...leavesOf(args)].flatMap(({ path, value }) => (typeof value === 'string' ? [] : [path]))),
    await respell(fields.flatMap((field) => (typeof args[field] === 'object' ? [[field]] : []))),
    await respell(fields.flatMap((field) => (Object.hasOwn(args, field) ? [] : [[field]]))),
  ];
  return unique(slips).filter((slip) => !sameJson(slip, args));
}
