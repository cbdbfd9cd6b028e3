// A check splits a reply's tokens evenly between input and output, and a real provider does not.

import type { Usage } from '../../kernel/messages/messages.ts';
import { isObject } from '../../kernel/json.ts';
import { askHook, type HookAnswer, type HookCall } from './hooks.ts';

const PARTS = ['input', 'output'] as const;

/** What a hook is given, with all tokens in one part wherever there is a usage. */
function withAllIn(part: (typeof PARTS)[number], value: unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => withAllIn(part, item));
  if (!isObject(value) || !isObject(value.usage)) return value;
  const usage = value.usage as unknown as Usage;
  return { ...value, usage: { ...usage, input: 0, output: 0, [part]: usage.input + usage.output } };
}

/** Whether the hook would have answered otherwise, had the same tokens been all input or all output. */
export async function turnsOnSplit(call: HookCall, { reads, verdict }: HookAnswer): Promise<boolean> {
  if (![...reads].some((path) => /usage\.(input|output)$/.test(path))) return false;
  for (const part of PARTS) {
    const fields = { ...(withAllIn(part, call.fields) as HookCall['fields']) };
    for (const key of ['message', 'messages']) if (key in fields) fields[key] = withAllIn(part, fields[key]);
    if ((await askHook({ ...call, fields })).verdict !== verdict) return true;
  }
  return false;
}
