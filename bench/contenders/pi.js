// Pi by its lightest route: one API module, with no provider catalogue or credential store.

import { Agent } from '@earendil-works/pi-agent-core';
import { API_KEY, MODELS, SYSTEM_PROMPT, TOOL } from '../harness/workloads.js';

const APIS = { anthropic: 'anthropic-messages', chat: 'openai-completions', responses: 'openai-responses' };

export async function connect({ wire, origin, execute, onText }) {
  const { streamSimple } = await import(`@earendil-works/pi-ai/api/${APIS[wire]}`);
  const model = {
    id: MODELS[wire],
    name: MODELS[wire],
    api: APIS[wire],
    provider: wire === 'anthropic' ? 'anthropic' : 'openai',
    baseUrl: wire === 'anthropic' ? origin : `${origin}/v1`,
    reasoning: false,
    input: ['text', 'image'],
    cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
    contextWindow: 1_000_000,
    maxTokens: 32_000,
  };
  const tool = {
    ...TOOL,
    label: TOOL.name,
    execute: async (_id, args) => ({ content: [{ type: 'text', text: execute(args) }], details: {} }),
  };
  return async (prompt) => {
    const agent = new Agent({
      initialState: { systemPrompt: SYSTEM_PROMPT, model, tools: [tool] },
      streamFn: streamSimple,
      getApiKey: () => API_KEY,
    });
    agent.subscribe(({ type, assistantMessageEvent: update }) => {
      if (type === 'message_update' && update.type === 'text_delta') onText(update.delta);
    });
    await agent.prompt(prompt);
    if (agent.state.errorMessage) throw new Error(agent.state.errorMessage);
  };
}
