import { Agent } from 'loopchart';
import { expect, test } from 'vitest';
import { chooseModel } from '../../examples/terminal/command-line.ts';
import { testServer } from '../support/provider-server/vitest.ts';

test.for([
  ['anthropic:x', 'anthropic'],
  ['openai:x', 'responses'],
  ['claude-x', 'chat'],
])('--model %s with --base-url speaks %s, with LOOPCHART_API_KEY', async ([name, wire]) => {
  const server = await testServer(['Hello.']);
  const model = await chooseModel({ model: name, 'base-url': server.url }, { LOOPCHART_API_KEY: 'made-up-own' });
  await new Agent({ model }).prompt('Hi');
  expect(server.requests[0].wire).toBe(wire);
  expect(JSON.stringify(server.requests[0].headers)).toContain('made-up-own');
});

test.for([
  [{ model: 'claude-x' }, 'needs ANTHROPIC_API_KEY'],
  [{ model: 'gpt-x' }, 'needs OPENAI_API_KEY'],
  [{ model: 'llama3' }, 'Whose model is "llama3"?'],
  [{ model: 'openai:' }, 'has no model id'],
  [{ model: 'x', 'base-url': 'localhost:8080' }, 'is not an http'],
  [{ 'base-url': 'http://127.0.0.1' }, '--base-url needs --model'],
] as const)('%j is refused with the way out', async ([flags, message]) => {
  await expect(chooseModel(flags, {})).rejects.toThrow(message);
});
