// Claude, through the Messages API.

import Anthropic, { type ClientOptions } from '@anthropic-ai/sdk';
import type { Model } from '../../kernel/model/model.ts';
import { connect, type ModelOptions, type Sdk } from '../options.ts';
import { wireModel } from '../wire.ts';
import { messagesReader } from './reader.ts';
import { messagesFields, messagesFormat, type Cache } from './request.ts';
import { pairServerTools } from './server-tools.ts';

/** Any client with the Messages API, such as the SDK's own or its Bedrock and Vertex clients. */
export interface AnthropicClient {
  readonly messages: { create(params: never, options: never): { asResponse(): Promise<Response> } };
}

const RESERVED = ['messages', 'system', 'user_profile_id', 'workspace_id'] as const;

export interface AnthropicOptions
  extends
    ClientOptions,
    ModelOptions<Partial<Omit<Anthropic.MessageCreateParams, 'model' | 'stream' | (typeof RESERVED)[number]>>> {
  /** A ready client, in place of the client options. */
  client?: AnthropicClient | undefined;
  /** How long the prompt stays cached, or false for no caching. The default is `'5m'`. */
  cache?: Cache | undefined;
}

const sdk: Sdk<AnthropicClient> = {
  name: 'anthropic',
  keyVariable: 'ANTHROPIC_API_KEY',
  domain: 'anthropic.com',
  reserved: RESERVED,
  isClient: (client) => typeof client?.messages?.create === 'function',
  build: (options) => new Anthropic(options),
};

export function anthropic(id: Anthropic.Model, { cache = '5m', ...options }: AnthropicOptions = {}): Model {
  if (![false, '5m', '1h'].includes(cache)) throw new TypeError(`anthropic(): "cache" must be '5m', '1h' or false.`);
  const connection = connect(sdk, id, options);
  const author = { provider: 'anthropic', id };
  const maxTokens = options.request?.max_tokens ?? options.maxTokens;
  return wireModel(id, options, connection, {
    provider: author.provider,
    ...messagesFormat,
    // Bedrock and Vertex take half as much, and have ids of their own.
    maxImageChars: (/anthropic\.|@/.test(id) ? 5 : 10) * 2 ** 20,
    mend: (messages) => pairServerTools(messages, author),
    fields: (request) => messagesFields(request, { author, cache, maxTokens }),
    create: (params, send) => connection.client.messages.create(params as never, send as never),
    reader: messagesReader,
  });
}
