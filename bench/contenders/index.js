// Who is measured. Each has a module here whose `connect` gives a function that runs one new agent on a prompt.

const ALL = ['anthropic', 'chat', 'responses'];
const COMMON = ['anthropic', 'chat'];

export const CONTENDERS = {
  loopchart: { title: 'loopchart', wires: ALL },
  'loopchart-zod': { title: 'loopchart with Zod', wires: ALL, workloads: ['cold-start'] },
  'loopchart-dispatcher': {
    title: 'loopchart with a dispatcher',
    wires: ALL,
    workloads: ['tokens', 'long-run', 'fleet'],
  },
  'loopchart-workflow': { title: 'loopchart with a workflow', wires: ALL, workloads: ['long-run'] },
  pi: { title: 'Pi', wires: ALL, peer: true },
  // Only in the durability benchmark.
  'pi-durable': { title: 'pi-durable', wires: [] },
  'ai-sdk': { title: 'AI SDK', wires: COMMON, peer: true },
  'openai-agents': { title: 'OpenAI Agents', wires: COMMON, peer: true },
  langgraph: { title: 'LangGraph', wires: COMMON, peer: true },
  floor: { title: 'node:http floor', wires: ALL },
};
