// One provider-neutral reply, spelled as the events of each API.

import { createHash } from 'node:crypto';
import type { ServerResponse } from 'node:http';

export type Wire = 'anthropic' | 'responses' | 'chat';

export interface ScriptedReply {
  /** Signed, so that the server can tell whether it comes back unchanged. It may be empty. */
  thinking?: string;
  /** Adds thinking that has only an encrypted form. */
  redacted?: boolean;
  /** A list gives the deltas one by one. */
  text?: string | string[];
  /** Arguments given as a string are sent as they are. Ids are made up unless given. */
  calls?: { name: string; id?: string; arguments?: object | string }[];
  /** `stop`, `toolUse`, `length`, `refusal` or `paused`. Any other word is sent as it is. */
  stop?: string;
  /** `input` includes the cached tokens. */
  usage?: { input?: number; output?: number; cacheRead?: number; cacheWrite?: number };
  /** The length of a delta. The default is 8. */
  pieceSize?: number;

  /** Sends only this many frames, or with `'content'` all that come before the stop reason. */
  cutAfter?: number | 'content';
  /** With `status`, the response's body. Without, an error event in place of the stop reason. */
  error?: { type?: string; code?: string | number; message?: string; [field: string]: unknown };
  /** What follows the last frame, in place of a clean end: a dropped socket, silence, or your own doing. */
  ending?: 'reset' | 'hold' | ((response: ServerResponse) => void);
  /** Awaited before each frame. */
  pace?(frame: number, response: ServerResponse): unknown;

  /** Answers with this status and no stream. */
  status?: number;
  headers?: Record<string, string>;
  /** The whole body, with `status`. */
  body?: string;
  /** Events in the wire's own format, in place of all the content above. A string is sent as it is. */
  events?: (object | string)[];
}

interface Origin {
  model: string;
  /** Makes ids differ between replies. */
  serial: number;
}

interface Events {
  content: any[];
  ending: any[];
}

export const sign = (model: string, text: string): string =>
  createHash('sha256').update(`${model}\n${text}`).digest('base64url');

export const errorBody = (wire: Wire, error: object): object => ({
  ...(wire !== 'chat' && { type: 'error' }),
  error: { message: 'Scripted failure.', ...error },
});

export const frame = (wire: Wire, event: any): string =>
  typeof event === 'string'
    ? event
    : `${wire === 'chat' ? '' : `event: ${event?.type}\n`}data: ${JSON.stringify(event)}\n\n`;

export function eventsOf(wire: Wire, reply: ScriptedReply, origin: Origin = { model: 'test-model', serial: 1 }): any[] {
  if (reply.events) return reply.events;
  const { content, ending } = { anthropic, responses, chat }[wire](reply, origin);
  const sent = reply.cutAfter === 'content' ? content : [...content, ...ending].slice(0, reply.cutAfter);
  if (!reply.error) return sent;
  return [...(reply.cutAfter === undefined ? content : sent), errorBody(wire, reply.error)];
}

export const framesOf = (wire: Wire, reply: ScriptedReply, origin?: Origin): string[] =>
  eventsOf(wire, reply, origin).map((event) => frame(wire, event));

function partsOf(reply: ScriptedReply, { serial }: Origin) {
  const size = reply.pieceSize ?? 8;
  const pieces = (text: string | string[]): string[] =>
    Array.isArray(text)
      ? text
      : Array.from({ length: Math.ceil(text.length / size) }, (_, at) => text.slice(at * size, (at + 1) * size));
  const calls = (reply.calls ?? []).map(({ name, id, arguments: args = {} }, at) => ({
    name,
    id: id ?? `call_${serial}_${at}`,
    json: typeof args === 'string' ? args : JSON.stringify(args),
  }));
  return {
    pieces,
    calls,
    stop: reply.stop ?? (calls.length ? 'toolUse' : 'stop'),
    usage: { input: 10, output: 5, cacheRead: 0, cacheWrite: 0, ...reply.usage },
  };
}

function anthropic(reply: ScriptedReply, origin: Origin): Events {
  const { pieces, calls, stop, usage } = partsOf(reply, origin);
  const blocks: [object, object[]][] = [];
  if (reply.thinking !== undefined) {
    const deltas = pieces(reply.thinking).map((thinking) => ({ type: 'thinking_delta', thinking }));
    const signature = { type: 'signature_delta', signature: sign(origin.model, reply.thinking) };
    blocks.push([{ type: 'thinking', thinking: '', signature: '' }, [...deltas, signature]]);
  }
  if (reply.redacted) blocks.push([{ type: 'redacted_thinking', data: sign(origin.model, 'redacted') }, []]);
  if (reply.text !== undefined)
    blocks.push([{ type: 'text', text: '' }, pieces(reply.text).map((text) => ({ type: 'text_delta', text }))]);
  for (const { id, name, json } of calls) {
    const deltas = pieces(json).map((partial_json) => ({ type: 'input_json_delta', partial_json }));
    blocks.push([{ type: 'tool_use', id, name, input: {} }, deltas]);
  }
  const counts = {
    input_tokens: usage.input - usage.cacheRead - usage.cacheWrite,
    cache_read_input_tokens: usage.cacheRead,
    cache_creation_input_tokens: usage.cacheWrite,
    output_tokens: 1,
  };
  const message = { id: `msg_${origin.serial}`, role: 'assistant', model: origin.model, content: [], usage: counts };
  const reasons: any = { stop: 'end_turn', toolUse: 'tool_use', length: 'max_tokens', paused: 'pause_turn' };
  const details = stop === 'refusal' ? { type: 'refusal', category: 'cyber', explanation: 'Not allowed.' } : null;
  return {
    content: [
      { type: 'message_start', message: { ...message, type: 'message', stop_reason: null } },
      ...blocks.flatMap(([content_block, deltas], index) => [
        { type: 'content_block_start', index, content_block },
        ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
        { type: 'content_block_stop', index },
      ]),
    ],
    ending: [
      {
        type: 'message_delta',
        delta: { stop_reason: Object.hasOwn(reasons, stop) ? reasons[stop] : stop, stop_details: details },
        usage: { input_tokens: null, output_tokens: usage.output },
      },
      { type: 'message_stop' },
    ],
  };
}

function responses(reply: ScriptedReply, origin: Origin): Events {
  const { pieces, calls, stop, usage } = partsOf(reply, origin);
  const items: { added: object; done: object; type: string; deltas: string[] }[] = [];
  const reasoned = reply.thinking !== undefined || reply.redacted;
  // An id records that its item follows reasoning, so that the rules need no memory.
  const idOf = (prefix: string): string => `${prefix}_${origin.serial}_${items.length}${reasoned ? '_r' : ''}`;
  const reason = (text: string): void => {
    const added = { type: 'reasoning', id: idOf('rs'), summary: [] };
    const summary = text ? [{ type: 'summary_text', text }] : [];
    const done = { ...added, summary, encrypted_content: sign(origin.model, added.id) };
    items.push({ added, done, type: 'reasoning_summary_text', deltas: pieces(text) });
  };
  const say = (part: object, type: string, deltas: string[]): void => {
    const added = { type: 'message', id: idOf('msg'), role: 'assistant', status: 'in_progress', content: [] };
    const phase = calls.length ? 'commentary' : 'final_answer';
    items.push({ added, done: { ...added, status: 'completed', phase, content: [part] }, type, deltas });
  };
  if (reply.thinking !== undefined) reason(reply.thinking);
  if (reply.redacted) reason('');
  if (reply.text !== undefined) {
    const deltas = pieces(reply.text);
    say({ type: 'output_text', text: deltas.join(''), annotations: [] }, 'output_text', deltas);
  }
  if (stop === 'refusal') say({ type: 'refusal', refusal: 'Not allowed.' }, 'refusal', ['Not allowed.']);
  for (const { id, name, json } of calls) {
    const added = { type: 'function_call', id: idOf('fc'), call_id: id, name, arguments: '', status: 'in_progress' };
    const done = { ...added, arguments: json, status: stop === 'length' ? 'incomplete' : 'completed' };
    items.push({ added, done, type: 'function_call_arguments', deltas: pieces(json) });
  }
  const status = ['stop', 'toolUse', 'refusal'].includes(stop) ? 'completed' : 'incomplete';
  const response = { id: `resp_${origin.serial}`, object: 'response', model: origin.model, output: [], error: null };
  const outcome = {
    status,
    output: items.map(({ done }) => done),
    incomplete_details: status === 'completed' ? null : { reason: stop === 'length' ? 'max_output_tokens' : stop },
    usage: {
      input_tokens: usage.input,
      input_tokens_details: { cached_tokens: usage.cacheRead, cache_write_tokens: usage.cacheWrite },
      output_tokens: usage.output,
    },
  };
  return {
    content: [
      { type: 'response.created', response: { ...response, status: 'in_progress' } },
      ...items.flatMap(({ added, done, type, deltas }, output_index) => [
        { type: 'response.output_item.added', output_index, item: added },
        ...deltas.map((delta) => ({ type: `response.${type}.delta`, output_index, delta })),
        { type: 'response.output_item.done', output_index, item: done },
      ]),
    ],
    ending: [{ type: `response.${status}`, response: { ...response, ...outcome } }],
  };
}

function chat(reply: ScriptedReply, origin: Origin): Events {
  const { pieces, calls, stop, usage } = partsOf(reply, origin);
  const head = { id: `chatcmpl-${origin.serial}`, object: 'chat.completion.chunk', model: origin.model };
  const chunk = (delta: object, finish_reason: string | null = null): object => ({
    ...head,
    choices: [{ index: 0, delta, finish_reason }],
  });
  const encrypted = { type: 'reasoning.encrypted', index: 1, data: sign(origin.model, 'redacted') };
  const deltas = [
    { role: 'assistant', content: '' },
    ...pieces(reply.thinking ?? '').map((text) => ({
      reasoning_content: text,
      ...(reply.redacted && { reasoning_details: [{ type: 'reasoning.text', index: 0, text }] }),
    })),
    ...(reply.redacted ? [{ reasoning_details: [encrypted] }] : []),
    ...pieces(reply.text ?? '').map((content) => ({ content })),
    ...(stop === 'refusal' ? [{ refusal: 'Not allowed.' }] : []),
    ...calls.flatMap(({ id, name, json }, index) => [
      { tool_calls: [{ index, id, type: 'function', function: { name, arguments: '' } }] },
      ...pieces(json).map((piece) => ({ tool_calls: [{ index, function: { arguments: piece } }] })),
    ]),
  ];
  const reasons: any = { toolUse: 'tool_calls', refusal: 'stop' };
  const counts = {
    prompt_tokens: usage.input,
    prompt_tokens_details: { cached_tokens: usage.cacheRead, cache_write_tokens: usage.cacheWrite },
    completion_tokens: usage.output,
    total_tokens: usage.input + usage.output,
  };
  return {
    content: deltas.map((delta) => chunk(delta)),
    ending: [
      chunk({}, Object.hasOwn(reasons, stop) ? reasons[stop] : stop),
      { ...head, choices: [], usage: counts },
      'data: [DONE]\n\n',
    ],
  };
}
