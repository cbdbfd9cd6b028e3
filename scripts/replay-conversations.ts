// Plays recorded conversations through each of the three APIs, over loopback. The server gives the recorded replies and
// refuses any request that the real API would. Each request must hold the whole recording up to that point.
//
//   tsx scripts/replay-conversations.ts FOLDER
//
// FOLDER holds policy.md, the system prompt; tools.json, a list of `{ name, description, parameters }`; and runs.jsonl,
// with `{ messages }` in the form of Chat Completions on each line. The airline runs of τ-bench are such a folder.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Agent, tool, toolResult } from 'loopchart';
import { transcript, type Entry } from '../test/support/provider-server/transcript.ts';
import { providerServer, WIRES, type ScriptedReply, type Wire } from '../test/support/provider-server/index.ts';

interface Recorded {
  role: 'user' | 'assistant' | 'tool';
  content: string | null;
  tool_calls?: { id: string; function: { name: string; arguments: string } }[];
}

const [folder] = process.argv.slice(2);
if (!folder) {
  console.error('Give the folder: tsx scripts/replay-conversations.ts FOLDER');
  process.exit(2);
}
const read = (name: string): string => readFileSync(join(folder, name), 'utf8').replace(/^\ufeff/, '');
const systemPrompt = read('policy.md');
const definitions = JSON.parse(read('tools.json')) as { name: string; description: string; parameters: object }[];
const runs = read('runs.jsonl')
  .split('\n')
  .filter((line) => line.trim())
  .map((line) => (JSON.parse(line) as { messages: Recorded[] }).messages);

const replyOf = ({ content, tool_calls: calls = [] }: Recorded): ScriptedReply => ({
  text: content ?? undefined,
  calls: calls.map(({ id, function: called }) => ({ id, ...called })),
  pieceSize: 64,
});

/** A message as a request should hold it. Ids are left out, since one that repeats is replaced. */
function entriesOf({ role, content, tool_calls: calls = [] }: Recorded): Entry[] {
  if (role === 'user') return [{ kind: 'user', text: content ?? '' }];
  if (role === 'tool') return [{ kind: 'result', text: content?.trim() ? content : '(no output)' }];
  const called = calls.map(({ function: { name, arguments: json } }): Entry => ({
    kind: 'call',
    name,
    args: JSON.parse(json),
  }));
  return content ? [{ kind: 'text', text: content }, ...called] : called;
}

/** Gives the number of requests. */
async function play(wire: Wire, messages: Recorded[]): Promise<number> {
  const replies = messages.filter(({ role }) => role === 'assistant');
  const results = messages.filter(({ role }) => role === 'tool');
  function execute(): unknown {
    const result = results.shift();
    return toolResult({ content: result?.content ?? '', terminate: result === messages.at(-1) });
  }

  const server = await providerServer(replies.map(replyOf));
  try {
    const tools = definitions.map((definition) => tool({ ...definition, execute }));
    const agent = new Agent({ model: server.model(wire), systemPrompt, tools, retry: { attempts: 1 } });
    // A last message from the user was never answered.
    for (const { role, content } of messages.slice(0, -1)) if (role === 'user') await agent.prompt(content ?? '');

    assert.equal(server.requests.length, replies.length);
    assert.deepEqual(results, [], 'Some calls did not reach their tool.');
    for (const [at, request] of server.requests.entries()) {
      const sent = transcript(request).map(({ id: _id, ...entry }) => entry);
      assert.deepEqual(sent, messages.slice(0, messages.indexOf(replies[at] as Recorded)).flatMap(entriesOf));
    }
    return replies.length;
  } finally {
    await server.close();
  }
}

for (const wire of WIRES) {
  let played = 0;
  let requests = 0;
  for (const [at, messages] of runs.entries()) {
    try {
      requests += await play(wire, messages);
      played++;
    } catch (error) {
      console.error(`${wire}, conversation ${at + 1}: ${String(error).slice(0, 1_000)}`);
    }
  }
  console.log(`${wire}: ${played} of ${runs.length} conversations played, in ${requests} requests.`);
  if (played < runs.length || runs.length === 0) process.exitCode = 1;
}
