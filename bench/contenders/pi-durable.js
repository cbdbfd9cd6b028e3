// Pi's durable harness, on its SQLite storage or in memory.

import { BACKGROUND_CONTEXT as context } from '@earendil-works/chord/context';
import {
  createRegistry,
  defineExtension,
  defineTool,
  Harness,
  MemoryStorage,
  section,
} from '@earendil-works/pi-durable';
import { openNodeSqliteStorage } from '@earendil-works/pi-durable/storage/sqlite/node';
import { API_KEY, SYSTEM_PROMPT, TOOL } from '../harness/workloads.js';
import { modelOf } from './pi-model.js';

// It pins an older pi-ai than Pi's agent core does, and takes that one's models.
const ownPiAi = new URL(
  '../node_modules/@earendil-works/pi-ai/dist/',
  import.meta.resolve('@earendil-works/pi-durable'),
);
const { createModels, createProvider } = await import(new URL('models.js', ownPiAi));
const { anthropicMessagesApi } = await import(new URL('api/anthropic-messages.lazy.js', ownPiAi));

const textsOf = (entry) =>
  (entry.model ?? []).flatMap(({ role, content }) =>
    role === 'assistant' ? content.map(({ text = '' }) => text) : [],
  );

export async function connect({ wire, origin, database, execute, onText }) {
  const model = modelOf(wire, origin);
  const models = createModels();
  const apiKey = { name: 'A made-up key', resolve: async () => ({ auth: { apiKey: API_KEY } }) };
  models.setProvider(
    createProvider({
      id: model.provider,
      baseUrl: origin,
      auth: { apiKey },
      models: [model],
      api: anthropicMessagesApi(),
    }),
  );
  const registry = createRegistry();
  const work = defineTool({ ...TOOL, execute: async (args) => ({ output: [{ type: 'text', text: execute(args) }] }) });
  const prompt = section('prompt', () => SYSTEM_PROMPT, { tag: false });
  registry.install(defineExtension({ name: 'bench', tools: [work], sections: [prompt] }));
  const storage = database ? await openNodeSqliteStorage(database) : new MemoryStorage();
  const harness = await Harness.open(storage, { models, registry }, context);

  return async (content) => {
    const agent = { model: { provider: model.provider, modelId: model.id } };
    const conversation = await harness.createConversation({ ownership: { kind: 'ownerless' }, agent }, context);
    const submission = await conversation.submit({ type: 'input', content }, context);
    const settled = await submission.wait(context);
    if (settled.status !== 'done') throw new Error(`The run ended as ${JSON.stringify(settled)}.`);
    // It shows deltas only in batches, so it is spared a listener, and its text is counted at the end.
    const { items } = await conversation.entries({}, 10_000, undefined, context);
    for (const text of items.flatMap(textsOf)) onText(text);
  };
}
