import fc from 'fast-check';
import { Agent, ModelError, textOf } from 'loopchart';
import { compaction } from 'loopchart/compaction';
import { memoryStore, openConversation } from 'loopchart/durable';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, test, vi } from 'vitest';
import { WIRES } from '../support/provider-server/index.ts';
import { testServer } from '../support/provider-server/vitest.ts';
import { deferred, never, resultsIn, spyTool } from '../support/script.ts';
import { widened } from '../support/widen.ts';

const words = (tokens, mark = '') => mark + 'abc '.repeat(tokens);
const read = spyTool('read', { execute: ({ tokens = 150 }, { toolCallId }) => words(tokens, `<${toolCallId}>`) });
const reading = (tokens = 150) => ({ toolCalls: [{ name: 'read', arguments: { tokens } }] });
const sizeOf = ({ messages }) => messages.map(textOf).join('').length / 4;
const summariser = (options?) =>
  scriptedModel((_, index) => ({ text: `NOTES ${index}`, usage: { input: 7 } }), options);
const overflow = () => new ModelError('context_overflow', 'Too long');
const chat = (turns, tokens = 100) =>
  Array.from({ length: turns * 2 }, (_, at) => ({
    role: at % 2 ? 'assistant' : 'user',
    content: words(tokens, `<m${at}>`),
  }));
const sent = (model) => JSON.stringify(model.requests.map(({ messages }) => messages));

describe('within one long run', () => {
  async function longRun(options = {}) {
    const model = scriptedModel((_, index) => (index < 40 ? reading() : 'Done'), { contextWindow: 2_000 });
    const writer = summariser();
    const agent = new Agent({ model, tools: [read], ...compaction({ model: writer, ...options }) });
    return { model, writer, agent, result: await agent.prompt('The task') };
  }

  test('keeps every request in the window, the task word for word, and the history whole', async () => {
    const { model, writer, agent, result } = await longRun();
    expect(Math.max(...model.requests.map(sizeOf))).toBeLessThan(1_600);
    expect(new Set(model.requests.map(({ messages }) => textOf(messages[0])))).toEqual(new Set(['The task']));
    expect(agent.state.messages).toHaveLength(82);
    expect(JSON.stringify(agent.state.messages)).not.toContain('NOTES');
    expect(result.usage.input).toBe(7 * writer.requests.length);
    expect(textOf(writer.requests[1].messages[0])).toContain('NOTES 0');
  });

  test.each([{}, { transformContext: (messages) => messages }])(
    'changes the start of the request only when it writes a summary',
    async (options) => {
      const onCompact = vi.fn();
      const { model } = await longRun({ ...options, onCompact });
      const changes = model.requests.filter(({ messages }, at) =>
        model.requests[at - 1]?.messages.some(
          (message, index) => JSON.stringify(message) !== JSON.stringify(messages[index]),
        ),
      );
      expect(changes).toHaveLength(onCompact.mock.calls.length);
      expect(changes).toHaveLength(4);
    },
  );
});

test('shows each result to the summary or to the model, with its call, whatever the sizes', async () => {
  const batches = fc.array(fc.array(fc.integer({ min: 1, max: 1_200 }), { minLength: 1, maxLength: 3 }), {
    maxLength: 10,
  });
  await fc.assert(
    fc.asyncProperty(batches, async (sizes) => {
      const replies = sizes.map((batch) => ({ toolCalls: batch.flatMap((tokens) => reading(tokens).toolCalls) }));
      const [model, writer] = [scriptedModel([...replies, 'Done'], { contextWindow: 1_500 }), summariser()];
      const { messages } = await new Agent({ model, tools: [read], ...compaction({ model: writer }) }).prompt('Go');
      const last = JSON.stringify(model.requests.at(-1).messages);
      for (const { toolCallId } of resultsIn(messages))
        expect(`${last}${sent(writer)}`.split(`<${toolCallId}>`)).toHaveLength(2);
      expect(sent(model)).not.toContain('Outcome unknown');
      expect(Math.max(...model.requests.map(sizeOf))).toBeLessThan(1_500);
    }),
    { seed: 8, numRuns: widened(8) },
  );
});

test.each(WIRES)('sends %s no thinking from before a summary, and all from after it', async (wire) => {
  const server = await testServer(() => {
    const turn = server.requests.length;
    return turn < 14 ? { thinking: `<thought ${turn}>`, calls: [{ name: 'read' }], usage: { input: 1 } } : 'Done';
  });
  const at = [];
  const hooks = compaction({
    model: summariser(),
    contextWindow: 2_000,
    onCompact: () => at.push(server.requests.length),
  });
  await new Agent({ model: server.model(wire), tools: [read], ...hooks }).prompt('Go');
  const thoughts = new Set(JSON.stringify(server.requests.at(-1).body).match(/(?<=<thought )\d+/g));
  expect(at).toHaveLength(1);
  expect([...thoughts].map(Number)).toEqual(Array.from({ length: 13 - at[0] }, (_, index) => at[0] + 1 + index));
});

test("believes the provider's count over its own estimate", async () => {
  const model = scriptedModel([{ text: 'A', usage: { input: 9_000 } }, 'B', 'C'], { contextWindow: 10_000 });
  const writer = summariser();
  const agent = new Agent({ model, messages: chat(3), ...compaction({ model: writer }) });
  for (const prompt of ['One', 'Two', 'Three']) await agent.prompt(prompt);
  expect(model.requests.map(({ messages }) => textOf(messages[0]).includes('NOTES 0'))).toEqual([false, true, true]);
  expect(writer.requests).toHaveLength(1);
});

test('counts text of other scripts at about a token a character', async () => {
  const writer = summariser();
  const messages = chat(3).map(({ role }) => ({ role, content: '字'.repeat(200) }));
  await new Agent({
    model: scriptedModel(['A']),
    messages,
    ...compaction({ model: writer, contextWindow: 1_000 }),
  }).prompt('Go');
  expect(writer.requests).toHaveLength(1);
});

test('does not write a summary for every turn when the system prompt fills the window', async () => {
  const [model, writer] = [
    scriptedModel((_, at) => (at < 6 ? reading(1) : 'Done'), { contextWindow: 2_000 }),
    summariser(),
  ];
  await new Agent({ model, systemPrompt: words(1_700), tools: [read], ...compaction({ model: writer }) }).prompt('Go');
  expect(writer.requests).toEqual([]);
});

test('does not part a paused reply from its rest', async () => {
  const paused = { role: 'assistant', content: words(600, '<paused>'), stopReason: 'paused' };
  const messages = [...chat(2), { role: 'user', content: 'Search' }, paused, { role: 'assistant', content: '<rest>' }];
  const [model, writer] = [scriptedModel(['A'], { contextWindow: 1_000 }), summariser()];
  await new Agent({ model, messages, ...compaction({ model: writer }) }).prompt('Go');
  expect(sent(writer)).toMatch(/<paused>.*<rest>/);
});

test('counts custom messages that a hook converts', async () => {
  const writer = summariser();
  await new Agent({
    model: scriptedModel(['A'], { contextWindow: 1_000 }),
    messages: [{ role: 'file' }, ...chat(3)],
    convertToLlm: (all) => all.map((one) => (one.role === 'file' ? { role: 'user', content: words(500) } : one)),
    ...compaction({ model: writer }),
  }).prompt('Go');
  expect(writer.requests).not.toEqual([]);
});

test('does not count custom messages that are never sent', async () => {
  const artifact = { role: 'artifact', data: words(20_000) };
  const [model, writer] = [
    scriptedModel([{ text: 'A', usage: { input: 50 } }, 'B'], { contextWindow: 10_000 }),
    summariser(),
  ];
  const agent = new Agent({ model, messages: [...chat(2), artifact, ...chat(1)], ...compaction({ model: writer }) });
  for (const input of ['Go', artifact]) await agent.prompt(input);
  expect(writer.requests).toEqual([]);
});

test.each(['continue', 'prompt'])('keeps a prompt whose request failed word for word, on %s', async (method) => {
  const model = scriptedModel([new ModelError('quota', 'None'), 'Done'], { contextWindow: 1_000 });
  const agent = new Agent({ model, ...compaction({ model: summariser() }) });
  await expect(agent.prompt(words(850))).rejects.toMatchObject({ code: 'quota' });
  await (method === 'prompt' ? agent.prompt('Try again') : agent.continue());
  expect(textOf(model.requests[1].messages[0])).toBe(words(850));
});

describe("when the agent's model is down and the request still fits,", () => {
  function agentWith(options) {
    const model = scriptedModel(() => new ModelError('overloaded', 'Busy'), { contextWindow: 1_200 });
    const retry = { attempts: 2, baseDelayMs: 0 };
    return { model, agent: new Agent({ model, messages: chat(5), retry, ...options, ...compaction({ retry }) }) };
  }

  test("the run fails with the provider's code, and the summary is not tried for each attempt", async () => {
    const { model, agent } = agentWith({});
    await expect(agent.prompt('Go')).rejects.toMatchObject({ code: 'overloaded' });
    expect(model.requests).toHaveLength(4);
  });

  test('the fallback writes the summary and answers', async () => {
    const fallbackModel = scriptedModel(({ systemPrompt }) => (systemPrompt ? 'NOTES' : 'Done'), {
      contextWindow: 1_200,
    });
    expect(await agentWith({ fallbackModel }).agent.prompt('Go')).toMatchObject({ text: 'Done' });
    expect(textOf(fallbackModel.requests.at(-1).messages[0])).toMatch(/NOTES$/);
  });
});

describe('after an overflow', () => {
  test('summarises a prompt that was too long only once newer input follows it', async () => {
    const model = scriptedModel((request) => (sizeOf(request) > 1_000 ? overflow() : 'Done'), { contextWindow: 1_000 });
    const agent = new Agent({ model, ...compaction({ model: summariser() }) });
    await expect(agent.prompt(words(5_000))).rejects.toMatchObject({ code: 'context_overflow' });
    await expect(agent.continue()).rejects.toMatchObject({ code: 'context_overflow' });
    expect(await agent.prompt('Shorter')).toMatchObject({ text: 'Done' });
  });

  test("writes a summary with the agent's own model, though no window is known", async () => {
    const model = scriptedModel((request) => {
      if (sizeOf(request) > 700) return overflow();
      return request.systemPrompt.includes('notes') ? 'NOTES' : 'Done';
    });
    expect(await new Agent({ model, messages: chat(10), ...compaction() }).prompt('Go')).toMatchObject({
      text: 'Done',
    });
    expect(model.requests.at(-1).messages.map(textOf)).toEqual(
      expect.arrayContaining([expect.stringContaining('NOTES'), 'Go']),
    );
  });

  test('summarises a result that is larger than the window, in parts', async () => {
    const model = scriptedModel((request, at) =>
      at === 0 ? reading(5_000) : sizeOf(request) > 1_000 ? overflow() : 'Done',
    );
    const writer = summariser({ contextWindow: 1_000 });
    expect(await new Agent({ model, tools: [read], ...compaction({ model: writer }) }).prompt('Go')).toMatchObject({
      text: 'Done',
    });
    expect(Math.max(...writer.requests.map(sizeOf))).toBeLessThan(850);
    expect(writer.requests.length).toBeGreaterThan(5);
  });

  test('pays once when the smaller request is retried', async () => {
    const [model, writer] = [scriptedModel([overflow(), new ModelError('overloaded', 'Busy'), 'Done']), summariser()];
    await new Agent({ model, messages: chat(10), retry: { baseDelayMs: 0 }, ...compaction({ model: writer }) }).prompt(
      'Go',
    );
    expect(writer.requests).toHaveLength(1);
  });

  test('fails as an overflow when the new prompt alone is too long', async () => {
    const writer = summariser();
    const agent = new Agent({ model: scriptedModel(overflow), ...compaction({ model: writer }) });
    await expect(agent.prompt(words(500))).rejects.toMatchObject({ code: 'context_overflow' });
    expect(writer.requests).toEqual([]);
  });
});

describe('a summary that', () => {
  const agentWith = (script, options = {}) => {
    const model = scriptedModel(() => 'Done', { contextWindow: 1_000 });
    return new Agent({ model, messages: chat(5), ...compaction({ model: scriptedModel(script), ...options }) });
  };

  test.each([{ text: 'Half', stopReason: 'length' }, { text: ' ' }, { error: new ModelError('quota', 'None') }])(
    'is not whole fails the run, is paid for, and is not used: %o',
    async (reply) => {
      const agent = agentWith([{ ...reply, usage: { input: 9 } }, 'NOTES']);
      await expect(agent.prompt('Go')).rejects.toMatchObject({ code: 'hook_error', result: { usage: { total: 9 } } });
      await agent.continue();
      expect(textOf(agent.state.model.requests[0].messages[0])).toMatch(/NOTES$/);
    },
  );

  test('meets a busy provider is retried', async () => {
    const agent = agentWith([new ModelError('overloaded', 'Busy'), 'NOTES'], { retry: { baseDelayMs: 0 } });
    expect(await agent.prompt('Go')).toMatchObject({ text: 'Done' });
  });

  test('is being written stops on an abort', async () => {
    const asked = deferred<AbortSignal>();
    const agent = agentWith(({ signal }) => (asked.resolve(signal), never()));
    const running = agent.prompt('Go');
    const signal = await asked.promise;
    agent.abort();
    expect([(await running).reason, signal.aborted, agent.state.model.requests]).toEqual(['aborted', true, []]);
  });

  test('was written is forgotten on reset', async () => {
    const agent = agentWith(['NOTES']);
    await agent.prompt('Go');
    agent.reset();
    await agent.prompt('New');
    expect(agent.state.model.requests.at(-1).messages.map(textOf)).toEqual(['New']);
  });
});

test("applies the user's hooks to the request and to what is summarised", async () => {
  const [model, writer] = [scriptedModel(['Done'], { contextWindow: 1_000 }), summariser()];
  const hooks = compaction({
    model: writer,
    transformContext(messages) {
      for (const block of messages.flatMap((message) => ('content' in message ? message.content : [])))
        block.text = block.text.replaceAll('<m', '<hidden');
      return messages;
    },
  });
  const convertToLlm = (messages) =>
    messages
      .map((message) => (message.role === 'memo' ? { role: 'user', content: message.memo } : message))
      .filter((message) => message.content[0].text !== 'Private');
  const messages = [{ role: 'memo', memo: 'A memo' }, { role: 'user', content: 'Private' }, ...chat(5)];
  await new Agent({ model, messages, convertToLlm, ...hooks }).prompt('Go');
  expect(sent(model) + sent(writer)).not.toMatch(/<m|Private/);
  expect(sent(writer)).toMatch(/A memo.*<hidden0>/);
});

test.each(['before', 'after'])(
  "applies the agent's transformContext that is set %s it, also to the summary",
  async (order) => {
    const [model, writer] = [scriptedModel([overflow(), 'Done']), summariser()];
    const own = { transformContext: (messages) => JSON.parse(JSON.stringify(messages).replaceAll('<m', '<hidden')) };
    const hooks = compaction({ model: writer });
    await new Agent({
      model,
      messages: chat(5),
      ...(order === 'before' ? { ...own, ...hooks } : { ...hooks, ...own }),
    }).prompt('Go');
    expect(sent(model) + sent(writer)).not.toContain('<m');
    expect([sent(model), sent(writer)]).toEqual([
      expect.stringContaining('NOTES'),
      expect.stringContaining('<hidden0>'),
    ]);
  },
);

describe('is a state of the run, between two events,', () => {
  function watched(script, writerScript, contextWindow?) {
    const model = scriptedModel(script, { contextWindow });
    const writer = scriptedModel(writerScript, { id: 'writer' });
    const agent = new Agent({ model, messages: chat(5), ...compaction({ model: writer }) });
    const heard = [];
    agent.subscribe(
      (event) => event.type.startsWith('compaction') && heard.push({ ...event, status: agent.state.status }),
    );
    return { agent, heard, writer };
  }

  test.each([
    ['threshold', ['Done'], 1_000],
    ['overflow', [overflow(), 'Done'], undefined],
  ])('at the %s', async (reason, script, contextWindow) => {
    const { agent, heard, writer } = watched(script, [{ text: 'NOTES', usage: { input: 7 } }], contextWindow);
    await agent.prompt('Go');
    expect(heard).toMatchObject([
      { type: 'compaction_start', reason, model: 'writer', status: 'compacting' },
      { type: 'compaction_end', reason, summary: 'NOTES', messages: expect.any(Number), usage: { total: 7 } },
    ]);
    expect(writer.requests[0].toolChoice).toBe('none');
  });

  test('also when it fails or is aborted', async () => {
    const asked = deferred();
    const { agent, heard } = watched([], [new ModelError('quota', 'None'), () => (asked.resolve(), never())], 1_000);
    await agent.prompt('Go').catch(() => {});
    const running = agent.continue();
    await asked.promise;
    agent.abort();
    await running;
    expect(heard.map(({ type, error, summary }) => [type, error?.code, summary])).toEqual([
      ['compaction_start', undefined, undefined],
      ['compaction_end', 'hook_error', undefined],
      ['compaction_start', undefined, undefined],
      ['compaction_end', undefined, undefined],
    ]);
  });
});

test('keeps apart the summaries of agents that share its hooks', async () => {
  const hooks = compaction({ model: scriptedModel(({ messages }) => /<\w+>/.exec(textOf(messages[0]))[0]) });
  const models = ['<ann>', '<bob>'].map(() => scriptedModel([overflow(), 'Done']));
  const start = (name) => [{ role: 'user', content: name }, ...chat(5)];
  await Promise.all(
    ['<ann>', '<bob>'].map((name, at) =>
      new Agent({ model: models[at], messages: start(name), ...hooks }).prompt('Go'),
    ),
  );
  expect(models.map(({ requests }) => textOf(requests[1].messages[0]).slice(-5))).toEqual(['<ann>', '<bob>']);
});

test('a reopened conversation sends the same start, and does not pay for its summary again', async () => {
  const [store, writer] = [memoryStore(), summariser()];
  const model = scriptedModel(() => 'Done', { contextWindow: 1_000 });
  for (const prompt of ['One', 'Two']) {
    const conversation = await openConversation({
      store,
      id: 'c',
      model,
      messages: chat(5),
      ...compaction({ model: writer }),
    });
    await conversation.prompt(prompt);
    await conversation.close();
  }
  expect(writer.requests).toHaveLength(1);
  expect(model.requests[1].messages.slice(0, -2)).toEqual(model.requests[0].messages);
});

test.each([{ threshold: 80 }, { keep: 0.9 }, { contextWindow: 0 }, { model: 'gpt' }, { treshold: 0.5 }])(
  'refuses the options %o',
  (options) => expect(() => compaction(options)).toThrow(`"${Object.keys(options)[0]}"`),
);

test.each([
  ['a text file', 'text/plain', 'word '.repeat(8_000)],
  ['a PDF of four pages', 'application/pdf', `%PDF-1.7 /Type /Pages ${'/Type /Page '.repeat(4)}`],
])('counts %s towards the size of a request', async (_, mimeType, bytes) => {
  const agent = new Agent({
    model: scriptedModel([]),
    messages: [{ role: 'user', content: [{ type: 'file', mimeType, data: btoa(bytes) }] }],
  });
  expect(Math.round(agent.state.contextTokens / 1_000)).toBe(10);
});
