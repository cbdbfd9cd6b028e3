import fc from 'fast-check';
import { Agent } from 'loopchart';
import { compaction } from 'loopchart/compaction';
import { recordTrace } from 'loopchart/inspect';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { Content } from '../../src/inspect/content.ts';
import { differences } from '../../src/inspect/page/request-log.ts';
import { Session } from '../../src/inspect/page/session.ts';
import { parseTrace } from '../../src/inspect/parse.ts';
import { widened } from '../support/widen.ts';
import { entriesOf, toolThat } from './entries.ts';

const brief = (part) => part && `${part.role}: ${part.blocks.map(({ text }) => text).join()}`;
const sent = ({ tools, systemPrompt, messages }) =>
  [...tools, systemPrompt, ...messages].map((source) => brief(new Content(true).part(source)));

/** The requests as the page puts them together. */
function shown(trace) {
  const { header, entries } = parseTrace(trace.text());
  const session = new Session(header);
  for (const entry of entries) session.add(entry);
  const { requests } = session.roots[0];
  return requests.all.map((request) => requests.numbersOf(request).map((number) => brief(requests.parts.get(number))));
}

function longRun(turns, options = {}, width = 2) {
  const toolCalls = Array.from({ length: width }, (_, index) => ({ name: 'read', arguments: { index } }));
  const model = scriptedModel((_, index) => (index < turns ? { text: `Turn ${index}`, toolCalls } : 'Done.'));
  // The first call of a batch ends last.
  const read = toolThat('read', async ({ index }) => {
    if (index === 0) await new Promise(setImmediate);
    return 'line '.repeat(40);
  });
  return new Agent({ model, tools: [read], systemPrompt: 'Be brief. '.repeat(100), ...options });
}

const HOOKS = {
  none: undefined,
  copies: (messages) => structuredClone(messages),
  window: (messages) => [messages[0], ...messages.slice(1).slice(-6)],
  reminder: (messages) => [...messages, { role: 'user', content: `Reminder ${messages.length}` }],
  clearing: (messages) =>
    messages.map((message, at) =>
      message.role === 'toolResult' && at < messages.length - 3 ? { ...message, content: '[cleared]' } : message,
    ),
};

test('each request is recorded as the model got it, whatever hooks and configure did', async () => {
  const run = async (hook, turns, width, changeAt) => {
    const agent = longRun(turns, { transformContext: HOOKS[hook] }, width);
    const { model, tools } = agent.state;
    agent.subscribe(({ type }) => {
      if (type === 'turn_end' && model.requests.length === changeAt)
        agent.configure({ systemPrompt: 'Be slow.', tools: [toolThat('write', () => 'ok'), ...tools] });
    });
    const trace = recordTrace(agent);
    await agent.prompt('Go');
    expect(shown(trace)).toEqual(model.requests.map(sent));
    const isBroken = (request, before) => sent(before).some((part, index) => part !== sent(request)[index]);
    const broken = entriesOf(trace, 'request').map(({ changedAt }) => changedAt !== undefined);
    if (hook !== 'window')
      expect(broken).toEqual(model.requests.map((one, at, all) => at > 0 && isBroken(one, all[at - 1])));
  };
  const inputs = [fc.constantFrom(...Object.keys(HOOKS)), fc.nat(6), fc.integer({ min: 1, max: 3 }), fc.nat(6)];
  await fc.assert(fc.asyncProperty(...inputs, run), { seed: 3, numRuns: widened(8) });
});

test('a request after a compaction has the summary, and not what it stands for', async () => {
  const summariser = scriptedModel(() => 'All was read.');
  const agent = longRun(8, compaction({ model: summariser, contextWindow: 1_200 }));
  const trace = recordTrace(agent);
  await agent.prompt('Go');
  expect(entriesOf(trace, 'compaction_end')[0]).toMatchObject({ text: 'All was read.' });
  expect(shown(trace).at(-1).join()).toContain('All was read.');
  expect(shown(trace)).toEqual(agent.state.model.requests.map(sent));
});

test.each(Object.keys(HOOKS))('a trace grows in line with the conversation, with the hook "%s"', async (hook) => {
  const sizeOf = async (turns) => {
    const agent = longRun(turns, { transformContext: HOOKS[hook] });
    const trace = recordTrace(agent);
    await agent.prompt('Go');
    return trace.text().length;
  };
  expect((await sizeOf(60)) / (await sizeOf(6))).toBeLessThan(10.5);
});

test('a message is recorded once, however many requests hold it', async () => {
  const agent = longRun(5);
  const trace = recordTrace(agent);
  await agent.prompt('Go');
  expect(entriesOf(trace, 'part').map(({ role }) => role)).toEqual(['tool', 'system']);
});

test('the latest request is whole after a full log has dropped its oldest entries', async () => {
  const agent = longRun(60);
  const trace = recordTrace(agent, { maxBytes: 200_000 });
  await agent.prompt('Go');
  expect(entriesOf(trace, 'gap')).toHaveLength(1);
  expect(shown(trace).at(-1)).toEqual(sent(agent.state.model.requests.at(-1)));
  expect(entriesOf(trace, 'request').filter(({ changedAt }) => changedAt !== undefined)).toEqual([]);
});

test('content: false hides each word of a request, and still says where it changed', async () => {
  const tools = [
    toolThat('read', () => 'SECRET', { description: 'SECRET', parameters: { type: 'object', description: 'SECRET' } }),
  ];
  let count = 0;
  const transformContext = (messages) => [{ role: 'user', content: `SECRET ${count++}` }, ...messages];
  const agent = longRun(1, { tools, systemPrompt: 'SECRET', transformContext });
  const trace = recordTrace(agent, { content: false });
  await agent.prompt('SECRET');
  expect(trace.text()).not.toContain('SECRET');
  expect(entriesOf(trace, 'request').map(({ changedAt }) => changedAt)).toEqual([undefined, 2]);
});

test('the differences between two requests hold every part of the later one, in its order', () => {
  const parts = new Map(
    Array.from({ length: 8 }, (_, number) => [number, { role: number % 2 ? 'user' : 'assistant', number }]),
  );
  const numbers = fc.array(fc.nat(7), { maxLength: 12 });
  fc.assert(
    fc.property(numbers, numbers, (before, now) => {
      const all = differences(before, now, parts);
      expect(all.filter(({ status }) => status !== 'removed').map(({ part }) => part.number)).toEqual(now);
      expect(all.filter(({ status }) => status !== 'added')).toHaveLength(before.length);
    }),
    { seed: 3 },
  );
});
