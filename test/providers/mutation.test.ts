// Damaged streams give the right reply or a clean error.

import fc from 'fast-check';
import { Agent, ModelError } from 'loopchart';
import { describe, expect, it } from 'vitest';
import { eventsOf, frame, WIRES, type Wire } from '../support/provider-server/index.ts';
import { unstamped } from '../support/script.ts';
import { widened } from '../support/widen.ts';
import { anyTool, call, fetchModel, streamOf } from './setup.ts';

const runs = { seed: 27, numRuns: widened(6) };
const words = fc.string({ unit: 'grapheme', minLength: 1, maxLength: 8 });
const replies = fc.record({
  thinking: fc.option(words, { nil: undefined }),
  redacted: fc.boolean(),
  text: fc.option(words, { nil: undefined }),
  calls: fc.array(
    words.map((path) => call({ path })),
    { maxLength: 2 },
  ),
  pieceSize: fc.integer({ min: 4, max: 12 }),
});
const place = fc.noBias(fc.nat());

const bytesOf = (wire: Wire, events: unknown[]): Uint8Array =>
  new TextEncoder().encode(events.map((event) => frame(wire, event)).join(''));

/** The stored reply, or undefined after a clean error: one that says what happened, and runs no tool. */
async function expectCleanRead(wire: Wire, ...chunks: Uint8Array[]): Promise<any> {
  let ran = false;
  const agent = new Agent({
    model: fetchModel(wire, () => streamOf(chunks)),
    tools: [anyTool('echo', () => (ran = true))],
    retry: { attempts: 1 },
    shouldStopAfterTurn: () => true,
  });
  const result = await agent.prompt('Go').catch((error) => error);
  if (!(result instanceof Error)) return unstamped(result.messages[1]) as any;
  expect(result.cause).toBeInstanceOf(ModelError);
  expect([(result.cause as ModelError).retryable, ran]).toEqual([true, false]);
  return undefined;
}

const saying = ({ content, stopReason }: any) => ({
  stopReason,
  text: content.map((block: any) => block.text ?? '').join(''),
  calls: content.filter(({ type }: any) => type === 'toolCall').map(({ name, arguments: args }: any) => [name, args]),
});

/** Anthropic and Chat send content once, so nothing can show that a frame of it was lost or doubled. */
const isSoleCopy = (wire: Wire, event: any): boolean =>
  wire === 'anthropic'
    ? event.type === 'content_block_delta'
    : wire === 'chat' && !!event.choices?.[0] && !event.choices[0].finish_reason;

function pathsOf(value: any): string[][] {
  if (typeof value !== 'object' || value === null) return [[]];
  return [[], ...Object.keys(value).flatMap((key) => pathsOf(value[key]).map((path) => [key, ...path]))];
}

const replaced = (value: any, [key, ...rest]: string[], junk: unknown): unknown =>
  key === undefined ? junk : Object.assign(structuredClone(value), { [key]: replaced(value[key], rest, junk) });

describe.each(WIRES)('the reader for %s', (wire) => {
  it('gives the same reply wherever the bytes are split', async () => {
    const property = fc.asyncProperty(replies, fc.array(place, { minLength: 1 }), async (reply, places) => {
      const bytes = bytesOf(wire, eventsOf(wire, reply));
      const cuts = [0, ...places.map((at) => at % bytes.length).toSorted((a, b) => a - b)];
      const whole = await expectCleanRead(wire, bytes);
      expect(saying(whole).text).toBe(reply.text ?? '');
      expect(await expectCleanRead(wire, ...cuts.map((at, next) => bytes.slice(at, cuts[next + 1])))).toEqual(whole);
    });
    await fc.assert(property, runs);
  });

  it('gives the whole reply or an error wherever the stream is cut', async () => {
    const property = fc.asyncProperty(replies, place, async (reply, at) => {
      const bytes = bytesOf(wire, eventsOf(wire, reply));
      const whole = await expectCleanRead(wire, bytes);
      const cut = await expectCleanRead(wire, bytes.slice(0, at % bytes.length));
      expect((cut ?? whole).content).toEqual(whole.content);
    });
    await fc.assert(property, runs);
  });

  it('gives the right reply or an error when a frame is dropped or repeated', async () => {
    const property = fc.asyncProperty(replies, place, fc.constantFrom(0, 2), async (reply, choice, copies) => {
      const events = eventsOf(wire, reply);
      const at = choice % events.length;
      const whole = await expectCleanRead(wire, bytesOf(wire, events));
      const damaged = events.toSpliced(at, 1, ...Array(copies).fill(events[at]));
      const read = (await expectCleanRead(wire, bytesOf(wire, damaged))) ?? whole;
      expect(saying(read).calls).toHaveLength(saying(whole).calls.length);
      expect(saying(isSoleCopy(wire, events[at]) ? whole : read)).toEqual(saying(whole));
    });
    await fc.assert(property, runs);
  });

  it('gives a well-typed reply or an error when any value has the wrong type', async () => {
    const junk = fc.constantFrom(null, undefined, 7, -1, true, 'junk', [], [null], [7], {}, { type: 7 });
    const property = fc.asyncProperty(replies, place, place, junk, async (reply, choice, field, value) => {
      const events = eventsOf(wire, reply);
      const at = choice % events.length;
      const paths = pathsOf(events[at]);
      const damaged = events.with(at, replaced(events[at], paths[field % paths.length]!, value));
      const read = await expectCleanRead(wire, bytesOf(wire, damaged));
      if (!read) return;
      expect(Object.values(read.usage).every((tokens: any) => tokens >= 0)).toBe(true);
      expect(JSON.stringify(saying(read))).not.toMatch(/\[object|undefined/);
      // The constructor checks the type of every field of every block.
      expect(() => new Agent({ model: fetchModel(wire, String), messages: [structuredClone(read)] })).not.toThrow();
    });
    await fc.assert(property, { ...runs, numRuns: runs.numRuns * 3 });
  });
});
