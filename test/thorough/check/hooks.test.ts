import {
  alwaysStops,
  atMost,
  canEnd,
  invariant,
  monitor,
  neverAfter,
  neverEnds,
  neverRuns,
  precededBy,
  stopsWithin,
} from 'loopchart/check';
import { describe, expect, test } from 'vitest';
import { checkNarrowly, deploy, read, verdictsOf } from '../../check/cast.ts';

const tools = [read, deploy];
const stopping = (shouldStopAfterTurn, more = {}) => ({ tools, shouldStopAfterTurn, ...more });

test.each([
  ['turn', ({ turn }) => turn >= 5],
  ['usage', ({ usage }) => usage.total >= 50],
  ['the number of messages', ({ messages }) => messages.length > 10],
  ['the replies among the messages', ({ messages }) => messages.filter(({ role }) => role === 'assistant').length > 4],
  ['a clone of the usage', ({ usage }) => structuredClone(usage).total >= 50],
  ['turn, in its own time', async (given) => (await Promise.resolve(), given.turn >= 5)],
])('a stop condition that reads %s is followed to the very turn', async (_, hook) => {
  const report = await checkNarrowly(stopping(hook), [neverEnds('limit'), stopsWithin(5), stopsWithin(4)]);
  expect(verdictsOf(report)).toEqual(['holds', 'holds', 'violated']);
});

test.each([
  [200, 'holds'],
  [201, 'violated'],
])('a stop at turn %i, under the limit of 200, %s', async (last, verdict) => {
  expect(
    (
      await checkNarrowly(
        stopping(({ turn }) => turn >= last),
        [neverEnds('limit')],
      )
    ).verdict,
  ).toBe(verdict);
});

test('a stop condition that fires on one turn alone is not merged away', async () => {
  const options = stopping(({ turn, toolResults }) => turn === 37 && toolResults[0]?.toolName === 'deploy');
  const { witnesses } = await checkNarrowly(options, [canEnd('stopped')]);
  const { result } = await witnesses[0].replay();
  expect(result.messages.filter(({ role }) => role === 'assistant')).toHaveLength(37);
});

test('a stop condition on results is caught when the model need not call its tool', async () => {
  const options = stopping(({ toolResults }) => toolResults.some(({ toolName }) => toolName === 'deploy'));
  expect((await checkNarrowly(options, [neverEnds('limit')])).verdict).toBe('violated');
  expect((await checkNarrowly({ ...options, tools: [deploy] }, [neverEnds('limit')])).verdict).toBe('holds');
});

test('example results and texts reach the stop condition', async () => {
  const says = (word) => (message) => message.content.some(({ text }) => text === word);
  const options = stopping(({ toolResults, message }) => toolResults.some(says('green')) || says('FINISHED')(message));
  const verdictWith = async (more) => (await checkNarrowly(options, [canEnd('stopped')], {}, more)).verdict;
  expect(await verdictWith({})).toBe('incomplete');
  expect(await verdictWith({ results: { read: ['red', 'green'] } })).toBe('holds');
  expect(await verdictWith({ results: { read: [new Error('green')] } })).toBe('holds');
  expect(await verdictWith({ texts: ['FINISHED'] })).toBe('holds');
});

test('a call that validation refuses still has a result that names its tool', async () => {
  const options = stopping(({ toolResults }) => toolResults.some(({ toolName }) => toolName === 'deploy'));
  const { witnesses } = await checkNarrowly(options, [canEnd('stopped')], { replies: ['invalidArguments'] });
  expect(witnesses[0].trace[2]).toContain('deploy is refused: "Invalid arguments');
});

test('the starting history and the context reach the hooks', async () => {
  const beforeToolCall = ({ messages, context }) => ({
    block: context.locked || messages[0].content[0].text === 'No.',
  });
  const verdictWith = async (more) =>
    (await checkNarrowly({ tools, beforeToolCall, limits: { turns: 2 }, ...more }, [neverRuns(read)])).verdict;
  expect(await verdictWith({ context: Object.freeze({ locked: true }) })).toBe('holds');
  expect(await verdictWith({ context: Object.freeze({}) })).toBe('violated');
  expect(await verdictWith({ context: Object.freeze({}), messages: [{ role: 'user', content: 'No.' }] })).toBe('holds');
});

test('the wording of a block that depends on the history is never made up', async () => {
  const beforeToolCall = ({ messages }) => ({ block: true, reason: `Not after ${messages.length} messages.` });
  const hook = ({ toolResults }) => toolResults[0]?.content[0].text === 'Not after 5 messages.';
  const report = await checkNarrowly(stopping(hook, { beforeToolCall, limits: { turns: 3 } }), [neverEnds('stopped')]);
  expect(report.properties[0]).toMatchObject({ verdict: 'incomplete', note: expect.stringContaining('wording') });
});

test('a hook can match results to calls by id, across turns', async () => {
  const isAnswered = (messages) => (call) => messages.filter(({ toolCallId }) => toolCallId === call.id).length === 1;
  const hook = ({ messages }) =>
    !messages.flatMap(({ content }) => content.filter(({ type }) => type === 'toolCall')).every(isAnswered(messages));
  expect(
    (await checkNarrowly(stopping(hook, { tools: [read], limits: { turns: 2 } }), [neverEnds('stopped')])).verdict,
  ).toBe('holds');
});

test('a stop condition alone proves termination, when it is sure to fire', async () => {
  const report = await checkNarrowly(
    stopping(({ turn }) => turn >= 5, { limits: { turns: Infinity } }),
    [alwaysStops()],
  );
  expect(report.properties[0]).toMatchObject({ verdict: 'holds', note: 'rests on shouldStopAfterTurn' });
});

test('a loop is not called endless when the hook might end it in a later round', async () => {
  const options = stopping(({ turn }) => turn >= 1e9, { limits: { turns: Infinity } });
  const report = await checkNarrowly(options, [alwaysStops()], {}, { budget: { states: 5_000 } });
  expect(report.properties[0]).toMatchObject({ verdict: 'incomplete', note: 'the budget of 5,000 states ran out' });
  expect(report.assertHolds).toThrow('narrow "bounds"');
});

const isRead = ({ toolName, isError }) => toolName === 'read' && !isError;
const isDeployed = ({ toolName, started }) => toolName === 'deploy' && started;

describe('a hook that sifts the history is followed for any number of turns', () => {
  const readFirst = precededBy('deploy', 'read');
  const sinceRead = monitor('a read before each deploy', {
    initial: 'due',
    next: (state, { type, name }) => {
      if (name === 'read') return type === 'result' ? 'read' : state;
      return type !== 'call' ? state : state === 'read' ? 'due' : 'broken';
    },
    holds: (state) => state !== 'broken',
  });
  const lastOfBoth = (messages) => messages.findLast((one) => isRead(one) || isDeployed(one));
  const both = (messages) => messages.filter((one) => isRead(one) || isDeployed(one));
  const resultsIn = (messages) => messages.filter(({ role }) => role === 'toolResult');
  const callsRead = (one) => one.role === 'assistant' && one.content.some(({ name }) => name === 'read');
  function readOrLate(messages) {
    let replies = 0;
    return messages.some((one) => isRead(one) || (one.role === 'assistant' && ++replies > 25));
  }

  test.each([
    ['some', (messages) => messages.some(isRead), readFirst, 'holds'],
    ['every', (messages) => !messages.every((one) => !isRead(one)), readFirst, 'holds'],
    ['find', (messages) => messages.find(isRead), readFirst, 'holds'],
    ['findLast', (messages) => lastOfBoth(messages)?.toolName === 'read', sinceRead, 'holds'],
    ['filter', (messages) => messages.filter(isDeployed).length < 3, atMost(3, 'deploy'), 'holds'],
    ['filter, then some', (messages) => resultsIn(messages).some(isRead), readFirst, 'holds'],
    ['filter, then the last', (messages) => both(messages).at(-1)?.toolName === 'read', sinceRead, 'holds'],
    ['filter, then the first', (messages) => both(messages)[0]?.toolName === 'read', sinceRead, 'violated'],
    [
      'filter, then a count',
      (messages) => messages.some(isRead) || resultsIn(messages).length > 30,
      readFirst,
      'violated',
    ],
    [
      'filter, then a position',
      (messages) => resultsIn(messages).some((one, at) => isRead(one) || at > 30),
      readFirst,
      'open',
    ],
    ['some, of calls', (messages) => !messages.some(callsRead), neverAfter('deploy', 'read'), 'holds'],
    ['some, of failures too', (messages) => messages.some((one) => one.toolName === 'read'), readFirst, 'violated'],
    ['some, where the order matters', (messages) => messages.some(isRead), sinceRead, 'violated'],
    ['filter, one too many', (messages) => messages.filter(isDeployed).length < 21, atMost(20, 'deploy'), 'violated'],
    ['some, and the length', (messages) => messages.some(isRead) || messages.length > 60, readFirst, 'violated'],
    ['some, with a position', (messages) => messages.some((one, at) => isRead(one) || at > 60), readFirst, 'open'],
    ['some, with a count', readOrLate, readFirst, 'open'],
  ])('%s', async (_, allows, property, expected) => {
    const beforeToolCall = ({ toolCall, messages }) => ({ block: toolCall.name === 'deploy' && !allows(messages) });
    const given = { budget: { states: expected === 'open' ? 30_000 : 2_000_000 } };
    const report = await checkNarrowly({ tools, beforeToolCall }, [property], { tools: ['succeed', 'fail'] }, given);
    expect(expected === 'open' ? ['incomplete', 'violated'] : [expected]).toContain(verdictsOf(report)[0]);
  });

  const isLate = (messages) => messages.filter(({ toolName }) => toolName === 'deploy').length >= 30;
  const countOfClones = (messages) => {
    try {
      return structuredClone(messages.filter(isRead)).length;
    } catch {
      return 0;
    }
  };

  test.each([
    ['the first', (messages, first = messages.find(isRead)) => messages.some((one) => isRead(one) && one !== first)],
    ['the last', (messages, last = messages.findLast(isRead)) => messages.some((one) => isRead(one) && one !== last)],
    [
      'the last of a filter',
      (messages, reads = messages.filter(isRead), last = reads.at(-1)) => reads.some((one) => one !== last),
    ],
    ['their clones', (messages) => countOfClones(messages) > 1],
  ])('but not if it tells messages from %s', async (_, hasReadTwice) => {
    const beforeToolCall = ({ toolCall, messages }) => ({
      block: toolCall.name === 'deploy' && !(hasReadTwice(messages) && isLate(messages)),
    });
    const given = { results: { read: ['ok'] }, budget: { states: 150_000 } };
    const report = await checkNarrowly({ tools, beforeToolCall }, [atMost(0, 'deploy')], {}, given);
    expect(['incomplete', 'violated']).toContain(verdictsOf(report)[0]);
  });

  test('however many kinds of result it picks', async () => {
    const results = { read: Array.from({ length: 12 }, (_, at) => `page ${at}`) };
    const beforeToolCall = ({ toolCall, messages }) => ({
      block: toolCall.name === 'deploy' && !messages.findLast(isRead)?.content[0].text.startsWith('page'),
    });
    const given = { results, budget: { states: 200_000 } };
    expect((await checkNarrowly({ tools, beforeToolCall }, [readFirst], {}, given)).verdict).toBe('holds');
  });
});

test('a history too varied to walk gives incomplete, and what does not depend on it still holds', async () => {
  const beforeToolCall = ({ toolCall, messages }) => ({
    block: toolCall.name === 'deploy' && messages.findIndex(isRead) < 0,
  });
  const properties = [
    alwaysStops(),
    invariant('read first', (s) => !s.ran.includes('deploy') || s.ran.includes('read')),
  ];
  const within = (turns) =>
    checkNarrowly({ tools, beforeToolCall, limits: { turns } }, properties, {}, { budget: { states: 15_000 } });
  expect(verdictsOf(await within(200))).toEqual(['holds', 'incomplete']);
  expect(verdictsOf(await within(3))).toEqual(['holds', 'holds']);
});

test('a hook that is not pure gives incomplete, and no false trace', async () => {
  let asked = 0;
  const report = await checkNarrowly(
    stopping(() => ++asked === 1),
    [canEnd('stopped')],
  );
  expect(report).toMatchObject({ verdict: 'incomplete', witnesses: [], violations: [] });
  expect(report.properties[0].note).toContain('not pure');
});

test('a hook that never settles gives incomplete when the time is up', async () => {
  const report = await checkNarrowly(
    stopping(() => new Promise(() => {})),
    [alwaysStops()],
    {},
    { budget: { ms: 50 } },
  );
  expect(report.verdict).toBe('incomplete');
});

test.each([{ states: 50 }, { memoryMb: 0.1 }])('a budget of %o gives incomplete, never holds', async (budget) => {
  const report = await checkNarrowly(
    { tools },
    [alwaysStops(), neverEnds('aborted'), canEnd('aborted')],
    {},
    { budget },
  );
  expect([...verdictsOf(report), report.rules[0].verdict]).toEqual(Array(4).fill('incomplete'));
});
