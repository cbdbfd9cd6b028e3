// A chat handler on a plain Agent, or on a store.

import { Agent } from 'loopchart';
import { memoryStore, openConversation } from 'loopchart/durable';
import { onTestFinished } from 'vitest';
import { echoModel } from '../support/chat-behaviours.ts';
import { site, userMessage } from '../support/chat-page.ts';

export function onAgent(agentOptions = {}, handlerOptions = {}) {
  const agent = new Agent({ model: echoModel(), onError: () => {}, ...agentOptions });
  return { agent, ...site({ id: 'c', replicas: [() => agent] }, handlerOptions) };
}

export function onStore(agentOptions = {}, handlerOptions = {}) {
  const store = memoryStore();
  const handles = { opened: [], closed: 0 };
  const model = echoModel();
  async function open({ id, create }) {
    const agent = await openConversation({ store, id, create, model, pollMs: 5, onError: () => {}, ...agentOptions });
    handles.opened.push(agent);
    agent.onClose(() => handles.closed++);
    onTestFinished(() => agent.close());
    return agent;
  }
  return { store, handles, ...site({ id: 'c', replicas: [open] }, handlerOptions) };
}

export const hello = { messages: [userMessage('u1', 'Hello')] };
