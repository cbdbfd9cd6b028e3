// OpenAI's Responses API, and Chat Completions with the servers that copy it.

import type { ClientOptions, OpenAI } from 'openai';
import type { Model } from '../../kernel/model/model.ts';
import { checkCache, type Cache } from '../cache.ts';
import { connect, type ModelOptions, type Sdk } from '../options.ts';
import { rulesFor } from '../rules.ts';
import { wireModel } from '../wire.ts';
import { chatReader } from './chat-reader.ts';
import { chatWire } from './chat-request.ts';
import { OpenAI as Client } from './client.ts';
import { DIALECTS, guessDialect, type Dialect } from './dialects.ts';
import { responsesReader } from './responses-reader.ts';
import { responsesChoice, responsesFields, responsesFormat } from './responses-request.ts';

export type { Dispatcher } from '../dispatcher.ts';
export type { Dialect };

interface Resource {
  create(params: never, options: never): { asResponse(): Promise<Response> };
}

/** A client of `openai`, `AzureOpenAI` included. */
export interface OpenAIClient {
  readonly baseURL?: string;
  readonly responses: Resource;
  readonly chat: { readonly completions: Resource };
}

type Extra<Params, Reserved extends readonly string[]> = Partial<Omit<Params, 'model' | 'stream' | Reserved[number]>>;

const RESPONSES_RESERVED = ['input', 'instructions', 'previous_response_id', 'conversation'] as const;
const CHAT_RESERVED = ['messages', 'n'] as const;

export interface OpenAIOptions
  extends ClientOptions, ModelOptions<Extra<OpenAI.Responses.ResponseCreateParams, typeof RESPONSES_RESERVED>> {
  /** A ready client, in place of the client options. */
  client?: OpenAIClient | undefined;
}

export interface OpenAIChatOptions
  extends ClientOptions, ModelOptions<Extra<OpenAI.ChatCompletionCreateParams, typeof CHAT_RESERVED>> {
  /** A ready client, in place of the client options. */
  client?: OpenAIClient | undefined;
  /** Whose rules the server follows. The default is guessed from its address and the model id. */
  dialect?: Dialect | undefined;
  /** For Claude behind a gateway: how long the prompt stays cached. The default is `'5m'` if the id names Claude. */
  cache?: Cache | undefined;
}

const sdk = (name: string, reserved: readonly string[]): Sdk<OpenAIClient> => ({
  name,
  keyVariable: 'OPENAI_API_KEY',
  domain: 'openai.com',
  reserved,
  isClient: (client) => typeof client?.chat?.completions?.create === 'function',
  build: (options) => new Client(options),
});

export function openai(id: OpenAI.ResponsesModel, options: OpenAIOptions = {}): Model {
  const connection = connect(sdk('openai', RESPONSES_RESERVED), id, options);
  const store = options.request?.store === true;
  return wireModel(id, options, connection, {
    provider: 'openai',
    rules: rulesFor(id),
    takes: { pdf: true },
    format: (rules) => responsesFormat(store, rules),
    fields: (request, rules) => responsesFields(request, options.maxTokens, rules),
    choiceFields: responsesChoice,
    create: () => (params, send) => connection.client.responses.create(params as never, send as never),
    reader: responsesReader,
  });
}

export function openaiChat(id: string, { dialect, cache, ...options }: OpenAIChatOptions = {}): Model {
  if (dialect !== undefined && !DIALECTS.includes(dialect))
    throw new TypeError(`openaiChat(): "dialect" must be one of ${DIALECTS.join(', ')}.`);
  const connection = connect(sdk('openaiChat', CHAT_RESERVED), id, options);
  if (cache !== undefined) checkCache('openaiChat', cache);
  const settings = {
    dialect: dialect ?? guessDialect(id, connection.client.baseURL),
    cache: cache ?? (/claude/i.test(id) && '5m'),
    maxTokens: options.maxTokens,
  };
  return wireModel(id, options, connection, {
    provider: 'openai-chat',
    ...chatWire(id, settings),
    create: () => (params, send) => connection.client.chat.completions.create(params as never, send as never),
    reader: chatReader,
  });
}
