// Finds out which fields of a call count towards a property's limit, and at what rate, by trying its amount function.

import { toJson, type Json } from '../../kernel/json.ts';
import type { CompiledSchema } from '../../kernel/schema/schema.ts';
import type { CallArguments, MonitorFacts } from '../policies/index.ts';
import type { Wishes } from './covering.ts';
import { tidy } from './numbers.ts';
import { leavesOf, withValueAt, type Path } from './paths.ts';

type Limit = MonitorFacts['limits'][number];

const nameOf = (path: Path): string => JSON.stringify(path.map((key) => (/^\d+$/.test(key) ? '*' : key)));

async function amountIn(args: Json | undefined, { amountOf }: Limit, schema: CompiledSchema): Promise<number> {
  try {
    const validation = await schema.validate(args);
    return Number(amountOf?.(toJson(validation.issues === undefined ? validation.value : args) as CallArguments));
  } catch {
    return Number.NaN;
  }
}

/** For each field that moves the amount, the value at which the amount reaches the limit: 10,000 cents for 100. */
async function fieldsMoving(
  limit: Limit,
  samples: readonly Json[],
  schema: CompiledSchema,
): Promise<Map<string, number>> {
  const found = new Map<string, number>();
  for (const sample of samples)
    for (const { path, value } of leavesOf(sample)) {
      if (found.has(nameOf(path)) || (typeof value !== 'number' && typeof value !== 'string')) continue;
      const amountWith = (probe: number): Promise<number> =>
        amountIn(withValueAt(sample, path, typeof value === 'string' ? String(probe) : probe), limit, schema);
      const atOne = await amountWith(1);
      const rate = (await amountWith(2)) - atOne;
      if (Number.isFinite(rate) && rate !== 0) found.set(nameOf(path), tidy(1 + (limit.limit - atOne) / rate));
    }
  return found;
}

/** A limit without an amount function may be about any number. */
export async function locateLimits(
  limits: readonly Limit[],
  samples: readonly Json[],
  schema: CompiledSchema,
): Promise<Wishes['limitsAt']> {
  const anywhere = limits.filter(({ amountOf }) => !amountOf).map(({ limit }) => limit);
  const located = await Promise.all(
    limits.filter(({ amountOf }) => amountOf).map((limit) => fieldsMoving(limit, samples, schema)),
  );
  return (path, type) => [
    ...(type === 'number' ? anywhere : []),
    ...located.flatMap((fields) => fields.get(nameOf(path)) ?? []),
  ];
}
