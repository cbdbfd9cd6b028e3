import { isStepCount, streamText, tool } from 'ai';
import { SYSTEM_PROMPT, TOOL } from '../harness/workloads.js';
import { aiSdkModel } from './ai-sdk-model.js';
import { parameters } from './zod-parameters.js';

export async function connect({ wire, origin, execute, onText }) {
  const options = {
    model: await aiSdkModel(wire, origin),
    instructions: SYSTEM_PROMPT,
    tools: { [TOOL.name]: tool({ description: TOOL.description, inputSchema: parameters, execute }) },
    stopWhen: isStepCount(1_000_000),
  };
  return async (prompt) => {
    for await (const text of streamText({ ...options, prompt }).textStream) onText(text);
  };
}
