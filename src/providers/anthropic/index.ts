// Claude, through the Messages API.

import Anthropic, { type ClientOptions } from '@anthropic-ai/sdk';
import type { Model } from '../../kernel/model/model.ts';
import { checkCache, type Cache } from '../cache.ts';
import { connect, type ModelOptions, type Sdk } from '../options.ts';
import { rulesFor } from '../rules.ts';
import { boundError, withBodyAside } from '../transport.ts';
import { wireModel } from '../wire.ts';
import { messagesReader } from './reader.ts';
import { choiceFields, messagesFields, messagesFormat, usesEagerBeta } from './request.ts';
import { pairServerTools } from './server-tools.ts';

export type { Dispatcher } from '../dispatcher.ts';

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
  showsParameters(client) {
    // Older versions of the SDK have neither middleware nor tracing.
    const { middleware, openTelemetry, logLevel } = client as Partial<Anthropic>;
    return Boolean(middleware?.length) || openTelemetry?.traces.contentMode === 'content' || logLevel === 'debug';
  },
};

const EAGER_BETA = 'fine-grained-tool-streaming-2025-05-14';

/** A ready client has its own fetch, so this does for it what the model's fetch does. */
const middlewareFor =
  (withBeta: boolean) =>
  async (request: { headers: Headers }, next: (request: object) => Promise<Response>): Promise<Response> => {
    const betas = request.headers.get('anthropic-beta');
    if (withBeta && !betas?.includes(EAGER_BETA))
      request.headers.set('anthropic-beta', betas ? `${betas},${EAGER_BETA}` : EAGER_BETA);
    return boundError(await next(request));
  };

export function anthropic(id: Anthropic.Model, { cache = '5m', ...options }: AnthropicOptions = {}): Model {
  checkCache('anthropic', cache);
  const connection = connect(sdk, id, options);
  const { client } = connection;
  const author = { provider: 'anthropic', id };
  const onCloud = /anthropic\.|@|^arn:/.test(id) || 'awsRegion' in client || 'projectId' in client;
  const extra = options.request ?? {};
  const settings = { author, cache, extra, onCloud, maxTokens: options.request?.max_tokens ?? options.maxTokens };
  return wireModel(id, options, connection, {
    provider: author.provider,
    rules: rulesFor(id, { forcing: 'without-thinking' }),
    // Other vendors' copies of this API take no documents.
    takes: { pdf: true, textDocuments: /claude/i.test(id), maxImageChars: (onCloud ? 5 : 10) * 2 ** 20 },
    format: (rules) => messagesFormat(settings, rules),
    mend: (messages) => pairServerTools(messages, author),
    fields: (request, rules) => messagesFields(request, settings, rules),
    choiceFields: (choice, request, rules) => choiceFields(choice, request, settings, rules),
    create(rules) {
      const ofClient = options.client && { middleware: [middlewareFor(usesEagerBeta(settings, rules))] };
      return (params, send) =>
        client.messages.create(params as never, { ...withBodyAside(send), ...ofClient } as never);
    },
    reader: messagesReader,
  });
}
