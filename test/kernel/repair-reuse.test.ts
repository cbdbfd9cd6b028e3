import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { Agent } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { widened } from '../support/widen.ts';

const id = fc.constantFrom('a', 'b', 'c', '');
const text = fc.record({ type: fc.constant('text'), text: fc.constantFrom('x', ' ') });
const block = fc.oneof(
  text,
  fc.constant({ type: 'thinking', thinking: 'Hm.' }),
  fc.record({ type: fc.constant('toolCall'), id, name: fc.constant('t'), arguments: fc.constant({}) }),
);
const message = fc.oneof(
  fc.record({ role: fc.constant('user'), content: fc.array(text, { maxLength: 1 }) }),
  fc.record({ role: fc.constant('note') }),
  fc.record({
    role: fc.constant('toolResult'),
    toolCallId: id,
    toolName: fc.constant('t'),
    content: fc.array(text, { maxLength: 1 }),
  }),
  fc.record({
    role: fc.constant('assistant'),
    content: fc.array(block, { maxLength: 3 }),
    stopReason: fc.constantFrom('stop', 'stop', 'paused', 'aborted', 'error'),
    thinkingReset: fc.constantFrom(undefined, undefined, undefined, true),
  }),
);

/** One agent, whose hook puts any history in place of its own. */
function sender() {
  let history;
  const model = scriptedModel(() => 'Ok.');
  const agent = new Agent({ model, transformContext: () => history });
  return async (messages) => {
    history = messages;
    await agent.prompt('Go.');
    return model.requests.at(-1).messages;
  };
}

test('a request is the same whether or not earlier ones shared the start of its history', async () => {
  const edit = fc.record({ keep: fc.nat(14), add: fc.array(message, { maxLength: 4 }) });
  const property = fc.asyncProperty(fc.array(edit, { minLength: 4, maxLength: 8 }), async (edits) => {
    const send = sender();
    let history = [];
    for (const { keep, add } of edits) {
      // The messages of a history keep their identity wherever they go.
      history = new Agent({ model: scriptedModel([]), messages: [...history.slice(0, keep), ...add] }).state.messages;
      expect(await send(history)).toEqual(await sender()(structuredClone(history)));
    }
  });
  await fc.assert(property, { seed: 3, numRuns: widened(30) });
});

test("starting messages that agents share do not keep a dropped agent's conversation", async () => {
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc');
  const seed = () =>
    new Agent({ model: scriptedModel([]), messages: [{ role: 'user', content: 'Shared.' }] }).state.messages;
  const seeds = Array.from({ length: 40 }, seed);
  const converse = async (messages) => {
    const model = scriptedModel([{ toolCalls: [{ name: 't' }] }, { toolCalls: [{ name: 't' }] }, 'Ok.']);
    return new WeakRef((await new Agent({ model, messages }).prompt('Private.')).messages[0]);
  };
  const prompts = [];
  for (const messages of seeds) prompts.push(await converse(messages));
  await setImmediate();
  collect();
  // V8's compiler can hold on to a few of whatever it has seen.
  expect(prompts.filter((prompt) => prompt.deref()).length).toBeLessThan(seeds.length / 2);
});
