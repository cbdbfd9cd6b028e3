// The MCP servers that an editor names for a session.

import { createRequire } from 'node:module';
import type { McpServer } from '@agentclientprotocol/sdk';
import type { Client } from '@modelcontextprotocol/sdk/client/index.js';
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import { describeWithCauses } from '../kernel/errors.ts';
import type { Tool } from '../kernel/tools/tool.ts';
import { mcpTools, type McpToolsOptions } from '../mcp/index.ts';
import { IMPLEMENTATION } from './implementation.ts';

const CONNECT_MS = 30_000;

export interface McpConnections {
  /** The agent's own tools, and then the servers'. */
  tools: Tool[];
  /** One sentence for each server that was left out. */
  problems: string[];
  close(): Promise<void>;
}

/** The SDK is an optional peer. */
const loadClient = () =>
  import('@modelcontextprotocol/sdk/client/index.js').catch((cause: unknown) => {
    throw new Error('MCP needs `npm install @modelcontextprotocol/sdk`', { cause });
  });

/** It only looks for the SDK: to load it takes longer than all the rest of starting, and few sessions need it. */
export function canConnect(): boolean {
  try {
    createRequire(import.meta.url).resolve('@modelcontextprotocol/sdk/client/index.js');
    return true;
  } catch {
    return false;
  }
}

const byName = (pairs: { name: string; value: string }[]): Record<string, string> =>
  Object.fromEntries(pairs.map(({ name, value }) => [name, value]));

async function transportFor(server: McpServer, cwd: string): Promise<Transport> {
  if ('command' in server) {
    const { StdioClientTransport } = await import('@modelcontextprotocol/sdk/client/stdio.js');
    return new StdioClientTransport({ command: server.command, args: server.args, env: byName(server.env), cwd });
  }
  const options = { requestInit: { headers: byName(server.headers) } };
  if (server.type === 'sse') {
    const { SSEClientTransport } = await import('@modelcontextprotocol/sdk/client/sse.js');
    return new SSEClientTransport(new URL(server.url), options);
  }
  const { StreamableHTTPClientTransport } = await import('@modelcontextprotocol/sdk/client/streamableHttp.js');
  return new StreamableHTTPClientTransport(new URL(server.url), options);
}

/** The agent's author has not seen these tools, so a person is asked before any that may change something. */
const each: McpToolsOptions['each'] = ({ annotations }) => ({ needsApproval: annotations?.readOnlyHint !== true });

/** A server that fails is left out, so that one broken entry in an editor's settings does not cost the session. */
export async function connectServers(
  servers: readonly McpServer[],
  { cwd, ownTools, cancelled }: { cwd: string; ownTools: readonly Tool[]; cancelled: AbortSignal },
): Promise<McpConnections> {
  const clients: Client[] = [];
  const timeout = AbortSignal.timeout(CONNECT_MS);

  async function connect(server: McpServer): Promise<{ client: Client; tools: Tool[] }> {
    const { Client } = await loadClient();
    const client = new Client(IMPLEMENTATION);
    const signal = AbortSignal.any([cancelled, timeout]);
    const transport = await transportFor(server, cwd);
    signal.throwIfAborted();
    clients.push(client);
    // Not every transport's start heeds a signal.
    await new Promise<void>((resolve, reject) => {
      signal.addEventListener('abort', () => reject(signal.reason));
      client.connect(transport).then(resolve, reject);
    });
    return { client, tools: await mcpTools(client, { each, signal }) };
  }

  const attempts = await Promise.allSettled(servers.map(connect));
  const tools = new Map(ownTools.map((tool) => [tool.name, tool]));
  const isTaken = ({ name }: Tool): boolean => tools.has(name);
  const problems: string[] = [];
  const used = new Set<Client>();
  for (const [index, attempt] of attempts.entries()) {
    const { name } = servers[index] as McpServer;
    try {
      if (attempt.status === 'rejected') throw attempt.reason;
      const { client, tools: plain } = attempt.value;
      const signal = AbortSignal.any([cancelled, AbortSignal.timeout(CONNECT_MS)]);
      const added = plain.some(isTaken) ? await mcpTools(client, { each, signal, prefix: `${name}_` }) : plain;
      if (added.some(isTaken)) throw new Error('The names of its tools are taken. Give the server another name.');
      for (const tool of added) tools.set(tool.name, tool);
      used.add(client);
    } catch (error) {
      problems.push(`The MCP server "${name}" was left out: ${describeWithCauses(error)}`);
    }
  }
  const closingUnused = closeAll(clients.filter((client) => !used.has(client)));
  async function close(): Promise<void> {
    await Promise.all([closingUnused, closeAll([...used])]);
  }
  return { tools: [...tools.values()], problems, close };
}

const closeAll = (clients: Client[]): Promise<unknown> => Promise.allSettled(clients.map((client) => client.close()));
