// The deltas of the Messages API.

import { eventPattern, INTEGER, STRING } from '../deltas.ts';

/** Captures the block's index, and then a piece of either its text, its arguments or its thinking. */
export const MESSAGES_DELTA = eventPattern(
  'content_block_delta',
  String.raw`"type":"content_block_delta","index":(${INTEGER}),"delta":\{"type":(?:` +
    String.raw`"text_delta","text":(${STRING})|` +
    String.raw`"input_json_delta","partial_json":(${STRING})|` +
    String.raw`"thinking_delta","thinking":(${STRING}))\}`,
);
