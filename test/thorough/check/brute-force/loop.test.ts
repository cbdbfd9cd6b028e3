import fc from 'fast-check';
import { toolResult } from 'loopchart';
import { alwaysStops, approvedFirst, invariant, neverEnds, neverRuns, stopsWithin } from 'loopchart/check';
import { expect, test } from 'vitest';
import { VACUOUS } from './cases.ts';
import { bruteForce } from './loop-runs.ts';
import { callsOf, checkNarrowly, NARROW, toolNamed } from '../../../check/cast.ts';

const results = (messages) => messages.filter(({ role }) => role === 'toolResult');
const fail = () => JSON.parse('{');

const STOP_CONDITIONS = [
  undefined,
  ({ turn }) => turn >= 2,
  ({ turn }) => turn === 2 && fail(),
  ({ usage }) => usage.total >= 20,
  ({ usage, turn }) => usage.output > 5 * turn,
  ({ message }) => message.stopReason !== 'toolUse',
  ({ message }) => message.content.some(({ name }) => name === 'b'),
  ({ toolResults }) => toolResults.length > 0,
  ({ toolResults }) => toolResults.some(({ toolName, isError }) => toolName === 'a' && !isError),
  async ({ toolResults, turn }) => toolResults.every(({ isError }) => isError) || turn >= 2,
  ({ messages }) => messages.length > 4,
  ({ messages }) => messages.at(-1).role === 'toolResult' && messages.at(-3).role === 'toolResult',
  ({ messages }) => results(messages).filter(({ toolName }) => toolName === 'a').length > 1,
  ({ messages }) => messages.filter(({ role }) => role === 'user').length > 1,
];

const PERMISSIONS = [
  undefined,
  ({ toolCall }) => ({ block: toolCall.name === 'b' }),
  ({ toolCall, messages }) => ({
    block: toolCall.name === 'b' && !results(messages).some(({ toolName, isError }) => toolName === 'a' && !isError),
  }),
  ({ messages }) => ({ block: messages.length < 5 }),
  ({ toolCall, messages }) => toolCall.name === 'a' && messages.length > 2 && fail(),
];

const AFTER = [
  undefined,
  () => ({ terminate: true }),
  ({ toolCall }) => ({ terminate: false, isError: toolCall.name === 'a' }),
];

/** Each is wide in one way, so that all of its runs can be made. */
const SHAPES = [
  { turns: 3, bounds: { tools: ['succeed', 'fail'] } },
  { turns: 3, bounds: { tokens: [10, 100] } },
  { turns: 3, bounds: { replies: ['text', 'calls', 'cut', 'paused'] } },
  {
    turns: 2,
    bounds: { replies: ['text', 'calls', 'unknownTool', 'refusal', 'hardError'], tools: ['fail', 'terminate'] },
  },
  { turns: 2, bounds: { callsPerReply: 2 } },
  { turns: 1, bounds: { callsPerReply: 2, tools: ['succeed', 'fail', 'terminate'] } },
  { turns: 3, bounds: {}, results: [toolResult({ isError: true, abandoned: true })] },
  { turns: 2, bounds: { aborts: 1 } },
  { turns: 2, bounds: { stops: 1 } },
  { turns: 2, bounds: { steering: 1 } },
  { turns: 2, bounds: { followUps: 1 } },
];

const toolOptions = fc.record({
  needsApproval: fc.constantFrom(false, false, true, ({ path }) => path === 'a'),
  executionMode: fc.constantFrom('parallel', 'parallel', 'sequential'),
});

const cases = fc.record({
  shape: fc.constantFrom(...SHAPES),
  a: toolOptions,
  b: toolOptions,
  limits: fc.constantFrom({}, {}, { repeatedCalls: 1 }, { tokens: 20 }),
  maxConcurrentTools: fc.constantFrom(64, 1),
  shouldStopAfterTurn: fc.constantFrom(...STOP_CONDITIONS),
  beforeToolCall: fc.constantFrom(...PERMISSIONS),
  afterToolCall: fc.constantFrom(...AFTER),
});

const REASONS = [
  'completed',
  'terminated',
  'stopped',
  'limit',
  'truncated',
  'refused',
  'aborted',
  'suspended',
  'error',
];

/** Each property, and the sight that refutes it. */
const CLAIMS = [
  [alwaysStops(), 'hangs'],
  ...REASONS.map((reason) => [neverEnds(reason), `ends ${reason}`]),
  ...[1, 2, 3].map((turns) => [stopsWithin(turns), `turn ${turns + 1}`]),
  ...['a', 'b'].flatMap((name) => [
    [neverRuns(name), `runs ${name}`],
    [approvedFirst(name), `unapproved ${name}`],
  ]),
  [invariant('one at a time', ({ running }) => running.length < 2), 'two at once'],
  [invariant('a before b', ({ ran, succeeded }) => !ran.includes('b') || succeeded.includes('a')), 'b before a'],
];

// For a longer look: CHECK_CASES=300 CHECK_SEED=2 npm run test:thorough -- brute-force/loop
const [numRuns, seed] = [Number(process.env.CHECK_CASES ?? 3), Number(process.env.CHECK_SEED ?? 1)];

test('reaches the verdicts of brute force, on random options and hooks', { timeout: numRuns * 100_000 }, () =>
  fc.assert(
    fc.asyncProperty(cases, async ({ shape, a, b, limits, ...hooks }) => {
      const tools = [toolNamed('a', a), toolNamed('b', b)];
      const options = {
        ...hooks,
        tools,
        limits: { ...limits, turns: shape.turns },
        timeouts: { abortGraceMs: Infinity },
      };
      const seen = await bruteForce(
        options,
        callsOf(tools),
        { ...NARROW, ...shape.bounds, results: shape.results },
        1_500,
      );
      fc.pre(seen !== undefined);
      const properties = CLAIMS.map(([property]) => property);
      const examples = ['ok', ...(shape.results ?? [])];
      const report = await checkNarrowly(options, properties, shape.bounds, { results: { a: examples, b: examples } });
      // A proof about a tool that never ran, or that a hook always treated alike, is refused as vacuous.
      const wordFor = ({ verdict, note }) => {
        if (verdict !== 'incomplete') return verdict;
        return VACUOUS.test(note) ? 'holds' : `incomplete: ${note}`;
      };
      expect(report.properties.map((one) => `${one.property} ${wordFor(one)}`)).toEqual(
        CLAIMS.map(([{ name }, sight]) => `${name} ${seen.has(sight) ? 'violated' : 'holds'}`),
      );
      expect(report.rules.filter(({ verdict }) => verdict !== 'holds')).toEqual([]);
    }),
    { numRuns, seed, unbiased: true, endOnFailure: true },
  ),
);
