import { toolResult } from 'loopchart';
import {
  alwaysStops,
  approvedFirst,
  canEnd,
  check,
  invariant,
  neverEnds,
  neverRuns,
  stopsWithin,
} from 'loopchart/check';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { callsOf, checkNarrowly, deploy, neverCalled, PATIENT, read, toolNamed, verdictsOf } from '../../check/cast.ts';

const tools = [read, deploy];

test('an agent with default options always stops and never deploys unapproved, within the default bounds', async () => {
  const properties = [alwaysStops(), approvedFirst('deploy')];
  const report = await check({ tools }, { calls: callsOf(tools), properties, budget: PATIENT });
  expect(report).toMatchObject({ verdict: 'holds', violations: [], bounds: { callsPerReply: 2, steering: 1 } });
  expect(report.assertHolds).not.toThrow();
  for (const part of ['limits.turns = 200', 'retry.attempts = 4', 'up to 2 in a reply', "The user's input is finite"])
    expect(String(report)).toContain(part);
  expect(String(report)).toContain(`Explored ${report.states.toLocaleString('en')} states`);
});

describe('approvals', () => {
  const pay = toolNamed('pay', {
    parameters: z.object({ cents: z.number() }),
    needsApproval: ({ cents }) => cents > 100,
  });
  const paying = (...amounts) => ({ calls: amounts.map((cents) => ({ name: 'pay', arguments: { cents } })) });

  test('a tool that runs unapproved is shown by a shortest trace, and the assertion fails with it', async () => {
    const report = await checkNarrowly({ tools: [pay] }, [approvedFirst(pay)], { callsPerReply: 2 }, paying(500, 5));
    expect(report.violations).toMatchObject([
      {
        property: "approvedFirst('pay')",
        trace: ['The user prompts the agent.', 'The model calls pay({"cents":5}).', 'pay starts.'],
      },
    ]);
    expect(report.assertHolds).toThrow(/violated: approvedFirst\('pay'\)[^]*2\. The model calls pay/);
  });

  test('the real needsApproval decides', async () => {
    const unlessSmall = approvedFirst(pay, { unless: ({ cents }) => cents <= 100 });
    expect((await checkNarrowly({ tools: [pay] }, [unlessSmall], {}, paying(500, 5))).verdict).toBe('holds');
  });

  test('a tool that is always denied, or blocked, never runs', async () => {
    const beforeToolCall = ({ toolCall }) => ({ block: toolCall.name === 'read' });
    const properties = [neverRuns(read), neverRuns(deploy)];
    expect(verdictsOf(await checkNarrowly({ tools, beforeToolCall }, properties))).toEqual(['holds', 'violated']);
    expect(verdictsOf(await checkNarrowly({ tools }, properties, { approvals: ['deny'] }))).toEqual([
      'violated',
      'holds',
    ]);
  });

  test('the repeat of a call that timed out waits for a person', async () => {
    const options = { tools: [read], timeouts: { toolMs: 5 } };
    const { witnesses } = await checkNarrowly(options, [canEnd('suspended')], { tools: ['succeed', 'timeout'] });
    expect(witnesses[0].trace.slice(3, 6)).toEqual([
      'read times out.',
      'The model calls read({"path":"a"}).',
      'An approval of read is asked for.',
    ]);
    const safe = { ...options, tools: [{ ...read, repeatable: true }] };
    expect((await checkNarrowly(safe, [neverEnds('suspended')], { tools: ['succeed', 'timeout'] })).verdict).toBe(
      'holds',
    );
  });
});

describe('a call whose outcome is unknown', () => {
  const results = { pay: [toolResult({ isError: true, abandoned: true })] };
  const pay = toolNamed('pay', { parameters: z.object({ path: z.string().trim() }) });

  test('is known again by its validated arguments', async () => {
    const calls = ['a', ' a '].map((path) => ({ name: 'pay', arguments: { path } }));
    const options = { tools: [pay], limits: { turns: 2, repeatedCalls: 1 } };
    expect((await checkNarrowly(options, [canEnd('suspended')], {}, { calls, results })).verdict).toBe('holds');
  });

  test('keeps its twin in the same batch from running', async () => {
    const options = {
      tools: [pay],
      maxConcurrentTools: 1,
      shouldStopAfterTurn: ({ turn, toolResults }) => turn === 1 && /not run/.test(toolResults[1]?.content[0].text),
    };
    expect((await checkNarrowly(options, [canEnd('stopped')], { callsPerReply: 2 }, { results })).verdict).toBe(
      'holds',
    );
  });
});

describe('limits', () => {
  test('a limit of a million turns takes no more states than one of 200', async () => {
    const [usual, huge] = await Promise.all(
      [200, 1e6].map((turns) =>
        checkNarrowly({ tools, limits: { turns }, retry: { attempts: turns } }, [stopsWithin(turns)], {
          replies: ['text', 'calls', 'retryableError'],
        }),
      ),
    );
    expect([usual.verdict, huge.verdict, huge.states]).toEqual(['holds', 'holds', usual.states]);
  });

  test('with no limit on turns, the endless run is given as a prefix and a loop', async () => {
    const { violations } = await checkNarrowly({ tools: [read], limits: { turns: Infinity } }, [alwaysStops()]);
    expect(violations[0].cycle).toEqual({
      prefix: ['The user prompts the agent.'],
      loop: ['The model calls read({"path":"a"}).', 'read starts.', 'read returns "ok".'],
    });
    expect(violations[0].trace.at(-1)).toBe('Steps 2 to 4 repeat for ever.');
  });

  test('with no limit on attempts, the endless retry is found, and waited for nowhere', async () => {
    const options = { retry: { attempts: Infinity, baseDelayMs: 60_000 } };
    const { violations } = await checkNarrowly(options, [alwaysStops()], { replies: ['text', 'retryableError'] });
    expect(violations[0].cycle.loop).toEqual([
      'The request fails with "overloaded".',
      'The wait before the next attempt is over.',
    ]);
  });

  test('the proof names the limit that it rests on', async () => {
    const report = await checkNarrowly({ tools, limits: { tokens: 1e9, turns: Infinity } }, [alwaysStops()]);
    const note = 'rests on limits.tokens = 1000000000';
    expect(report.properties).toEqual([{ property: 'alwaysStops()', verdict: 'holds', note }]);
  });

  test('a limit on repeated calls does not end a run of paused replies', async () => {
    const options = { tools, limits: { turns: Infinity, repeatedCalls: 2 } };
    const { violations } = await checkNarrowly(options, [alwaysStops()], { replies: ['calls', 'paused'] });
    expect(violations[0].cycle.loop).toEqual(['The provider pauses the reply.']);
  });

  test('stopsWithin is exact', async () => {
    const report = await checkNarrowly({ tools, limits: { turns: 30 } }, [29, 30, 31].map(stopsWithin));
    expect(verdictsOf(report)).toEqual(['violated', 'holds', 'holds']);
  });

  test('a run to the limit is made in full, and told briefly', async () => {
    const { violations } = await checkNarrowly({ tools: [read] }, [neverEnds('limit')]);
    expect(violations[0].trace.slice(-2)).toEqual([
      'Steps 2 to 4 repeat 199 more times.',
      'The run ends as "limit" (turns).',
    ]);
    expect((await violations[0].replay()).result.messages).toHaveLength(401);
  });

  test('a limit of a million is shown to be reached, by a loop under a lower one', async () => {
    const { violations } = await checkNarrowly({ tools: [read], limits: { turns: 1e6 } }, [neverEnds('limit')]);
    expect(violations[0].message).toContain('More rounds of its loop reach 1,000,000.');
  });

  test('input that only the bounds keep finite does not reach a limit', async () => {
    const options = { limits: { turns: 4 } };
    const verdictWith = async (followUps) =>
      (await checkNarrowly(options, [neverEnds('limit')], { followUps })).verdict;
    expect([await verdictWith(3), await verdictWith(4)]).toEqual(['holds', 'violated']);
  });
});

describe('endings', () => {
  test('canEnd gives a witness, or says that there is none', async () => {
    const results = { read: ['ok', toolResult({ content: 'last', terminate: true })] };
    const report = await checkNarrowly({ tools }, [canEnd('terminated'), canEnd('refused')], {}, { results });
    expect(report.witnesses[0].trace).toContain('read returns "last" and asks to terminate.');
    expect((await report.witnesses[0].replay()).result.reason).toBe('terminated');
    expect(report.violations).toMatchObject([{ message: 'No run ends as "refused".', trace: [] }]);
    await expect(report.violations[0].replay()).rejects.toThrow('has no trace to replay');
  });

  test('the real afterToolCall decides whether a batch terminates', async () => {
    const options = { tools, afterToolCall: () => ({ terminate: false }) };
    expect((await checkNarrowly(options, [neverEnds('terminated')], { tools: ['terminate'] })).verdict).toBe('holds');
  });

  test('a typed answer is corrected a bounded number of times', async () => {
    const more = { output: z.object({ n: z.number() }), texts: ['{"n":1}'] };
    const report = await checkNarrowly(
      {},
      [stopsWithin(3), stopsWithin(2), canEnd('completed'), canEnd('error')],
      {},
      more,
    );
    expect(verdictsOf(report)).toEqual(['holds', 'violated', 'holds', 'holds']);
    expect((await report.witnesses[0].replay()).result.output).toEqual({ n: 1 });
  });
});

describe('invariants', () => {
  const alone = invariant('one at a time', ({ running }) => running.length <= 1);

  test('see what runs at once', async () => {
    const verdictOf = async (options) => (await checkNarrowly(options, [alone], { callsPerReply: 2 })).verdict;
    expect([await verdictOf({ tools }), await verdictOf({ tools, toolExecution: 'sequential' })]).toEqual([
      'violated',
      'holds',
    ]);
  });

  test('see the status, the approvals, the queues and the past', async () => {
    const report = await checkNarrowly(
      { tools, limits: { turns: 4 } },
      [
        invariant('asks', (state) => state.pendingApprovals.length === 0 || state.status === 'awaiting-approval'),
        invariant('no queue', ({ queued, status }) => queued.followUp === 0 || status !== 'tool-batch'),
        invariant('cheap', ({ usage, turn }) => usage.total === 10 * turn),
        invariant('short', ({ messages }) => messages.length < 9),
        invariant('in order', ({ ran, succeeded }) => succeeded.every((name) => ran.includes(name))),
      ],
      { followUps: 1 },
    );
    expect(verdictsOf(report)).toEqual(['holds', 'violated', 'holds', 'violated', 'holds']);
  });

  test('are violated by a throw, and refused if they give no boolean', async () => {
    const report = await checkNarrowly({ tools }, [invariant('first', ({ running }) => running[0].name === 'read')]);
    expect(report.violations[0].message).toContain('Its predicate throws');
    await expect(checkNarrowly({}, [invariant('late', async () => false)])).rejects.toThrow('must give true or false');
  });
});

test('nothing that reaches the outside world is ever called', async () => {
  const called: string[] = [];
  const spy = (name: string) => () => (called.push(name), neverCalled());
  const names = ['commit', 'onApproval', 'transformContext', 'convertToLlm', 'onOverflow', 'inspect', 'onError'];
  const options = {
    ...Object.fromEntries(names.map((name) => [name, spy(name)])),
    model: { provider: 'x', id: 'x', stream: spy('model') },
    fallbackModel: { provider: 'x', id: 'y', stream: spy('fallbackModel') },
    tools: [{ ...deploy, execute: spy('execute'), reconcile: spy('reconcile') }],
  };
  const bounds = { replies: ['calls', 'overflow', 'retryableError'], crashes: 1 };
  const report = await checkNarrowly(options, [neverRuns('deploy'), canEnd('error')], bounds);
  expect([verdictsOf(report), called]).toEqual([['violated', 'holds'], []]);
  expect(report.assumptions.join()).toContain('transformContext, convertToLlm, onOverflow');
});
