// The browser's side of `chatHandler`: the requests that `useChat` does not make by itself.

import type { HttpChatTransportInitOptions, UIMessage } from 'ai';
import { lastStepOf } from '../approvals.ts';

export interface ChatClientOptions {
  /** The conversation's id. Give `useChat` the same. */
  id: string;
  /** Where the handler is mounted. The default is `/api/chat`, as for `useChat`. */
  api?: string;
  /** Makes every request, so it is the place to add headers or credentials. */
  fetch?: typeof fetch;
}

export interface ChatClient<Message extends UIMessage = UIMessage> {
  /** The options for `DefaultChatTransport`. */
  readonly transport: HttpChatTransportInitOptions<Message>;
  /** For `useChat`'s `messages`. A conversation that does not exist has none. */
  history(): Promise<Message[]>;
  /** Ends the run. `useChat`'s own `stop` only closes the stream, as a reload does. */
  stop(): Promise<void>;
}

export function chatClient<Message extends UIMessage = UIMessage>(options: ChatClientOptions): ChatClient<Message> {
  const { id, api = '/api/chat', fetch: send = (input, init) => fetch(input, init) } = options;
  // A URL would lose these two, however they are encoded.
  if (typeof id !== 'string' || ['', '.', '..'].includes(id))
    throw new TypeError('chatClient needs the "id" of the conversation.');
  const [, path = '', query = ''] = /^([^?]*?)\/?(?:\?(.*))?$/s.exec(api) ?? [];
  function urlOf(route: string, flag = ''): string {
    const search = [query, flag].filter(Boolean).join('&');
    return `${path}/${encodeURIComponent(id)}/${route}${search && `?${search}`}`;
  }
  /** A run may have ended since the chat last heard of it, and then the chat needs the end of its reply. */
  let mayLackAnEnd = false;
  /** The server has had this chat's messages. If it has none now they were deleted, and must not be sent anew. */
  let hasStarted = false;
  /** The POSTs that the server has yet to answer. A stop can overtake one, and find no run. */
  const posts = new Set<Promise<Response>>();
  /** The calls of `stop()` that are under way. A later message waits for them, or they would stop its run. */
  const stops = new Set<Promise<void>>();

  async function post(input: Parameters<typeof fetch>[0], init: RequestInit): Promise<Response> {
    const sent = stops.size > 0 ? afterAll(stops, init.signal).then(() => send(input, init)) : send(input, init);
    posts.add(sent);
    try {
      const response = await sent;
      if (response.ok) hasStarted = true;
      return response;
    } finally {
      posts.delete(sent);
    }
  }

  async function stopRun(): Promise<void> {
    await throwIfRefused(await send(urlOf('stream'), { method: 'DELETE' }));
  }

  /** What runs now is stopped at once, and what the messages on their way start when they have arrived. */
  async function stopAllSoFar(): Promise<void> {
    if (posts.size === 0) return stopRun();
    // The first stop may be waiting for the end of a run that only the second can stop.
    const first = stopRun().catch(() => {});
    await Promise.allSettled(posts);
    await stopRun().finally(() => first);
  }

  return {
    transport: {
      api,
      fetch: (input, init) => (init?.method === 'POST' ? post(input, init) : send(input, init)),
      prepareSendMessagesRequest({ messages, body, trigger, messageId }) {
        mayLackAnEnd = true;
        const isFirstMessage = messages.length === 1 && trigger === 'submit-message' && !messageId;
        if (isFirstMessage) hasStarted = false;
        // A reply among the messages says the same.
        const needsFlag = hasStarted && !messages.some(({ role }) => role === 'assistant');
        const url = needsFlag ? `${api}${api.includes('?') ? '&' : '?'}started` : api;
        return { api: url, body: { ...body, id, messages: whatTheServerReads(messages), trigger, messageId } };
      },
      prepareReconnectToStreamRequest: () => ({ api: urlOf('stream', mayLackAnEnd ? 'finished' : '') }),
    },
    async history() {
      const response = await send(urlOf('messages'));
      if (response.status === 410) return [];
      await throwIfRefused(response);
      const { messages, isRunning } = (await response.json()) as { messages: Message[]; isRunning: boolean };
      mayLackAnEnd = isRunning;
      hasStarted = messages.length > 0;
      return messages;
    },
    stop() {
      const stopped = stopAllSoFar().finally(() => stops.delete(stopped));
      stops.add(stopped);
      return stopped;
    },
  };
}

/** Resolves once all have settled. If `signal` fires first, it rejects with the reason, as `fetch` does. */
function afterAll(promises: Iterable<Promise<unknown>>, signal: AbortSignal | null | undefined): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = (): void => reject(signal?.reason);
    signal?.addEventListener('abort', abort);
    void Promise.allSettled(promises).then(() => {
      signal?.removeEventListener('abort', abort);
      resolve();
    });
  });
}

/** By default every request holds the whole history with its attachments, and would grow until it is refused. */
function whatTheServerReads(messages: readonly UIMessage[]): object[] {
  const replyAt = messages.findLastIndex(({ role }) => role === 'assistant');
  return messages.slice(Math.max(0, replyAt)).map((message, at, all) => {
    const { id, role, metadata } = message;
    if (role !== 'assistant') return at === all.length - 1 ? message : { id, role, parts: [] };
    const parts = lastStepOf(message).map((part) => ({
      ...part,
      input: undefined,
      output: part.providerExecuted === false ? part.output : undefined,
    }));
    return { id, role, metadata, parts };
  });
}

/** The error has what those of `useChat` have: the body as its message, and `statusCode`. */
async function throwIfRefused(response: Response): Promise<void> {
  if (!response.ok) throw Object.assign(new Error(await response.text()), { statusCode: response.status });
}
