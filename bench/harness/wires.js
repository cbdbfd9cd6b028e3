// The server's side of each wire: the events of a reply, and the history that a request holds.

import { MODELS, TOOL } from './workloads.js';

const named = (event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;
const textIn = (content) =>
  typeof content === 'string' ? content : (content ?? []).map((part) => part.text ?? '').join('');

const anthropic = {
  frames({ turn, deltas, calls }) {
    const block = (index, start, changes) => [
      { type: 'content_block_start', index, content_block: start },
      ...changes.map((delta) => ({ type: 'content_block_delta', index, delta })),
      { type: 'content_block_stop', index },
    ];
    const usage = { input_tokens: 100, cache_creation_input_tokens: 0, cache_read_input_tokens: 0, output_tokens: 1 };
    const message = { id: `msg_${turn}`, type: 'message', role: 'assistant', model: MODELS.anthropic, content: [] };
    return [
      { type: 'message_start', message: { ...message, stop_reason: null, stop_sequence: null, usage } },
      ...block(
        0,
        { type: 'text', text: '' },
        deltas.map((text) => ({ type: 'text_delta', text })),
      ),
      ...calls.flatMap(({ id, pieces }, position) =>
        block(
          position + 1,
          { type: 'tool_use', id, name: TOOL.name, input: {} },
          pieces.map((piece) => ({ type: 'input_json_delta', partial_json: piece })),
        ),
      ),
      {
        type: 'message_delta',
        delta: { stop_reason: calls.length ? 'tool_use' : 'end_turn', stop_sequence: null },
        usage: { output_tokens: deltas.length },
      },
      { type: 'message_stop' },
    ].map(named);
  },
  history({ system, messages }) {
    const blocks = (type) =>
      messages.flatMap(({ content }) => (Array.isArray(content) ? content : [])).filter((part) => part.type === type);
    return {
      ...spoken(messages),
      system: textIn(system),
      calls: blocks('tool_use').map(({ input }) => JSON.stringify(input)),
      results: blocks('tool_result').map(({ content }) => textIn(content)),
    };
  },
};

const chat = {
  frames({ turn, deltas, calls }) {
    const head = { id: `chatcmpl-${turn}`, object: 'chat.completion.chunk', created: 1, model: MODELS.chat };
    const chunk = (delta, finish = null) => ({
      ...head,
      choices: [{ index: 0, delta, logprobs: null, finish_reason: finish }],
      usage: null,
    });
    const usage = { prompt_tokens: 100, completion_tokens: deltas.length, total_tokens: 100 + deltas.length };
    const chunks = [
      chunk({ role: 'assistant', content: '', refusal: null }),
      ...deltas.map((content) => chunk({ content })),
      ...calls.flatMap(({ id, pieces }, index) => [
        chunk({ tool_calls: [{ index, id, type: 'function', function: { name: TOOL.name, arguments: '' } }] }),
        ...pieces.map((piece) => chunk({ tool_calls: [{ index, function: { arguments: piece } }] })),
      ]),
      chunk({}, calls.length ? 'tool_calls' : 'stop'),
      { ...head, choices: [], usage },
    ];
    return [...chunks.map((data) => `data: ${JSON.stringify(data)}\n\n`), 'data: [DONE]\n\n'];
  },
  history: ({ messages }) => ({
    ...spoken(messages),
    calls: messages.flatMap((message) => message.tool_calls ?? []).map((call) => call.function.arguments),
    results: messages.filter(({ role }) => role === 'tool').map(({ content }) => textIn(content)),
  }),
};

const responses = {
  frames({ turn, deltas, text, calls }) {
    const part = { type: 'output_text', annotations: [], text };
    const message = { id: `msg_${turn}`, type: 'message', status: 'completed', role: 'assistant', content: [part] };
    const items = calls.map(({ id, json }) => ({
      id: `fc_${id}`,
      type: 'function_call',
      status: 'completed',
      call_id: id,
      name: TOOL.name,
      arguments: json,
    }));
    const item = (output_index, done, empty, events) => [
      { type: 'output_item.added', output_index, item: { ...done, ...empty, status: 'in_progress' } },
      ...events.map((event) => ({ ...event, item_id: done.id, output_index })),
      { type: 'output_item.done', output_index, item: done },
    ];
    const response = { id: `resp_${turn}`, object: 'response', created_at: 1, model: MODELS.responses };
    const usage = { input_tokens: 100, output_tokens: deltas.length, total_tokens: 100 + deltas.length };
    return [
      { type: 'created', response: { ...response, status: 'in_progress', output: [] } },
      ...item(0, message, { content: [] }, [
        { type: 'content_part.added', content_index: 0, part: { ...part, text: '' } },
        ...deltas.map((delta) => ({ type: 'output_text.delta', content_index: 0, delta })),
        { type: 'output_text.done', content_index: 0, text },
        { type: 'content_part.done', content_index: 0, part },
      ]),
      ...calls.flatMap(({ json, pieces }, position) =>
        item(position + 1, items[position], { arguments: '' }, [
          ...pieces.map((delta) => ({ type: 'function_call_arguments.delta', delta })),
          { type: 'function_call_arguments.done', arguments: json },
        ]),
      ),
      { type: 'completed', response: { ...response, status: 'completed', output: [message, ...items], usage } },
    ].map((event, sequence_number) => named({ ...event, type: `response.${event.type}`, sequence_number }));
  },
  history: ({ instructions, input }) => ({
    ...spoken(input),
    ...(instructions && { system: instructions }),
    calls: input.filter(({ type }) => type === 'function_call').map((call) => call.arguments),
    results: input.filter(({ type }) => type === 'function_call_output').map(({ output }) => textIn(output)),
  }),
};

function spoken(messages) {
  const by = (...roles) => messages.filter(({ role }) => roles.includes(role)).map(({ content }) => textIn(content));
  return { system: by('system', 'developer')[0], prompt: by('user')[0], texts: by('assistant').filter(Boolean) };
}

export const WIRES = { anthropic, chat, responses };
