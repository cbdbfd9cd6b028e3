// Replays recorded provider streams over loopback, and compares each reply with the values expected of it.
//
//   tsx scripts/replay-streams.ts FOLDER
//
// FOLDER holds anthropic/, openai-responses/ and openai-chat/. In each, NAME.jsonl has one event on a line, and
// NAME.expected.json has `text`, `thinking`, `toolCalls`, the provider's own `stop` and `usage`, and maybe `refusal`
// or `error`.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { anthropic } from 'loopchart/anthropic';
import { openai, openaiChat } from 'loopchart/openai';
import { callsOf, textOf, type AssistantMessage, type Usage } from '../src/kernel/messages/messages.ts';
import { ModelError, type Model } from '../src/kernel/model/model.ts';
import { Reply } from '../src/kernel/model/reply.ts';

interface Expected {
  text: string;
  thinking: string;
  toolCalls: { id: string; name: string; arguments: object | null }[];
  stop: string | null;
  usage: object | null;
  refusal?: string;
  error?: { message: string };
}

interface Wire {
  model(id: string, options: { apiKey: string; baseURL: string }): Model;
  frames(lines: string[]): string;
  /** Takes a function that reads one counter by its path. */
  usage(read: (...path: string[]) => number): Omit<Usage, 'total'>;
}

const named = (lines: string[]): string =>
  lines.map((line) => `event: ${(JSON.parse(line) as { type: string }).type}\ndata: ${line}\n\n`).join('');

const WIRES: Record<string, Wire> = {
  anthropic: {
    model: anthropic,
    frames: named,
    usage: (read) => ({
      input: read('input_tokens') + read('cache_read_input_tokens') + read('cache_creation_input_tokens'),
      output: read('output_tokens'),
      cacheRead: read('cache_read_input_tokens'),
      cacheWrite: read('cache_creation_input_tokens'),
    }),
  },
  'openai-responses': {
    model: openai,
    frames: named,
    usage: (read) => ({
      input: read('input_tokens'),
      output: read('output_tokens'),
      cacheRead: read('input_tokens_details', 'cached_tokens'),
      cacheWrite: read('input_tokens_details', 'cache_write_tokens'),
    }),
  },
  'openai-chat': {
    model: openaiChat,
    frames: (lines) => [...lines, '[DONE]'].map((line) => `data: ${line}\n\n`).join(''),
    usage: (read) => ({
      input: read('prompt_tokens'),
      output: read('total_tokens') - read('prompt_tokens'),
      cacheRead: read('prompt_tokens_details', 'cached_tokens'),
      cacheWrite: read('prompt_tokens_details', 'cache_write_tokens'),
    }),
  },
};

function stopReasonOf({ stop, refusal, toolCalls }: Expected): string {
  if (refusal || stop === 'refusal') return 'refusal';
  if (stop === 'max_tokens' || stop === 'length') return 'length';
  return toolCalls.length ? 'toolUse' : 'stop';
}

function compare(message: AssistantMessage, error: unknown, expected: Expected, wire: Wire): void {
  if (!expected.error) assert.ifError(error);
  assert.equal(textOf(message), expected.text);
  const thinking = message.content.map((block) => (block.type === 'thinking' ? block.thinking : ''));
  assert.equal(thinking.join(''), expected.thinking);
  assert.deepEqual(
    callsOf(message).map((call) => [call.id, call.name, call.invalid ? null : call.arguments]),
    expected.toolCalls.map((call) => [call.id, call.name, call.arguments]),
  );
  const usage = wire.usage((...path) => Number(path.reduce((at, key) => Object(at)[key], expected.usage) ?? 0));
  assert.deepEqual(message.usage, { ...usage, total: usage.input + usage.output });
  if (expected.error) {
    assert.ok(error instanceof ModelError, 'The stream should have failed.');
    assert.ok(error.message.includes(expected.error.message), `The error is another one: ${error.message}`);
    return;
  }
  assert.equal(message.rawStopReason ?? null, expected.stop);
  assert.equal(message.stopReason, stopReasonOf(expected));
  if (expected.refusal) assert.equal(message.refusal, expected.refusal);
}

const folder = process.argv[2];
if (!folder) {
  console.error('Usage: tsx scripts/replay-streams.ts FOLDER');
  process.exit(2);
}

let frames = '';
const server = createServer((request, response) => {
  request.resume().on('end', () => response.writeHead(200, { 'content-type': 'text/event-stream' }).end(frames));
});
await once(server.listen(0, '127.0.0.1'), 'listening');
const baseURL = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
const read = (path: string): string => readFileSync(path, 'utf8').replace(/^\uFEFF/, '');

async function replay(path: string, wire: Wire): Promise<void> {
  const lines = read(path).split(/\r?\n/);
  frames = wire.frames(lines.filter((line) => line.trim()));
  const expected = JSON.parse(read(path.replace(/\.jsonl$/, '.expected.json'))) as Expected;
  const model = wire.model('recorded', { apiKey: 'made-up-key', baseURL });
  const reply = new Reply(model);
  const request = {
    systemPrompt: '',
    messages: [{ role: 'user' as const, content: [{ type: 'text' as const, text: 'Replay.' }] }],
    tools: [],
    thinkingLevel: undefined,
    signal: AbortSignal.timeout(10_000),
  };
  const { message, error } = await model.stream(request, reply).then(
    (end) => ({ message: reply.finish(end), error: undefined }),
    (thrown: unknown) => ({ message: reply.remains('error'), error: thrown }),
  );
  compare(message, error, expected, wire);
}

let [passed, total] = [0, 0];
for (const [name, wire] of Object.entries(WIRES)) {
  const files = existsSync(join(folder, name)) ? readdirSync(join(folder, name)) : [];
  for (const file of files.filter((candidate) => candidate.endsWith('.jsonl')).toSorted()) {
    total++;
    try {
      await replay(join(folder, name, file), wire);
      passed++;
    } catch (error) {
      console.error(`${name}/${file}: ${(error as Error).message}`);
    }
  }
}
server.close().closeAllConnections();

if (total) console.log(`${passed} of ${total} streams gave their expected values.`);
else console.error(`There are no streams in ${folder}. They belong in ${Object.keys(WIRES).join('/, ')}/.`);
process.exitCode = total && passed === total ? 0 : 1;
