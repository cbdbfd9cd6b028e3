// The real Agent under random faults, input and aborts, on a fake clock.
//
//   CHAOS_RUNS=50000 CHAOS_SEED=7 npm test -- test/kernel/chaos.test.ts
//
// Each seed is one Agent with a few runs. A failure names its seed, which CHAOS_RUNS=1 plays again by itself.

import assert from 'node:assert/strict';
import { getEventListeners } from 'node:events';
import { Agent, RunError, textOf, type AgentEvent } from 'loopchart';
import { expect, onTestFinished, test, vi } from 'vitest';
import { fakeClock } from '../support/agent.ts';
import { cast, dice } from '../support/chaos-cast.ts';
import { assertEventOrder, assertPaired, assertValidRequest } from '../support/contract.ts';
import { fail, label, never } from '../support/script.ts';
import { widened } from '../support/widen.ts';

const RUNS = Number(process.env.CHAOS_RUNS ?? widened(400));
const SEED = Number(process.env.CHAOS_SEED ?? 1);

async function play(seed: number, log: string[]): Promise<AgentEvent[]> {
  const random = dice(seed);
  const { chance, pick } = random;
  Math.random = random.next;
  const note = (text: string) => log.push(`${Date.now()} ${text}`);
  // The Agent shields itself from what its callbacks throw, so their findings are kept for the end.
  const findings: unknown[] = [];
  const check = (assertion: () => void) => {
    try {
      assertion();
    } catch (error) {
      note('FAILED HERE');
      findings.push(error);
    }
  };

  const events: AgentEvent[] = [];
  const tickets = [];
  const prompts: string[] = [];
  const actors = [];
  const signals = new Set<AbortSignal>();
  const executed = new Set<string>();
  const caller = { controller: new AbortController(), open: 0 };
  let abortedAt: number | undefined;
  let budget = pick(0, 2, 5, 10);
  let storeFailed = false;
  const eagerness = pick(0.02, 0.1, 0.3);

  let hung = false;
  const hang = () => ((hung = true), never());
  let ownTimers = 0;
  const after = (ms: number) =>
    new Promise<void>((resolve) => {
      ownTimers++;
      setTimeout(() => (ownTimers--, resolve()), ms);
    });

  function enter(what: string, details): void {
    note(`${what} ${details?.toolCallId ?? ''}`);
    check(() => {
      // A result that arrives in the grace period still has to pass afterToolCall.
      assert.ok(abortedAt === undefined || what === 'afterToolCall', `${what} started after the abort`);
      assert.ok(agent.state.isStreaming, `${what} started outside a run`);
      if (what === 'request') assertValidRequest(details);
      if (what !== 'execute') return;
      const { toolCallId, name } = details;
      assert.ok(!executed.has(toolCallId), 'a call ran twice');
      executed.add(toolCallId);
      const decision = events.find((event) => event.type === 'approval_end' && event.toolCallId === toolCallId);
      const needed = options.tools.find((each) => each.name === name).needsApproval === true;
      assert.ok(decision ? decision.approved : !needed, 'a call ran without its approval');
      assert.ok(agent.state.pendingToolCalls.includes(toolCallId), 'a call ran after its end');
    });
  }

  function abort(): void {
    if (agent.state.isStreaming) abortedAt ??= Date.now();
    agent.abort();
  }

  function queue(verb: 'steer' | 'followUp'): void {
    const entry = { text: `input ${tickets.length}`, verb, cancelled: false, delivered: undefined, refused: false };
    tickets.push(entry);
    if (chance(0.2))
      void wait()
        .then(wait)
        .then(() => cancel(entry));
    entry.ticket = agent[verb](entry.text, { wake: chance(0.8) });
    void entry.ticket.delivered.then((delivered) => (entry.delivered = delivered));
    entry.ticket.accepted.catch(() => (entry.refused = true));
  }

  function cancel(entry): void {
    if (entry?.ticket?.cancel()) entry.cancelled = true;
  }

  function decide(): void {
    const id = pick(...events.filter(({ type }) => type === 'approval_request').slice(-3))?.approvalId;
    (chance(0.7) ? agent.approve(id) : agent.deny(id, 'No')).catch((error) =>
      check(() => assert.ok(storeFailed, error)),
    );
  }

  function prompt(): void {
    const text = `prompt ${log.length}`;
    const { signal } = caller.controller;
    const continues = chance(0.15);
    signals.add(signal);
    const run = continues
      ? agent.continue({ signal })
      : agent.prompt(text, { signal, output: pick(undefined, undefined, {}) });
    caller.open++;
    void run
      .catch((error) => {
        if (error instanceof RunError) return error.result;
        check(() => assert.match(error.message, /during a run|nothing to continue/));
        return undefined;
      })
      .then((result) => {
        caller.open--;
        if (result && !continues && result.error?.code !== 'commit_failed') prompts.push(text);
        const whole = result?.reason === 'completed' || result?.reason === 'terminated';
        check(() => assert.equal(typeof result?.text, whole ? 'string' : 'undefined'));
      });
  }

  const acts = {
    steer: () => queue('steer'),
    followUp: () => queue('followUp'),
    cancel: () => cancel(pick(...tickets)),
    abort,
    signal() {
      const { controller } = caller;
      caller.controller = new AbortController();
      controller.abort();
    },
    stop: () => agent.stop(),
    configure: () => agent.configure({ systemPrompt: `Version ${log.length}` }),
    decide,
    prompt,
  };
  const act = (name: string) => (note(`> ${name}`), check(acts[name]));

  function moment(): void {
    if (budget === 0 || !chance(eagerness)) return;
    budget--;
    const name = pick('steer', 'followUp', 'abort', ...Object.keys(acts));
    if (chance(0.5)) act(name);
    else void wait().then(() => act(name));
  }

  const { options, wait, behave } = cast(random, { enter, moment, after, hang });
  const storeFaults = pick(0, 0, 0.02);
  let stored = Promise.resolve();
  // An abort waits for the store, so only a quick one leaves a time to check.
  const slowStore = chance(0.2);
  const abortMs = slowStore ? 60_000 : options.timeouts.abortGraceMs + 50;
  // Like a real store, it answers in order.
  const commit = () => {
    const fails = chance(storeFaults);
    storeFailed ||= fails;
    stored = stored.then(slowStore ? wait : pick(undefined, async () => {}));
    return stored.then(() => void (fails && fail(new Error('The store failed'))));
  };
  const agent = new Agent({
    ...options,
    commit: slowStore || chance(0.3) ? commit : undefined,
    onError: (error) => check(() => assert.notEqual(error?.code, 'internal', error)),
    inspect: ({ type, actorRef }) => void (type === '@xstate.actor' && actors.push(actorRef)),
  });

  agent.subscribe((event) => {
    events.push(event);
    note(`${label(event)} ${event.toolCallId ?? event.reason ?? ''}`);
    if (event.type !== 'agent_end') return;
    check(() => assert.notEqual(event.error?.code, 'internal', event.error?.message));
    check(() => assert.ok(Date.now() - (abortedAt ?? Infinity) <= abortMs, 'a slow abort'));
    abortedAt = undefined;
  });
  agent.subscribe((event) => {
    if (event.type === 'approval_request' && chance(0.4)) void wait().then(() => act('decide'));
    return chance(0.15) ? behave(() => {}) : moment();
  });
  agent.onChange(() =>
    check(() =>
      assert.ok(agent.state.status !== 'idle' || vi.getTimerCount() === ownTimers, 'a timer outlived its run'),
    ),
  );
  if (chance(0.3)) agent.onChange(moment);

  for (let round = 0; round < 2; round++) {
    hung = false;
    act('prompt');
    await vi.runAllTimersAsync();
    // What is left waits for a person, or for code that hangs.
    for (let tries = 0; agent.state.status !== 'idle'; tries++) {
      assert.ok(tries < 100, 'the agent never became idle');
      const waitsForPerson = agent.state.pendingApprovals.length > 0 && !options.onApproval && caller.open === 0;
      assert.ok(hung || waitsForPerson, `stuck in ${agent.state.status}, with nothing to wait for`);
      const deciding = agent.state.pendingApprovals.length > 0 && tries < 20 && chance(0.8);
      act(deciding ? 'decide' : 'abort');
      if (!deciding) {
        const { run } = agent.actor.getSnapshot().children;
        void after(abortMs).then(() =>
          check(() => assert.notEqual(run.getSnapshot().status, 'active', 'not ended by an abort')),
        );
      }
      await vi.runAllTimersAsync();
    }
  }
  budget = 0;

  if (findings.length > 0) throw findings[0];
  const { messages, queued, ...state } = agent.state;
  assertEventOrder(events);
  assertPaired(messages);
  const ended = events.filter(({ type }) => type === 'message_end').map(({ message }) => message);
  assert.deepEqual(messages, ended);
  assert.deepEqual(JSON.parse(JSON.stringify(messages)), messages);
  assert.deepEqual(
    events.flatMap((event) => (event.type === 'agent_end' ? event.messages : [])),
    messages,
  );
  for (const { role, toolCallId, isError } of messages)
    assert.ok(role !== 'toolResult' || isError || executed.has(toolCallId), 'a success that no tool gave');
  for (const { toolCallId, content } of messages.filter((message) => /^(id\d+|same|call_\d+)$/.test(textOf(message))))
    assert.equal(content[0].text, toolCallId, "another call's result");

  const history = messages.map(textOf);
  const inputs = [...history, ...queued.map(({ message }) => textOf(message))];
  const copies = (text: string) => inputs.filter((each) => each === text).length;
  for (const text of prompts) assert.equal(copies(text), 1, text);
  for (const { text, cancelled, refused, delivered } of tickets) {
    assert.equal(copies(text), cancelled || refused ? 0 : 1, `copies of ${text}`);
    assert.equal(delivered, cancelled || refused ? false : history.includes(text) || undefined, `ticket of ${text}`);
  }
  for (const verb of ['steer', 'followUp']) {
    const sent = tickets.filter((entry) => entry.verb === verb && copies(entry.text)).map(({ text }) => text);
    assert.deepEqual(
      inputs.filter((text) => sent.includes(text)),
      sent,
      `the order of ${verb}`,
    );
  }

  const { isStreaming, streamingMessage, pendingToolCalls, pendingApprovals } = state;
  assert.deepEqual([isStreaming, streamingMessage, pendingToolCalls, pendingApprovals], [false, undefined, [], []]);
  assert.equal(caller.open, 0, 'a prompt never settled');
  const live = actors.filter((actor) => actor.getSnapshot().status === 'active').map(({ id }) => id);
  assert.deepEqual(live, [agent.actor.id], 'live actors');
  for (const signal of signals) assert.equal(getEventListeners(signal, 'abort').length, 0, 'abort listeners');
  return events;
}

test(`keeps its promises through ${RUNS} runs with random faults`, { timeout: 120_000 + RUNS * 100 }, async () => {
  fakeClock();
  const unhandled: unknown[] = [];
  const onUnhandled = (error: unknown) => void unhandled.push(error);
  const { random } = Math;
  process.on('unhandledRejection', onUnhandled);
  onTestFinished(() => {
    process.off('unhandledRejection', onUnhandled);
    Math.random = random;
  });

  const seen = new Set<string>();
  for (let seed = SEED, runs = 0; runs < RUNS; seed++) {
    const log: string[] = [];
    try {
      vi.setSystemTime(0);
      const events = await play(seed, log);
      assert.deepEqual(unhandled, []);
      for (const { type, reason } of events) seen.add(type === 'agent_end' ? reason : type);
      runs += events.filter(({ type }) => type === 'agent_end').length;
    } catch (cause) {
      throw new Error(`CHAOS_SEED=${seed} fails: ${cause.message}\n${log.join('\n')}`, { cause });
    }
  }
  // Guards the test itself: a cast that stopped misbehaving would prove little.
  const kinds = 'completed terminated stopped limit truncated refused aborted error retry approval_end'.split(' ');
  expect(RUNS < 1000 ? [] : kinds.filter((kind) => !seen.has(kind))).toEqual([]);
});
