// Turns whatever a tool gave into a result that can be stored, and words the results that no tool gave.

import type { Refusal } from '../../../machines/calls.ts';
import { describe } from '../errors.ts';
import { stringify, toJson } from '../json.ts';
import { textBlock, toBlocks, type ContentBlock } from '../messages/messages.ts';
import { isToolResult, type ToolResult, type ToolResultFields } from './tool.ts';

export const REFUSALS: Record<Refusal | 'aborted', string> = {
  cut: 'This call was not run: the reply was truncated by the output token limit, so its arguments may be incomplete. Send it again, shorter or in parts.',
  toolChoice: 'This call was not run: you were asked to answer without tools.',
  repeated: 'This call was not run: it has been repeated too many times with the same arguments.',
  afterAbandoned: 'This call was not run: an earlier call of the same batch has an unknown outcome.',
  denied: 'This call was not run: approval was denied.',
  skipped: 'This call was not run: the run was aborted or ended before it started.',
  timeout: 'This call timed out. It may still be running and may still take effect, so check before you repeat it.',
  aborted: 'This call was aborted. It may still be running or may have taken effect, so check before you repeat it.',
  unknown:
    'Outcome unknown: this call has no recorded result. It may have taken effect, so check before you repeat it.',
};

export const errorResult = (text: string): ToolResult => ({
  content: [textBlock(text)],
  isError: true,
  terminate: false,
});

export function fromFields(fields: ToolResultFields): ToolResult {
  const { content = [], details, isError, terminate, abandoned: _, ...rest } = fields;
  // Output under a wrong key would be lost, and a redaction under one would not happen.
  const [wrong] = Object.keys(rest);
  if (wrong) throw new TypeError(`A result has no field "${wrong}". Give { content, details, isError, terminate }.`);
  return {
    content: toBlocks(typeof content === 'string' ? content : toJson(content)),
    ...(details !== undefined && { details: toJson(details) }),
    isError: isError === true,
    terminate: terminate === true,
  };
}

export type ReturnForm = 'text' | 'json' | 'toolResult';

export function formOf(value: unknown): ReturnForm {
  if (isToolResult(value)) return 'toolResult';
  return typeof value === 'string' ? 'text' : 'json';
}

export function fromValue(value: unknown): ToolResult {
  try {
    if (isToolResult(value)) return fromFields(value);
    const content = typeof value === 'string' ? value : stringify(value);
    const kind = Object.prototype.toString.call(value).slice(8, -1);
    if (kind.endsWith('Generator'))
      return errorResult(
        'The tool did not run: its execute is a generator. It must return its result, and report progress with update().',
      );
    if (content === '{}' && kind !== 'Object' && kind !== 'Map') throw new TypeError(`a ${kind} is not JSON.`);
    return fromFields({ content });
  } catch (error) {
    return errorResult(`The tool ran, but its result cannot be used: ${describe(error)}`);
  }
}

/** Keeps the text within `limit` characters, mark included unless the limit is tiny. */
export function capText(content: ContentBlock[], limit: number): ContentBlock[] {
  const total = content.reduce((sum, block) => sum + (block.type === 'text' ? block.text.length : 0), 0);
  if (total <= limit) return content;
  const mark = `\n[Truncated: the full result has ${total} characters.]`;
  let room = limit > 2 * mark.length ? limit - mark.length : limit;
  return content.flatMap((block) => {
    if (block.type !== 'text') return block;
    const before = room;
    room -= block.text.length;
    if (room >= 0) return block;
    if (before < 0) return [];
    const splitsPair = (block.text.codePointAt(before - 1) ?? 0) > 0xffff;
    return textBlock(block.text.slice(0, splitsPair ? before - 1 : before) + mark);
  });
}
