// The least that a client can do: node:http, one JSON.parse an event, and each message encoded once.
// It has no SDK, validation, retries, events or state, so it is a bound and not a peer.

import { MODELS, SYSTEM_PROMPT, TOOL } from '../harness/workloads.js';

// An `import` would run the module's lazy getters, and so load all of fetch.
const { request } = process.getBuiltinModule('node:http');
const { name, description, parameters } = TOOL;

const WIRES = {
  anthropic: {
    path: '/v1/messages',
    fields: { max_tokens: 32_000, system: SYSTEM_PROMPT, tools: [{ name, description, input_schema: parameters }] },
    list: 'messages',
    read({ delta, content_block: block }, reply) {
      if (delta?.type === 'text_delta') reply.say(delta.text);
      else if (delta?.type === 'input_json_delta') reply.calls.at(-1).json += delta.partial_json;
      else if (block?.type === 'tool_use') reply.calls.push({ id: block.id, json: '' });
    },
    turn: (text, calls) => [
      {
        role: 'assistant',
        content: [{ type: 'text', text }, ...calls.map(({ id, input }) => ({ type: 'tool_use', id, name, input }))],
      },
      {
        role: 'user',
        content: calls.map(({ id, result }) => ({ type: 'tool_result', tool_use_id: id, content: result })),
      },
    ],
  },
  chat: {
    path: '/v1/chat/completions',
    fields: { tools: [{ type: 'function', function: TOOL }] },
    list: 'messages',
    opening: [{ role: 'system', content: SYSTEM_PROMPT }],
    read({ choices }, reply) {
      const delta = choices[0]?.delta;
      const call = delta?.tool_calls?.[0];
      if (delta?.content) reply.say(delta.content);
      else if (call) (reply.calls[call.index] ??= { id: call.id, json: '' }).json += call.function.arguments;
    },
    turn: (text, calls) => [
      {
        role: 'assistant',
        content: text,
        tool_calls: calls.map(({ id, json }) => ({ id, type: 'function', function: { name, arguments: json } })),
      },
      ...calls.map(({ id, result }) => ({ role: 'tool', tool_call_id: id, content: result })),
    ],
  },
  responses: {
    path: '/v1/responses',
    fields: { instructions: SYSTEM_PROMPT, tools: [{ type: 'function', ...TOOL }] },
    list: 'input',
    read({ type, delta, item }, reply) {
      if (type === 'response.output_text.delta') reply.say(delta);
      else if (type === 'response.output_item.done' && item.type === 'function_call')
        reply.calls.push({ id: item.call_id, json: item.arguments });
    },
    turn: (text, calls) => [
      { role: 'assistant', content: text },
      ...calls.map(({ id, json }) => ({ type: 'function_call', call_id: id, name, arguments: json })),
      ...calls.map(({ id, result }) => ({ type: 'function_call_output', call_id: id, output: result })),
    ],
  },
};

function post(url, parts, onEvent) {
  return new Promise((resolve, reject) => {
    const length = parts.reduce((sum, part) => sum + part.length, 0);
    const headers = { 'content-type': 'application/json', 'content-length': length };
    const sending = request(url, { method: 'POST', headers }, (response) => {
      let rest = '';
      response.setEncoding('utf8').on('error', reject).on('end', resolve);
      response.on('data', (chunk) => {
        const frames = (rest + chunk).split('\n\n');
        rest = frames.pop();
        for (const frame of frames) if (frame.endsWith('}')) onEvent(JSON.parse(frame.slice(frame.indexOf('{'))));
      });
    });
    sending.on('error', reject);
    for (const part of parts) sending.write(part);
    sending.end();
  });
}

export function connect({ wire, origin, execute, onText }) {
  const { path, fields, list, opening = [], read, turn } = WIRES[wire];
  return async (prompt) => {
    const body = {
      model: MODELS[wire],
      stream: true,
      ...fields,
      [list]: [...opening, { role: 'user', content: prompt }],
    };
    const parts = [Buffer.from(JSON.stringify(body).slice(0, -2))];
    for (;;) {
      let text = '';
      const say = (delta) => {
        text += delta;
        onText(delta);
      };
      const reply = { calls: [], say };
      await post(origin + path, [...parts, ']}'], (event) => read(event, reply));
      if (reply.calls.length === 0) return;
      for (const call of reply.calls) {
        call.input = JSON.parse(call.json);
        call.result = execute(call.input);
      }
      parts.push(Buffer.from(`,${JSON.stringify(turn(text, reply.calls)).slice(1, -1)}`));
    }
  };
}
