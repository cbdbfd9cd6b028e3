import { describe, expect, it, vi } from 'vitest';
import { eventsOf, WIRES } from '../support/provider-server/index.ts';
import { anyTool, call, only, start } from './setup.ts';

describe.each(WIRES)('tool calls from %s', (wire) => {
  it('fault 12: each run once, though their ids repeat or are empty', async () => {
    const batch = (...ids: string[]) => ({ calls: ids.map((id, at) => call({ n: ids.length * 10 + at }, id)) });
    const { agent, ran, sent } = await start(wire, [batch('same', 'same'), batch('same', '', ''), 'Done.']);
    await agent.prompt('Go');
    expect(ran).toEqual([20, 21, 30, 31, 32].map((n) => ({ n })));
    const answers = only(sent(), 'call').map(({ id, args }) => ({ id, text: `echoed ${JSON.stringify(args)}` }));
    expect(only(sent(), 'result')).toMatchObject(answers);
  });

  it('fault 14: get an error and a legal name when their name is unknown or empty', async () => {
    const calls = ['missing', '', 'a b.c'].map((name) => call({}, undefined, name));
    const { agent, eventsOf: seen } = await start(wire, [{ calls }, 'Done.']);
    expect((await agent.prompt('Go')).text).toBe('Done.');
    expect(seen('tool_execution_end').map(({ isError }) => isError)).toEqual([true, true, true]);
  });

  it('fault 15: never run when the token limit cut their reply, and that cannot repeat for ever', async () => {
    const cut = { calls: [call({ whole: true }), call('{"path":"/tmp/a')], stop: 'length' };
    const { agent, ran, sent, server } = await start(wire, () => cut);
    expect((await agent.prompt('Go')).reason).toBe('truncated');
    expect(ran).toEqual([]);
    expect(server.requests.length).toBeLessThan(10);
    for (const { text } of only(sent(), 'result')) expect(text).toMatch(/cut|truncat/i);
  });

  it.each(['{"a":1,"b":"x\ny"}', '{"a":1,"b":"\\q"}', '{"a":1,"b":"x"y"}', '[1]'])(
    'fault 16: do not run on the arguments %j',
    async (json) => {
      const { agent, ran, sent } = await start(wire, [{ calls: [call(json)] }, 'Done.']);
      expect((await agent.prompt('Go')).text).toBe('Done.');
      expect(ran).toEqual([]);
      expect(sent().at(-1)!.text).toContain('JSON');
    },
  );

  it('fault 17: run and go back with an empty object when they have no arguments', async () => {
    const { agent, ran, sent } = await start(wire, [{ calls: [call('')] }, 'Done.']);
    await agent.prompt('Go');
    expect([ran, sent()[1]!.args]).toEqual([[{}], {}]);
  });

  it('faults 18 and 19: go back as the model wrote them, whatever was converted', async () => {
    const parameters = { type: 'object', properties: { n: { type: 'number' }, m: { type: ['number', 'null'] } } };
    const tools = [anyTool('typed', (args) => args, { parameters })];
    const { agent, sent } = await start(wire, [{ calls: [call({ n: '3', m: null }, 'a', 'typed')] }, 'Ok'], { tools });
    await agent.prompt('Go');
    expect(sent().slice(1)).toMatchObject([{ args: { n: '3', m: null } }, { text: '{"n":3,"m":null}' }]);
  });

  it('fault 26: keep their own fragments when these are interleaved', async () => {
    const args = [{ path: 'the first file' }, { path: 'the other file' }];
    const events = eventsOf(wire, { calls: args.map((value, at) => call(value, `c${at}`)), pieceSize: 3 });
    const of = (index: number) =>
      events.filter(
        (event) => (event.index ?? event.output_index ?? event.choices?.[0]?.delta.tool_calls?.[0].index) === index,
      );
    const [first, second] = [of(0), of(1)];
    events.splice(1, first.length * 2, ...first.flatMap((event, at) => [event, second[at]]));
    const { agent, sent } = await start(wire, [{ events }, 'Done.']);
    await agent.prompt('Go');
    expect(only(sent(), 'call')).toMatchObject(args.map((value, at) => ({ id: `c${at}`, args: value })));
  });

  it('faults 46 and 47: cost parsing and event bytes in proportion to their size', async () => {
    const args = { text: 'x'.repeat(300_000) };
    const tools = [anyTool('take', () => 'taken')];
    const script = [{ calls: [call(args, 'a', 'take')], pieceSize: 40 }, 'Done.'];
    const { agent, eventsOf: seen } = await start(wire, script, { tools });
    const parse = vi.spyOn(JSON, 'parse');
    await agent.prompt('Go');
    const parsed = parse.mock.calls.reduce((sum, [text]) => sum + text.length, 0);
    parse.mockRestore();
    expect(parsed).toBeLessThan(15 * args.text.length);
    expect(JSON.stringify(seen('message_update')).length).toBeLessThan(5 * args.text.length);
    const { providerData: _kept, ...stored } = (agent.state.messages[1] as any).content[0];
    expect(stored).toEqual({ type: 'toolCall', id: 'a', name: 'take', arguments: args });
  });
});
