// A model, tools and hooks that misbehave at random.

import { ModelError, tool, toolResult, type AgentOptions, type Model } from 'loopchart';
import { fail } from './script.ts';

/** Repeatable chance: the same seed gives the same draws. */
export function dice(seed: number) {
  let state = Math.imul(seed, 0x9e3779b1);
  const next = (): number => {
    state = (state + 0x9e3779b9) | 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return ((mixed ^ (mixed >>> 16)) >>> 0) / 2 ** 32;
  };
  const below = (count: number): number => Math.floor(next() * count);
  return { next, below, chance: (p: number) => next() < p, pick: <T>(...items: T[]): T => items[below(items.length)] };
}

export type Dice = ReturnType<typeof dice>;

/** What the cast tells the test. */
export interface Stage {
  /** A request, hook or tool is starting. */
  enter(what: string, details?: unknown): void;
  /** A moment at which the user may act. */
  moment(): void;
  /** Never settles, and so gives the run a reason to wait. */
  hang(): Promise<never>;
  /** Waits on the clock. The test counts these timers, to tell them from the Agent's. */
  after(ms: number): Promise<void>;
}

const CODES = 'rate_limit overloaded network server_error context_overflow thinking_rejected quota'.split(' ');
const cyclic: Record<string, unknown> = {};
cyclic.self = cyclic;

export function cast({ below, chance, pick }: Dice, { enter, moment, after, hang }: Stage) {
  const trouble = pick(0, 0.03, 0.1, 0.25);
  let serial = 0;

  async function wait(): Promise<void> {
    if (chance(0.3)) await after(pick(0, 1, 50, 100, 300));
    else for (let ticks = below(4); ticks > 0; ticks--) await Promise.resolve();
  }

  /** Gives `value()` at once or later. In trouble it throws, rejects, hangs, or waits for its signal. */
  function behave(value: () => unknown, signal?: AbortSignal): unknown {
    moment();
    if (!chance(trouble)) return chance(0.5) ? value() : wait().then(value);
    return pick(
      () => fail(pick(new Error('boom'), 'text', null, cyclic)),
      () => wait().then(() => fail()),
      () => after(5000).then(pick(value, () => fail())),
      () => Promise.race([hang(), new Promise((_, reject) => signal?.addEventListener('abort', reject))]),
      hang,
    )();
  }

  const model = (id: string): Model => ({
    provider: 'chaos',
    id,
    async stream(request, reply) {
      enter('request', request);
      const step = (write: () => void) => behave(write, request.signal);
      reply.usage({ input: 10 });
      if (chance(0.2)) await step(() => reply.thinking('Hm'));
      if (chance(0.6)) await step(() => reply.text(pick('Hi', '{}', '{}', ' ', '\ud83d')));
      for (let count = pick(0, 0, 1, 1, 2, 4); count > 0; count--) {
        const name = chance(0.1) ? pick('', 'no such tool') : pick(...tools).name;
        const block = reply.open('toolCall', { id: pick('', 'same', `id${serial++}`), name });
        reply.append(block, chance(0.1) ? pick('{"n":', '{"n":"x"}') : pick('', '{"n":1}', '{"n":"2"}'));
      }
      if (chance(trouble * 2))
        throw new ModelError(pick(...CODES), 'Failed', { retryAfterMs: pick(undefined, undefined, 0, 80, 1e9) });
      return { stopReason: chance(0.2) ? pick('length', 'length', 'paused', 'refusal', 'unknown', 'toolUse') : 'stop' };
    },
  });

  const tools = ['a', 'b', 'c'].map((name) =>
    tool({
      name,
      description: name,
      parameters: PARAMETERS,
      executionMode: chance(0.15) ? 'sequential' : 'parallel',
      needsApproval: pick(false, false, true, () => (enter('needsApproval'), behave(() => chance(0.5)))),
      timeoutMs: pick(undefined, 50, 100),
      repeatable: chance(0.3),
      async execute(args, { toolCallId, signal, update, requestApproval }) {
        enter('execute', { toolCallId, name, args });
        if (chance(0.3)) void wait().then(() => update('Progress'));
        const ask = () => requestApproval({ toolName: 'inner', args: {} }).catch(() => {});
        if (chance(0.15))
          await pick(
            ask,
            () => Promise.all([ask(), wait().then(ask)]),
            () => void ask(),
          )();
        const ends = toolResult({ content: toolCallId, terminate: true });
        return behave(() => (chance(0.2) ? pick(undefined, '\n', cyclic, ends, ends) : toolCallId), signal);
      },
    }),
  );

  const hook = (name: string, value: (...args: never[]) => unknown) =>
    chance(0.35) && {
      [name]: (...args) => (enter(name), behave(() => value(...args), args.findLast((arg) => arg.signal).signal)),
    };
  const some = (messages: unknown[]) => (chance(0.5) ? messages : messages.filter(() => chance(0.7)));

  const options: AgentOptions = {
    model: model('main'),
    fallbackModel: chance(0.3) ? model('spare') : undefined,
    tools,
    toolExecution: pick('parallel', 'parallel', 'sequential'),
    maxConcurrentTools: pick(64, 64, 1, 2),
    steeringMode: pick('all', 'one-at-a-time'),
    followUpMode: pick('all', 'one-at-a-time'),
    limits: { turns: pick(2, 4, 6), tokens: pick(Infinity, Infinity, 45), repeatedCalls: pick(Infinity, 2) },
    retry: { attempts: pick(1, 2, 4), baseDelayMs: pick(0, 50) },
    timeouts: { streamIdleMs: 400, approvalMs: pick(Infinity, 100), abortGraceMs: pick(250, 250, 50, 0) },
    ...hook('transformContext', some),
    ...hook('convertToLlm', some),
    ...hook('onOverflow', ({ messages }) => some(messages)),
    ...hook('beforeToolCall', () => ({ block: chance(0.2) })),
    ...hook('afterToolCall', () => pick(undefined, { terminate: true }, { isError: true })),
    ...hook('shouldStopAfterTurn', () => chance(0.15)),
    ...hook('onApproval', () => chance(0.7)),
  };
  return { options, wait, behave };
}

const PARAMETERS = { type: 'object', properties: { n: { type: 'number' } } };
