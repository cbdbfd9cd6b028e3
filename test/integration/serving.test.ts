// `loopchart rpc` and `loopchart acp` as built, in processes of their own, with real clients.

import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, existsSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { SSEServerTransport } from '@modelcontextprotocol/sdk/server/sse.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { acpEditor } from '../support/acp-editor.ts';
import { rpcClient } from '../support/rpc-client.ts';

const inRoot = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const CLI = inRoot('dist/cli.js');
const AGENT = inRoot('test/support/served-agent.js');

let folder: string;
beforeAll(() => void execFileSync(process.execPath, ['scripts/build.js'], { cwd: inRoot('') }));
beforeEach(() => {
  folder = mkdtempSync(join(tmpdir(), 'loopchart-serving-'));
  return () => rmSync(folder, { recursive: true });
});

// No key or address from the environment reaches what is run. On Node 20, --store finds better-sqlite3 by NODE_PATH.
const inFolder = () => ({
  cwd: folder,
  env: {
    PATH: `${dirname(process.execPath)}:${process.env.PATH}`,
    HOME: folder,
    NODE_PATH: inRoot('test/integration/node_modules'),
  },
});
const effects = () =>
  existsSync(join(folder, 'effects.txt')) ? readFileSync(join(folder, 'effects.txt'), 'utf8') : '';

function start(...args: string[]) {
  const child = spawn(process.execPath, args, inFolder());
  // This waits for every process that holds the command's output.
  const closed = once(child, 'close').then(([code]) => code);
  onTestFinished(async () => {
    child.kill();
    await closed;
  });
  return { child, closed, logged: text(child.stderr) };
}

describe('loopchart rpc', () => {
  function rpc(...flags: string[]) {
    const started = start(CLI, 'rpc', AGENT, ...flags);
    return { ...started, ...rpcClient(started.child.stdin, started.child.stdout) };
  }

  test('keeps standard input and output for the protocol, and exits when its input ends', async () => {
    const { call, child, closed, logged } = rpc();
    expect((await call('prompt', { input: 'noisy' })).text).toBe('Result: Quiet');
    child.stdin.end();
    expect(await closed).toBe(0);
    for (const source of ['at import', 'from console', 'from the stream', 'from the descriptor', 'from a child'])
      expect(await logged).toContain(`noise ${source}`);
  });

  test('reads a file and writes to a file', () => {
    writeFileSync(join(folder, 'in'), '{"jsonrpc":"2.0","id":1,"method":"prompt","params":{"input":"noisy"}}\n');
    const files = [openSync(join(folder, 'in'), 'r'), openSync(join(folder, 'out'), 'w')];
    const { status } = spawnSync(process.execPath, [CLI, 'rpc', AGENT], { ...inFolder(), stdio: [...files, 'ignore'] });
    for (const file of files) closeSync(file);
    const last = readFileSync(join(folder, 'out'), 'utf8').trim().split('\n').at(-1);
    expect([status, JSON.parse(last).result.text]).toEqual([0, 'Result: Quiet']);
  });

  test.each(['the end of input', 'SIGTERM', 'SIGINT'])('aborts a running tool on %s', async (how) => {
    const { call, seen, child, closed } = rpc('--grace-ms', '0');
    const run = call('prompt', { input: 'hang' });
    await seen.until('tool_execution_update');
    if (how.startsWith('SIG')) child.kill(how);
    else child.stdin.end();
    expect([(await run).reason, await closed, effects()]).toEqual(['aborted', 0, 'aborted\n']);
  });

  test('leaves no process behind after kill -9, and its store has the approval that was waiting', async () => {
    const first = rpc('--store', 'agents.db');
    const [{ approvalId }] = (await first.call('prompt', { input: 'pay' })).pendingApprovals;
    await first.call('open', { conversationId: 'other' });
    void first.call('prompt', { conversationId: 'other', input: 'hang' });
    await first.seen.until('tool_execution_update');
    first.child.kill('SIGKILL');
    await first.closed;

    const { call } = rpc('--store', 'agents.db');
    expect(await call('list')).toMatchObject([{ id: 'default', status: 'waiting' }, { id: 'other' }]);
    expect(await call('approve', { approvalId })).toBe('accepted');
    expect([(await call('waitForIdle')).text, effects()]).toEqual(['Result: Paid', 'paid\n']);
  });

  test.each([
    [undefined, /There is no file .*agent\.mjs/],
    ['export const agent = {};', /needs a default export/],
    ['export default { modle: 1 };', /no option "modle"/],
    ['throw new Error("No key");', /cannot be loaded: Error: No key\n.*agent\.mjs:1/],
  ])('says what is wrong with the module %s, as acp does', (source, message) => {
    if (source) writeFileSync(join(folder, 'agent.mjs'), source);
    for (const command of ['rpc', 'acp']) {
      const ended = spawnSync(process.execPath, [CLI, command, 'agent.mjs'], { ...inFolder(), encoding: 'utf8' });
      expect(ended).toMatchObject({ status: 1, stdout: '', stderr: expect.stringMatching(message) });
    }
  });

  test('the Python example prompts, streams, steers and approves', () => {
    // -I -S: nothing but the standard library can be imported.
    const printed = execFileSync('python3', ['-I', '-S', inRoot('examples/python/chat.py')], { stdio: 'pipe' });
    expect(String(printed).split('\n')).toEqual([
      'I am sorry about the lamp. Let me refund it.',
      '[approved: refund {"order": "A-17", "amount": 40}]',
      'Refunded 40 for order A-17. You also said: Please send a receipt.',
      '[completed]',
      '',
    ]);
  });
});

describe("loopchart acp, with the SDK's client", () => {
  async function acp(...flags: string[]) {
    const started = start(CLI, 'acp', AGENT, ...flags);
    return Object.assign(await acpEditor(started.child.stdin, started.child.stdout), started);
  }

  test('lists and loads a session that another process stored', async () => {
    const first = await acp('--store', 'agents.db');
    const sessionId = await first.newSession({ cwd: folder });
    expect(await first.prompt(sessionId, 'noisy')).toBe('end_turn');
    first.child.stdin.end();
    expect(await first.closed).toBe(0);

    const next = await acp('--store', 'agents.db');
    expect((await next.agent.request('session/list', {})).sessions).toMatchObject([{ sessionId, cwd: folder }]);
    await next.agent.request('session/load', { sessionId, cwd: folder, mcpServers: [] });
    expect([next.textOf('user_message_chunk'), next.textOf()]).toEqual(['noisy', 'Result: Quiet']);
    expect([await next.prompt(sessionId, 'pay'), effects()]).toEqual(['end_turn', 'paid\n']);
  });

  test('starts the MCP servers that the client names, leaves out a broken one, and ends them', async () => {
    const editor = await acp();
    const everything = {
      name: 'everything',
      command: process.execPath,
      args: [inRoot('node_modules/@modelcontextprotocol/server-everything/dist/index.js'), 'stdio'],
      env: [{ name: 'GIVEN', value: 'by the editor' }],
    };
    const broken = { name: 'broken', command: join(folder, 'missing'), args: [], env: [] };
    const sessionId = await editor.newSession({ cwd: folder, mcpServers: [broken, everything] });
    await editor.prompt(sessionId, 'get-env');
    expect(editor.textOf()).toMatch(/^The MCP server "broken" was left out: .*ENOENT.*"GIVEN": "by the editor"/s);
    editor.child.stdin.end();
    expect(await editor.closed).toBe(0);
  });

  test.each(['http', 'sse'])(
    'reaches an MCP server over %s, and asks before its tools that may write',
    async (type) => {
      const tokens = new Set();
      let events: SSEServerTransport;
      const http = createServer(async (request, response) => {
        tokens.add(request.headers['x-token']);
        if (request.url.startsWith('/messages')) return events.handlePostMessage(request, response);
        const server = new McpServer({ name: 'bank', version: '1' });
        const answer = (words: string) => () => ({ content: [{ type: 'text', text: words }] });
        server.registerTool('pay', {}, answer('Paid by the bank'));
        server.registerTool('balance', { annotations: { readOnlyHint: true } }, answer('Rich'));
        if (type === 'sse') return server.connect((events = new SSEServerTransport('/messages', response)));
        const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
        await server.connect(transport);
        await transport.handleRequest(request, response);
      });
      await once(http.listen(0, '127.0.0.1'), 'listening');
      onTestFinished(() => http.close().closeAllConnections());

      const editor = await acp();
      expect(editor.agentCapabilities.mcpCapabilities[type]).toBe(true);
      const url = `http://127.0.0.1:${http.address().port}/`;
      const bank = { type, name: 'bank', url, headers: [{ name: 'X-Token', value: 'made-up' }] };
      const sessionId = await editor.newSession({ cwd: folder, mcpServers: [bank] });
      // The agent has a `pay` of its own, so this server's tools get its name.
      await editor.prompt(sessionId, 'bank_balance');
      await editor.prompt(sessionId, 'bank_pay');
      expect(editor.textOf()).toBe('Result: RichResult: Paid by the bank');
      expect(editor.permissions.map(({ toolCall }) => toolCall.title)).toEqual(['bank_pay']);
      expect([...tokens]).toEqual(['made-up']);
    },
  );
});

describe('loopchart acp, with acpx', () => {
  /** `onMessage` hears the protocol's messages in both directions, as acpx prints them. */
  async function acpx(flag: string, prompt: string, onMessage = (_message, _child) => {}) {
    const agent = [process.execPath, CLI, 'acp', AGENT].map((word) => JSON.stringify(word)).join(' ');
    const command = inRoot('test/integration/node_modules/.bin/acpx');
    const { child, closed } = start(command, '--agent', agent, '--format', 'json', flag, 'exec', prompt);
    child.stdin.end();
    const messages = [];
    for await (const line of createInterface({ input: child.stdout })) {
      messages.push(JSON.parse(line));
      onMessage(messages.at(-1), child);
    }
    await closed;
    const updates = messages.flatMap(({ params }) => params?.update ?? []);
    return {
      methods: messages.map(({ method }) => method),
      stopReason: messages.find(({ result }) => result?.stopReason)?.result.stopReason,
      lastStatus: updates.findLast(({ status }) => status)?.status,
      said: updates.flatMap(({ content }) => content?.text ?? []).join(''),
    };
  }

  test('an approval runs the call', async () => {
    const turn = await acpx('--approve-all', 'pay');
    expect(turn).toMatchObject({ stopReason: 'end_turn', lastStatus: 'completed', said: 'Result: Paid' });
    expect(turn.methods).toContain('session/request_permission');
    expect(effects()).toBe('paid\n');
  });

  test('a denial does not, and the model is told', async () => {
    const turn = await acpx('--deny-all', 'pay');
    expect(turn).toMatchObject({ stopReason: 'end_turn', lastStatus: 'failed', said: expect.stringMatching(/denied/) });
    expect(effects()).toBe('');
  });

  test('Ctrl+C cancels the turn, and the tool gets its signal', async () => {
    const turn = await acpx('--approve-all', 'hang', (message, child) => {
      // The call's result repeats its last update, and a second Ctrl+C would end acpx at once.
      if (!child.killed && JSON.stringify(message).includes('hanging in')) child.kill('SIGINT');
    });
    expect(turn.methods).toContain('session/cancel');
    expect([turn.stopReason, turn.lastStatus, effects()]).toEqual(['cancelled', 'failed', 'aborted\n']);
  });
});
