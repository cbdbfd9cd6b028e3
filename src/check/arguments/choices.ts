// The answers that a `resultSchema` lists, and that the user's examples leave out.

import { canonical, toJson, type Json } from '../../kernel/json.ts';
import { placesOf } from '../../kernel/schema/rewrite.ts';
import type { CompiledSchema } from '../../kernel/schema/schema.ts';
import { coveringValues, type Wishes } from './covering.ts';
import { leavesOf } from './paths.ts';

const PLAIN: Wishes = {
  distinct: 1,
  limitsAt: () => [],
  sharesAmount: () => false,
  stringsNamed: () => [],
  comparedWith: () => [],
};

/** Values as the schema leaves them. With the examples, they have each value of every enum and boolean in it. */
export async function otherChoices(schema: CompiledSchema, examples: readonly unknown[]): Promise<Json[]> {
  const root = schema.jsonSchema;
  const listed = [...placesOf(root)].flatMap(({ node }) => ('const' in node ? [node.const] : (node.enum ?? [])));
  const choices = new Set<unknown>([true, false, null, ...listed]);
  const choicesIn = (value: unknown): string[] =>
    [...leavesOf(value)]
      .filter((leaf) => choices.has(leaf.value))
      .map((leaf) => canonical([leaf.path.filter((key) => !/^\d+$/.test(key)), leaf.value]));

  const covered = new Set(examples.flatMap(choicesIn));
  const others: Json[] = [];
  for (const candidate of coveringValues(root, { root, path: [], within: [] }, PLAIN)) {
    const validated = await schema.validate(candidate);
    if (validated.issues !== undefined) continue;
    const added = choicesIn(validated.value).filter((choice) => !covered.has(choice));
    if (added.length > 0) others.push(toJson(validated.value));
    for (const choice of added) covered.add(choice);
  }
  return others;
}
