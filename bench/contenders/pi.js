// Pi by its lightest route: one API module, with no provider catalogue or credential store.

import { Agent } from '@earendil-works/pi-agent-core';
import { API_KEY, SYSTEM_PROMPT, TOOL } from '../harness/workloads.js';
import { modelOf } from './pi-model.js';

export async function connect({ wire, origin, execute, onText }) {
  const model = modelOf(wire, origin);
  const { streamSimple } = await import(`@earendil-works/pi-ai/api/${model.api}`);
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
