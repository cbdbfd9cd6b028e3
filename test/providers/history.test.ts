import fc from 'fast-check';
import { Agent, toolResult } from 'loopchart';
import { describe, expect, it } from 'vitest';
import { WIRES } from '../support/provider-server/index.ts';
import { testServer } from '../support/provider-server/vitest.ts';
import { widened } from '../support/widen.ts';
import { anyTool, call, failureOf, JPEG, kinds, only, PNG, start, transcript, when } from './setup.ts';

const user = (content: string) => ({ role: 'user', content });
const toolCall = (id: string, name = 'echo', args = {}) => ({ type: 'toolCall', id, name, arguments: args });
const reply = (content: object[], stopReason = 'toolUse') => ({ role: 'assistant', content, stopReason });
const result = (toolCallId: string, content = 'fine') => ({
  role: 'toolResult',
  toolCallId,
  toolName: 'echo',
  content,
  isError: false,
});

describe.each(WIRES)('the history that %s gets', (wire) => {
  /** Chat Completions joins user messages in a row. */
  const twoInputs = wire === 'chat' ? 'user' : 'user user';

  it('holds the prompt, the reply, its call and the result', async () => {
    const { agent, sent, body } = await start(wire, [{ text: 'Looking.', calls: [call({ a: 1 }, 'c1')] }, 'Done.'], {
      systemPrompt: 'Be brief.',
    });
    expect(await agent.prompt([{ type: 'text', text: 'Go' }, PNG])).toMatchObject({ text: 'Done.' });
    expect(sent()).toEqual([
      { kind: 'user', text: 'Go' },
      { kind: 'image', text: PNG.data },
      { kind: 'text', text: 'Looking.' },
      { kind: 'call', id: 'c1', name: 'echo', args: { a: 1 } },
      { kind: 'result', id: 'c1', text: 'echoed {"a":1}' },
    ]);
    expect(body().system?.[0].text ?? body().instructions ?? body().messages[0].content).toBe('Be brief.');
  });

  it('fault 1: has no call from a stream that failed after it', async () => {
    const broken = { calls: [call()], cutAfter: 'content', ending: 'reset' } as const;
    const { agent, sent, ran } = await start(wire, [broken, 'Hi.'], { retry: { attempts: 1 } });
    await failureOf(agent.prompt('Go'));
    await agent.prompt('Again');
    expect([kinds(sent()), ran]).toEqual([twoInputs, []]);
  });

  it('fault 1: answers a loaded call with an unknown outcome', async () => {
    const { agent, sent } = await start(wire, ['Hi.'], { messages: [user('Go'), reply([toolCall('a')])] });
    await agent.prompt('Well?');
    expect(kinds(sent())).toBe('user call result user');
    expect(sent()[2]!.text).toMatch(/unknown/i);
  });

  it('fault 2: leaves out a result whose call failed or was trimmed', async () => {
    const messages = [user('Go'), reply([toolCall('a')], 'error'), result('a'), reply([toolCall('b')]), result('b')];
    const { agent, sent } = await start(wire, ['Hi.', 'Hi.'], {
      messages,
      transformContext: (all: object[]) => (all.length > 6 ? all.slice(4) : all),
    });
    await agent.prompt('One');
    expect(only(sent(), 'result').map(({ id }) => id)).toEqual(['b']);
    await agent.prompt('Two');
    expect(kinds(sent())).toBe('user text user');
  });

  it('fault 3: puts steering after both results', async () => {
    const steer = anyTool('steer', () => void agent.steer('Also this'));
    const script = [{ calls: [call({}, 'a', 'steer'), call({}, 'b')] }, 'Done.'];
    const { agent, sent } = await start(wire, script, { tools: [steer] });
    await agent.prompt('Go');
    expect(kinds(sent())).toBe('user call call result result user');
  });

  it('fault 4: keeps a finished result beside an aborted one', async () => {
    const script = [{ calls: [call({}, 'a', 'hang'), call({}, 'b')] }, 'Hi.'];
    const tools = [anyTool('hang', () => new Promise(() => {}))];
    const { agent, sent } = await start(wire, script, { tools, timeouts: { abortGraceMs: 1 } });
    void when(agent, ({ type }) => type === 'tool_execution_end').then(() => agent.abort());
    await agent.prompt('Go');
    await agent.prompt('Again');
    expect(only(sent(), 'result')).toMatchObject([{ id: 'a' }, { id: 'b', text: 'echoed {}' }]);
  });

  it('fault 5: has no empty reply after an abort before the first token', async () => {
    const abort = () => {
      agent.abort();
      return { cutAfter: 0, ending: 'hold' } as const;
    };
    const { agent, sent } = await start(wire, [abort, 'Hi.']);
    expect((await agent.prompt('Go')).reason).toBe('aborted');
    await agent.prompt('Again');
    expect(kinds(sent())).toBe(twoInputs);
  });

  it('fault 5: has no blank text from a prompt, a reply or a tool', async () => {
    const script = [{ text: '\n\n', calls: [call({}, 'a', 'blank')] }, { thinking: 'Hm.' }, 'Hi.'];
    const { agent, sent } = await start(wire, script, { tools: [anyTool('blank', () => '\n')], systemPrompt: ' ' });
    await agent.prompt([PNG]);
    await agent.prompt('Again');
    expect(kinds(sent())).toBe('image call result user');
    expect(sent()[2]!.text).toMatch(/\S/);
  });

  it('fault 6: is well formed, and keeps an emoji that was split over deltas', async () => {
    const first = { text: ['\ud83d', '\ude00'], calls: [call('{"a":{"b":["\\ud83d"]}}', 'a', 'half')] };
    const { agent, sent } = await start(wire, [first, 'Hi.'], { tools: [anyTool('half', () => 'cut \ud83d')] });
    await agent.prompt('Go \ude00');
    expect(sent()).toMatchObject([
      { text: 'Go \ufffd' },
      { text: '😀' },
      { args: { a: { b: ['\ufffd'] } } },
      { text: 'cut \ufffd' },
    ]);
  });

  it('fault 7: holds only the capped part of a huge result', async () => {
    const tools = [anyTool('huge', () => 'x'.repeat(11_000_000))];
    const { agent, sent } = await start(wire, [{ calls: [call({}, 'a', 'huge')] }, 'Hi.'], { tools });
    await agent.prompt('Go');
    expect(sent()[2]!.text!.length).toBeLessThan(201_000);
  });

  it.each(['Let me see.\n ', ''])('fault 8: returns the thinking %j as it came, after JSON', async (thinking) => {
    const script = [{ thinking, redacted: true, calls: [call()] }, 'Done.', 'Hi.'];
    const { agent, settings, body } = await start(
      wire,
      script,
      wire === 'anthropic' && { modelOptions: { cache: false } },
    );
    await agent.prompt('Go');
    const restored = new Agent({ ...settings, messages: JSON.parse(JSON.stringify(agent.state.messages)) });
    await restored.prompt('Again');
    const history = (at: number) => body(at).input ?? body(at).messages;
    expect(history(2).slice(0, history(1).length)).toEqual(history(1));
    const secret = expect.stringMatching(/^.{43}$/);
    const returned = {
      anthropic: () => history(2)[1].content.slice(0, -1),
      responses: () => history(2).slice(1, 3),
      chat: () => history(2)[1].reasoning_details,
    };
    const expected = {
      anthropic: [
        { type: 'thinking', thinking, signature: secret },
        { type: 'redacted_thinking', data: secret },
      ],
      responses: [
        { id: 'rs_1_0_r', summary: thinking ? [{ text: thinking }] : [], encrypted_content: secret },
        { id: 'rs_1_1_r', summary: [], encrypted_content: secret },
      ],
      chat: [...(thinking ? [{ text: thinking }] : []), { data: secret }],
    };
    expect(returned[wire]()).toMatchObject(expected[wire]);
  });

  it('fault 9: has no thinking whose signature never came', async () => {
    const script = [{ thinking: 'A private thought', cutAfter: 3, ending: 'hold' }, 'Hi.'] as const;
    const { agent, body } = await start(wire, [...script]);
    void when(agent, ({ delta }) => delta?.type === 'thinking').then(() => agent.abort());
    await agent.prompt('Go');
    await agent.prompt('Again');
    expect(JSON.stringify(body())).not.toContain('A privat');
  });

  it('fault 9: has no thinking from another model', async () => {
    const first = { thinking: 'A private thought', redacted: true, text: 'Looking.', calls: [call()] };
    const { agent, server, sent, body } = await start(wire, [first, 'Done.', 'Hi.']);
    await agent.prompt('Go');
    agent.configure({ model: server.model(wire, { id: 'other-model' }) });
    await agent.prompt('Again');
    expect(kinds(sent())).toBe('user text call result text user');
    expect(JSON.stringify(body())).not.toContain('private');
  });

  it('fault 9: goes without the old thinking once the provider has rejected it', async () => {
    const error =
      wire === 'responses'
        ? { code: 'invalid_encrypted_content' }
        : { type: 'invalid_request_error', message: 'messages.1.content.0: Invalid `signature` in `thinking` block' };
    const script = [
      { thinking: 'Old', calls: [call()] },
      { status: 400, error },
      { thinking: 'New', text: 'Ok' },
      'Hi.',
    ];
    const { agent, sent } = await start(wire, script);
    expect((await agent.prompt('Go')).text).toBe('Ok');
    await agent.prompt('Again');
    const thoughts = [1, 2, 3].map((at) => only(sent(at), 'thinking').map(({ text }) => text));
    expect(thoughts).toEqual([['Old'], [], ['New']]);
  });

  it('fault 10: has no reasoning that led to nothing', async () => {
    const { agent, sent } = await start(wire, [{ thinking: 'Hm', stop: 'length' }, 'Hi.']);
    expect((await agent.prompt('Go')).reason).toBe('truncated');
    await agent.prompt('Again');
    expect(kinds(sent())).toBe(twoInputs);
  });

  it('fault 11: carries the images of two results, one of them an error', async () => {
    const tools = [
      anyTool('bad', () => toolResult({ content: [JPEG], isError: true })),
      anyTool('good', () => toolResult({ content: [{ type: 'text', text: 'See' }, PNG] })),
    ];
    const script = [{ calls: [call({}, 'a', 'bad'), call({}, 'b', 'good')] }, 'Done.'];
    const { agent, sent } = await start(wire, script, { tools });
    await agent.prompt('Go');
    expect(new Set(only(sent(), 'image').map(({ text }) => text))).toEqual(new Set([PNG.data, JPEG.data]));
    expect(only(sent(), 'result')).toMatchObject([{ id: 'a' }, { id: 'b', text: 'See' }]);
  });

  it('fault 11: relabels a mislabelled image, and names one that the API cannot take', async () => {
    const svg = { type: 'image', data: 'PHN2Zz4=', mimeType: 'image/svg+xml' } as const;
    const tools = [anyTool('draw', () => toolResult({ content: [svg] }))];
    const { agent, sent, body } = await start(wire, [{ calls: [call({}, 'a', 'draw')] }, 'Done.'], { tools });
    await agent.prompt([{ ...JPEG, mimeType: 'image/png' }]);
    expect(JSON.stringify(body())).toContain('image/jpeg');
    expect(sent().at(-1)!.text).toMatch(/image\/svg\+xml.*left out/);
  });

  it('fault 11: names data that is no image, whatever its label', async () => {
    const { agent, sent } = await start(wire, ['Hi.']);
    await agent.prompt([{ ...PNG, data: btoa('<html>404</html>') }]);
    expect(sent()).toEqual([{ kind: 'user', text: expect.stringMatching(/left out/) }]);
  });

  it('shows which results are errors', async () => {
    const tools = [anyTool('give', (args) => toolResult(args))];
    const results = [{ content: 'a' }, { content: 'a', isError: true }, { content: [PNG], isError: true }];
    const calls = results.map((given) => call(given, undefined, 'give'));
    const { agent, sent, body } = await start(wire, [{ calls }, 'Done.'], { tools });
    await agent.prompt('Go');
    const marks =
      wire === 'anthropic'
        ? body()
            .messages[2].content.slice(0, 3)
            .map((block: any) => block.is_error === true)
        : only(sent(), 'result').map(({ text }) => text!.startsWith('Error:'));
    expect(marks).toEqual([false, true, true]);
  });

  it.each(['anyOf', 'oneOf'])('describes a root %s in a way that the API takes, and still enforces it', async (key) => {
    const branch = (kind: string) => ({ properties: { kind: { const: kind }, [kind]: {} }, required: ['kind', kind] });
    const parameters = { type: 'object', properties: { note: { type: 'string' } }, [key]: [branch('a'), branch('b')] };
    const ran: unknown[] = [];
    const tools = [anyTool('pick', (args) => ran.push(args), { parameters })];
    const calls = [call({ kind: 'a', b: 1 }, 'x', 'pick'), call({ kind: 'b', b: 1 }, 'y', 'pick')];
    const { agent, body } = await start(wire, [{ calls }, 'Done.'], { tools });
    await agent.prompt('Go');
    const shown = body().tools[1].function ?? body().tools[1];
    expect((shown.parameters ?? shown.input_schema).properties).toEqual({
      kind: { anyOf: [{ const: 'a' }, { const: 'b' }] },
      a: {},
      b: {},
      note: { type: 'string' },
    });
    expect(shown.description).toContain(JSON.stringify(parameters[key]));
    expect(ran).toEqual([{ kind: 'b', b: 1 }]);
  });

  it('fault 13: has ids that fit, differ, match their results and never change', async () => {
    const ids = ['1', '2'].map((end) => `call|${'x'.repeat(94)}${end}`);
    const messages = [user('Go'), reply(ids.map((id) => toolCall(id))), ...ids.map((id) => result(id, id.at(-1)))];
    const { agent, server, sent } = await start(wire, ['Hi.', 'Hi.'], { messages });
    await agent.prompt('One');
    agent.configure({ model: server.model(wire) });
    await agent.prompt('Two');
    const [a, b] = only(sent(0), 'call').map(({ id }) => id);
    expect(only(sent(1), 'result')).toMatchObject([
      { id: a, text: '1' },
      { id: b, text: '2' },
    ]);
  });

  it('fault 13: keeps ids apart when the model copies a rewritten one', async () => {
    const copy = () => ({ calls: [call({}, only(sent(), 'call')[0]!.id)] });
    const { agent, sent } = await start(wire, [{ calls: [call({}, 'a|b')] }, copy, 'Done.']);
    await agent.prompt('Go');
    expect(new Set(only(sent(), 'call').map(({ id }) => id)).size).toBe(2);
  });

  it('fault 21: holds a schema whole', async () => {
    const parameters = {
      type: 'object',
      $defs: { point: { type: 'object', properties: { x: { type: 'number' } } } },
      properties: { at: { $ref: '#/$defs/point' } },
      additionalProperties: false,
    };
    const { agent, body } = await start(wire, ['Hi.'], { tools: [anyTool('plot', () => '', { parameters })] });
    await agent.prompt('Go');
    const sent = body().tools[1];
    expect(sent.input_schema ?? sent.parameters ?? sent.function.parameters).toEqual(parameters);
  });

  it('fault 44: stays valid whatever a tool returns', async () => {
    const cycle: any = {};
    cycle.self = cycle;
    const values = [undefined, '', { no: 'content' }, cycle, toolResult({ content: [] })];
    const script = [{ calls: values.map((_, at) => call({ at }, undefined, 'odd')) }, 'Done.'];
    const { agent, sent } = await start(wire, script, { tools: [anyTool('odd', ({ at }) => values[at])] });
    await agent.prompt('Go');
    expect(only(sent(), 'result').filter(({ text }) => text)).toHaveLength(values.length);
  });

  it('fault 45: shows a change of tools and system prompt in the next request', async () => {
    const change = anyTool('change', () =>
      agent.configure({ systemPrompt: 'Changed.', tools: [anyTool('new', String)] }),
    );
    const { agent, body } = await start(wire, [{ calls: [call({}, 'a', 'change')] }, 'Done.'], { tools: [change] });
    await agent.prompt('Go');
    expect(body().tools.map((sent: any) => sent.name ?? sent.function.name)).toEqual(['new']);
    expect(JSON.stringify(body())).toContain('Changed.');
  });

  it('shows what a hook changed in place, though the message was sent before', async () => {
    let turn = 0;
    const transformContext = (messages: any[]) => {
      turn++;
      messages[0].content[0].text = `Prompt ${turn}`;
      if (messages[2]) messages[2].content[0].text = `Result ${turn}`;
      return messages;
    };
    const { agent, sent } = await start(wire, [{ calls: [call()] }, { calls: [call()] }, 'Done.'], {
      transformContext,
    });
    await agent.prompt('Go');
    expect([1, 2].map((at) => [sent(at)[0]!.text, sent(at)[2]!.text])).toEqual([
      ['Prompt 2', 'Result 2'],
      ['Prompt 3', 'Result 3'],
    ]);
  });

  it('ends with input when another model paused the last reply', async () => {
    const paused = { ...reply([{ type: 'text', text: 'So far' }], 'paused'), provider: 'anthropic', model: 'other' };
    const { agent, sent } = await start(wire, ['Hi.'], { messages: [user('Go'), paused] });
    await agent.continue();
    expect(kinds(sent())).toBe('user text user');
  });
});

it('fault 13: any conversation can move between the providers at any turn', async () => {
  const server = await testServer();
  const models = [
    ...WIRES.map((wire) => server.model(wire)),
    server.model('anthropic', { id: 'claude-haiku-4-5' }),
    ...['mistral-large', 'deepseek-chat', 'gpt-5.5'].map((id) => server.model('chat', { id })),
  ];
  const turn = fc.record({
    model: fc.nat(models.length - 1),
    thinking: fc.option(fc.constantFrom('', 'Hm'), { nil: undefined }),
    redacted: fc.boolean(),
    text: fc.constantFrom(undefined, ' ', 'Looking.'),
    ids: fc.array(fc.string({ unit: 'grapheme', maxLength: 80, size: 'max' }), { minLength: 1, maxLength: 3 }),
    steer: fc.boolean(),
    image: fc.boolean(),
    isError: fc.boolean(),
  });
  const property = fc.asyncProperty(fc.array(turn, { minLength: 1, maxLength: 4 }), async (turns) => {
    const act = anyTool('act', ({ at }) => {
      const { model, steer, image, isError } = turns[at]!;
      agent.configure({ model: models[model]! });
      if (steer) agent.steer('Also this');
      return toolResult({ content: image ? [PNG] : 'fine', isError });
    });
    const agent = new Agent({
      model: models[turns.at(-1)!.model]!,
      tools: [act],
      thinkingLevel: 'low',
      steeringMode: 'all',
    });
    server.script(
      ...turns.map((made, at) => ({ ...made, calls: made.ids.map((id) => call({ at }, id, 'act')) })),
      'Done.',
    );
    expect((await agent.prompt('Go')).text).toBe('Done.');
    const results = only(transcript(server.requests.at(-1)!), 'result');
    expect(results).toHaveLength(turns.flatMap(({ ids }) => ids).length);
  });
  await fc.assert(property, { seed: 13, numRuns: widened(8) });
});
