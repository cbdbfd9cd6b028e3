// The tools of an MCP server, through the official client.

import { isObject } from '../kernel/json.ts';
import { tool, type Tool } from '../kernel/tools/tool.ts';
import { callTool } from './call.ts';
import { request, type ListedTool, type McpClient } from './client.ts';
import { legalNames } from './names.ts';
import { parametersOf } from './schema.ts';

export type { McpClient };

/** A tool as this client's package types it. */
type ToolOf<Client extends McpClient> = Awaited<ReturnType<Client['listTools']>>['tools'][number];

/** What `each` can read of a tool where the client's type is not known. */
export interface McpTool {
  name: string;
  title?: string | undefined;
  description?: string | undefined;
  annotations?:
    | Partial<Record<'readOnlyHint' | 'destructiveHint' | 'idempotentHint' | 'openWorldHint', boolean | undefined>>
    | undefined;
}

type Args = Record<string, unknown>;

export type McpToolSettings = Pick<Tool<Args>, 'needsApproval' | 'timeoutMs' | 'executionMode' | 'repeatable'>;

/** The settings apply to every tool. */
export interface McpToolsOptions<Listed = McpTool> extends McpToolSettings {
  /** Goes before each name, to keep the tools of two servers apart. */
  prefix?: string;
  /** Gives one tool other settings, or `false` to leave it out. It gets the tool as the server lists it. */
  each?: (tool: Listed) => McpToolSettings | false | undefined;
  /** Stops the listing. */
  signal?: AbortSignal;
}

const SETTINGS = ['needsApproval', 'timeoutMs', 'executionMode', 'repeatable'];
const MAX_PAGES = 10_000;

export async function mcpTools<Client extends McpClient>(
  client: Client,
  options: McpToolsOptions<ToolOf<Client>> = {},
): Promise<Tool<Args>[]> {
  const { prefix = '', each, signal, ...shared } = options;
  const capabilities = client?.getServerCapabilities?.();
  if (!capabilities)
    throw new TypeError('mcpTools needs a connected MCP client. Await client.connect(transport) first.');
  const defaults = settingsOf(shared);
  const listed = capabilities.tools ? await listTools(client, signal) : [];
  const names = legalNames(listed.map(({ name }) => prefix + name));
  return listed.flatMap((source, index) => {
    const own = each?.(source) ?? {};
    if (own === false) return [];
    return tool({
      ...defaults,
      ...settingsOf(own),
      name: names[index] as string,
      description: [source.description, source.title].find((text) => typeof text === 'string') ?? '',
      parameters: parametersOf(source),
      execute: (args, context) => callTool(client, source, args, context),
    });
  });
}

// A needsApproval that is misspelt, promised or replaced by undefined would be a guard that silently is not there.
function settingsOf(settings: McpToolSettings): McpToolSettings {
  if (settings instanceof Promise) throw new TypeError('"each" must give its settings at once, and not a promise.');
  const unknown = Object.keys(settings).find((key) => !SETTINGS.includes(key));
  if (unknown) throw new TypeError(`An MCP tool has no setting "${unknown}". Use one of: ${SETTINGS.join(', ')}.`);
  return Object.fromEntries(Object.entries(settings).filter(([, value]) => value !== undefined));
}

async function listTools(client: McpClient, signal: AbortSignal | undefined): Promise<ListedTool[]> {
  const tools = new Map<string, ListedTool>();
  const cursors = new Set<string>();
  for (let cursor: string | undefined; ; cursors.add(cursor)) {
    const page = await request(client, 'tools/list', cursor ? { cursor } : undefined, { signal });
    if (!Array.isArray(page.tools)) throw new Error('The MCP server answered "tools/list" with no list of tools.');
    // An entry with no name could not be called.
    for (const listed of page.tools as unknown[])
      if (isObject(listed) && typeof listed.name === 'string') tools.set(listed.name, listed as unknown as ListedTool);
    if (typeof page.nextCursor !== 'string' || !page.nextCursor) return [...tools.values()];
    cursor = page.nextCursor;
    if (cursors.has(cursor) || cursors.size >= MAX_PAGES)
      throw new Error(
        `The MCP server's list of tools does not end: it still has a next page after ${cursors.size + 1}.`,
      );
  }
}
