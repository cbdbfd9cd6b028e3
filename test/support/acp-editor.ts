// An editor, made of the SDK's own client.

import { Readable, Writable } from 'node:stream';
import * as acp from '@agentclientprotocol/sdk';

export const choose = (kind: string) => (request: acp.RequestPermissionRequest) => ({
  outcome: { outcome: 'selected', optionId: request.options.find((option) => option.kind === kind).optionId },
});

export async function acpEditor(toAgent: Writable, fromAgent: Readable, clientCapabilities = {}) {
  const editor = {
    updates: [] as acp.SessionUpdate[],
    permissions: [] as acp.RequestPermissionRequest[],
    /** Replace it to answer otherwise. */
    decide: choose('allow_once') as (request: acp.RequestPermissionRequest, signal: AbortSignal) => unknown,
  };
  const { agent } = acp
    .client()
    .onNotification('session/update', ({ params }) => void editor.updates.push(params.update))
    .onRequest('session/request_permission', ({ params, signal }) => {
      editor.permissions.push(params);
      return editor.decide(params, signal);
    })
    .connect(acp.ndJsonStream(Writable.toWeb(toAgent), Readable.toWeb(fromAgent)));
  const { agentCapabilities } = await agent.request('initialize', { protocolVersion: 1, clientCapabilities });
  const named = (name: string) => editor.updates.filter(({ sessionUpdate }) => sessionUpdate === name);

  return Object.assign(editor, {
    agent,
    agentCapabilities,
    named,
    textOf: (name = 'agent_message_chunk') =>
      named(name)
        .map(({ content }) => content.text)
        .join(''),
    statusesOf: (id: string) =>
      editor.updates.flatMap(({ toolCallId, status }) => (toolCallId === id && status ? status : [])),
    newSession: async (params = {}) =>
      (await agent.request('session/new', { cwd: '/project', mcpServers: [], ...params })).sessionId,
    load: (sessionId: string) => agent.request('session/load', { sessionId, cwd: '/project', mcpServers: [] }),
    cancel: (sessionId: string) => agent.notify('session/cancel', { sessionId }),
    async prompt(sessionId: string, input: string | acp.ContentBlock[], options?: acp.SendRequestOptions) {
      const prompt = typeof input === 'string' ? [{ type: 'text', text: input }] : input;
      return (await agent.request('session/prompt', { sessionId, prompt }, options)).stopReason;
    },
  });
}
