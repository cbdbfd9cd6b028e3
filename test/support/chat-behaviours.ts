// What a chat does on every kind of handle.

import { agentTool, ModelError, textOf, tool } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { API, chunksIn, pausedModel, refusalIn, site, userMessage, wordsIn } from './chat-page.ts';
import { calls, deferred, lines, spyTool } from './script.ts';

/** Calls the tools that a message names after "use", and else repeats it, with a number that tells replies apart. */
export function echoModel() {
  let count = 0;
  return scriptedModel(({ messages }, index) => {
    const last = messages.at(-1);
    if (last.role === 'toolResult') return 'Done';
    const [first, ...names] = textOf(last).split(' ');
    if (first === 'use') return calls(...names.map((name, at) => ({ name, id: `${name}-${index}-${at}` })));
    return { text: [`Re ${textOf(last)}`, ` #${++count}`] };
  });
}

const saysSlow = ({ messages }) => textOf(messages.at(-1)) === 'slow';
const ask = (more = {}) => tool({ name: 'ask', description: 'Ask the user', resultSchema: z.string(), ...more });

/**
 * `host(agentOptions)` gives the conversation's `id`, the `open` function of each of the `replicas`, and `peek()`,
 * which gives a handle for the test itself.
 */
export function chatBehaviours(host): void {
  async function start(agentOptions = {}, handlerOptions = {}) {
    const model = pausedModel(echoModel(), saysSlow);
    const pay = spyTool('pay', { needsApproval: true });
    const hosted = await host({ model, tools: [pay, spyTool('read'), ask()], onError: () => {}, ...agentOptions });
    const served = site(hosted, { clientTools: ['ask'], ...handlerOptions });
    const history = async () => lines((await hosted.peek()).state.messages);
    return { ...served, model, pay, peek: hosted.peek, history };
  }

  test('a stop that overtakes its message still ends the reply', async () => {
    const arrived = deferred();
    const overtaken = deferred();
    async function canOpen({ request }) {
      if (request.method === 'POST') {
        arrived.resolve();
        await overtaken.promise;
      }
      return true;
    }
    const { visit, peek } = await start({}, { canOpen });
    const { chat, client } = await visit();
    const sent = chat.sendMessage({ text: 'slow' });
    await arrived.promise;
    const stopped = client.stop();
    overtaken.resolve();
    await Promise.all([sent, stopped]);
    expect([chat.status, (await peek()).state.status]).toEqual(['ready', 'idle']);
  });

  test('a stop that is not awaited spares the next message', async () => {
    const methods = [];
    const nextIsSent = deferred();
    async function canOpen({ request }) {
      if (request.method === 'DELETE') await nextIsSent.promise;
      methods.push(request.method);
      return true;
    }
    const { visit, history } = await start({}, { canOpen });
    const { chat, client } = await visit();
    await chat.sendMessage({ text: 'a' });
    const stopped = client.stop();
    const { fetch } = client.transport;
    const body = JSON.stringify({ id: chat.id, messages: [...chat.messages, userMessage('u2', 'b')] });
    const sent = fetch(API, { method: 'POST', headers: { 'content-type': 'application/json' }, body });
    // Even a server that is slow with the stop has it first.
    await client.history();
    nextIsSent.resolve();
    await Promise.all([stopped, sent.then((response) => response.text())]);
    expect(methods.filter((method) => method !== 'GET')).toEqual(['POST', 'DELETE', 'POST']);
    expect((await history()).slice(2)).toEqual(['user: b', 'assistant: Re b #2']);
  });

  test.each([false, true])('sends, edits and regenerates, and a reload shows the same (plain: %s)', async (plain) => {
    const { visit, history, model, errors } = await start();
    const page = await visit({ plain });
    const { chat } = page;
    await chat.sendMessage({ text: 'a' });
    await chat.sendMessage({ text: 'use read' });
    await chat.sendMessage({ text: 'b' });
    await chat.regenerate();
    expect(page.lines().slice(3)).toEqual([
      'assistant: tool-read output-available read ran | Done',
      'user: b',
      'assistant: Re b #3',
    ]);
    expect(lines(model.requests.at(-1).messages).at(-1)).toBe('user: b');
    await page.expectSameAfterReload();

    for (const text of ['c', 'd', 'c']) await chat.sendMessage({ text, messageId: chat.messages[2].id });
    expect(await history()).toEqual(['user: a', 'assistant: Re a #1', 'user: c', 'assistant: Re c #6']);
    await page.expectSameAfterReload();

    const reloaded = await visit({ plain });
    await reloaded.chat.regenerate();
    await reloaded.chat.regenerate({ messageId: reloaded.chat.messages[1].id });
    expect(reloaded.lines()).toEqual(['user: a', 'assistant: Re a #8']);
    expect(await history()).toEqual(reloaded.lines());
    expect(errors).toEqual([]);
  });

  test('goes on in the same message after approvals, and fires onToolCall once for a call', async () => {
    const { visit, pay, peek } = await start();
    const fired = [];
    const page = await visit({ onToolCall: ({ toolCall }) => void fired.push(toolCall.toolName) });
    const decisions = [];
    await page.chat.sendMessage({ text: 'use pay pay read' });
    const agent = await peek();
    const bothDecided = new Promise((resolve) =>
      agent.subscribe((event) => event.type === 'approval_end' && decisions.push(event.by) === 2 && resolve()),
    );
    await page.expectSameAfterReload();
    await page.decide(true, false);
    await page.endsWith('Done');
    expect(page.lines()[1]).toBe(
      'assistant: tool-pay output-available pay ran | tool-pay output-denied | tool-read output-available read ran | Done',
    );
    await page.expectSameAfterReload();
    await bothDecided;
    expect([pay.runs.length, fired, decisions]).toEqual([1, ['pay', 'pay', 'read'], ['ann', 'ann']]);
  });

  test.each([false, true])(
    'queues what is typed during an approval, and answers below it (reload: %s)',
    async (reload) => {
      const { visit, pay } = await start();
      let page = await visit();
      await page.chat.sendMessage({ text: 'use pay' });
      await page.chat.sendMessage({ text: 'also' });
      expect([page.chat.status, page.lines().slice(1)]).toEqual([
        'ready',
        ['assistant: tool-pay approval-requested', 'user: also'],
      ]);
      await page.expectSameAfterReload();
      if (reload) {
        page = await visit();
        await page.chat.resumeStream();
      }
      await page.decide(true);
      await page.endsWith('#1');
      expect(page.lines().slice(1)).toEqual([
        'assistant: tool-pay output-available pay ran',
        'user: also',
        'assistant: Re also #1',
      ]);
      await page.expectSameAfterReload();
      expect(pay.runs).toHaveLength(1);
    },
  );

  test('edits a message that is still queued', async () => {
    const { visit, history } = await start();
    const page = await visit();
    await page.chat.sendMessage({ text: 'use pay' });
    await page.chat.sendMessage({ text: 'one' });
    for (const text of ['two', 'three']) await page.chat.sendMessage({ text, messageId: page.chat.lastMessage.id });
    await page.decide(false);
    await page.endsWith('#1');
    expect((await history()).slice(3)).toEqual(['user: three', 'assistant: Re three #1']);
    await page.expectSameAfterReload();
  });

  test('answers what is typed while a reply streams below that, once', async () => {
    const { visit, model, peek } = await start();
    const page = await visit();
    const first = page.chat.sendMessage({ text: 'slow' });
    await page.shows('First');
    const agent = await peek();
    agent.onChange(() => agent.state.queued.length > 0 && model.finish());
    await Promise.all([first, page.chat.sendMessage({ text: 'next' })]);
    expect(page.lines()).toEqual(['user: slow', 'assistant: First and last', 'user: next', 'assistant: Re next #1']);
    await page.expectSameAfterReload();
  });

  test('resumes a reply live after the page that asked for it has gone', async () => {
    const { visit, model, settled, errors } = await start();
    const gone = await visit();
    void gone.chat.sendMessage({ text: 'slow' });
    await gone.shows('First');
    await gone.chat.stop();
    const pages = [await visit(), await visit()];
    const resumed = pages.map(({ chat }) => chat.resumeStream());
    for (const page of pages) await page.until(() => page.parts('streaming')[0]?.text === 'First');
    model.finish();
    await Promise.all(resumed);
    for (const page of pages) expect(page.lines()).toEqual(['user: slow', 'assistant: First and last']);
    // It has missed the end of the run altogether.
    await gone.chat.resumeStream();
    expect(gone.lines()).toEqual(pages[0].lines());
    await settled();
    expect(errors).toEqual([]);
  });

  test('stops a reply, keeps its words, and takes an edit at once', async () => {
    const { visit, post, history } = await start();
    const page = await visit();
    const sent = page.chat.sendMessage({ text: 'slow' });
    await page.shows('First');
    const { id } = page.chat.messages[0];
    expect(await refusalIn(await post({ messages: [userMessage(id, 'b')], messageId: id }))).toBe('409 busy');
    const regenerate = { messages: [userMessage(id, 'slow')], trigger: 'regenerate-message' };
    expect(await refusalIn(await post(regenerate))).toBe('409 busy');
    await page.client.stop();
    await sent;
    expect([page.chat.status, page.lines()]).toEqual(['ready', ['user: slow', 'assistant: First']]);
    await page.expectSameAfterReload();
    await page.chat.sendMessage({ text: 'b', messageId: id });
    expect(await history()).toEqual(['user: b', 'assistant: Re b #1']);
  });

  test('stops a run that waits for an approval, and an edit drops what was queued', async () => {
    const { visit, pay, history } = await start();
    const page = await visit();
    await page.chat.sendMessage({ text: 'use pay' });
    await page.chat.sendMessage({ text: 'parked' });
    await page.client.stop();
    await page.chat.resumeStream();
    expect(page.parts('approval-requested')).toEqual([]);
    await page.chat.sendMessage({ text: 'b', messageId: page.chat.messages[0].id });
    expect([await history(), pay.runs]).toEqual([['user: b', 'assistant: Re b #1'], []]);
    await page.expectSameAfterReload();
  });

  test('stops a run that has yet to start', async () => {
    const { post, fetch, id, peek } = await start();
    const response = await post({ messages: [userMessage('u1', 'slow')] });
    expect((await fetch(`${API}/${encodeURIComponent(id)}/stream`, { method: 'DELETE' })).status).toBe(204);
    await response.text();
    const agent = await peek();
    const result = await agent.waitForIdle();
    // On Temporal the stop can come before a worker has begun. No run starts then, and the message stays queued.
    if (result) expect(result.reason).toBe('aborted');
    else expect(lines(agent.state.queued.map(({ message }) => message))).toEqual(['user: slow']);
  });

  test('asks for the approvals of a sequential batch one after another', async () => {
    const { visit, pay } = await start({ toolExecution: 'sequential' });
    const page = await visit();
    await page.chat.sendMessage({ text: 'use pay read pay' });
    await page.decide(false);
    await page.endsWith('read ran | tool-pay approval-requested');
    await page.expectSameAfterReload();
    await page.decide(true);
    await page.endsWith('Done');
    await page.expectSameAfterReload();
    expect(pay.runs).toHaveLength(1);
  });

  test('does once what a request asks, however often and wherever it arrives', async () => {
    const { visit, fetch, requests, pay, history, errors } = await start();
    const thrice = async (url, init) => {
      const together = await Promise.all([fetch(url, init), fetch(url, init)]);
      const words = await Promise.all(together.map(wordsIn));
      expect(words[1]).toBe(words[0]);
      return fetch(url, init);
    };
    const { chat, client, decide, endsWith, expectSameAfterReload } = await visit();
    Object.assign(chat.transport, { fetch: thrice });
    await chat.sendMessage({ text: 'a' });
    await chat.sendMessage({ text: 'b', messageId: chat.messages[0].id });
    await chat.sendMessage({ text: 'use pay' });
    await decide(true);
    await endsWith('Done');
    expect(await history()).toEqual([
      'user: b',
      'assistant: Re b #2',
      'user: use pay',
      'assistant: [pay]',
      'toolResult: pay ran',
      'assistant: Done',
    ]);
    await expectSameAfterReload();
    expect([pay.runs.length, errors]).toEqual([1, []]);
    expect(requests.filter(({ method }) => method === 'POST')).toHaveLength(12);
    expect(await client.history()).toHaveLength(4);
  });

  test('lets only the right user decide, and tells the page whose decision it is', async () => {
    const { visit, post, pay } = await start({}, { canDecide: ({ user }) => user === 'boss' });
    const customer = await visit();
    await customer.chat.sendMessage({ text: 'use pay' });
    for (const page of [customer, await visit()])
      expect(page.parts('approval-requested')[0].approval.descriptor).toEqual({ canDecide: false });
    const forged = structuredClone(customer.chat.messages);
    const part = forged[1].parts.at(-1);
    Object.assign(part, { state: 'approval-responded', approval: { id: part.approval.id, approved: true } });
    expect(await refusalIn(await post({ messages: forged }))).toBe('403 forbidden');
    Object.assign(part, { state: 'output-available', output: 'Paid' });
    expect((await chunksIn(await post({ messages: forged }))).at(-1)).toMatchObject({ finishReason: 'tool-calls' });
    expect(pay.runs).toEqual([]);

    const boss = await visit({ user: 'boss' });
    expect(boss.parts('approval-requested')[0].approval.descriptor).toBeUndefined();
    await boss.decide(true);
    await boss.endsWith('Done');
    await customer.chat.resumeStream();
    expect([customer.lines(), pay.runs.length]).toEqual([boss.lines(), 1]);
  });

  test('has the browser answer a question, also after a reload, and refuses an answer that does not fit', async () => {
    const { visit, history } = await start();
    const fired = [];
    const onToolCall = ({ toolCall }) => void fired.push(toolCall.toolName);
    const gone = await visit({ onToolCall });
    await gone.chat.sendMessage({ text: 'use read ask' });
    expect(gone.lines()[1]).toBe('assistant: tool-read output-available read ran | tool-ask input-available');
    await gone.expectSameAfterReload();
    const page = await visit({ onToolCall });
    await page.chat.resumeStream();
    expect(fired).toEqual(['read', 'ask', 'ask']);

    const { toolCallId } = page.parts('input-available')[0];
    await page.chat.addToolOutput({ tool: 'ask', toolCallId, output: 42 });
    await page.until(() => page.chat.status === 'error');
    expect(page.chat.error.statusCode).toBe(422);
    await page.chat.addToolOutput({ tool: 'ask', toolCallId, output: 'Blue' });
    await page.until(() => page.chat.status !== 'error');
    await page.endsWith('Done');
    expect((await history()).slice(3)).toEqual(['toolResult: Blue', 'assistant: Done']);
    await page.expectSameAfterReload();
    expect(fired).toHaveLength(3);
  });

  test('runs a client tool in onToolCall only once it is approved, and passes its error on', async () => {
    const { visit, peek } = await start({ tools: [ask({ needsApproval: true })] });
    const fired = [];
    const page = await visit({
      onToolCall({ toolCall: { toolCallId } }) {
        fired.push(toolCallId);
        void page.chat.addToolOutput({ tool: 'ask', toolCallId, state: 'output-error', errorText: 'No camera' });
      },
    });
    await page.chat.sendMessage({ text: 'use ask ask' });
    expect(fired).toEqual([]);
    await page.decide(false, true);
    await page.endsWith('Done');
    expect(fired).toEqual(['ask-0-1']);
    expect((await peek()).state.messages[3]).toMatchObject({ isError: true, content: [{ text: 'No camera' }] });
    await page.expectSameAfterReload();
  });

  test('keeps a nested agent alive between requests, and shows its call as what is to be approved', async () => {
    const pay = spyTool('pay', { needsApproval: true });
    const paying = (cents) => calls({ name: 'pay', arguments: { cents } });
    const childModel = scriptedModel([paying(1), paying(2), 'Paid']);
    const helper = agentTool({ name: 'helper', description: '', model: childModel, tools: [pay] });
    const model = scriptedModel([calls({ name: 'helper', arguments: { prompt: 'Pay' } }), 'Done']);
    const { visit, settled } = await start({ model, tools: [helper] });
    await (await visit()).chat.sendMessage({ text: 'Go' });
    const page = await visit();
    for (const cents of [1, 2]) {
      await page.until(() => page.chat.status === 'ready' && page.parts('approval-requested').length > 0);
      expect(page.parts('approval-requested')).toMatchObject([{ type: 'tool-pay', input: { cents } }]);
      await page.decide(cents === 2);
    }
    await page.endsWith('Done');
    expect(page.lines()[1]).toBe(
      'assistant: tool-helper output-available Paid | tool-pay output-denied | tool-pay output-available Approved. | Done',
    );
    expect(pay.runs).toEqual([{ cents: 2 }]);
    await settled();
  });

  test("tells only the code of a failed run, and the chat's retry goes on from there", async () => {
    const { visit, history } = await start({ model: scriptedModel([new ModelError('quota', 'db.internal'), 'Hello']) });
    const page = await visit();
    await page.chat.sendMessage({ text: 'a' });
    expect(page.chat.error.message).toBe('The run failed (quota).');
    await page.chat.regenerate();
    expect([page.lines(), await history()]).toEqual(Array(2).fill(['user: a', 'assistant: Hello']));
  });
}
