// The deltas of the Messages API.

import { eventPattern, INTEGER, STRING, stringOf, type DeltaForm } from '../deltas.ts';

export const messagesDeltas: DeltaForm = {
  pattern: eventPattern(
    'content_block_delta',
    String.raw`"type":"content_block_delta","index":(${INTEGER}),"delta":\{"type":(?:` +
      String.raw`"text_delta","text":(${STRING})|` +
      String.raw`"input_json_delta","partial_json":(${STRING})|` +
      String.raw`"thinking_delta","thinking":(${STRING}))\}`,
  ),
  event: (found) => ({
    type: 'content_block_delta',
    index: Number(found[1]),
    delta: found[2]
      ? { type: 'text_delta', text: stringOf(found[2]) }
      : found[3]
        ? { type: 'input_json_delta', partial_json: stringOf(found[3]) }
        : { type: 'thinking_delta', thinking: stringOf(found[4] as string) },
  }),
};
