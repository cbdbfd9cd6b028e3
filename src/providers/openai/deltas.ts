// The deltas of Chat Completions and of Responses.

import { eventPattern, INTEGER, STRING, stringOf, type DeltaForm } from '../deltas.ts';

/** The value of a field that is not read. */
const ANY = String.raw`(?:"[^"\\\x00-\x1f]*"|${INTEGER}|null|\[\])`;

const IN_CHUNK = `(?:"(?:id|object|created|model|service_tier|system_fingerprint|obfuscation)":${ANY}|"usage":null)`;

export const chatDeltas: DeltaForm = {
  pattern: eventPattern(
    'message',
    String.raw`(?:${IN_CHUNK},){0,9}"choices":\[\{"index":0,"delta":\{(?:` +
      String.raw`"content":(${STRING})(?:,"reasoning_content":null)?|` +
      String.raw`(?:"content":null,)?"reasoning_content":(${STRING})|` +
      String.raw`"tool_calls":\[\{"index":(${INTEGER}),"function":\{"arguments":(${STRING})\}\}\]` +
      String.raw`)\}(?:,"logprobs":null)?(?:,"finish_reason":null)?\}\](?:,${IN_CHUNK}){0,9}`,
  ),
  event(found) {
    const delta = found[1]
      ? { content: stringOf(found[1]) }
      : found[2]
        ? { reasoning_content: stringOf(found[2]) }
        : { tool_calls: [{ index: Number(found[3]), function: { arguments: stringOf(found[4] as string) } }] };
    return { choices: [{ delta }] };
  },
};

// An item's id is read only where there is no `output_index`.
const IN_EVENT = `(?:,"(?:sequence_number|item_id|content_index|summary_index|logprobs|obfuscation)":${ANY}){0,9}`;
const TYPE = String.raw`response\.(?:output_text|function_call_arguments|reasoning_summary_text|reasoning_text)\.delta`;

export const responsesDeltas: DeltaForm = {
  // The index comes before or after the delta.
  pattern: eventPattern(
    TYPE,
    `"type":"(${TYPE})"${IN_EVENT}(?:,"output_index":(${INTEGER})${IN_EVENT},"delta":(${STRING})|` +
      `,"delta":(${STRING})${IN_EVENT},"output_index":(${INTEGER}))${IN_EVENT}`,
  ),
  event: (found) => ({
    type: found[1],
    output_index: Number(found[2] ?? found[5]),
    delta: stringOf(found[3] ?? (found[4] as string)),
  }),
};
