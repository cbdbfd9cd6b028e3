import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { Agent, agentTool } from 'loopchart';
import { startInspector } from 'loopchart/inspect';
import { scriptedModel } from 'loopchart/testing';
import { expect, onTestFinished, test } from 'vitest';
import { readingAgent, toolThat } from '../inspect/entries.ts';

async function started(options?) {
  const inspector = await startInspector(options);
  onTestFinished(inspector.close);
  return { inspector, stream: inspector.url.replace('/?', '/trace?') };
}

const respond = async (url, options = {}) => (await once(request(url, options).end(), 'response'))[0];

async function readUntil(response, words) {
  let all = '';
  for await (const chunk of response)
    if ((all += chunk).includes(words, all.length - chunk.length - words.length)) break;
  return all;
}

const script = (source) => ['--import', 'tsx', '--expose-gc', '--input-type=module', '-e', PRELUDE + source];
const PRELUDE = `
  import { Agent } from 'loopchart';
  import { startInspector } from 'loopchart/inspect';
  import { scriptedModel } from 'loopchart/testing';
  const inspector = await startInspector();
`;

test('listens on loopback, with a new token each time', async () => {
  const [one, two] = [await started(), await started()].map(({ inspector }) => new URL(inspector.url));
  expect(one.hostname).toBe('127.0.0.1');
  expect(one.searchParams.get('token')).toMatch(/^[\w-]{32}$/);
  expect(one.search).not.toBe(two.search);
});

test.each([
  ['no token', (url) => [url.split('?')[0]], 403],
  ['a wrong token', (url) => [url.replace(/token=.*/, `token=${'x'.repeat(32)}`)], 403],
  ['a token of as many characters but more bytes', (url) => [url.replace(/token=./, 'token=é')], 403],
  ['another host', (url) => [url, { headers: { host: '127.0.0.1.example.test' } }], 403],
  ['another origin', (url) => [url, { headers: { origin: 'http://example.test' } }], 403],
  ['the origin of another port', (url) => [url, { headers: { origin: 'http://127.0.0.1:1' } }], 403],
  ['a write', (url) => [url, { method: 'POST' }], 405],
  ['another path', (url) => [url.replace(/\/\w*\?/, '/package.json?')], 404],
])('refuses %s', async (_, change, status) => {
  const { inspector, stream } = await started();
  for (const url of [inspector.url, stream]) {
    const response = await respond(...change(url));
    expect(response.statusCode).toBe(status);
    expect(await text(response)).not.toContain('loopchart-trace');
  }
});

test('says so when its port is taken', async () => {
  const port = Number(new URL((await started()).inspector.url).port);
  await expect(startInspector({ port })).rejects.toThrow(`cannot listen on port ${port}`);
});

test('records an agent once however often it is watched, and sends the last entries as it closes', async () => {
  const { inspector, stream } = await started();
  const agent = readingAgent();
  inspector.watch(agent);
  inspector.watch(agent);
  const received = text(await respond(stream));
  await agent.prompt('Go');
  await inspector.close();
  expect((await received).match(/"run_end"/g)).toHaveLength(1);
  expect(() => inspector.watch(agent)).toThrow('closed');
});

test('does not grow with the number of agents whose run never ends', async () => {
  const inspector = await startInspector({ maxBytes: 20_000 });
  onTestFinished(inspector.close);
  for (let count = 0; count < 100; count++) {
    const agent = readingAgent(undefined, { tools: [toolThat('read', () => 'ok', { needsApproval: true })] });
    inspector.watch(agent);
    expect((await agent.prompt('Go')).reason).toBe('suspended');
  }
  const received = text(await respond(inspector.url.replace('/?', '/trace?')));
  await inspector.close();
  expect((await received).length).toBeLessThan(41_000);
});

test('records no more of a nested agent once its parent is no longer watched', async () => {
  const { inspector, stream } = await started();
  const child = scriptedModel([() => (unwatch(), 'Private.')]);
  const model = scriptedModel([{ toolCalls: [{ name: 'ask', arguments: { prompt: 'Well?' } }] }, 'Done.']);
  const agent = new Agent({ model, tools: [agentTool({ name: 'ask', description: 'Ask', model: child })] });
  const unwatch = inspector.watch(agent);
  const received = text(await respond(stream));
  await agent.prompt('Go');
  await inspector.close();
  expect(await received).toContain('Well?');
  expect(await received).not.toContain('Private');
});

test('buffers nothing for a page that does not read, which catches up once it does', async () => {
  const { inspector, stream } = await started({ maxBytes: 2_000_000 });
  const stalled = await respond(stream);
  const reading = (await respond(stream)).resume();
  const agent = readingAgent(async (_, { update }) => {
    for (let round = 0; round < 40; round++) {
      for (let count = 0; count < 500; count++) update('x'.repeat(2_000));
      await once(reading, 'data');
    }
    return 'ok';
  });
  inspector.watch(agent);
  expect((await agent.prompt('Go')).reason).toBe('completed');
  const received = await readUntil(stalled, '"run_end"');
  expect(received).toContain('"type":"gap"');
  // 40 MB were recorded. What arrives is the sockets' buffers and the log.
  expect(received.length).toBeLessThan(20_000_000);
});

test('lets the process end while a page is open, and the page still gets the end of the run', async () => {
  const child = spawn(
    process.execPath,
    script(`
      const agent = new Agent({ model: scriptedModel(['Hello.']) });
      inspector.watch(agent);
      console.log(inspector.url);
      for await (const _ of process.stdin);
      await agent.prompt('Go');
    `),
  );
  onTestFinished(() => void child.kill());
  const url = String(await once(child.stdout, 'data')).trim();
  const response = await respond(url.replace('/?', '/trace?'));
  const exit = once(child, 'exit');
  child.stdin.end();
  expect(await readUntil(response, '"run_end"')).toContain('"reason":"completed"');
  expect(await exit).toEqual([0, null]);
});

test('does not keep a watched agent from being collected', async () => {
  const { stdout } = await promisify(execFile)(
    process.execPath,
    script(`
      const watched = async () => {
        const agent = new Agent({ model: scriptedModel(['Hello.']) });
        inspector.watch(agent);
        await agent.prompt('Go');
        return new WeakRef(agent);
      };
      const reference = await watched();
      await new Promise(setImmediate);
      gc();
      console.log(reference.deref() ? 'kept' : 'collected');
    `),
  );
  expect(stdout).toBe('collected\n');
});

/** Opens a page's stream, and gives a way to send its commands. */
async function controlling(url) {
  const response = await respond(url.replace('/?', '/trace?'));
  const { page } = JSON.parse(String(await once(response, 'data')).split('\n')[0]);
  const send = (body, name = page) => fetch(`${url.replace('/?', '/control?')}&page=${name}`, { method: 'POST', body });
  return { response, send };
}

test('refuses a command that is malformed, too long, or from no open page', async () => {
  const { send } = await controlling((await started({ control: true })).inspector.url);
  const statusOf = async (...request) => (await send(...request)).status;
  expect(await statusOf('{"breakpoints":["request"]}')).toBe(200);
  for (const body of ['{', '[]', '{"breakpoints":[1]}', '{"action":"abort","agent":1}', '{"action":"step"}'])
    expect(await statusOf(body)).toBe(400);
  expect(await statusOf(' '.repeat(100_001))).toBe(413);
  expect(await statusOf('{}', 'gone')).toBe(409);
  await expect(startInspector({ control: 'yes' })).rejects.toThrow('"control" must be true or false');
});

test('keeps the process alive while an agent is paused, and no longer', async () => {
  const source = `
    const controlled = await startInspector({ control: true });
    const agent = new Agent({ model: scriptedModel(['Hello.']) });
    controlled.watch(agent);
    console.log(controlled.url);
    for await (const _ of process.stdin);
    console.log((await agent.prompt('Go')).text);
  `;
  const child = spawn(process.execPath, script(source));
  onTestFinished(() => void child.kill());
  const { response, send } = await controlling(String(await once(child.stdout, 'data')).trim());
  await send('{"breakpoints":["request"]}');
  const ending = Promise.all([once(child.stdout, 'data'), once(child, 'exit')]);
  child.stdin.end();
  // This also closes the stream, as a page that goes away does.
  await readUntil(response, '"pause"');
  const [printed, exit] = await ending;
  expect([String(printed), ...exit]).toEqual(['Hello.\n', 0, null]);
});
