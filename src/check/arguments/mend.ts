// Turns arguments that the validator refuses into ones that it accepts, by drawing again what it complains of.

import { describe } from '../../kernel/errors.ts';
import { sameJson, type Json } from '../../kernel/json.ts';
import type { CompiledSchema } from '../../kernel/schema/schema.ts';
import { below, pick } from './chance.ts';
import { leavesOf, valueAt, withValueAt, type Path } from './paths.ts';
import { drawValue, type Pool } from './random.ts';
import { quotedIn } from './strings.ts';

/** One line for each complaint, in the form `- path.to.field: message`. Empty if the arguments are valid. */
export async function complaintsOf(schema: CompiledSchema, args: Json): Promise<string[]> {
  try {
    const { issues } = await schema.validate(args);
    return issues === undefined ? [] : issues.split('\n');
  } catch (error) {
    return [`- (root): ${describe(error)}`];
  }
}

function pathIn(complaint = ''): Path {
  const path = /^- (.*?): /.exec(complaint)?.[1] ?? '(root)';
  return path === '(root)' ? [] : path.split('.');
}

/** Undefined if so many tries find nothing that is valid and not among `known`. */
export async function mend(
  schema: CompiledSchema,
  given: Json,
  pool: Pool,
  tries: number,
  known: readonly Json[] = [],
): Promise<Json | undefined> {
  const { random } = pool;
  let args = given;
  let complaints = await complaintsOf(schema, args);
  for (let tried = 0; tried < tries && complaints.length > 0; tried++) {
    const complaint = pick(complaints, random);
    // A message such as `Must start with "ORD-"` gives away what it wants.
    const strings = [...pool.strings, ...quotedIn(complaint)];
    const donor = drawValue(schema.jsonSchema, { root: schema.jsonSchema, path: [], within: [] }, { ...pool, strings });
    let path = pathIn(complaint);
    // A rule across fields names none of them, or one that is not at fault.
    if (path.length === 0 || random() < 0.2) {
      const leaf = pick([...leavesOf(args), ...leavesOf(donor)], random)?.path ?? [];
      path = leaf.slice(0, 1 + below(leaf.length, random));
    }
    const changed = withValueAt(args, path, valueAt(donor, path)) ?? args;
    if (known.some((other) => sameJson(other, changed))) continue;
    const remaining = await complaintsOf(schema, changed);
    // At first only a change that helps is kept, so that the values which were not at fault stay. Some rules take two.
    const isStuck = tried > tries / 2;
    if (remaining.length < complaints.length || (isStuck && remaining.length === complaints.length)) {
      args = changed;
      complaints = remaining;
    }
  }
  return complaints.length === 0 ? args : undefined;
}
