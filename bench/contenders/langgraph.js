import { createAgent, tool } from 'langchain';
import { API_KEY, MODELS, SYSTEM_PROMPT, TOOL } from '../harness/workloads.js';
import { parameters } from './zod-parameters.js';

async function modelFor(wire, origin) {
  const settings = { model: MODELS[wire], apiKey: API_KEY };
  if (wire === 'anthropic') {
    const { ChatAnthropic } = await import('@langchain/anthropic');
    return new ChatAnthropic({ ...settings, anthropicApiUrl: origin });
  }
  const { ChatOpenAI } = await import('@langchain/openai');
  return new ChatOpenAI({ ...settings, configuration: { baseURL: `${origin}/v1` } });
}

async function checkpointerFor(database) {
  const { SqliteSaver } = await import('@langchain/langgraph-checkpoint-sqlite');
  const saver = SqliteSaver.fromConnString(database);
  // As durable as loopchart's store. Left alone, better-sqlite3 does not flush each commit in WAL mode.
  saver.db.pragma('journal_mode = WAL');
  saver.db.pragma('synchronous = FULL');
  return saver;
}

export async function connect({ wire, origin, database, execute, onText }) {
  const agent = createAgent({
    model: await modelFor(wire, origin),
    systemPrompt: SYSTEM_PROMPT,
    tools: [tool(execute, { name: TOOL.name, description: TOOL.description, schema: parameters })],
    checkpointer: database && (await checkpointerFor(database)),
  });
  return async (prompt) => {
    const durable = database && { durability: 'sync', configurable: { thread_id: crypto.randomUUID() } };
    const options = { streamMode: 'messages', recursionLimit: 1_000_000, ...durable };
    for await (const [message] of await agent.stream({ messages: [{ role: 'user', content: prompt }] }, options))
      if (message.type === 'ai') onText(textOf(message.content));
  };
}

// Cheaper than the message's own `text`, which converts every block first.
const textOf = (content) => (typeof content === 'string' ? content : content.map((part) => part.text ?? '').join(''));
