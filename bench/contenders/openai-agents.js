import { Agent, OpenAIProvider, Runner, setTracingDisabled, tool } from '@openai/agents';
import { API_KEY, MODELS, SYSTEM_PROMPT, TOOL } from '../harness/workloads.js';
import { parameters } from './zod-parameters.js';

setTracingDisabled(true);

async function modelFor(wire, origin) {
  if (wire === 'chat')
    return new OpenAIProvider({ apiKey: API_KEY, baseURL: `${origin}/v1`, useResponses: false }).getModel(MODELS[wire]);
  // It has no Anthropic model of its own: its route there is this adapter.
  const { aisdk } = await import('@openai/agents-extensions/ai-sdk');
  const { aiSdkModel } = await import('./ai-sdk-model.js');
  return aisdk(await aiSdkModel(wire, origin));
}

export async function connect({ wire, origin, execute, onText }) {
  const runner = new Runner({ tracingDisabled: true });
  const agent = new Agent({
    name: 'bench',
    instructions: SYSTEM_PROMPT,
    model: await modelFor(wire, origin),
    tools: [tool({ ...TOOL, parameters, execute })],
  });
  return async (prompt) => {
    const result = await runner.run(agent, prompt, { stream: true, maxTurns: 1_000_000 });
    for await (const { type, data } of result)
      if (type === 'raw_model_stream_event' && data.type === 'output_text_delta') onText(data.delta);
    await result.completed;
  };
}
