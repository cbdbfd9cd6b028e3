// The library, bundled, in Chromium, under a content security policy that forbids eval.

import { once } from 'node:events';
import { createServer, request as forward } from 'node:http';
import { build } from 'esbuild';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { launchBrowser } from '../support/browser.ts';
import { API_KEY, WIRES } from '../support/provider-server/index.ts';
import { testServer } from '../support/provider-server/vitest.ts';

let browser;
beforeAll(async () => void (browser = await launchBrowser()));
afterAll(() => browser?.close());

const PAGE = '<!doctype html><meta charset="utf-8"><div id="root"></div><script type="module" src="main.js"></script>';

/** Serves `input` as the page's script, and passes each POST on to `api`. */
async function open(input, api?) {
  const { outputFiles } = await build({ ...input, bundle: true, write: false, format: 'esm', platform: 'browser' });
  const server = createServer((request, response) => {
    const { method, headers, url } = request;
    if (method === 'POST')
      return void request.pipe(
        forward(api + url, { method, headers }, (reply) =>
          reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
        ),
      );
    const isScript = url === '/main.js';
    response.writeHead(200, {
      'content-type': isScript ? 'text/javascript' : 'text/html',
      'content-security-policy': "default-src 'self'",
    });
    response.end(isScript ? outputFiles[0].text : PAGE);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const page = await browser.newPage();
  onTestFinished(async () => {
    await page.close();
    server.close().closeAllConnections();
  });
  const problems = [];
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('console', (message) => ['error', 'warning'].includes(message.type()) && problems.push(message.text()));
  await page.goto(`http://127.0.0.1:${server.address().port}/`);
  return { page, problems };
}

const IMPORTS = {
  anthropic: "{ anthropic as provider } from 'loopchart/anthropic'",
  responses: "{ openai as provider } from 'loopchart/openai'",
  chat: "{ openaiChat as provider } from 'loopchart/openai'",
};

// The page's own attempt comes last. It shows that the policy is in force, and that nothing tried before it.
const toolTurn = (wire) => `
  import { Agent, tool } from 'loopchart';
  import ${IMPORTS[wire]};

  const parameters = { type: 'object', properties: { a: { type: 'number' }, b: { type: 'number' } }, required: ['a', 'b'] };
  const add = tool({ name: 'add', description: 'Add', parameters, execute: ({ a, b }) => a + b });
  const model = provider('test-model', { apiKey: '${API_KEY}', baseURL: location.origin, dangerouslyAllowBrowser: true });
  const violations = [];
  window.outcome = new Agent({ model, tools: [add] }).prompt('Add').then(({ text, messages }) => new Promise((resolve) => {
    addEventListener('securitypolicyviolation', () => setTimeout(resolve, 0, { text, messages, violations }));
    try {
      new Function('');
      resolve('The policy is not in force.');
    } catch {}
  }));
  addEventListener('securitypolicyviolation', ({ blockedURI }) => violations.push(blockedURI));
`;

test.each(WIRES)('runs a tool turn over %s, and refuses bad arguments, with no eval', async (wire) => {
  const calls = [
    { name: 'add', arguments: { a: 2, b: 3 } },
    { name: 'add', arguments: { a: 2 } },
  ];
  const server = await testServer([{ thinking: 'Hm', calls }, 'It is 5 🙂']);
  const { page } = await open(
    { stdin: { contents: toolTurn(wire), resolveDir: process.cwd() }, tsconfig: 'tsconfig.json' },
    server.url,
  );
  const { text, messages, violations } = await page.evaluate(() => window.outcome);
  expect({ text, violations }).toEqual({ text: 'It is 5 🙂', violations: ['eval'] });
  expect(messages.slice(2, 4)).toMatchObject([
    { isError: false, content: [{ text: '5' }] },
    { isError: true, content: [{ text: expect.stringContaining('"b"') }] },
  ]);
});

const REACT_PAGE = `
  import { Agent, textOf } from 'loopchart';
  import { scriptedModel } from 'loopchart/testing';
  import { StrictMode, useSyncExternalStore } from 'react';
  import { createRoot } from 'react-dom/client';

  const agent = new Agent({ model: scriptedModel([{ text: ['It ', 'works.'], delayMs: 5 }]) });
  const subscribe = (onChange) => agent.onChange(onChange);
  function Chat() {
    const { messages, streamingMessage, status } = useSyncExternalStore(subscribe, () => agent.state);
    return <button onClick={() => agent.steer('Hi.')}>{[...messages, streamingMessage].map(textOf).join(' ')}{status}</button>;
  }
  createRoot(document.querySelector('#root')).render(<StrictMode><Chat /></StrictMode>);
`;

test('React renders a run from agent.state, with no warning', async () => {
  const stdin = { contents: REACT_PAGE, loader: 'tsx', resolveDir: process.cwd() };
  const { page, problems } = await open({ stdin, tsconfig: 'tsconfig.json' });
  await page.getByRole('button').click();
  await page.getByText('Hi. It works. idle').waitFor();
  expect(problems).toEqual([]);
});
