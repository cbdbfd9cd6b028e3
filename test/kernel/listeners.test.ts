// Watching an agent: listeners, events(), state and the inspection observer.

import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { after, fakeClock, scripted, timed } from '../support/agent.ts';
import { assertEventOrder } from '../support/contract.ts';
import { calls, fail, heldTool, label, lines, spyTool, unstamped } from '../support/script.ts';

const oneCall = (options = {}) => scripted([calls('a'), { text: ['O', 'k'] }], { tools: [spyTool('a')], ...options });

describe('listeners', () => {
  test('rule 11: are called in order, also for an event that one of them causes', async () => {
    const { agent, seen } = oneCall({ tools: [spyTool('a', { needsApproval: true })] });
    const heard: string[] = [];
    agent.subscribe((event) => {
      heard.push(`1 ${label(event)}`);
      if (event.type === 'approval_request') void agent.approve(event.approvalId);
    });
    agent.subscribe((event) => heard.push(`2 ${label(event)}`));
    await agent.prompt('Go');
    expect(heard).toEqual(seen.events.flatMap((event) => [`1 ${label(event)}`, `2 ${label(event)}`]));
    assertEventOrder(seen.events);
  });

  test('rule 11: see the state that their event leads to', async () => {
    const { agent } = oneCall({ tools: [spyTool('a', { needsApproval: true })], onApproval: () => true });
    const states: string[] = [];
    agent.subscribe((event) => {
      const { messages, pendingToolCalls, pendingApprovals, streamingMessage, isStreaming } = agent.state;
      const counts = [messages, pendingToolCalls, pendingApprovals].map(({ length }) => length).join('');
      const reply = streamingMessage ? ` ${lines([streamingMessage])[0]}` : '';
      states.push(`${event.type} ${counts}${reply}${isStreaming ? '' : ' over'}`);
    });
    await agent.prompt('Go');
    expect(states.join('|')).toBe(
      'agent_start 000|turn_start 000|message_start 000|message_end 100|message_start 100 assistant: |' +
        'tool_call_start 100 assistant: [a]|' +
        'message_update 100 assistant: [a]|message_end 200|tool_execution_start 210|approval_request 211|' +
        'approval_end 210|tool_run_start 210|tool_execution_end 200|message_start 200|message_end 300|turn_end 300|turn_start 300|' +
        'message_start 300 assistant: |message_update 300 assistant: O|message_update 300 assistant: Ok|' +
        'message_end 400|turn_end 400|agent_end 400 over',
    );
  });

  test.each(['parallel', 'sequential'])('rule 11: are awaited before each step of a %s run', async (toolExecution) => {
    fakeClock();
    let busy = 0;
    const steps: string[] = [];
    const step = (name: string, value?: unknown) => () => (steps.push(`${name} ${busy}`), value);
    const { agent } = scripted([step('request', calls('a', 'a')), step('request', 'Ok')], {
      toolExecution,
      tools: [spyTool('a', { execute: step('tool') })],
      beforeToolCall: step('preflight'),
      shouldStopAfterTurn: step('stop?'),
    });
    agent.subscribe(() => (busy++, after(10).then(() => busy--)));
    await timed(agent.prompt('Go').then(step('settled')));
    expect(steps).toHaveLength(9);
    expect(steps.filter((text) => !text.endsWith(' 0'))).toEqual([]);
  });

  test('rule 11: are awaited before a drain', async () => {
    fakeClock();
    const { agent } = oneCall();
    const stop = agent.subscribe(async ({ type }) => {
      if (type !== 'turn_end') return;
      stop();
      agent.steer(await after(10, 'Late'));
    });
    expect(lines((await timed(agent.prompt('Go'))).result.messages).slice(3)).toEqual(['user: Late', 'assistant: Ok']);
  });

  test.each([
    ['throws', () => fail()],
    ['rejects', async () => fail()],
  ])('rule 11, fault 42: one that %s on every event harms nothing', async (_, listener) => {
    const { agent, errors } = oneCall();
    const heard: unknown[] = [];
    agent.subscribe(listener);
    agent.subscribe((event) => heard.push(event));
    expect(lines((await agent.prompt('Go')).messages).slice(2)).toEqual(['toolResult: a ran', 'assistant: Ok']);
    assertEventOrder(heard);
    expect(errors).toEqual(heard.map(() => new Error('boom')));
  });

  test.each([
    ['no onError', undefined],
    ['an onError that throws', () => fail()],
    ['an onError that rejects', async () => fail()],
  ])('fault 42: with %s, their errors go to console.error', async (_, onError) => {
    const log = vi.spyOn(console, 'error').mockImplementation(() => {});
    onTestFinished(() => log.mockRestore());
    const { agent } = oneCall({ onError });
    agent.subscribe(({ type }) => type === 'tool_execution_end' && fail());
    expect((await agent.prompt('Go')).text).toBe('Ok');
    expect(log.mock.calls).toEqual([[new Error('boom')]]);
  });

  test('cannot change the history, the request or the result through an event', async () => {
    const scribble = (value: unknown): void => {
      if (typeof value !== 'object' || value === null) return;
      for (const [key, item] of Object.entries(value)) {
        scribble(item);
        if (typeof item !== 'object') Reflect.set(value, key, 666);
      }
    };
    const [plain, scribbled] = [0, 1].map(() =>
      scripted([{ ...calls('a'), usage: { input: 1 } }, 'Ok'], { tools: [spyTool('a')] }),
    );
    scribbled.agent.subscribe((event) => Object.values(event).forEach(scribble));
    expect(unstamped(await scribbled.agent.prompt('Go'))).toEqual(unstamped(await plain.agent.prompt('Go')));
    expect(scribbled.model.requests[1].messages).toEqual(plain.model.requests[1].messages);
  });

  test('can come and go while an event is being told', async () => {
    const { agent } = oneCall();
    const heard: string[] = [];
    const first = agent.subscribe(() => {
      first();
      second();
      const third = agent.subscribe(({ type }) => (heard.push(`third ${type}`), third()));
    });
    const second = agent.subscribe(({ type }) => heard.push(`second ${type}`));
    await agent.prompt('Go');
    expect(heard).toEqual(['third turn_start']);
  });
});

describe('events()', () => {
  test('gives one run, from the call on, however late it is read', async () => {
    const { agent, seen } = scripted(['One', 'Two']);
    const events = agent.events();
    await agent.prompt('Go');
    const expected = [...seen.events];
    await agent.prompt('Again');
    const read: unknown[] = [];
    for await (const event of events) read.push(event);
    expect(read).toEqual(expected);
  });

  test('can be left early without harm to the run', async () => {
    const { agent } = oneCall();
    const events = agent.events();
    const run = agent.prompt('Go');
    for await (const event of events) if (event.type === 'turn_start') break;
    expect((await run).text).toBe('Ok');
    expect(await events.next()).toEqual({ done: true, value: undefined });
  });

  test('ends with the agent_end of a failed run, and does not throw', async () => {
    const { agent } = scripted([new Error('Down')]);
    const events = agent.events();
    agent.steer('Go');
    let last;
    for await (last of events);
    expect(last).toMatchObject({ type: 'agent_end', reason: 'error', error: { message: 'Down' } });
  });

  test('fault 47: buffers 100,000 events and gives them in order', async () => {
    const text = Array.from({ length: 100_000 }, (_, index) => `${index} `);
    const { agent } = scripted([{ text }]);
    const events = agent.events();
    await agent.prompt('Go');
    let read = '';
    for await (const { delta } of events) read += delta?.text ?? '';
    expect(read === text.join('')).toBe(true);
  });
});

describe('state', () => {
  test("follows the chart's states", async () => {
    const { agent } = oneCall();
    const statuses = [agent.state.status];
    agent.onChange(() => agent.state.status !== statuses.at(-1) && statuses.push(agent.state.status));
    await agent.prompt('Go');
    expect(statuses.join(' ')).toMatch(
      /^idle .*streaming .*tool-preflight .*tool-batch .*steering-drain streaming .*follow-up-check .*idle$/,
    );
  });

  test('is a snapshot that stays the same object until something changes', async () => {
    const work = heldTool('work');
    const { agent } = scripted([calls('work'), 'Ok'], { tools: [work] });
    const run = agent.prompt('Go');
    await work.started;
    const during = agent.state;
    expect(agent.state).toBe(during);
    work.finish();
    await run;
    expect(during).toMatchObject({ status: 'tool-batch', pendingToolCalls: ['work'], messages: { length: 2 } });
    expect(agent.state).toMatchObject({ status: 'idle', isStreaming: false, messages: { length: 4 } });
    expect(() => agent.state.messages.push({})).toThrow(TypeError);
  });

  test('keeps an error until the next run or a reset', async () => {
    const { agent } = scripted([new Error('Down'), 'Ok', new Error('Down')]);
    for (const clear of [() => agent.continue(), async () => agent.reset()]) {
      await agent.prompt('Go').catch(() => {});
      expect(agent.state.errorMessage).toBe('Down');
      await clear();
      expect(agent.state.errorMessage).toBeUndefined();
    }
    expect([agent.state.messages, await agent.waitForIdle()]).toEqual([[], undefined]);
  });
});

describe('the inspection observer', () => {
  test('sees the three charts, and no message, argument or result', async () => {
    const seen: unknown[] = [];
    const charts = new Set<string>();
    const next = ({ actorRef, event, snapshot }) => {
      charts.add(actorRef.logic.id);
      seen.push(event, snapshot?.context);
    };
    const a = spyTool('a', { needsApproval: true, execute: () => 'SECRET' });
    const script = [{ text: 'SECRET', ...calls({ name: 'a', arguments: { key: 'SECRET' } }) }, new Error('SECRET')];
    const { agent } = scripted(script, { tools: [a], inspect: { next }, onApproval: () => true, context: 'SECRET' });
    agent.steer('SECRET', { wake: false });
    await expect(agent.prompt('SECRET')).rejects.toThrow('SECRET');
    expect([...charts].toSorted()).toEqual(['agent', 'run', 'tool']);
    expect(JSON.stringify(seen)).not.toContain('SECRET');
  });

  test('fault 43: harms nothing by throwing', async () => {
    const { agent, errors } = oneCall({ inspect: () => fail() });
    expect((await agent.prompt('Go')).text).toBe('Ok');
    expect(errors).toContainEqual(new Error('boom'));
  });
});
