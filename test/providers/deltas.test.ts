// The commonest events are read by patterns. Whatever they hold, that must give what a full parse gives.

import fc from 'fast-check';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { framesOf, WIRES, type Wire } from '../support/provider-server/index.ts';
import { widened } from '../support/widen.ts';
import { call, fetchModel, streamOf } from './setup.ts';

/** Deltas as the services write them. `$` stands for the text. */
const FORMS: Record<Wire, string[]> = {
  anthropic: [
    '{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":$}}',
    '{"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":$}    }',
    '{"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":$}}',
  ],
  chat: [
    '{"id":"c","created":1,"choices":[{"index":0,"delta":{"content":$},"finish_reason":null}],"obfuscation":"x"}',
    '{"choices":[{"index":0,"delta":{"content":null,"reasoning_content":$},"logprobs":null}],"usage":null}',
    '{"choices":[{"index":0,"delta":{"content":$,"reasoning_content":null}}],"system_fingerprint":null}',
    '{"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":$}}]}}]}',
  ],
  responses: [
    '{"type":"response.reasoning_summary_text.delta","item_id":"rs","output_index":0,"summary_index":0,"delta":$}',
    '{"type":"response.output_text.delta","sequence_number":4,"output_index":1,"delta":$,"logprobs":[]}',
    '{"type":"response.function_call_arguments.delta","delta":$,"obfuscation":"x","output_index":2}',
  ],
};

/** Gives a function that reads some text in the middle of a reply, and says all that the model did with it. */
function readerOf(wire: Wire) {
  const frames = framesOf(wire, { thinking: 'Hm', text: 'Hi', calls: [call()] });
  const opening = frames.filter((frame) => !/_stop|message_delta|\.done|completed|finish_reason":"|DONE/.test(frame));
  let chunks: string[];
  const model = fetchModel(wire, () => streamOf(chunks.map((chunk) => new TextEncoder().encode(chunk))));
  const messages = [{ role: 'user', content: [{ type: 'text', text: 'Go' }] }];
  return async (...middle: string[]) => {
    chunks = [opening.join(''), ...middle, frames.at(-1)!];
    const writes: unknown[][] = [];
    let opened = 0;
    const note = (method: string, ...args: unknown[]) => (
      writes.push([method, ...args]),
      method === 'open' && opened++
    );
    const writer = new Proxy({}, { get: (_, method: string) => note.bind(null, method) });
    const request = { systemPrompt: '', messages, tools: [], signal: new AbortController().signal };
    const end = await model.stream(request as any, writer as any).catch(({ code, message }) => [code, message]);
    return { writes, end };
  };
}

const JUNK = ['"', '\\', '\\u12', '\t', '\n', '\n\n', '\r', ' ', '0', '1', '-', ',', '}', ']', '"error":1,', 'null'];

describe.each(WIRES)('a delta from %s', (wire) => {
  const read = readerOf(wire);

  it.each(FORMS[wire])('needs no full parse as %s', async (form) => {
    const parse = vi.spyOn(JSON, 'parse');
    onTestFinished(() => parse.mockRestore());
    const json = form.replace('$', '"Mark"');
    expect((await read(`data: ${json}\n\n`)).writes.flat()).toContain('Mark');
    expect(parse).not.toHaveBeenCalledWith(json);
  });

  it('reads as a full parse does, whole or damaged, wherever it is split', async () => {
    const place = fc.noBias(fc.nat());
    const text = fc.oneof(
      fc.string({ unit: 'binary' }).map((value) => JSON.stringify(value)),
      fc.string({ unit: fc.constantFrom('a', '\\n', '\\/', '\\u00E9', '\\ud83d', '\\\\', '\\"') }).map((s) => `"${s}"`),
      fc.string({ unit: fc.constantFrom('a', ...JUNK), maxLength: 2 }).map((s) => `"${s}"`),
    );
    const damage = fc.option(fc.tuple(place, fc.nat(1), fc.constantFrom('', ...JUNK)), { freq: 2 });
    const before = fc.constantFrom('', '', '', ': note\n', 'event: ping\n', 'event: error\n', 'data: {\n');
    const frame = fc.tuple(before, fc.constantFrom(...FORMS[wire]), text, damage).map(([lead, form, value, edit]) => {
      const json = Array.from(form.replace('$', () => value));
      if (edit) json.splice(edit[0] % json.length, edit[1], edit[2]);
      return [lead, `data: ${json.join('')}\n\n`];
    });
    await fc.assert(
      fc.asyncProperty(fc.array(frame, { minLength: 1, maxLength: 2 }), place, async (frames, at) => {
        const characters = Array.from(frames.flat().join(''));
        const cut = at % characters.length;
        // The space after the colon is optional in an event stream, and no pattern matches without it.
        const parsed = await read(characters.join('').replaceAll('data: ', 'data:'));
        expect(await read(...frames.flat())).toEqual(parsed);
        expect(await read(characters.slice(0, cut).join(''), characters.slice(cut).join(''))).toEqual(parsed);
      }),
      { seed: 6, numRuns: widened(20) },
    );
  });

  it('may be megabytes of escapes', async () => {
    const text = '\n'.repeat(2_000_000);
    const { writes } = await read(`data: ${FORMS[wire][0]!.replace('$', JSON.stringify(text))}\n\n`);
    expect(writes.flat().includes(text)).toBe(true);
  });
});
