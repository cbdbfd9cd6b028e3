// Reads the chunks of Chat Completions, as OpenAI and the compatible servers send them.

import type { Json, JsonObject } from '../../kernel/json.ts';
import { ModelError, type ReplyEnd, type ReplyWriter } from '../../kernel/model/model.ts';
import { stringOf } from '../deltas.ts';
import { badReply, providerError } from '../errors.ts';
import { count, optionalText, type EventReader } from '../events.ts';
import { callJoiner, type Fragment } from './chat-calls.ts';
import { CHAT_DELTA } from './deltas.ts';

type Detail = Record<string, Json | undefined>;

interface Delta {
  content?: string | JsonObject[] | null;
  refusal?: string | null;
  reasoning_content?: string | null;
  reasoning?: string | null;
  reasoning_details?: Detail[] | null;
  tool_calls?: Fragment[] | null;
  function_call?: Fragment['function'];
}

interface Counts {
  prompt_tokens?: number;
  completion_tokens?: number;
  total_tokens?: number;
  prompt_cache_hit_tokens?: number;
  /** LiteLLM's, for Claude. */
  cache_creation_input_tokens?: number;
  prompt_tokens_details?: { cached_tokens?: number; cache_write_tokens?: number } | null;
}

interface Chunk {
  choices?: { delta?: Delta | null; finish_reason?: string | null; usage?: Counts; error?: unknown }[] | null;
  usage?: Counts | null;
  x_groq?: { usage?: Counts };
  error?: unknown;
}

const STOP_REASONS = new Map<string, ReplyEnd['stopReason']>([
  ['stop', 'stop'],
  ['eos', 'stop'],
  ['tool_calls', 'toolUse'],
  ['function_call', 'toolUse'],
  ['length', 'length'],
  ['model_length', 'length'],
  ['model_context_window_exceeded', 'length'],
  ['context_length_exceeded', 'length'],
  ['sensitive', 'refusal'],
  ['content_filter', 'refusal'],
]);

const FAILURES = ['error', 'network_error', 'insufficient_system_resource'];

/** After the finish reason, usage or an error may still come. A server that sends no `[DONE]` gets this long. */
const WAIT_FOR_USAGE_MS = 2_000;
const WAIT_FOR_DONE_MS = 100;

export function chatReader(reply: ReplyWriter): EventReader {
  const { addFragment, addArguments } = callJoiner(reply);
  const details: Detail[] = [];
  let thinking: number | undefined;
  let field: string | undefined;
  let finishReason = '';
  let refusal = '';
  let began = false;
  let counted = false;

  function think(name: string, text: string): void {
    if (!text) return;
    field ??= name;
    reply.append((thinking ??= reply.open('thinking')), text);
  }

  /** OpenRouter's copy of the reasoning holds its signatures. Pieces of one text or summary are joined. */
  function addDetail(detail: Detail): void {
    thinking ??= reply.open('thinking');
    if (detail.text || detail.summary || detail.data || detail.signature) reply.alive();
    const last = details.at(-1);
    const continues = last && last.type === detail.type && last.index === detail.index && !('data' in detail);
    if (!continues || (last.signature && detail.text)) {
      details.push({ ...detail });
      return;
    }
    for (const [name, value] of Object.entries(detail)) {
      if (name === 'text' || name === 'summary')
        last[name] = optionalText(last[name], name) + optionalText(value, name);
      else if (value) last[name] = value;
    }
  }

  function readFields(delta: Delta): void {
    const { content, tool_calls: fragments } = delta;
    if (delta.reasoning_content) think('reasoning_content', delta.reasoning_content);
    else if (delta.reasoning) think('reasoning', delta.reasoning);
    if (delta.reasoning_details) for (const detail of delta.reasoning_details) addDetail(detail);

    if (!Array.isArray(content)) reply.text(optionalText(content, 'content'));
    else
      for (const part of content) {
        if (part.type !== 'thinking') reply.text(optionalText(part.text, 'text'));
        else for (const piece of part.thinking as JsonObject[]) think('content', optionalText(piece.text, 'text'));
      }

    if (delta.refusal) {
      refusal += optionalText(delta.refusal, 'refusal');
      reply.alive();
    }
    if (fragments) fragments.forEach(addFragment);
    else if (delta.function_call) addFragment({ function: delta.function_call }, 0);
  }

  function readUsage(usage: Counts): void {
    const input = count(usage.prompt_tokens);
    counted = finishReason !== '';
    reply.usage({
      input,
      // xAI leaves reasoning out of `completion_tokens`, but not out of the total.
      output: Math.max(count(usage.completion_tokens), input && count(usage.total_tokens) - input),
      cacheRead: count(usage.prompt_tokens_details?.cached_tokens ?? usage.prompt_cache_hit_tokens),
      cacheWrite: count(usage.prompt_tokens_details?.cache_write_tokens ?? usage.cache_creation_input_tokens),
    });
  }

  return {
    deltaPattern: CHAT_DELTA,
    readDelta(found) {
      if (!began) return false;
      if (found[1]) reply.text(stringOf(found[1]));
      else if (found[2]) think('reasoning_content', stringOf(found[2]));
      else return addArguments(Number(found[3]), stringOf(found[4] as string));
      return true;
    },
    eventsOf(completion) {
      const choice = (completion as { choices?: { message?: Delta }[] }).choices?.[0];
      if (!choice?.message) return [];
      // Each of these calls is whole, whatever index or id it has.
      const calls = choice.message.tool_calls?.map((call, index) => ({ ...call, index }));
      return [{ ...completion, choices: [{ ...choice, delta: { ...choice.message, tool_calls: calls } }] }];
    },
    read(json) {
      const chunk = json as Chunk;
      if (!Array.isArray(chunk.choices ?? [])) throw badReply('The stream holds "choices" that are not a list.');
      const choice = chunk.choices?.[0];
      // After the first, a chunk with nothing in it is a keep-alive.
      if (choice && (!began || (choice.finish_reason && !finishReason))) reply.alive();
      if (choice) began = true;
      if (typeof (choice ?? {}) !== 'object' || typeof (choice?.delta ?? {}) !== 'object')
        throw badReply('The stream holds a delta that is not an object.');
      if (choice?.delta) readFields(choice.delta);
      // Some servers follow `length` with a `stop` of their own, which must not make a cut reply whole.
      if (choice?.finish_reason && (!finishReason || choice.finish_reason !== 'stop'))
        finishReason = optionalText(choice.finish_reason, 'finish_reason');
      const usage = chunk.usage ?? choice?.usage ?? chunk.x_groq?.usage;
      if (usage) readUsage(usage);
      const error = chunk.error ?? choice?.error;
      if (error) throw providerError({ error });
      return false;
    },

    lingerMs: () => (finishReason ? (counted ? WAIT_FOR_DONE_MS : WAIT_FOR_USAGE_MS) : undefined),

    end(sawDone) {
      if (!finishReason && !(sawDone && began)) return undefined;
      if (FAILURES.includes(finishReason))
        throw new ModelError('server_error', `The server gave up on the reply (${finishReason}).`);
      if (thinking !== undefined)
        reply.update(thinking, { providerData: { ...(field && { field }), ...(details.length && { details }) } });
      const stopReason = finishReason ? (STOP_REASONS.get(finishReason) ?? 'unknown') : 'stop';
      return {
        stopReason: refusal ? 'refusal' : stopReason,
        rawStopReason: finishReason || undefined,
        refusal: refusal || undefined,
      };
    },
  };
}
