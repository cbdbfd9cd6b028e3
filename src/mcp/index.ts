// The tools of an MCP server, through the official client.

import type { Client } from '@modelcontextprotocol/sdk/client/index.js';
import type { CallToolRequestParams, CallToolResult, Tool as McpTool } from '@modelcontextprotocol/sdk/types.js';
import { describe } from '../kernel/errors.ts';
import { REFUSALS } from '../kernel/tools/tool-output.ts';
import { tool, toolResult, type Tool, type ToolContext } from '../kernel/tools/tool.ts';
import { fromMcp } from './content.ts';
import { legalNames } from './names.ts';
import { parametersOf } from './schema.ts';

type Args = Record<string, unknown>;

export type McpToolSettings = Pick<Tool<Args>, 'needsApproval' | 'timeoutMs' | 'executionMode' | 'repeatable'>;

/** The settings apply to every tool. */
export interface McpToolsOptions extends McpToolSettings {
  /** Goes before each name, to keep the tools of two servers apart. */
  prefix?: string;
  /** Gives one tool other settings, or `false` to leave it out. It gets the tool as the server lists it. */
  each?: (tool: McpTool) => McpToolSettings | false | undefined;
  /** Stops the listing. */
  signal?: AbortSignal;
}

const SETTINGS = ['needsApproval', 'timeoutMs', 'executionMode', 'repeatable'];
const MAX_PAGES = 10_000;
// The client gives up after a minute by default. Timeouts are the loop's job: it knows that such a call may still act.
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const CONNECTION_CLOSED = -32_000;

export async function mcpTools(client: Client, options: McpToolsOptions = {}): Promise<Tool<Args>[]> {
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
      description: source.description ?? source.title ?? '',
      parameters: parametersOf(source),
      execute: (args, context) => call(client, source, args, context),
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

async function listTools(client: Client, signal: AbortSignal | undefined): Promise<McpTool[]> {
  const tools = new Map<string, McpTool>();
  const cursors = new Set<string>();
  for (let cursor: string | undefined; ; cursors.add(cursor)) {
    // The client never removes its listener, so each page gets a signal of its own.
    const page = await client.listTools(cursor ? { cursor } : undefined, {
      signal: signal && AbortSignal.any([signal]),
    });
    for (const listed of page.tools) tools.set(listed.name, listed);
    cursor = page.nextCursor;
    if (!cursor) return [...tools.values()];
    if (cursors.has(cursor) || cursors.size >= MAX_PAGES)
      throw new Error(
        `The MCP server's list of tools does not end: it still has a next page after ${cursors.size + 1}.`,
      );
  }
}

async function call(client: Client, source: McpTool, args: Args, context: ToolContext): Promise<unknown> {
  if (!client.transport) throw new Error('This call was not run: the MCP server is not connected.');
  const params = { name: source.name, arguments: args };
  const options = { onprogress: context.update, timeout: LONGEST_TIMER_MS };
  try {
    if (source.execution?.taskSupport === 'required') return fromMcp(await runTask(client, params, options, context));
    return fromMcp(
      (await client.callTool(params, undefined, { ...options, signal: context.signal })) as CallToolResult,
    );
  } catch (error) {
    const { name, code } = error as { name?: string; code?: number };
    const serverAnswered = name === 'McpError' && (code !== CONNECTION_CLOSED || client.transport !== undefined);
    // The client checks a result against the tool's output schema, and reports a misfit as if the call had been bad.
    if (serverAnswered && source.outputSchema && /structured content/i.test(describe(error)))
      throw new Error(`The tool ran, but its result cannot be used: ${describe(error)}`, { cause: error });
    if (serverAnswered || context.signal.aborted) throw error;
    return toolResult({ content: `${REFUSALS.unknown} (${describe(error)})`, isError: true, abandoned: true });
  }
}

/** A tool that the server runs only as a task. The client polls it, and cancelling it is a request of its own. */
async function runTask(
  { experimental: { tasks } }: Client,
  params: CallToolRequestParams,
  options: object,
  { signal, update }: ToolContext,
): Promise<CallToolResult> {
  for await (const message of tasks.callToolStream(params, undefined, { ...options, task: {} })) {
    if (message.type === 'result') return message.result as CallToolResult;
    if (message.type === 'error') throw message.error;
    if (message.type === 'taskCreated') {
      // A task that has just ended refuses to be cancelled, which changes nothing.
      const cancel = (): void => void tasks.cancelTask(message.task.taskId).catch(() => {});
      if (signal.aborted) cancel();
      else signal.addEventListener('abort', cancel);
    } else update({ status: message.task.status, message: message.task.statusMessage });
    signal.throwIfAborted();
  }
  throw new Error('The task ended with no result.');
}
