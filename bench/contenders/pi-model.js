// The benchmark's model, as Pi describes one.

import { MODELS } from '../harness/workloads.js';

const APIS = { anthropic: 'anthropic-messages', chat: 'openai-completions', responses: 'openai-responses' };

export const modelOf = (wire, origin) => ({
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
});
