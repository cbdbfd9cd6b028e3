import { Agent, tool } from 'loopchart';
import { API_KEY, MODELS, SYSTEM_PROMPT, TOOL } from '../harness/workloads.js';

export async function modelFor(wire, origin, options) {
  if (wire === 'anthropic') {
    const { anthropic } = await import('loopchart/anthropic');
    return anthropic(MODELS[wire], { apiKey: API_KEY, baseURL: origin, ...options });
  }
  const { openai, openaiChat } = await import('loopchart/openai');
  return (wire === 'chat' ? openaiChat : openai)(MODELS[wire], {
    apiKey: API_KEY,
    baseURL: `${origin}/v1`,
    ...options,
  });
}

export async function connect({
  wire,
  origin,
  database,
  execute,
  onText,
  modelOptions,
  workflow,
  parameters = TOOL.parameters,
}) {
  const options = {
    model: await modelFor(wire, origin, modelOptions),
    systemPrompt: SYSTEM_PROMPT,
    tools: [tool({ ...TOOL, parameters, execute })],
    workflow,
    limits: { turns: Infinity },
  };
  const open = database ? await durable(database, options) : () => new Agent(options);
  return async (prompt) => {
    const agent = await open();
    agent.subscribe((event) => {
      if (event.type === 'message_update' && event.delta.type === 'text') onText(event.delta.text);
    });
    const { reason } = await agent.prompt(prompt);
    if (reason !== 'completed') throw new Error(`The run ended as "${reason}".`);
    if (database) await agent.close();
  };
}

async function durable(database, options) {
  const { openConversation } = await import('loopchart/durable');
  const { sqliteStore } = await import('loopchart/sqlite');
  const store = sqliteStore(database);
  return () => openConversation({ store, id: crypto.randomUUID(), ...options });
}
