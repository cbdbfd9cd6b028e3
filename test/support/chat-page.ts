// A site with `chatHandler` on its replicas, and pages on it that use the AI SDK's own Chat. No request leaves the process.

import { Chat } from '@ai-sdk/react';
import { DefaultChatTransport, validateUIMessages } from 'ai';
import { approvalsAnswered, chatClient, chatHandler } from 'loopchart/ai-sdk';
import { expect, onTestFinished } from 'vitest';
import { deferred } from './script.ts';

export const API = 'http://127.0.0.1:9/api/chat';

function briefPart({ type, state, text, output, errorText, parts, mediaType }) {
  if (type === 'text') return text;
  return [type, state, text ?? output ?? errorText ?? mediaType ?? parts?.[0].text].filter(Boolean).join(' ');
}

/** Each message in a line, such as "assistant: Paying | tool-pay approval-requested". */
export const transcript = (messages) =>
  messages.map(({ role, parts }) => {
    const shown = parts.filter(({ type }) => type !== 'step-start');
    return `${role}: ${shown.map(briefPart).join(' | ')}`;
  });

export const userMessage = (id, text) => ({ id, role: 'user', parts: [{ type: 'text', text }] });

/** A reply that writes its first words, and the rest when `finish` is called. */
export function pausedModel(model, when: (request) => boolean) {
  const gate = deferred();
  async function stream(request, writer) {
    if (!when(request)) return model.stream(request, writer);
    writer.text('First');
    request.signal.addEventListener('abort', () => gate.resolve());
    await gate.promise;
    request.signal.throwIfAborted();
    writer.text(' and last');
    return { stopReason: 'stop' };
  }
  return Object.assign({ ...model, stream }, { finish: gate.resolve });
}

/** `replicas` are the `open` functions of the servers, which take the requests in turn. */
export function site({ id, replicas }, options = {}) {
  const errors = [];
  const work = [];
  const handlers = replicas.map((open) =>
    chatHandler({
      open,
      canOpen: ({ request }) => request.headers.get('x-user') ?? 'ann',
      canDecide: () => true,
      waitUntil: (promise) => void work.push(promise),
      onError: (error) => void errors.push(error),
      ...options,
    }),
  );
  const requests = [];

  /** As a network does, it cancels the response when the request is aborted. */
  async function fetch(url, init = {}) {
    const handler = handlers[requests.push({ url, ...init }) % handlers.length];
    if (requests.length > 100) throw new Error('The chat keeps asking.');
    const response = await handler(new Request(url, init));
    if (!response.body || !init.signal) return response;
    return new Response(response.body.pipeThrough(new TransformStream(), { signal: init.signal }), response);
  }

  const post = (body, headers = {}) =>
    fetch(API, {
      method: 'POST',
      headers: { 'content-type': 'application/json', ...headers },
      body: JSON.stringify({ id, trigger: 'submit-message', ...body }),
    });

  /** Loads the page. With `plain`, its transport is the AI SDK's default one, which sends the whole history. */
  async function visit({ user, plain = false, ...chatOptions } = {}) {
    const asUser = (url, init) =>
      fetch(url, { ...init, headers: { ...init?.headers, ...(user && { 'x-user': user }) } });
    const client = chatClient({ id, api: API, fetch: asUser });
    const chat = new Chat({
      id,
      messages: await client.history(),
      transport: new DefaultChatTransport(plain ? { api: API, fetch: asUser } : client.transport),
      sendAutomaticallyWhen: approvalsAnswered,
      ...chatOptions,
    });
    onTestFinished(() => chat.stop());
    const lines = () => transcript(chat.messages);
    const parts = (state) => chat.messages.flatMap((message) => message.parts).filter((part) => part.state === state);

    const until = (isThere) =>
      new Promise<void>((resolve) => {
        const look = () => isThere() && resolve();
        chat['~registerMessagesCallback'](look);
        chat['~registerStatusCallback'](look);
        look();
      });

    /** Waits until the chat is at rest with this as the end of its last line. */
    async function endsWith(text) {
      await until(() => chat.status === 'error' || (chat.status === 'ready' && lines().at(-1)?.endsWith(text)));
      expect(chat.error).toBeUndefined();
    }

    /** A reload shows what the page shows, under the same ids. */
    async function expectSameAfterReload() {
      const reloaded = await chatClient({ id, api: API, fetch: asUser }).history();
      await validateUIMessages({ messages: reloaded });
      expect(transcript(reloaded)).toEqual(lines());
      expect(reloaded.map((message) => message.id)).toEqual(chat.messages.map((message) => message.id));
    }

    async function decide(...verdicts) {
      for (const [at, { approval }] of parts('approval-requested').slice(0, verdicts.length).entries())
        await chat.addToolApprovalResponse({ id: approval.id, approved: verdicts[at], reason: 'Because' });
    }

    const shows = (text) => until(() => lines().join('\n').includes(text));
    return { chat, client, lines, parts, until, shows, endsWith, expectSameAfterReload, decide };
  }

  return { id, visit, fetch, post, requests, errors, settled: () => Promise.all(work) };
}

export async function chunksIn(response) {
  expect(response.status).toBe(200);
  const events = (await response.text()).split('\n\n').filter((event) => event.startsWith('data: {'));
  return events.map((event) => JSON.parse(event.slice('data: '.length)));
}

export const wordsIn = async (response) =>
  (await chunksIn(response)).map(({ type, delta }) => (type === 'text-delta' ? delta : '')).join('');

export const refusalIn = async (response) => `${response.status} ${(await response.json()).code}`;
