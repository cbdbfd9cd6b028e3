// The options that every provider takes: checking them, and building the SDK client from them.

import { holdKeys } from './held-keys.ts';
import { isObject } from '../kernel/json.ts';
import { dispatcherFetch, type Dispatcher } from './dispatcher.ts';
import { boundedFetch, type BodyForm, type Fetch } from './transport.ts';

export interface ModelOptions<Request = object> {
  /** The most tokens that one reply may have, thinking included. */
  maxTokens?: number | undefined;
  /** In tokens. Compaction reads it. */
  contextWindow?: number | undefined;
  /** Fields to add to every request. `tools` are added to the agent's, and `undefined` removes a field. */
  request?: (Request & Record<string, unknown>) | undefined;
  /** An undici dispatcher, such as an `Agent` or a `ProxyAgent`. Requests go through it and not through `fetch`. */
  dispatcher?: Dispatcher | undefined;
}

export interface Sdk<Client> {
  /** The function that the user called, for messages. */
  readonly name: string;
  readonly keyVariable: string;
  /** The provider's own domain. */
  readonly domain: string;
  /** Request fields that the loop writes. */
  readonly reserved: readonly string[];
  isClient(client: Client): boolean;
  build(options: Record<string, unknown>): Client;
  /** The client is set up to show each request's parameters to the user's code, and so needs all of them. */
  showsParameters?(client: Client): boolean;
}

export interface Connection<Client> {
  readonly client: Client;
  readonly bodyForm: BodyForm;
  /** What to tell a user whose key is missing or refused. */
  readonly keyAdvice: string;
  secrets(): string[];
}

const CREDENTIALS = [
  'apiKey',
  'authToken',
  'credentials',
  'config',
  'profile',
  'adminAPIKey',
  'workloadIdentity',
  'credential',
  'provider',
];

/** Options that would each do nothing beside a dispatcher, or be given no response to read. */
const FETCH_OPTIONS = ['fetch', 'fetchOptions', 'middleware'];

/** The client options that are most often misspelt. */
const CLIENT_OPTIONS = [
  'apiKey',
  'authToken',
  'baseURL',
  'organization',
  'project',
  'dataResidency',
  'timeout',
  'maxRetries',
  'defaultHeaders',
  'defaultQuery',
  'dangerouslyAllowBrowser',
];

/** Shorter keys are placeholders, and hiding them would garble messages. */
const SHORTEST_SECRET = 8;

export function connect<Client>(sdk: Sdk<Client>, id: string, options: ModelOptions): Connection<Client> {
  const {
    client: ready,
    maxTokens,
    contextWindow,
    request,
    dispatcher,
    ...rest
  } = options as ModelOptions & { client?: Client };
  const given = Object.fromEntries(Object.entries(rest).filter(([, value]) => value !== undefined));
  const problem =
    idProblem(id) ??
    countProblem('maxTokens', maxTokens) ??
    countProblem('contextWindow', contextWindow) ??
    requestProblem(request, sdk.reserved) ??
    dispatcherProblem(dispatcher, ready ? ['client'] : FETCH_OPTIONS.filter((name) => name in given)) ??
    (ready === undefined ? clientOptionProblem(given) : readyClientProblem(sdk.isClient(ready), given));
  if (problem) throw new TypeError(`${sdk.name}(): ${problem}`);

  const { apiKey, baseURL } = given;
  const elsewhere = typeof baseURL === 'string' && !isOnDomain(baseURL, sdk.domain);
  const keyAdvice = elsewhere
    ? `Pass this server's key as "apiKey". ${sdk.keyVariable} is not read when "baseURL" names another server.`
    : `Pass a valid key as "apiKey", or set ${sdk.keyVariable}.`;
  const settings: Record<string, unknown> = { ...given };
  // With a certificate as its identity, OpenAI's SDK makes its own connections and takes no fetch.
  if (dispatcher || !(given.credential ?? given.workloadIdentity))
    settings.fetch = boundedFetch(dispatcher ? dispatcherFetch(dispatcher) : (given.fetch as Fetch | undefined));

  let lastKey: unknown;
  if (typeof apiKey === 'string') settings.apiKey = apiKey.trim();
  if (typeof apiKey === 'function')
    settings.apiKey = async () => {
      lastKey = await (apiKey as () => unknown)();
      holdKeys(secrets());
      return lastKey;
    };
  // The SDK would send the environment's key to that server. Local servers need none, but the SDK wants one.
  if (elsewhere && CREDENTIALS.every((name) => !given[name])) settings.apiKey = 'none';

  const client = ready ?? sdk.build(settings);
  const secrets = (): string[] => {
    const keys = CREDENTIALS.map((name): unknown => Reflect.get(client as object, name));
    // A key is hidden word by word, so that it is found also where a line break in it was escaped.
    return [...keys, lastKey, ...secretHeaders(given.defaultHeaders)]
      .flatMap((key) => (typeof key === 'string' ? key.split(/\s+/) : []))
      .filter((word) => word.length >= SHORTEST_SECRET);
  };
  holdKeys(secrets());
  return {
    client,
    bodyForm: ready || sdk.showsParameters?.(client) ? 'object' : dispatcher ? 'bytes' : 'text',
    keyAdvice,
    secrets,
  };
}

export const isOnDomain = (url: string | undefined, domain: string): boolean =>
  url !== undefined && URL.canParse(url) && `.${new URL(url).hostname}`.endsWith(`.${domain}`);

function secretHeaders(headers: unknown): unknown[] {
  const entries = headers instanceof Headers || Array.isArray(headers) ? [...headers] : Object.entries(headers ?? {});
  return (entries as [string, unknown][]).filter(([name]) => /auth|key|token/i.test(name)).map(([, value]) => value);
}

function idProblem(id: unknown): string | undefined {
  if (typeof id !== 'string' || !id.trim()) return 'the first argument must be a model id. Options come second.';
  return id === id.trim() ? undefined : `the model id ${JSON.stringify(id)} has white space around it. Remove that.`;
}

const countProblem = (name: string, value: number | undefined): string | undefined =>
  value === undefined || (Number.isInteger(value) && value > 0) ? undefined : `"${name}" must be a positive integer.`;

function requestProblem(request: unknown, reserved: readonly string[]): string | undefined {
  if (request === undefined) return undefined;
  if (!isObject(request)) return '"request" must be an object of request fields.';
  if (request.tools !== undefined && !Array.isArray(request.tools)) return '"request.tools" must be an array.';
  const taken = ['model', 'stream', ...reserved].find((name) => name in request);
  return taken && `"request.${taken}" cannot be set, since the agent decides it. Remove it.`;
}

function dispatcherProblem(dispatcher: Dispatcher | undefined, rivals: string[]): string | undefined {
  if (dispatcher === undefined) return undefined;
  if (typeof dispatcher?.request !== 'function')
    return '"dispatcher" must be an undici dispatcher, such as new Agent() from "undici".';
  return rivals[0] && `"dispatcher" and "${rivals[0]}" cannot be used together. Remove one of them.`;
}

function readyClientProblem(isClient: boolean, given: Record<string, unknown>): string | undefined {
  if (!isClient) return '"client" must be a client of this provider\'s SDK.';
  const [name] = Object.keys(given);
  return name && `"${name}" has no effect beside a ready "client". Set it on the client.`;
}

function clientOptionProblem(given: Record<string, unknown>): string | undefined {
  // The SDKs ignore what they do not know, so `baseUrl` would send the key and the prompt to the default host.
  for (const name of Object.keys(given)) {
    const plain = name.replaceAll('_', '').toLowerCase();
    const meant = [...CLIENT_OPTIONS, 'maxTokens', 'contextWindow', 'dispatcher'].find(
      (known) => known.toLowerCase() === plain,
    );
    if (meant && meant !== name) return `there is no option "${name}". Write "${meant}".`;
    if (plain === 'temperature' || plain === 'topp') return `"${name}" is a request field. Put it in "request".`;
  }
  const { apiKey, baseURL } = given;
  if (typeof apiKey === 'string' && !/^[!-~][ -~]*$/.test(apiKey.trim()))
    return '"apiKey" is empty, or holds a character that a header cannot. Check how it was read.';
  if (baseURL === undefined || baseURL === null) return undefined;
  if (typeof baseURL !== 'string' || !/^https?:\/\//i.test(baseURL) || !URL.canParse(baseURL))
    return '"baseURL" must be a URL that starts with http:// or https://.';
  const { username, password } = new URL(baseURL);
  return username || password ? '"baseURL" cannot hold a user or password. Use "defaultHeaders".' : undefined;
}
