// What is used of an MCP client, in terms that fit `@modelcontextprotocol/client` 2 and `@modelcontextprotocol/sdk` 1.

import { isObject } from '../kernel/json.ts';

export interface McpClient {
  readonly transport?: object | undefined;
  getServerCapabilities(): { tools?: object | undefined } | undefined;
  listTools(...args: never[]): Promise<{ tools: readonly { name: string }[] }>;
  callTool(...args: never[]): Promise<unknown>;
  request(...args: never[]): Promise<unknown>;
  /** Only in version 2. */
  getProtocolEra?(): string | undefined;
}

/** A tool as a server lists it. Nothing in it can be relied on but its name. */
export interface ListedTool {
  name: string;
  title?: unknown;
  description?: unknown;
  inputSchema?: unknown;
  outputSchema?: unknown;
  execution?: { taskSupport?: string } | null;
}

export interface RequestOptions {
  signal?: AbortSignal | undefined;
  timeout?: number;
  onprogress?: ((progress: unknown) => void) | undefined;
  onresumptiontoken?: () => void;
}

export type Result = Record<string, unknown>;

/** The client gives up after a minute by default. Timeouts are the loop's job: it knows that a call may still act. */
export const NO_TIMEOUT = 2 ** 31 - 1;

/** A schema that takes any result: a Standard Schema for version 2, with the methods of Zod that version 1 calls. */
const ANY_RESULT = {
  '~standard': { version: 1, vendor: 'loopchart', validate: (value: unknown) => ({ value }) },
  safeParse: (data: unknown) => ({ success: true, data }),
  parse: (data: unknown) => data,
};

/** The client's own methods refuse a whole list for one tool that is out of order, so results are read here. */
export async function request(
  client: McpClient,
  method: string,
  params: object | undefined,
  options: RequestOptions = {},
): Promise<Result> {
  // Version 1 never removes its listener, and would cancel a request that is long over.
  const own = new AbortController();
  const abort = (): void => own.abort(options.signal?.reason);
  options.signal?.throwIfAborted();
  options.signal?.addEventListener('abort', abort);
  try {
    const message = { method, ...(params && { params }) };
    const result = await client.request(
      message as never,
      ANY_RESULT as never,
      { ...options, signal: own.signal } as never,
    );
    return isObject(result) ? result : {};
  } finally {
    options.signal?.removeEventListener('abort', abort);
  }
}

/** From 2026 on, the protocol has no sessions and no ping. */
export const isModern = (client: McpClient): boolean => client.getProtocolEra?.() === 'modern';

/** The status of a request that failed over HTTP. */
export function statusOf(error: unknown): number | undefined {
  if (!(error instanceof Error) || isProtocolError(error)) return undefined;
  if (/^(Unauthorized|InsufficientScope)Error/.test(error.constructor.name))
    return error.constructor.name.startsWith('Un') ? 401 : 403;
  const { status, code } = error as { status?: unknown; code?: unknown };
  const candidates = [status, code, Number(/\(HTTP (\d+)\)/.exec(error.message)?.[1])];
  return candidates.find((value): value is number => typeof value === 'number' && value >= 300 && value < 600);
}

/** Version 1 reports its own loss of the connection in the form of a server's error. */
const CLIENT_MADE = /^MCP error -3200[01]: (Connection closed|Request timed out)$/;

/** The server answered with a JSON-RPC error. */
export const isProtocolError = (error: unknown): boolean =>
  error instanceof Error &&
  typeof Reflect.get(error, 'code') === 'number' &&
  (error.name === 'McpError' ? !CLIENT_MADE.test(error.message) : error.name === 'ProtocolError');
