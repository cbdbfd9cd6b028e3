import { describe, expect, it } from 'vitest';
import { refusalOf } from '../support/provider-server/rules.ts';

describe('the test server', () => {
  const ask = { role: 'user', content: [{ type: 'text', text: 'Go' }] };
  const use = { role: 'assistant', content: [{ type: 'tool_use', id: 'a', name: 'f', input: {} }] };
  const forged = { role: 'assistant', content: [{ type: 'thinking', thinking: '', signature: 's' }, ...ask.content] };
  const made = { id: 'a', function: { name: 'f', arguments: '{}' } };
  it.each([
    ['anthropic', { messages: [ask, use, ask] }, /without tool_result/],
    ['anthropic', { messages: [ask, forged, ask] }, /signature/],
    ['responses', { input: [{ type: 'function_call_output', call_id: 'a', output: '' }] }, /No tool call/],
    ['responses', { store: true, input: [{ type: 'reasoning', id: 'rs_1', summary: [] }] }, /following item/],
    ['chat', { messages: [ask, { role: 'assistant', tool_calls: [made] }, ask] }, /followed by a tool message/],
    ['chat', { messages: [{ role: 'user', content: '\ud83d' }] }, /surrogate/],
  ] as const)('refuses for %s %j', (wire, body, message) => {
    expect(refusalOf(wire, { model: 'm', stream: true, max_tokens: 1, ...body })).toMatch(message);
  });
});
