// The Agent Client Protocol's methods, for one editor.

import { Readable, Writable } from 'node:stream';
import * as acp from '@agentclientprotocol/sdk';
import type { ConversationStore } from '../durable/store.ts';
import { RunError } from '../kernel/records/result.ts';
import { ConversationError } from '../kernel/handle/errors.ts';
import { toErrorObject } from '../rpc/errors.ts';
import { optionsFor, type AgentSource } from '../serve/handles.ts';
import { IMPLEMENTATION } from './implementation.ts';
import { isIndexed, listSessions, newSessionId } from './listing.ts';
import { canConnect } from './mcp-servers.ts';
import type { Editor } from './session.ts';
import { checkFolder, Sessions } from './sessions.ts';

export interface AcpOptions {
  input: Readable;
  output: Writable;
  store?: ConversationStore | undefined;
  /** Closes the connection. */
  signal?: AbortSignal;
}

const NOT_FOUND = -32_002;
const INTERNAL_ERROR = -32_603;

/** Resolves once the editor has gone and its sessions are closed. */
export async function serveAcp(agent: AgentSource, { input, output, store, signal }: AcpOptions): Promise<void> {
  // A function is called only for a session, since it needs that session's folder.
  if (typeof agent !== 'function') await optionsFor(agent, { conversationId: '', cwd: process.cwd() });
  const sessions = new Sessions(agent, store);
  let showsNotices = false;
  const editor = (): Editor => ({ client: connection.client, disconnected: connection.signal, showsNotices });

  const app = acp
    .agent({ name: IMPLEMENTATION.name })
    .onRequest('initialize', ({ params }) => {
      showsNotices = Boolean(params.clientCapabilities?.session?.notices);
      const agentCapabilities = capabilitiesWith(store);
      return { protocolVersion: acp.PROTOCOL_VERSION, agentInfo: IMPLEMENTATION, agentCapabilities, authMethods: [] };
    })
    .onRequest('session/new', ({ params, signal: cancelled }) =>
      answer(async () => {
        const sessionId = newSessionId(params.cwd);
        await sessions.open(editor(), { ...params, sessionId, isNew: true, cancelled });
        return { sessionId };
      }),
    )
    .onRequest('session/prompt', ({ params, signal: withdrawn }) =>
      answer(async () => ({ stopReason: await sessions.get(params.sessionId).prompt(params.prompt, withdrawn) })),
    )
    .onNotification('session/cancel', ({ params }) => sessions.find(params.sessionId)?.cancel())
    .onRequest('session/close', ({ params }) => answer(() => sessions.close(params.sessionId).then(() => ({}))));

  if (store)
    app
      .onRequest('session/load', ({ params, signal: cancelled }) =>
        answer(async () => {
          const session = await sessions.open(editor(), { ...params, isNew: false, cancelled });
          await session.replay();
          return {};
        }),
      )
      .onRequest('session/resume', ({ params, signal: cancelled }) =>
        answer(() => sessions.open(editor(), { ...params, isNew: false, cancelled }).then(() => ({}))),
      );
  if (isIndexed(store))
    app
      .onRequest('session/list', ({ params }) =>
        answer(() => {
          if (params.cwd) checkFolder(params.cwd);
          return listSessions(store, params);
        }),
      )
      .onRequest('session/delete', ({ params }) => answer(() => sessions.delete(params.sessionId).then(() => ({}))));

  const stream = acp.ndJsonStream(Writable.toWeb(output), Readable.toWeb(input) as ReadableStream<Uint8Array>);
  const connection = app.connect(stream);
  const disconnect = (): void => connection.close();
  if (signal?.aborted) disconnect();
  signal?.addEventListener('abort', disconnect);
  await connection.closed;
  signal?.removeEventListener('abort', disconnect);
  await sessions.leaveAll();
  const reason: unknown = connection.signal.reason;
  if (reason instanceof Error && reason.name === 'MessageTooLargeError') throw reason;
}

function capabilitiesWith(store: ConversationStore | undefined): acp.AgentCapabilities {
  const hasMcp = canConnect();
  return {
    loadSession: store !== undefined,
    promptCapabilities: { image: true, embeddedContext: true, audio: false },
    mcpCapabilities: { http: hasMcp, sse: hasMcp },
    sessionCapabilities: { close: {}, ...(store && { resume: {} }), ...(isIndexed(store) && { list: {}, delete: {} }) },
  };
}

/** Gives a failure the protocol's code for it, and keeps its words in the message, which is what editors show. */
async function answer<T>(handle: () => Promise<T>): Promise<T> {
  try {
    return await handle();
  } catch (error) {
    if (error instanceof acp.RequestError) throw error;
    if (error instanceof RunError || error instanceof ConversationError) {
      const isMissing = error.code === 'deleted' || error.code === 'closed';
      throw new acp.RequestError(isMissing ? NOT_FOUND : INTERNAL_ERROR, error.message, { code: error.code });
    }
    const { code, message } = toErrorObject(error);
    throw new acp.RequestError(code, message);
  }
}
