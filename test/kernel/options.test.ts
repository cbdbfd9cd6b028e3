// What the Agent refuses to be built with or to be given, and what it says then.

import { Agent, tool, toolResult } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import * as v from 'valibot';
import { expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { scripted } from '../support/agent.ts';
import { spyTool } from '../support/script.ts';

const model = scriptedModel([]);
const cyclic = { type: 'object', properties: {} };
cyclic.properties.self = cyclic;
const withField = (field: unknown) => ({ parameters: { type: 'object', properties: { field } } });

test.each([
  [{ model: undefined }, /"model" needs a model/],
  [{ model: 'claude' }, /"model" needs a model/],
  [{ fallbackModel: {} }, /"fallbackModel" needs a model/],
  [{ maxTurns: 3 }, /no option "maxTurns"/],
  [{ limits: { turn: 3 } }, /no option "limits.turn".*turns/],
  [{ limits: 3 }, /limits must be an object/],
  [{ limits: { turns: -1 } }, /limits.turns.*above 0.*-1/],
  [{ limits: { turns: 0 } }, /limits.turns/],
  [{ limits: { turns: 1.5 } }, /limits.turns.*whole/],
  [{ limits: { tokens: NaN } }, /limits.tokens.*NaN/],
  [{ limits: { tokens: '5' } }, /limits.tokens.*"5"/],
  [{ retry: { attempts: 0 } }, /retry.attempts/],
  [{ retry: { baseDelayMs: -1 } }, /retry.baseDelayMs.*0 or more/],
  [{ timeouts: { toolMs: 0 } }, /timeouts.toolMs/],
  [{ maxConcurrentTools: 0 }, /maxConcurrentTools/],
  [{ toolExecution: 'serial' }, /toolExecution.*"sequential".*"serial"/],
  [{ steeringMode: 'one' }, /steeringMode/],
  [{ followUpMode: true }, /followUpMode/],
  [{ thinkingLevel: 'lots' }, /thinkingLevel/],
  [{ systemPrompt: ['Hi'] }, /systemPrompt.*string/],
  [{ beforeToolCall: true }, /beforeToolCall.*function/],
  [{ inspect: true }, /inspect.*function/],
  [{ tools: { read: {} } }, /"tools" must be an array/],
  [{ tools: [null] }, /tool must be an object/],
  [{ tools: [spyTool('read'), spyTool('read')] }, /Two tools are named "read"/],
  [{ messages: 'Hi' }, /"messages" must be an array/],
  [{ messages: [{ content: 'Hi' }] }, /messages\[0\].*role/],
  [{ messages: [{ role: 'system', content: 'Be brief.' }] }, /messages\[0\].*systemPrompt/],
  [{ messages: [{ role: 'tool', content: '4' }] }, /messages\[0\].*toolResult/],
  [{ messages: [{ role: 'user' }] }, /messages\[0\].*Content/],
  [{ messages: [{ role: 'toolResult', content: '4' }] }, /messages\[0\].*toolCallId/],
  [{ messages: [{ role: 'assistant', content: [{ type: 'toolCall', id: 'x', name: 'a' }] }] }, /arguments/],
  [
    { messages: [{ role: 'assistant', content: [{ type: 'toolCall', id: '', name: '', arguments: [] }] }] },
    /arguments/,
  ],
])('refuses the options %o', (options, message) => {
  expect(() => new Agent({ model, ...options })).toThrow(message);
});

test('refuses to be built with no options', () => {
  expect(() => new Agent()).toThrow(/options must be an object/);
});

test('takes Infinity for any limit, and undefined for any option', async () => {
  const { agent } = scripted(['Ok'], {
    limits: { turns: Infinity, tokens: undefined, repeatedCalls: Infinity, toolResultChars: Infinity },
    retry: { attempts: Infinity, maxDelayMs: Infinity },
    timeouts: { streamIdleMs: Infinity, toolMs: Infinity, approvalMs: Infinity, abortGraceMs: Infinity },
    maxConcurrentTools: Infinity,
    tools: undefined,
    messages: undefined,
    beforeToolCall: undefined,
  });
  expect((await agent.prompt('Go')).text).toBe('Ok');
});

function chainOf(length, order = 'slice') {
  const links = Array.from({ length }, (_, at) => [`d${at}`, { $ref: `#/$defs/d${at + 1}` }]);
  const $defs = Object.fromEntries([...links, [`d${length}`, { type: 'number' }]][order]());
  return { type: 'object', $defs, properties: { field: { $ref: '#/$defs/d0' } } };
}
const nested = (depth, wrap) => Array.from({ length: depth }).reduce(wrap, {});

test('validates through the longest chain of references that it takes', async () => {
  const read = spyTool('read', { parameters: chainOf(399) });
  const replies = [{ toolCalls: [{ name: 'read', arguments: { field: '7' } }] }, 'Done'];
  await new Agent({ model: scriptedModel(replies), tools: [read] }).prompt('Go');
  expect(read.runs).toEqual([{ field: 7 }]);
});

test.each([
  ['an empty name', { name: '' }, /tool name ""/],
  ['a dot in its name', { name: 'files.read' }, /tool name "files.read"/],
  ['a long name', { name: 'a'.repeat(65) }, /1 to 64/],
  ['a line break after its name', { name: 'read\n' }, /tool name/],
  ['no description', { description: undefined }, /needs a description/],
  ['no execute', { execute: undefined }, /needs an execute/],
  ['an unknown mode', { executionMode: 'serial' }, /executionMode/],
  ['a string as needsApproval', { needsApproval: 'always' }, /needsApproval/],
  ['a negative timeout', { timeoutMs: -1 }, /timeoutMs/],
  ['inputSchema', { inputSchema: z.object({}) }, /"parameters"/],
  ['a string as its schema', { parameters: 'string' }, /not a Standard Schema or a JSON Schema/],
  ['a schema that is no object', { parameters: z.string() }, /type "object"/],
  ['a union as its schema', { parameters: z.union([z.object({}), z.object({})]) }, /type "object"/],
  ['a bare Zod shape', { parameters: { path: z.string() } }, /tool "read"/i],
  ['a Zod schema inside a JSON Schema', withField(z.string()), /Standard Schema.*inside/],
  ['a type that JSON lacks', { parameters: z.object({ when: z.symbol() }) }, /tool "read".*Symbol/],
  ['a bare Valibot schema', { parameters: v.object({}) }, /toStandardJsonSchema/],
  ['a cyclic schema', { parameters: cyclic }, /tool "read" cannot be used/],
  ['a reference to nothing', withField({ $ref: '#/$defs/gone' }), /#\/\$defs\/gone/],
  ['a reference to another file', withField({ $ref: 'other.json#/a' }), /other\.json/],
  ['a reference to itself', withField({ $ref: '#/properties/field' }), /properties\/field.*itself/],
  ['a root that refers to itself', { parameters: { type: 'object', $ref: '#' } }, /"#".*itself/],
  ['a loop of references', withField({ anyOf: [{ not: { $ref: '#/properties/field' } }] }), /itself/],
  ['a loop through dependentSchemas', withField({ dependentSchemas: { a: { $ref: '#/properties/field' } } }), /itself/],
  ['a long chain of references', { parameters: chainOf(3_000) }, /more than 400 schemas/],
  ['a long chain that is written from its end', { parameters: chainOf(400, 'toReversed') }, /more than 400 schemas/],
  ['a long chain of allOf', withField(nested(500, (inner) => ({ allOf: [inner] }))), /more than 400 schemas/],
  ['a schema too deep to walk', withField(nested(20_000, (items) => ({ items }))), /nested too deeply/],
  ['a misspelt type', withField({ type: 'str' }), /type "str"/],
  ['required on a field', withField({ type: 'object', required: true }), /"required"/],
  ['a broken pattern', withField({ type: 'string', pattern: '(' }), /pattern|regular expression/i],
])('refuses a tool with %s', (_, fields, message) => {
  expect(() => tool({ name: 'read', description: 'Read', execute() {}, ...fields })).toThrow(message);
});

test('takes a schema whose fields and examples are named like keywords', () => {
  const properties = {
    type: { type: 'string', default: 'str', pattern: '^[\\w-]+\\_$' },
    required: { type: 'boolean' },
    $ref: { type: 'object', examples: [{ $ref: '#/nowhere', type: 'str' }] },
    converted: z.toJSONSchema(z.string()),
    root: { $ref: '#' },
    anchored: { $ref: '#here' },
  };
  const parameters = { type: 'object', properties, $defs: { a: { $anchor: 'here' } } };
  expect(spyTool('read', { parameters }).parameters).toBe(parameters);
});

const image = (fields: object) => [{ type: 'image', data: 'aGk=', mimeType: 'image/png', ...fields }];

test.each([
  ['', /empty/],
  [' \n', /empty/],
  [[], /empty/],
  [undefined, /must be a string/],
  [42, /must be a string/],
  [['Hi'], /block 0/],
  [[{ type: 'text' }], /"text"/],
  [image({ data: new Uint8Array(2) }), /"data"/],
  [image({ data: '' }), /base64/],
  [image({ data: 'data:image/png;base64,aGk=' }), /base64/],
  [image({ data: 'https://example.com/a.png' }), /base64/],
  [image({ mimeType: undefined }), /"mimeType"/],
  [{ role: 'assistant', content: 'Hi' }, /role "assistant"/],
  [{ role: 'system', content: 'Hi' }, /systemPrompt/],
])('refuses the input %j, and stays usable', async (input, message) => {
  const { agent } = scripted(['Ok']);
  await expect(agent.prompt(input)).rejects.toThrow(message);
  expect(() => agent.steer(input)).toThrow(message);
  expect((await agent.prompt('Go')).messages).toHaveLength(2);
});

test.each([
  [{ signal: new AbortController() }, /AbortSignal/],
  [{ output: 'json' }, /output schema/],
])('refuses the prompt options %o, and stays usable', async (options, message) => {
  const { agent } = scripted(['Ok']);
  await expect(agent.prompt('Go', options)).rejects.toThrow(message);
  expect((await agent.prompt('Go')).messages).toHaveLength(2);
});

test('configure changes only what it is given, and nothing when it refuses', () => {
  const tools = [spyTool('a')];
  const { agent } = scripted([], { systemPrompt: 'Old', thinkingLevel: 'low', tools });
  expect(() => agent.configure({ systemPrompt: 'New', tools: [...tools, ...tools] })).toThrow(/Two tools/);
  expect(() => agent.configure({ limits: {} })).toThrow(/no option "limits"/);
  agent.configure({ thinkingLevel: 'high' });
  expect(agent.state).toMatchObject({ systemPrompt: 'Old', thinkingLevel: 'high', tools });
});

test('keeps its own copy of the tools, the history and the input', async () => {
  const [tools, messages] = [[spyTool('a')], [{ role: 'user', content: [{ type: 'text', text: 'Old' }] }]];
  const { agent, model: used } = scripted(['Ok'], { tools, messages });
  const input = [{ type: 'text', text: 'Go' }];
  const run = agent.prompt(input);
  tools.pop();
  input[0].text = messages[0].content[0].text = 'Changed';
  await run;
  expect(JSON.stringify(used.requests[0].messages)).not.toContain('Changed');
  expect(used.requests[0].tools).toHaveLength(1);
  expect(messages).toHaveLength(1);
});

test('toolResult does not change what it is given', () => {
  const fields = { content: 'Hi' };
  toolResult(fields);
  expect(Reflect.ownKeys(fields)).toEqual(['content']);
});

test('a schema follows its references no more often than it has them, however many lead to one union', () => {
  const names = Array.from({ length: 200 }, (_, at) => `kind${at}`);
  const kinds = names.map((name) => [name, { properties: { inner: { $ref: '#/$defs/any' } } }]);
  const $defs = { any: { anyOf: names.map((name) => ({ $ref: `#/$defs/${name}` })) }, ...Object.fromEntries(kinds) };
  // Following a reference decodes it.
  const decode = vi.spyOn(globalThis, 'decodeURIComponent');
  onTestFinished(() => decode.mockRestore());
  tool({ name: 'draw', description: 'Draws.', parameters: { type: 'object', $defs }, execute() {} });
  expect(decode.mock.calls.length).toBeGreaterThan(names.length);
  expect(decode.mock.calls.length).toBeLessThan(20 * names.length);
});
