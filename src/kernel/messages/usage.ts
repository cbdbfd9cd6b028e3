// Tokens, by the model that spent them.

import { addUsage, NO_USAGE, type Usage } from './messages.ts';

/** By model id. */
export type UsageByModel = Readonly<Record<string, Usage>>;

/** The key for tokens that a tool or a hook counted without naming a model. */
export const UNNAMED = 'unknown';

export function addModelUsage(byModel: UsageByModel | undefined, model: string, usage: Partial<Usage>): UsageByModel {
  const before = byModel && Object.hasOwn(byModel, model) ? byModel[model] : undefined;
  return { ...byModel, [model]: addUsage(before ?? NO_USAGE, usage) };
}

export const minus = (a: Usage, b: Usage): Usage => ({
  input: a.input - b.input,
  output: a.output - b.output,
  cacheRead: a.cacheRead - b.cacheRead,
  cacheWrite: a.cacheWrite - b.cacheWrite,
  total: a.total - b.total,
});
