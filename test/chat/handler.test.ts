// How the chat handler streams, goes on after a loss, and cleans up.

import fc from 'fast-check';
import { ConversationError } from 'loopchart';
import { approvalsAnswered, toUIMessages } from 'loopchart/ai-sdk';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { echoModel } from '../support/chat-behaviours.ts';
import { API, chunksIn, pausedModel, refusalIn, transcript, userMessage } from '../support/chat-page.ts';
import { fail, heldTool, lines, never, spyTool } from '../support/script.ts';
import { widened } from '../support/widen.ts';
import { hello, onAgent, onStore } from './setup.ts';

describe('handles', () => {
  test('are all closed, whatever came of their requests', async () => {
    const { visit, post, fetch, handles, settled } = onStore({ tools: [spyTool('pay', { needsApproval: true })] });
    const page = await visit();
    await page.chat.sendMessage({ text: 'use pay' });
    await post({ messages: [userMessage('unread', 'Nobody reads this response')] });
    await post({ messages: [userMessage(page.chat.messages[0].id, 'Refused')] });
    await page.chat.resumeStream();
    await page.client.stop();
    await fetch(`${API}/c/messages`);
    await settled();
    expect([handles.opened.length, handles.closed]).toEqual([6, 6]);
  });

  test('stay open for a run whose browser has gone, and not for a browser that only watched', async () => {
    const slow = heldTool('slow');
    const { post, fetch, handles, settled, store } = onStore({ tools: [slow] });
    await (await post({ messages: [userMessage('u1', 'use slow')] })).body.cancel();
    await slow.started;
    await (await fetch(`${API}/c/stream`)).body.cancel();
    await new Promise((resolve) => handles.opened[1].onClose(resolve));
    expect(handles.closed).toBe(1);
    slow.finish();
    await settled();
    expect([handles.closed, (await store.list())[0].status]).toEqual([2, 'idle']);
  });

  test('take over a run whose process has gone, and the reply is shown once', async () => {
    let attempts = 0;
    const { visit, handles, errors } = onStore({ model: pausedModel(echoModel(), () => attempts++ === 0) });
    const first = await visit();
    const sent = first.chat.sendMessage({ text: 'a' });
    await first.shows('First');
    const second = await visit();
    const resumed = second.chat.resumeStream();
    await second.until(() => second.parts('streaming').length > 0);
    await handles.opened[0].close();
    await Promise.all([sent, resumed]);
    expect([second.lines(), errors]).toEqual([['user: a', 'assistant: Re a #1'], []]);
    expect(JSON.parse(first.chat.error.message).code).toBe('unavailable');
  });

  test('that were deleted do not come back by an edit or a regenerate of their first turn', async () => {
    const { visit, store } = onStore();
    const writer = await visit();
    await writer.chat.sendMessage({ text: 'a' });
    const reader = await visit();
    await store.delete('c');
    for (const { chat } of [writer, reader]) {
      await chat.regenerate();
      expect(chat.error.statusCode).toBe(410);
      await chat.sendMessage({ text: 'b', messageId: chat.messages[0].id });
      expect([chat.error.statusCode, await store.list()]).toEqual([410, []]);
    }
    writer.chat.messages = [];
    await writer.chat.sendMessage({ text: 'c' });
    expect([writer.chat.error, (await store.list()).length]).toEqual([undefined, 1]);
  });

  test('do not bring a deleted conversation back, and end the streams of one', async () => {
    const { visit, store, fetch } = onStore({ model: pausedModel(echoModel(), () => true) });
    expect([await refusalIn(await fetch(`${API}/c/messages`)), await store.list()]).toEqual(['410 deleted', []]);
    const page = await visit();
    await page.chat.resumeStream();
    expect(page.chat.error).toBeUndefined();
    const sent = page.chat.sendMessage({ text: 'a' });
    await page.shows('First');
    await store.delete('c');
    await sent;
    expect(page.chat.status).toBe('error');
    await page.chat.sendMessage({ text: 'b' });
    expect([page.chat.error.statusCode, await store.list()]).toEqual([410, []]);
  });

  test.each([
    [new ConversationError('store_unavailable', 'db.internal'), '503 unavailable', 1],
    [new ConversationError('wrong_context', 'db.internal'), '403 forbidden', 0],
    [new TypeError('db.internal'), '500 internal', 1],
  ])('that cannot be opened (%s) give a status, and none of the words', async (error, refusal, reported) => {
    const { post, errors } = onAgent({}, { open: () => fail(error) });
    const response = await post(hello);
    expect(await response.clone().text()).not.toContain('db.internal');
    expect([await refusalIn(response), errors.length]).toEqual([refusal, reported]);
  });
});

describe('streams', () => {
  test('are kept alive while a tool is silent', async () => {
    const { post } = onAgent({ tools: [spyTool('slow', { execute: never })] });
    const reader = (await post({ messages: [userMessage('u1', 'use slow')] })).body.getReader();
    const read = async () => new TextDecoder().decode((await reader.read()).value);
    while (!(await read()).includes('tool-input-available'));
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const next = read();
    await vi.advanceTimersByTimeAsync(15_000);
    expect(await next).toBe(': waiting\n\n');
  });

  test("show the server's own steering, and go on", async () => {
    const slow = heldTool('slow');
    const { agent, visit } = onAgent({ tools: [slow] });
    const page = await visit();
    const sent = page.chat.sendMessage({ text: 'use slow' });
    await slow.started;
    agent.steer('news');
    slow.finish();
    await sent;
    expect(page.lines()[1]).toBe('assistant: tool-slow output-available slow ran | steering-message news | Re news #1');
  });

  test('have nothing to resume on an idle conversation', async () => {
    const { post, fetch } = onAgent();
    await chunksIn(await post(hello));
    expect((await fetch(`${API}/c/stream`)).status).toBe(204);
  });

  test("show an approver's edit, and not the note for the model", async () => {
    const { agent, visit } = onAgent({
      tools: [spyTool('pay', { needsApproval: true, parameters: { type: 'object' } })],
    });
    const page = await visit();
    await page.chat.sendMessage({ text: 'use pay' });
    await agent.approve(agent.state.pendingApprovals[0].approvalId, { args: { cents: 5 } });
    await page.chat.resumeStream();
    for (const { parts } of [page, await visit()])
      expect(parts('output-available')).toMatchObject([{ input: { cents: 5 }, output: 'pay ran' }]);
  });

  test.each(['send', 'regenerate'])(
    'show the reply to a message that a stop left queued, at the next %s',
    async (next) => {
      const { visit } = onAgent({ tools: [spyTool('pay', { needsApproval: true })] });
      const { chat, client, lines: shown } = await visit();
      for (const text of ['use pay', 'a']) await chat.sendMessage({ text });
      await client.stop();
      await (next === 'send' ? chat.sendMessage({ text: 'b' }) : chat.regenerate());
      expect(shown().at(-1)).toBe(next === 'send' ? 'assistant: Re a #1 | Re b #2' : 'assistant: Re a #1');
    },
  );

  test('send a decision that was still unsent when the user typed', async () => {
    const pay = spyTool('pay', { needsApproval: true });
    const { visit } = onAgent({ tools: [pay] });
    let isAutomatic = false;
    const page = await visit({ sendAutomaticallyWhen: (chat) => isAutomatic && approvalsAnswered(chat) });
    await page.chat.sendMessage({ text: 'use pay' });
    await page.decide(true);
    isAutomatic = true;
    await page.chat.sendMessage({ text: 'a' });
    expect(page.lines().slice(1)).toEqual([
      'assistant: tool-pay output-available pay ran',
      'user: a',
      'assistant: Re a #1',
    ]);
  });

  test('lose no reply when several messages were queued', async () => {
    const { visit } = onAgent({ tools: [spyTool('pay', { needsApproval: true })] });
    const page = await visit();
    for (const text of ['use pay', 'a', 'b']) await page.chat.sendMessage({ text });
    await page.decide(true);
    await page.endsWith('#2');
    expect(page.lines().slice(2)).toEqual(['user: a', 'user: b', 'assistant: Re a #1 | Re b #2']);
  });
});

test("a chat's retry sends a message that never arrived", async () => {
  const { agent, visit } = onAgent();
  const { chat } = await visit();
  await chat.sendMessage({ text: 'a' });
  chat.messages = [...chat.messages, userMessage('lost', 'b')];
  await chat.regenerate();
  expect(lines(agent.state.messages).slice(2)).toEqual(['user: b', 'assistant: Re b #2']);
});

test('after any sends, edits, regenerations, decisions and reloads, the page shows what the server has', async () => {
  const step = fc.record({
    act: fc.constantFrom('send', 'send', 'edit', 'regenerate', 'reload'),
    text: fc.constantFrom('a', 'b', 'use read', 'use pay read'),
    pick: fc.nat(),
  });
  await fc.assert(
    fc.asyncProperty(fc.array(step, { minLength: 3, maxLength: 7 }), fc.boolean(), async (steps, plain) => {
      const { agent, visit } = onAgent({ tools: [spyTool('pay', { needsApproval: true }), spyTool('read')] });
      let page = await visit({ plain });
      for (const { act, text, pick } of steps) {
        const { chat } = page;
        const inputs = chat.messages.filter(({ role }) => role === 'user');
        if (act === 'reload') page = await visit({ plain });
        else if (act === 'send' || inputs.length === 0) await chat.sendMessage({ text });
        else if (act === 'edit') await chat.sendMessage({ text, messageId: inputs[pick % inputs.length].id });
        else await chat.regenerate({ messageId: chat.messages[pick % chat.messages.length].id });
        // A call that ran on a branch that was left needs approval too.
        const asked = page.parts('approval-requested');
        await page.decide(...asked.map(() => pick % 2 === 0));
        if (asked.length > 0) await page.endsWith('Done');
        expect([page.chat.error, page.lines()]).toEqual([undefined, transcript(toUIMessages(agent))]);
      }
    }),
    { seed: 17, numRuns: widened(3) },
  );
});

describe('a reply that is refused', () => {
  const blocking = { afterReply: () => ({ block: true, reason: 'Rule 7' }) };
  const refusing = (text) => ({ model: scriptedModel([{ text, stopReason: 'refusal' }]) });
  const refusalText = ({ reason, blocked }) => `${reason} ${blocked}`;

  test.each([
    ['by a guardrail says so, without the reason', blocking, {}, 'This request could not be answered.'],
    ['by a guardrail shows refusalText', blocking, { refusalText }, 'Rule 7 true'],
    ['by the model says so', refusing(''), {}, 'This request could not be answered.'],
    ["by the model keeps the model's words", refusing('No.'), { refusalText }, 'No.'],
  ])('%s', async (_, agentOptions, handlerOptions, text) => {
    const page = await onAgent(agentOptions, handlerOptions).visit();
    await page.chat.sendMessage({ text: 'Hello' });
    expect(page.lines()).toEqual(['user: Hello', `assistant: ${text}`]);
    await page.expectSameAfterReload();
  });
});

test('a call that was stopped while it ran is not said to have failed', async () => {
  const pay = heldTool('pay');
  const page = await onAgent({ tools: [pay], timeouts: { abortGraceMs: 1 } }).visit();
  const sent = page.chat.sendMessage({ text: 'use pay' });
  await pay.started;
  await Promise.all([page.client.stop(), sent]);
  expect(page.parts('output-error')).toMatchObject([{ errorText: expect.stringContaining('may have taken effect') }]);
  await page.expectSameAfterReload();
});

test('regenerate, as a retry after the server was lost in a call, finishes that reply', async () => {
  const pay = heldTool('pay');
  const { visit, handles } = onStore({ tools: [pay] });
  const page = await visit();
  const sent = page.chat.sendMessage({ text: 'use pay' });
  await pay.started;
  await Promise.all([handles.opened.at(-1).close({ graceMs: 0 }), sent]);
  await page.chat.regenerate();
  expect([page.chat.error, page.lines().at(-1)]).toEqual([undefined, expect.stringMatching(/Done$/)]);
  await page.expectSameAfterReload();
});
