// Finds out which fields of a call count towards a property's limit, and at what rate, by trying its amount function.

import { toJson, type Json } from '../../kernel/json.ts';
import type { CompiledSchema } from '../../kernel/schema/schema.ts';
import type { CallArguments, MonitorFacts } from '../policies/index.ts';
import type { Wishes } from './covering.ts';
import { tidy } from './numbers.ts';
import { leavesOf, withValueAt, type Path } from './paths.ts';

type Limit = MonitorFacts['limits'][number];

const nameOf = (path: Path): string => JSON.stringify(path.map((key) => (/^\d+$/.test(key) ? '*' : key)));

/** Valid arguments are converted as they are for `execute`. The amount is NaN if the function gives none. */
async function amountIn(args: Json | undefined, { amountOf }: Limit, schema: CompiledSchema) {
  try {
    const validation = await schema.validate(args);
    const isValid = validation.issues === undefined;
    return { isValid, amount: Number(amountOf?.(toJson(isValid ? validation.value : args) as CallArguments)) };
  } catch {
    return { isValid: false, amount: Number.NaN };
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
      const start = Number(value) || 1;
      const probes = await Promise.all(
        [...new Set([start, start + 1, start * 2, start - 1])].map(async (at) => {
          const args = withValueAt(sample, path, typeof value === 'string' ? String(at) : at);
          return { at, ...(await amountIn(args, limit, schema)) };
        }),
      );
      // A converted amount and one that is not cannot be compared.
      const valid = probes.filter(({ isValid }) => isValid);
      const [first, second] = valid.length > 1 ? valid : probes.filter(({ isValid }) => !isValid);
      if (!first || !second) continue;
      const rate = (second.amount - first.amount) / (second.at - first.at);
      if (Number.isFinite(rate) && rate !== 0)
        found.set(nameOf(path), tidy(first.at + (limit.limit - first.amount) / rate));
    }
  return found;
}

/** A limit without an amount function may be about any number. */
export async function locateLimits(
  limits: readonly Limit[],
  samples: readonly Json[],
  schema: CompiledSchema,
): Promise<Pick<Wishes, 'limitsAt' | 'sharesAmount'>> {
  const anywhere = limits.filter(({ amountOf }) => !amountOf).map(({ limit }) => limit);
  const located = await Promise.all(
    limits.filter(({ amountOf }) => amountOf).map((limit) => fieldsMoving(limit, samples, schema)),
  );
  return {
    limitsAt: (path, type) => [
      ...(type === 'number' ? anywhere : []),
      ...located.flatMap((fields) => fields.get(nameOf(path)) ?? []),
    ],
    sharesAmount: (path) => located.some((fields) => fields.size > 1 && fields.has(nameOf(path))),
  };
}
