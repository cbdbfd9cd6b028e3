// The model server's process. It plays a script, and refuses any request that lacks part of the conversation so far.

import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { WIRES } from './wires.js';
import { PROMPT, scriptOf, SMALL, SYSTEM_PROMPT, TOOL, WARM_UP_PROMPT } from './workloads.js';

let job;
let tally;

// Replies are encoded ahead, so that no contender waits for that.
function load({ wire, shape, packing }) {
  const play = (played) => ({
    ...played,
    script: scriptOf(played).map((reply) => ({
      ...reply,
      chunks: pack(WIRES[wire].frames(reply), played.paceMs ? 1 : packing),
    })),
  });
  return { wire: WIRES[wire], sink: shape.sink, plays: { [PROMPT]: play(shape), [WARM_UP_PROMPT]: play(SMALL) } };
}

const pack = (frames, size) =>
  Array.from({ length: Math.ceil(frames.length / size) }, (_, i) =>
    Buffer.from(frames.slice(i * size, (i + 1) * size).join('')),
  );

function replyTo(body) {
  const sent = job.wire.history(body);
  const play = job.plays[sent.prompt];
  if (!play) throw new Error('The prompt is missing.');
  const earlier = play.script.slice(0, sent.texts.length);
  const calls = earlier.flatMap((reply) => reply.calls);
  const same = (list, source, field) =>
    list.length === source.length && list.every((value, i) => value === source[i][field]);
  const checks = {
    'the stream flag': body.stream === true,
    'the system prompt': sent.system === SYSTEM_PROMPT,
    'the tool': body.tools?.some((tool) => (tool.function ?? tool).name === TOOL.name),
    'the earlier text': same(sent.texts, earlier, 'text') && earlier.length < play.script.length,
    'the earlier calls': same(sent.calls, calls, 'json'),
    'the tool results': same(sent.results, calls, 'result'),
  };
  const wrong = Object.keys(checks).filter((name) => !checks[name]);
  if (wrong.length) throw new Error(`Request ${earlier.length + 1} differs in ${wrong.join(', ')}.`);
  if (sent.prompt === PROMPT) tally.requests++;
  return { chunks: play.script[earlier.length].chunks, paceMs: play.paceMs };
}

async function answer(request, response) {
  const body = await buffer(request);
  tally.bytes += body.length;
  // A sink takes any request, and always gives the script's last reply.
  const { chunks, paceMs } = job.sink ? job.plays[PROMPT].script.at(-1) : replyTo(JSON.parse(body.toString()));
  response.writeHead(200, { 'content-type': 'text/event-stream', 'cache-control': 'no-cache' });
  for (const [index, chunk] of chunks.entries()) {
    if (response.destroyed) return;
    if (paceMs && index) await sleep(paceMs);
    // Node joins the writes of one tick, and drops the connection if they are hundreds of thousands.
    if ((index + 1) % 50_000) response.write(chunk);
    else await new Promise((written) => response.write(chunk, written));
  }
  response.end();
}

// A slow contender must not find its idle connection closed.
const server = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
  const { problems } = tally;
  answer(request, response).catch(({ message }) => {
    problems.push(message);
    response.writeHead(400, { 'content-type': 'application/json' });
    response.end(JSON.stringify({ type: 'error', error: { type: 'invalid_request_error', message } }));
  });
});

process.on('message', (message) => {
  if (message.load) [job, tally] = [load(message.load), { requests: 0, bytes: 0, problems: [] }];
  process.send(tally);
});
process.on('disconnect', () => process.exit());
server.listen({ host: '127.0.0.1', port: 0, backlog: 4096 }, () => process.send(server.address().port));
