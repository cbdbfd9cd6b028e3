// The deltas of Chat Completions and of Responses.

import { eventPattern, INTEGER, STRING } from '../deltas.ts';

/** The value of a field that is not read. */
const ANY = String.raw`(?:"[^"\\\x00-\x1f]*"|${INTEGER}|null|\[\])`;

const IN_CHUNK = `(?:"(?:id|object|created|model|service_tier|system_fingerprint|obfuscation)":${ANY}|"usage":null)`;

/** Captures either a piece of text, a piece of thinking, or a call's index and a piece of its arguments. */
export const CHAT_DELTA = eventPattern(
  'message',
  String.raw`(?:${IN_CHUNK},){0,9}"choices":\[\{"index":0,"delta":\{(?:` +
    String.raw`"content":(${STRING})(?:,"reasoning_content":null)?|` +
    String.raw`(?:"content":null,)?"reasoning_content":(${STRING})|` +
    String.raw`"tool_calls":\[\{"index":(${INTEGER}),"function":\{"arguments":(${STRING})\}\}\]` +
    String.raw`)\}(?:,"logprobs":null)?(?:,"finish_reason":null)?\}\](?:,${IN_CHUNK}){0,9}`,
);

// An item's id is read only where there is no `output_index`.
const IN_EVENT = `(?:,"(?:sequence_number|item_id|content_index|summary_index|logprobs|obfuscation)":${ANY}){0,9}`;
const TYPE = String.raw`response\.(?:output_text|function_call_arguments|reasoning_summary_text|reasoning_text)\.delta`;
const CAPTURED_TYPE = String.raw`response\.(?:(output_text)|(function_call)_arguments|reasoning(?:_summary)?_text)\.delta`;

/** Captures whether it is text, whether it is a call, and then its index and its piece, or its piece and its index. */
export const RESPONSES_DELTA = eventPattern(
  TYPE,
  `"type":"${CAPTURED_TYPE}"${IN_EVENT}(?:,"output_index":(${INTEGER})${IN_EVENT},"delta":(${STRING})|` +
    `,"delta":(${STRING})${IN_EVENT},"output_index":(${INTEGER}))${IN_EVENT}`,
);
