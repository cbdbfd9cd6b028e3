import { EventEmitter, once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PassThrough, Writable } from 'node:stream';
import fc from 'fast-check';
import { Agent, textOf } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { converse } from '../../examples/terminal/conversation.ts';
import { demoOptions, steerDuringTour, TOUR } from '../../examples/terminal/demo.ts';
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

async function terminal(options: object) {
  const folder = mkdtempSync(join(tmpdir(), 'loopchart-terminal-'));
  const workspace = await Workspace.open(folder);
  const { output, screen, ...seen } = display();
  const input = new PassThrough();
  const agent = new Agent({ ...options, tools: workspaceTools(workspace), inspect: showStates(screen) });
  agent.subscribe(showEvents(screen));
  const left = converse(agent, workspace, { input, output, screen });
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
