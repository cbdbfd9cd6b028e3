// Arguments for a tool that has no example calls. All of them have passed the tool's own validator.

import { canonical, toJson, type Json, type JsonObject } from '../../kernel/json.ts';
import { schemaOf, type Tool } from '../../kernel/tools/tool.ts';
import { numbersIn, stringsIn } from '../code/written.ts';
import type { Monitor, MonitorFacts } from '../policies/index.ts';
import { seeded, type Random } from './chance.ts';
import { coveringValues, unique, type Wishes } from './covering.ts';
import { locateLimits } from './limits.ts';
import { complaintsOf, mend } from './mend.ts';
import { leavesOf } from './paths.ts';
import { drawValue, type Pool } from './random.ts';

export { seeded, type Random } from './chance.ts';

export interface Hints {
  /** The user's example arguments and results. A field gets the strings that these have in fields of its name. */
  examples?: readonly unknown[];
  /** Hooks and guards. Random arguments also try the numbers and strings that are written in them. */
  code?: readonly unknown[];
  /** The strings, numbers and patterns that the rules for a tool compare a field of this name with. */
  comparedWith?: (tool: AnyTool, field: string) => readonly unknown[];
}

type AnyTool = Tool<unknown, never>;

const MOST_DISTINCT = 64;
const TRIES_FOR_THE_FIRST = 1_000;
const TRIES_FOR_ANOTHER = 200;
const TRIES_IN_A_HUNT = 60;

const limitsOn = ({ name }: AnyTool, monitors: readonly Monitor[]): MonitorFacts['limits'] =>
  monitors.flatMap(({ facts }) => ((facts.hears?.includes(name) ?? true) ? facts.limits : []));

const exampleLeaves = ({ examples = [] }: Hints) => [...leavesOf(toJson(examples))];

const mentions = new WeakMap<Hints, Pick<Pool, 'numbers' | 'strings'>>();

function mentionedIn(hints: Hints): Pick<Pool, 'numbers' | 'strings'> {
  const known = mentions.get(hints);
  if (known) return known;
  const values = exampleLeaves(hints).map(({ value }) => value);
  const { code = [] } = hints;
  const found = {
    numbers: [...new Set([...values.filter((value) => typeof value === 'number'), ...numbersIn(code)])],
    strings: [...new Set([...values.filter((value) => typeof value === 'string'), ...stringsIn(code)])],
  };
  mentions.set(hints, found);
  return found;
}

function poolFor(tool: AnyTool, monitors: readonly Monitor[], hints: Hints, random: Random): Omit<Pool, 'isHostile'> {
  const shared = mentionedIn(hints);
  const own = mentionedIn({ code: [tool.needsApproval] });
  const limits = limitsOn(tool, monitors).map(({ limit }) => limit);
  // The stated limits are drawn as often as all other numbers together.
  const others = [...shared.numbers, ...own.numbers];
  const weighted = limits.flatMap((limit) => Array<number>(Math.ceil(others.length / limits.length) || 1).fill(limit));
  return { random, numbers: [...weighted, ...others], strings: [...shared.strings, ...own.strings] };
}

async function plan(tool: AnyTool, monitors: readonly Monitor[], hints: Hints): Promise<Json[]> {
  const schema = schemaOf(tool);
  const place = { root: schema.jsonSchema, path: [], within: [] };
  const leaves = exampleLeaves(hints);
  const wishes: Wishes = {
    distinct: Math.min(Math.max(1, ...monitors.flatMap(({ facts }) => facts.counts)) + 1, MOST_DISTINCT),
    limitsAt: () => [],
    sharesAmount: () => false,
    comparedWith: (key) => hints.comparedWith?.(tool, key) ?? [],
    stringsNamed(key) {
      const named = leaves.filter(({ path }) => path.findLast((part) => !/^\d+$/.test(part)) === key);
      return unique(named.map(({ value }) => value).filter((value) => typeof value === 'string'));
    },
  };
  const plain = coveringValues(schema.jsonSchema, place, wishes);
  const limits = limitsOn(tool, monitors);
  if (limits.length === 0) return plain;
  return coveringValues(schema.jsonSchema, place, { ...wishes, ...(await locateLimits(limits, plain, schema)) });
}

/** The few calls that a proof covers, the plainest first. Throws if the validator accepts none that can be found. */
export async function coveringArguments(
  tool: AnyTool,
  monitors: readonly Monitor[],
  hints: Hints = {},
): Promise<JsonObject[]> {
  const schema = schemaOf(tool);
  const planned = await plan(tool, monitors, hints);
  const complaints = await Promise.all(planned.map((args) => complaintsOf(schema, args)));
  const valid = planned.filter((_, index) => complaints[index]?.length === 0);

  // A refused call is mended only if it has a value that no other call covers.
  const valuesIn = (args: Json): string[] => Array.from(leavesOf(args), canonical);
  const covered = new Set(valid.flatMap(valuesIn));
  const pool = { ...poolFor(tool, monitors, hints, seeded(1)), isHostile: false };
  for (const args of planned.length > 0 ? planned : [{}]) {
    if (valid.length > 0 && valuesIn(args).every((value) => covered.has(value))) continue;
    const mended = await mend(schema, args, pool, valid.length === 0 ? TRIES_FOR_THE_FIRST : TRIES_FOR_ANOTHER, valid);
    if (mended !== undefined) valid.push(mended);
    else if (valid.length === 0)
      throw new TypeError(
        `No arguments could be generated that the schema of "${tool.name}" accepts. ` +
          `Add { name: '${tool.name}', arguments: … } to "calls". It said of ${JSON.stringify(args)}:\n` +
          (await complaintsOf(schema, args)).join('\n'),
      );
    for (const value of valuesIn(args)) covered.add(value);
  }
  return unique(valid) as JsonObject[];
}

/** One call for the hunt, from a wider range. Undefined if this draw found none that is valid. */
export async function randomArguments(
  tool: AnyTool,
  monitors: readonly Monitor[],
  random: Random,
  hints: Hints = {},
): Promise<JsonObject | undefined> {
  const schema = schemaOf(tool);
  const pool = { ...poolFor(tool, monitors, hints, random), isHostile: true };
  const drawn = drawValue(schema.jsonSchema, { root: schema.jsonSchema, path: [], within: [] }, pool);
  return (await mend(schema, drawn ?? {}, { ...pool, isHostile: false }, TRIES_IN_A_HUNT)) as JsonObject | undefined;
}
