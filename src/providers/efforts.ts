// The reasoning efforts that OpenAI's models take. Each takes only some, and fails a request that names another.

import type { ThinkingLevel } from '../kernel/model/model.ts';

export const EFFORTS = ['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'] as const;
export type Effort = (typeof EFFORTS)[number];

/** The first row that fits the id holds. */
const MODELS: readonly (readonly [id: RegExp, efforts: string])[] = [
  [/^(gpt-[34]|chatgpt-|gpt-5-chat|o1-(mini|preview))/, ''],
  [/^gpt-5\.\d+-chat|-deep-research/, 'medium'],
  [/^gpt-5-pro/, 'high'],
  [/^gpt-5\.\d+-pro/, 'medium high xhigh'],
  [/^gpt-5\.1-codex-mini/, 'medium high'],
  [/^(o\d|gpt-oss|codex-mini|gpt-5(\.1)?-codex(?!-max))/, 'low medium high'],
  [/^gpt-5\.\d+-codex/, 'low medium high xhigh'],
  [/^gpt-5(-|$)/, 'minimal low medium high'],
  [/^gpt-5\.1(-|$)/, 'none low medium high'],
  [/^gpt-5\.[2-5](-|$)/, 'none low medium high xhigh'],
  [/^gpt-(5\.6(?!-cyber)|6-(luna|sol)|6\.1-terra)/, 'none low medium high xhigh max'],
  [/^gpt-\d/, 'low medium high xhigh max'],
];

/** All of them, for a model that is not known. */
export function effortsOf(id: string): readonly Effort[] {
  const name = id.replace(/^(ft:|(openai|azure)[/.])/, '').replace(/:.*/, '');
  const listed = MODELS.find(([pattern]) => pattern.test(name))?.[1].split(' ');
  return listed ? EFFORTS.filter((effort) => listed.includes(effort)) : EFFORTS;
}

/** The level itself, or else the next above it, or else the highest. So a little thinking never becomes none. */
export function nearestEffort(level: ThinkingLevel | undefined, efforts: readonly Effort[]): Effort | undefined {
  if (level === undefined) return undefined;
  const wanted = EFFORTS.indexOf(level === 'off' ? 'none' : level);
  return efforts.find((effort) => EFFORTS.indexOf(effort) >= wanted) ?? efforts.at(-1);
}
