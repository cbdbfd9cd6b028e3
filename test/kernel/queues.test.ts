// Input and control that arrive at awkward moments. Each sweep tries every event, and a few microtasks after it.

import { textOf } from 'loopchart';
import { describe, expect, test } from 'vitest';
import { scripted } from '../support/agent.ts';
import { assertEventOrder, assertPaired } from '../support/contract.ts';
import { calls, line, lines, spyTool } from '../support/script.ts';
import { WIDEN } from '../support/widen.ts';

const MICROTASKS = WIDEN > 1 ? [0, 1, 2, 3] : [0, 2];

const nextTask = () => new Promise((resolve) => setImmediate(resolve));

/** Runs a prompt of two turns or more for each moment, does `act` at that moment, and gives the agent once idle. */
async function* sweep(options: object, act: (agent) => unknown, prepare = (_agent) => {}) {
  for (let at = 0, acted = true; acted; at++)
    for (const microtasks of MICROTASKS) {
      const started = scripted((_, index) => (index ? 'Ok' : calls('a')), { tools: [spyTool('a')], ...options });
      const { agent, seen } = started;
      let outcome;
      acted = false;
      agent.subscribe(() => {
        if (seen.events.length !== at + 1) return;
        acted = true;
        void (async () => {
          for (let tick = 0; tick < microtasks; tick++) await Promise.resolve();
          outcome = await act(agent);
        })();
      });
      prepare(agent);
      await agent.prompt('Go');
      await nextTask();
      await agent.waitForIdle();
      assertEventOrder(seen.events);
      assertPaired(agent.state.messages);
      if (acted) yield { ...started, outcome, moment: `event ${at} + ${microtasks}` };
    }
}

const copiesIn = (messages, text: string) => lines(messages).filter((each) => each === `user: ${text}`).length;

describe.each([
  ['with no commit', {}],
  ['with a commit', { commit: async () => {} }],
])('%s', (_, options) => {
  test.each(['steer', 'followUp'])('rule 10, fault 38: %s at any moment reaches the model once', async (verb) => {
    let count = 0;
    for await (const { agent, model, moment } of sweep(options, (it) => it[verb]('More'))) {
      expect([copiesIn(model.requests.at(-1).messages, 'More'), agent.state.queued], moment).toEqual([1, []]);
      count++;
    }
    expect(count).toBeGreaterThan(15 * MICROTASKS.length);
  });

  test('rule 10, fault 39: after an abort at any moment, each input is in one place and in order', async () => {
    const prepare = (agent) => {
      for (const text of ['S1', 'S2']) agent.steer(text, { wake: false });
      for (const text of ['F1', 'F2']) agent.followUp(text, { wake: false });
    };
    const modes = { ...options, followUpMode: 'all' };
    for await (const { agent, moment } of sweep(modes, (it) => it.abort(), prepare)) {
      const { messages, queued } = agent.state;
      const inputs = [...messages.filter(({ role }) => role === 'user'), ...queued.map(({ message }) => message)];
      expect(inputs.map(textOf), moment).toEqual(['Go', 'S1', 'S2', 'F1', 'F2']);
    }
  });

  test('rule 9: no hook is called after an abort at any moment', async () => {
    const log: string[] = [];
    const hook = (name: string) => ({ [name]: (given) => (log.push(name), Array.isArray(given) ? given : undefined) });
    const hooks = { ...hook('transformContext'), ...hook('beforeToolCall'), ...hook('shouldStopAfterTurn') };
    for await (const { moment } of sweep({ ...options, ...hooks }, (it) => (it.abort(), log.splice(0))))
      expect(log, moment).toEqual([]);
  });

  test('rule 10: a cancel at any moment either works or says that it is too late', async () => {
    let ticket;
    const outcomes = new Set();
    const prepare = (agent) => void (ticket = agent.followUp('Maybe', { wake: false }));
    for await (const { agent, outcome, moment } of sweep(options, () => ticket.cancel(), prepare)) {
      expect([await ticket.delivered, copiesIn(agent.state.messages, 'Maybe')], moment).toEqual([!outcome, +!outcome]);
      outcomes.add(outcome);
    }
    expect(outcomes.size).toBe(2);
  });

  test('rule 8: stop() at any moment ends the run with the turn that is open, or else at once', async () => {
    const prepare = (agent) => void agent.followUp('Later', { wake: false });
    const stop = (agent) => (
      agent.stop(),
      lines(agent.state.messages).filter((text) => text.startsWith('assis')).length
    );
    for await (const { model, outcome, moment } of sweep(options, stop, prepare))
      expect(model.requests.length, moment).toBeLessThanOrEqual(outcome + 1);
  });

  test('fault 40: a reset at any moment is refused, or else leaves nothing of the old run', async () => {
    const reset = async (agent) => (agent.reset(), 'done');
    for await (const { agent, outcome, moment } of sweep(options, (it) => reset(it).catch(String))) {
      expect(outcome, moment).toMatch(/^done$|during a run/);
      expect(agent.state.messages, moment).toHaveLength(outcome === 'done' ? 0 : 4);
    }
  });
});

test('fault 40: of two prompts in one tick, the second is refused and leaves no trace', async () => {
  const { agent } = scripted(['Ok']);
  const [first, second] = await Promise.allSettled([agent.prompt('One'), agent.prompt('Two')]);
  expect([first.value.text, second.reason.message]).toEqual(['Ok', expect.stringContaining('during a run')]);
  expect(lines(agent.state.messages)).toEqual(['user: One', 'assistant: Ok']);
});

test('fault 40: a prompt right after input that woke the agent is refused', async () => {
  const { agent } = scripted(['Ok']);
  agent.steer('One');
  await expect(agent.prompt('Two')).rejects.toThrow(/during a run/);
  expect((await agent.waitForIdle()).text).toBe('Ok');
});

test('a prompt can follow as soon as the state says idle', async () => {
  const { agent } = scripted(['One', 'Two']);
  const first = agent.prompt('Go');
  const second = new Promise((resolve) => {
    const stop = agent.onChange(() => agent.state.status === 'idle' && (stop(), resolve(agent.prompt('Again'))));
  });
  expect([(await first).text, (await second).text]).toEqual(['One', 'Two']);
});

test('rule 10: a ticket is no promise, and its id is that of the queued input', async () => {
  const { agent } = scripted([]);
  const ticket = agent.followUp('Hi', { wake: false });
  expect(await Promise.resolve(ticket)).toBe(ticket);
  expect(agent.state.queued.map(({ id, queue, message }) => [id, queue, line(message)])).toEqual([
    [ticket.id, 'followUp', 'user: Hi'],
  ]);
});

test('rule 10: input that is cancelled as it wakes the agent sends nothing', async () => {
  const { agent, model } = scripted([]);
  agent.steer('Oops').cancel();
  await agent.waitForIdle();
  expect([model.requests, agent.state.messages]).toEqual([[], []]);
});

test.each(['length', 'refusal'])(
  'rule 10: input that waits when a reply ends with %s starts a run',
  async (stopReason) => {
    const { agent } = scripted([() => (agent.followUp('More'), { text: 'Hal', stopReason }), 'Ok']);
    await agent.prompt('Go');
    expect(lines((await agent.waitForIdle()).messages)).toEqual(['user: More', 'assistant: Ok']);
  },
);

test('rule 10: new input wakes an agent whose older input was left waiting, and follows it', async () => {
  const { agent } = scripted([() => (agent.steer('Old'), new Error('Down')), 'A', 'B']);
  await agent.prompt('Go').catch(() => {});
  agent.steer('New');
  expect((await agent.waitForIdle()).messages.map(textOf)).toEqual(['Old', 'A', 'New', 'B']);
});

test('the failure of a woken run goes to onError, and waitForIdle gives it without rejecting', async () => {
  const { agent, errors } = scripted([new Error('Down')]);
  agent.followUp('Hi');
  expect(await agent.waitForIdle()).toMatchObject({ reason: 'error', error: { message: 'Down' } });
  expect(errors).toMatchObject([{ name: 'RunError', cause: { message: 'Down' } }]);
});
