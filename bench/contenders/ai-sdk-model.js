import { API_KEY, MODELS } from '../harness/workloads.js';

export async function aiSdkModel(wire, origin) {
  const settings = { apiKey: API_KEY, baseURL: `${origin}/v1` };
  if (wire === 'anthropic') return (await import('@ai-sdk/anthropic')).createAnthropic(settings)(MODELS[wire]);
  return (await import('@ai-sdk/openai')).createOpenAI(settings).chat(MODELS[wire]);
}
