import fc from 'fast-check';
import { runLoop } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';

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

async function send(messages) {
  const model = scriptedModel([{ toolCalls: [{ name: 't', id: 'a' }] }]);
  const { messages: added } = await runLoop('Go.', { model, messages, limits: { turns: 1 } });
  return [model.requests[0].messages, added];
}

test('a request is the same whether or not earlier ones shared the start of its history', async () => {
  const edit = fc.record({ keep: fc.nat(14), add: fc.array(message, { maxLength: 4 }) });
  const property = fc.asyncProperty(fc.array(edit, { minLength: 4, maxLength: 8 }), async (edits) => {
    let history = [];
    for (const { keep, add } of edits) {
      // A hook is shown the frozen messages, and these keep their identity from run to run.
      const messages = [...history.slice(0, keep), ...add];
      const shouldStopAfterTurn = (turn) => ((history = turn.messages.slice(0, -2)), true);
      await runLoop('Freeze.', { model: scriptedModel(['Ok.']), messages, shouldStopAfterTurn });
      expect(await send(history)).toEqual(await send(structuredClone(history)));
    }
  });
  await fc.assert(property, { seed: 3, numRuns: 150 });
});
