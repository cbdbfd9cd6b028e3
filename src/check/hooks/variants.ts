// Two things about a real run that a search does not vary. A hook is asked again with each of them varied, and a proof
// may rest on its answer only if that stays the same.

import { isObject, type Json } from '../../kernel/json.ts';
import { textBlock, type ToolResultMessage, type Usage } from '../../kernel/messages/messages.ts';
import { wordsOnEdit } from '../../kernel/work/answer.ts';
import { askHook, type HookAnswer, type HookCall } from './hooks.ts';

const PARTS = ['input', 'output'] as const;

/** What a hook is given, with all tokens in one part wherever there is a usage. */
function withAllIn(part: (typeof PARTS)[number], value: unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => withAllIn(part, item));
  if (!isObject(value) || !isObject(value.usage)) return value;
  const usage = value.usage as unknown as Usage;
  return { ...value, usage: { ...usage, input: 0, output: 0, [part]: usage.input + usage.output } };
}

/** A search splits a reply's tokens evenly. Would the hook have answered otherwise, had they been all input or all output? */
export async function turnsOnSplit(call: HookCall, { reads, verdict }: HookAnswer): Promise<boolean> {
  if (![...reads].some((path) => /usage\.(input|output)$/.test(path))) return false;
  for (const part of PARTS) {
    const fields = { ...(withAllIn(part, call.fields) as HookCall['fields']) };
    for (const key of ['message', 'messages']) if (key in fields) fields[key] = withAllIn(part, fields[key]);
    if ((await askHook({ ...call, fields })).verdict !== verdict) return true;
  }
  return false;
}

const LISTS_OF_RESULTS = ['toolResults', 'messages'];

export const readsWhatEditsChange = (reads: Iterable<string>): boolean =>
  [...reads].some((path) => /toolResult.*\.(content|edited|executedArgs)$/.test(path));

/** As it would be, had the model made another call, and an approver edited that into this one. */
const asEdited = (result: ToolResultMessage, args: Json): ToolResultMessage => ({
  ...result,
  content: [...result.content, textBlock(wordsOnEdit(args))],
  edited: true,
  executedArgs: args,
});

/**
 * A search edits a call only into another example, and `unedited` has the arguments of each tool with no other. Gives
 * the tool whose result, with the note of an edit, would have made the hook answer otherwise.
 */
export async function turnsOnEdit(call: HookCall, answer: HookAnswer, unedited: ReadonlyMap<string, Json>) {
  if (unedited.size === 0 || !readsWhatEditsChange(answer.reads)) return undefined;
  const lists = LISTS_OF_RESULTS.filter((key) => key in call.fields);
  const listAt = (key: string) => call.fields[key] as ToolResultMessage[];
  // A search keeps one result for all that a hook cannot tell apart, and that may be another tool's.
  const readsNames = [...answer.reads].some((path) => path.endsWith('.toolName'));
  for (const [tool, args] of unedited) {
    const results = lists
      .flatMap(listAt)
      .filter(({ role, toolName }) => role === 'toolResult' && (toolName === tool || !readsNames));
    const lastOfEachKind = new Map(results.map((one) => [JSON.stringify(one.content), one]));
    const choices = [results, ...(results.length > 1 ? Array.from(lastOfEachKind.values(), (one) => [one]) : [])];
    for (const chosen of results.length > 0 ? choices : []) {
      const ids = new Set(chosen.map(({ toolCallId }) => toolCallId));
      const edit = (one: ToolResultMessage) => (ids.has(one.toolCallId) ? asEdited(one, args) : one);
      const fields = { ...call.fields, ...Object.fromEntries(lists.map((key) => [key, listAt(key).map(edit)])) };
      if ((await askHook({ ...call, fields })).verdict !== answer.verdict) return tool;
    }
  }
  return undefined;
}
