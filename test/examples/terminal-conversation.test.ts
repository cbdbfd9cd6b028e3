import { EventEmitter, once } from 'node:events';
import { appendFileSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PassThrough, Writable } from 'node:stream';
import fc from 'fast-check';
import { Agent, textOf } from 'loopchart';
import { compaction } from 'loopchart/compaction';
import { openConversation } from 'loopchart/durable';
import { scriptedModel } from 'loopchart/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { converse } from '../../examples/terminal/conversation.ts';
import { demoOptions, steerDuringTour, TOUR } from '../../examples/terminal/demo.ts';
import { editInEditor } from '../../examples/terminal/editor.ts';
import { SavedConversations } from '../../examples/terminal/saved.ts';
import { Screen } from '../../examples/terminal/screen.ts';
import { workspaceTools } from '../../examples/terminal/tools.ts';
import { showEvents, showStates } from '../../examples/terminal/transcript.ts';
import { Workspace } from '../../examples/terminal/workspace.ts';

vi.stubEnv('TERM', 'xterm');
const CTRL_C = '\x03';

function display() {
  const writes = new EventEmitter();
  let written = '';
  const output = new Writable({
    write(chunk, _, done) {
      written += chunk;
      writes.emit('write');
      done();
    },
  });
  const shows = async (text: string) => {
    while (!written.includes(text)) await once(writes, 'write');
  };
  return { output, screen: new Screen(output), shows, written: () => written };
}

async function terminal(options: object, more: object = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'loopchart-terminal-'));
  const workspace = await Workspace.open(folder);
  const { output, screen, ...seen } = display();
  const input = new PassThrough();
  const agent = new Agent({ ...options, tools: workspaceTools(workspace), inspect: showStates(screen) });
  agent.subscribe(showEvents(screen));
  const left = converse(agent, workspace, { input, output, screen, ...more });
  onTestFinished(async () => {
    input.end();
    await left;
    rmSync(folder, { recursive: true });
  });
  const said = () => agent.state.messages.filter(({ role }) => role === 'user').map(textOf);
  return { ...seen, agent, folder, left, said, type: (keys: string) => input.write(keys) };
}

const writes = (...paths: string[]) => ({
  toolCalls: paths.map((path) => ({ name: 'write', arguments: { path, content: `for ${path}` } })),
});
const silentModel = {
  provider: 'test',
  id: 'silent',
  stream: async ({ signal }, reply) => {
    reply.text('Well');
    await once(signal, 'abort');
    throw signal.reason;
  },
};

test('a line typed during a run steers it, ahead of an earlier /later', async () => {
  const model = scriptedModel([async () => (await shows('Queued for the next turn'), 'a'), 'b', 'c']);
  const { type, shows, said } = await terminal({ model });
  type('first\r');
  await shows('→ streaming');
  type('/later third\r\rsecond\r');
  await shows('Run ended: completed');
  expect(said()).toEqual(['first', 'second', 'third']);
});

test('Ctrl+C aborts a run, then clears the line, then leaves', async () => {
  const { type, shows, said, agent, left } = await terminal({ model: silentModel });
  type('first\r');
  await shows('Well');
  type(`/later third\r${CTRL_C}`);
  await shows('Run ended: aborted');
  await shows('Kept for the next run: third');
  await agent.waitForIdle();
  agent.configure({ model: scriptedModel(() => 'Fine.') });
  type(`discarded${CTRL_C}second\r`);
  await shows('Run ended: completed');
  type(CTRL_C);
  await left;
  expect(said()).toEqual(['first', 'second', 'third']);
});

test('/quit aborts the open run, and a mistyped command is not sent', async () => {
  const { type, shows, said, agent, left } = await terminal({ model: silentModel });
  type('/latr x\r/later\r/src/a.ts is what?\r');
  await shows('→ streaming');
  type('/quit\r');
  await left;
  expect([said(), (await agent.waitForIdle()).reason]).toEqual([['/src/a.ts is what?'], 'aborted']);
});

test('each write is shown whole and asked about in turn, and other text steers meanwhile', async () => {
  const { type, shows, said, folder, written } = await terminal({
    model: scriptedModel([writes('a', 'b'), 'Done.', 'Yes to what?']),
  });
  type('go\r');
  await shows('Create a with the text above?');
  expect(written()).toContain('│ for a');
  expect(written()).not.toContain('● write {"path":"b"');
  // The second yes comes before the second question, so it must not answer it.
  type('yes, but be quick\ry\ry\r');
  await shows('Create b with the text above?');
  type('no\r');
  await shows('Run ended: completed');
  expect(readdirSync(folder)).toEqual(['a']);
  expect(said()).toEqual(['go', 'yes, but be quick', 'y']);
});

test('a write can be edited in an editor, is shown again, and the model is told', async () => {
  const model = scriptedModel([writes('a'), 'Done.']);
  const editors = ['false', 'echo mine >'];
  const edit = (text: string) => editInEditor(text, { EDITOR: editors.shift() });
  const { type, shows, folder } = await terminal({ model }, { edit });
  type('go\r');
  await shows('yes or no');
  type('edit\r');
  await shows('false failed, so nothing is changed');
  type('e\r');
  await shows('│ mine');
  expect(readdirSync(folder)).toEqual([]);
  type('y\r');
  await shows('Run ended: completed');
  expect(readFileSync(join(folder, 'a'), 'utf8')).toBe('mine\n');
  expect(textOf(model.requests[1].messages.at(-1))).toMatch(/edited.*mine/);
});

test('/rewind takes messages back, /fork leaves the original alone, and /compact summarises', async () => {
  const model = scriptedModel(({ messages }) => `Re ${textOf(messages.at(-1))}.`);
  const forks: Agent[] = [];
  const options = { model, ...compaction({ model: scriptedModel(['In short.']) }) };
  const { type, shows, said, agent } = await terminal(options, { onFork: async (fork) => forks.push(fork) });
  async function say(text: string, to = () => agent) {
    type(`${text}\r`);
    const isAnswered = () => expect(textOf(to().state.messages.at(-1))).toBe(`Re ${text}.`);
    await vi.waitFor(isAnswered, { interval: 1, timeout: 30_000 });
    await to().waitForIdle();
  }
  for (const text of ['one', 'two', 'three']) await say(text);
  type('/rewind 4\r/rewind 2\r');
  await shows('you have sent 3');
  await say('four');
  type('/compact\r');
  await shows('A summary now stands for');
  await agent.waitForIdle();
  type('/fork\r');
  await say('five', () => forks[0]);
  expect(said()).toEqual(['one', 'four']);
  expect(textOf(model.requests.at(-1).messages[0])).toContain('In short.');
});

test('a saved conversation is resumed after a cut write, and only one terminal can add to it', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'loopchart-saved-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const model = scriptedModel(() => 'Yes.');
  async function open(id?: string) {
    const saved = new SavedConversations(folder);
    const agent = await openConversation({
      store: saved.store,
      id: id ?? (await saved.load()),
      model,
      storeTimeoutMs: 1,
    });
    onTestFinished(() => agent.close());
    return agent;
  }
  await expect(open()).rejects.toThrow('no saved conversation');
  const first = await open('chat');
  await first.prompt('One');
  appendFileSync(join(folder, 'chat.jsonl'), '{"format":');
  await (await open()).prompt('Two');
  await expect(first.prompt('Lost')).rejects.toThrow('Another terminal');
  expect((await open()).state.messages.map(textOf)).toEqual(['One', 'Yes.', 'Two', 'Yes.']);
});

test('Ctrl+C during a question writes nothing', async () => {
  const { type, shows, folder } = await terminal({ model: scriptedModel([writes('a')]) });
  type('go\r');
  await shows('yes or no');
  type(CTRL_C);
  await shows('Run ended: aborted');
  expect(readdirSync(folder)).toEqual([]);
});

test('the tour runs a parallel batch, is steered, and saves what the tools returned', async () => {
  const { type, shows, said, agent, folder, written } = await terminal(demoOptions(0));
  writeFileSync(join(folder, 'a.txt'), 'Apples\n\nTODO: pears\n');
  writeFileSync(join(folder, 'b.txt'), 'Beans');
  steerDuringTour(agent, () => {});
  agent.steer(TOUR);
  await shows('yes or no');
  type('y\r');
  await shows('Run ended: completed');
  expect(written().lastIndexOf('● read')).toBeLessThan(written().indexOf('✓ read'));
  expect(said()).toEqual([TOUR, 'Also search for "TODO".']);
  expect(readFileSync(join(folder, 'loopchart-demo.md'), 'utf8').split('\n')).toEqual([
    '- I listed 2 entries.',
    '- I read 3 lines of a.txt, starting with: Apples',
    '- I read 1 line of b.txt, starting with: Beans',
    '- I found "TODO" on 1 line, such as a.txt:3: TODO: pears',
    '',
  ]);
});

test('no control character reaches the terminal, however the text is split', () => {
  const piece = fc.string({
    unit: fc.constantFrom('\x1b', '[', ']', '2J', '\x07', '\x9b', '\r', '\n', '\b', '\u202e', 'a'),
  });
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.constantFrom('append', 'line'), piece)), (pieces) => {
      const { screen, written } = display();
      for (const [method, text] of pieces) screen[method](text);
      expect(written()).toMatch(/^[ -~\n]*$/);
    }),
    { seed: 1 },
  );
});

test('escape codes in a reply, a call or a question are shown as text', async () => {
  const title = '\x1b]0;title\x07';
  const { type, shows, written } = await terminal({
    model: scriptedModel([{ ...writes(title), text: title.split(''), thinking: title }]),
  });
  type('go\r');
  await shows('yes or no');
  expect(written()).not.toContain('\x1b]');
  expect(written()).toContain('Create \\u001b]0;title\\u0007 with');
});
