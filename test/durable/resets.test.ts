// What outlasts many resets: the guards on unknown outcomes, and the notes.

import { Agent, textOf, toolResult } from 'loopchart';
import { memoryStore, openConversation } from 'loopchart/durable';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { calls, spyTool } from '../support/script.ts';

/** Each prompt pays the order that it names. The first payment of an order has an unknown outcome. */
function payments() {
  const seen = new Set();
  function execute({ order }) {
    if (seen.has(order)) return 'Paid';
    seen.add(order);
    return toolResult({ content: 'No answer.', abandoned: true });
  }
  const model = scriptedModel(({ messages }) => {
    const last = messages.at(-1);
    return last.role === 'user'
      ? calls({ name: 'pay', id: `c${messages.length}`, arguments: { order: textOf(last) } })
      : 'Done';
  });
  const asked = [];
  const onApproval = ({ args }) => asked.push(args.order) > 0;
  return { asked, options: { model, tools: [spyTool('pay', { execute })], onApproval } };
}

async function open(store, options, id = 'chat') {
  const agent = await openConversation({ store, id, ...options });
  onTestFinished(() => agent.close());
  return agent;
}

describe.each([
  ['an Agent', (options) => new Agent(options)],
  ['a store', (options) => open(memoryStore(), options)],
])('on %s, a guard from before a reset', (_, start) => {
  test('is lifted by a repeat, and stays so after going back and another reset', async () => {
    const { asked, options } = payments();
    const agent = await start(options);
    await agent.prompt('a');
    await agent.reset();
    await agent.prompt('a', { id: 'repeat' });
    const tip = agent.state.messages.at(-1).id;
    await agent.rewind('repeat');
    await agent.switchTo(tip);
    await agent.prompt('a');
    await agent.reset();
    await agent.prompt('a');
    expect(asked).toEqual(['a']);
  });

  test("is its fork's own", async () => {
    const { asked, options } = payments();
    const agent = await start(options);
    await agent.prompt('a');
    await agent.reset();
    const fork = await agent.fork();
    onTestFinished(() => fork.close?.());
    for (const order of ['a', 'b']) await agent.prompt(order);
    await agent.reset();
    for (const order of ['b', 'a']) await fork.prompt(order);
    expect(asked).toEqual(['a', 'a']);
  });
});

test('a log grows no faster than its resets, and reopens with every guard and note', async () => {
  const { asked, options } = payments();
  const store = memoryStore();
  const agent = await open(store, options);
  const order = (index) => `${index}`.padEnd(2_000, '.');
  const sizes = [];
  for (let index = 0; index < 60; index++) {
    await agent.prompt(order(index));
    await agent.note(`${index}`, index);
    await agent.reset();
    if (index % 30 === 29) sizes.push(JSON.stringify(await store.read('chat', 0)).length);
  }
  expect(sizes[1] / sizes[0]).toBeLessThan(2.6);
  const [{ checkpoint, seq }] = await store.heads(['chat']);
  expect(checkpoint).toBeGreaterThan(seq / 2);

  const reopened = await open(store, options);
  expect(reopened.state).toMatchObject({ messages: [], notes: agent.state.notes, usage: agent.state.usage });
  for (const index of [0, 59, 60]) await reopened.prompt(order(index));
  expect(asked).toEqual([order(0), order(59)]);
});
