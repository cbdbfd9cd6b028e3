// Makes an agent from a seed: its workflow, its hooks, what may happen to it, and the rules that it is judged by.

import { approvedFirst, atMost, monitor, neverAfter, neverRuns, precededBy, totalAtMost } from 'loopchart/check';
import { assign, createMachine } from 'xstate';
import { z } from 'zod';
import { pick as pickWith, seeded } from '../../../../src/check/arguments/chance.ts';

export const TOOLS = ['a', 'b'];
export const RESULTS = [{ ok: true }, { ok: false }];
export const USER_TEXTS = ['no', 'yes'];
export const EVENT = { type: 'override' };

/** What a check says when a proof would mean nothing, or would rest on the examples being few. */
export const VACUOUS = /never (starts|said|blocked)|blocked every|rests on limits.repeatedCalls/;

/** Each is wide in one way, so that all of its runs can often be made. */
const SHAPES = {
  long: { turns: 3 },
  failures: { turns: 3, bounds: { tools: ['succeed', 'fail'] }, calls: 2 },
  results: { turns: 3, results: RESULTS, calls: 2 },
  batches: { turns: 2, bounds: { callsPerReply: 2 }, calls: 2 },
  'one wide batch': { turns: 1, bounds: { callsPerReply: 3, tools: ['succeed', 'fail'] } },
  'later prompts': { turns: 1, bounds: { prompts: 3 }, calls: 2 },
  steering: { turns: 2, bounds: { steering: 1 }, calls: 2 },
  aborts: { turns: 1, bounds: { aborts: 1, prompts: 2 }, calls: 2, timeouts: { abortGraceMs: 500 } },
  events: { turns: 2, events: [EVENT], calls: 2 },
  'tool timeouts': { turns: 3, bounds: { tools: ['succeed', 'timeout'] }, calls: 2, timeouts: { toolMs: 1_000 } },
  'approval deadlines': {
    turns: 2,
    bounds: { approvals: ['grant', 'deny', 'timeout'] },
    timeouts: { approvalMs: 1_000 },
  },
  retries: {
    turns: 2,
    bounds: { replies: ['text', 'calls', 'retryableError'], prompts: 1 },
    timeouts: { streamIdleMs: 1_000 },
    calls: 2,
  },
  crashes: { turns: 2, bounds: { crashes: 1 }, calls: 2 },
  'crashes in a batch': { turns: 1, bounds: { crashes: 1, callsPerReply: 2 }, calls: 2 },
};

const NARROW = {
  callsPerReply: 1,
  replies: ['text', 'calls'],
  tools: ['succeed'],
  approvals: ['grant', 'deny'],
  tokens: [10],
  prompts: 1,
  steering: 0,
  followUps: 0,
  stops: 0,
  aborts: 0,
  crashes: 0,
};

const CALL_GUARDS = {
  'is small': ({ event }) => event.args.n === 1,
  'has room': ({ context }) => context.spent < 2,
  fits: ({ context, event }) => context.spent + event.args.n <= 2,
  'has spent': ({ context }) => context.spent > 0,
};

const guards = {
  ...CALL_GUARDS,
  'is ok': ({ event }) => event.result.ok,
  'is yes': ({ event }) => event.text === 'yes',
};

const actions = {
  count: assign({ spent: ({ context }) => Math.min(context.spent + 1, 3) }),
  add: assign({ spent: ({ context, event }) => Math.min(context.spent + event.args.n, 3) }),
  clear: assign({ spent: 0 }),
};

/** Plain JSON, so that a failure can print it. */
function machineConfig(pick) {
  function region(mayEnd) {
    const keys = ['s0', 's1', 's2'].slice(0, pick([1, 2, 2, 3]));
    const target = () => pick([...keys, ...keys, ...(mayEnd ? ['end'] : [])]);
    const state = () => {
      const on = {
        'user.message': pick([undefined, undefined, { guard: 'is yes', target: target() }, { actions: 'clear' }]),
        [EVENT.type]: pick([undefined, { target: target() }, { actions: 'clear' }]),
      };
      for (const name of TOOLS) {
        const guard = pick(Object.keys(CALL_GUARDS));
        on[`call.${name}`] = pick([
          undefined,
          undefined,
          pick([undefined, undefined, {}]),
          { guard },
          { guard, actions: pick(['count', 'add']) },
          { target: target() },
        ]);
        on[`result.${name}`] = pick([
          undefined,
          { target: target() },
          { guard: 'is ok', target: target() },
          { actions: 'add' },
        ]);
        on[`failure.${name}`] = pick([undefined, { target: target() }, { actions: 'clear' }]);
      }
      const meta = { tools: pick([['a'], ['b'], TOOLS, TOOLS]) };
      return { meta, on: Object.fromEntries(Object.entries(on).filter(([, transition]) => transition)) };
    };
    const states = Object.fromEntries(keys.map((key) => [key, state()]));
    return { initial: 's0', states: { ...states, ...(mayEnd && { end: { type: 'final' } }) } };
  }
  const shape = pick([true, true, false])
    ? region(true)
    : { type: 'parallel', states: { left: region(), right: region() } };
  return { context: { spent: 0 }, ...shape };
}

const succeeded = (messages, name) => messages.some(({ toolName, isError }) => toolName === name && !isError);

// `context.ran` is written by the real `execute`, which a check never runs.
const BEFORE = {
  none: undefined,
  'blocks a large b': ({ toolCall, args }) => ({ block: toolCall.name === 'b' && args.n === 2 }),
  'doubles a': ({ toolCall, args }) => void (toolCall.name === 'a' && (args.n = 2)),
  'wants a in the history': ({ toolCall, messages }) => ({ block: toolCall.name === 'b' && !succeeded(messages, 'a') }),
  'wants a in the context': ({ toolCall, context }) => ({ block: toolCall.name === 'b' && !context.ran.a }),
  'allows one b by the context': ({ toolCall, context }) => ({ block: toolCall.name === 'b' && context.ran.b > 0 }),
};

const APPROVAL = {
  never: false,
  always: true,
  'if large': ({ n }) => n === 2,
  'until a has run': (_, { context }) => !context.ran.a,
};

const STOP = {
  none: undefined,
  'after an error': ({ toolResults }) => toolResults.some(({ isError }) => isError),
  'after b': ({ toolResults }) => succeeded(toolResults, 'b'),
  'by the context': ({ context }) => context.ran.a > 0,
};

const startsOf = (events, name) => events.filter((event) => event.type === 'call' && event.name === name);

/** A claim is a property, and a plain definition of it: whether the last of these events is allowed. */
function readyMadeClaims(name, other) {
  const ofStarts = (property, allows) => ({
    property,
    allows: (events, last = events.at(-1)) => last.type !== 'call' || last.name !== name || allows(events, last),
  });
  const per = ({ n }) => n;
  const alike = (events, { args }) => events.filter((event) => event.args?.n === args.n);
  const hasResult = (events) => events.some((event) => event.type === 'result' && event.name === other);
  return [
    ofStarts(neverRuns(name), () => false),
    ofStarts(approvedFirst(name), (_, { approved }) => approved),
    ofStarts(
      approvedFirst(name, { unless: ({ n }) => n === 1, name: `a large ${name} is approved` }),
      (_, { approved, args }) => approved || args.n === 1,
    ),
    ofStarts(precededBy(name, other), hasResult),
    ofStarts(precededBy(name, other, { per, name: `${name} follows its own ${other}` }), (events, last) =>
      hasResult(alike(events, last)),
    ),
    ofStarts(neverAfter(name, other), (events) => startsOf(events, other).length === 0),
    ofStarts(atMost(1, name), (events) => startsOf(events, name).length <= 1),
    ofStarts(atMost(2, name), (events) => startsOf(events, name).length <= 2),
    ofStarts(
      totalAtMost(2, name, per),
      (events) => startsOf(events, name).reduce((sum, { args }) => sum + args.n, 0) <= 2,
    ),
  ];
}

const letterOf = ({ type, name, text, result }) =>
  type === 'user' ? `user ${text}` : `${type} ${name}${result?.ok === false ? ' no' : ''}`;

const LETTERS = [
  ...TOOLS.flatMap((name) => [`call ${name}`, `result ${name}`, `result ${name} no`, `failure ${name}`]),
  'user yes',
];

/** A monitor that breaks once it has heard three letters in order, unless a fourth sends it back. */
function wordClaim(pick) {
  const word = [pick(LETTERS), pick(LETTERS), pick(LETTERS)].slice(pick([0, 1]));
  const eraser = pick(LETTERS);
  const advance = (heard, event) => {
    if (letterOf(event) === word[heard]) return heard + 1;
    return letterOf(event) === eraser && heard < word.length ? 0 : heard;
  };
  const property = monitor(`never ${word.join(', ')} without ${eraser}`, {
    initial: 0,
    next: advance,
    ...([...word, eraser].includes('user yes') && {
      onUserMessage: (heard, text) => advance(heard, { type: 'user', text }),
    }),
    holds: (heard) => heard < word.length,
  });
  return { property, allows: (events) => events.reduce((heard, event) => advance(heard, event), 0) < word.length };
}

export function caseOf(seed: number) {
  const random = seeded(seed);
  const pick = (list) => pickWith(list, random);
  // The shapes take turns, so that a few seeds meet them all.
  const shapeName = Object.keys(SHAPES)[seed % Object.keys(SHAPES).length];
  const shape = SHAPES[shapeName];
  const toolChoices = () => ({
    approval: pick(
      shape.timeouts?.approvalMs ? Object.keys(APPROVAL) : ['never', 'never', 'never', ...Object.keys(APPROVAL)],
    ),
    executionMode: pick(['parallel', 'parallel', 'sequential']),
    repeatable: pick([false, false, true]),
    reconciles: pick([false, true]),
  });
  const chosen = {
    seed,
    shape: shapeName,
    machine: pick([true, true, true, false]) ? machineConfig(pick) : undefined,
    tools: { a: toolChoices(), b: toolChoices() },
    before: pick(['none', 'none', 'none', ...Object.keys(BEFORE)]),
    stop: pick(['none', 'none', 'none', ...Object.keys(STOP)]),
    maxConcurrentTools: pick([64, 64, 1]),
  };
  const workflow = chosen.machine && createMachine(chosen.machine, { guards, actions });
  const everyCall = TOOLS.flatMap((name) => [{}, { n: 2 }].map((args) => ({ name, arguments: args })));
  const calls = shape.calls === 2 ? [pick(everyCall.slice(0, 2)), pick(everyCall.slice(2))] : everyCall;
  const parameters = z.object({ n: z.literal([1, 2]).default(1) });

  /** A new agent's options. `world` has the tools' real `execute` and `reconcile`. */
  const optionsWith = (world) => ({
    tools: Object.entries(chosen.tools).map(([name, { approval, reconciles, ...fields }]) => ({
      ...fields,
      name,
      description: name,
      parameters,
      needsApproval: APPROVAL[approval],
      execute: (args, context) => world.execute(name, args, context),
      ...(reconciles && { reconcile: (args, context) => world.reconcile(name, args, context) }),
    })),
    workflow,
    context: { ran: { a: 0, b: 0 } },
    beforeToolCall: BEFORE[chosen.before],
    shouldStopAfterTurn: STOP[chosen.stop],
    maxConcurrentTools: chosen.maxConcurrentTools,
    limits: { turns: shape.turns },
    retry: { attempts: 2 },
    timeouts: { abortGraceMs: Infinity, streamIdleMs: Infinity, toolMs: Infinity, ...shape.timeouts },
  });

  return {
    chosen,
    optionsWith,
    calls,
    results: shape.results ?? RESULTS.slice(0, 1),
    events: workflow ? (shape.events ?? []) : [],
    bounds: { ...NARROW, ...shape.bounds },
    claims: [
      ...readyMadeClaims('a', 'b'),
      ...readyMadeClaims('b', 'a'),
      wordClaim(pick),
      wordClaim(pick),
      wordClaim(pick),
    ],
    /** Whether a hook reads what `execute` changes, which a check can only guess at. */
    readsContext: /context|has run/.test(
      [chosen.before, chosen.stop, ...Object.values(chosen.tools).map(({ approval }) => approval)].join(),
    ),
  };
}
