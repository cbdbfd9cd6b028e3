// One call of a server's tool, and what its failure means.

import { causesOf, describeWithCauses } from '../kernel/errors.ts';
import { REFUSALS } from '../kernel/tools/tool-output.ts';
import { toolResult, type ToolContext } from '../kernel/tools/tool.ts';
import { isModern, isProtocolError, NO_TIMEOUT, request, statusOf } from './client.ts';
import type { ListedTool, McpClient, RequestOptions, Result } from './client.ts';
import { fromMcp } from './content.ts';
import { outputProblem } from './schema.ts';
import { followTask } from './tasks.ts';
import { UnknownOutcome, watched } from './watch.ts';

const REQUEST_TIMEOUT = 408;
const NEVER_CONNECTED: unknown[] = ['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN'];

export async function callTool(
  client: McpClient,
  source: ListedTool,
  args: object,
  context: ToolContext,
): Promise<unknown> {
  if (!client.transport) throw new Error('This call was not run: the MCP server is not connected.');
  let result: Result;
  try {
    result = await watched(client, context.signal, async (watching) => {
      const options = { ...watching, onprogress: context.update, timeout: NO_TIMEOUT };
      return followTask(client, await send(client, source, args, options), options);
    });
  } catch (error) {
    if (context.signal.aborted) throw error;
    const refusal = refusalIn(error);
    if (refusal) return toolResult({ content: refusal, isError: true });
    return toolResult({
      content: `${REFUSALS.unknown} (${describeWithCauses(error)})`,
      isError: true,
      abandoned: true,
    });
  }
  const problem = await outputProblem(source, result);
  if (problem) throw new Error(`The tool ran, but its result cannot be used: ${problem}`);
  return fromMcp(result);
}

function send(client: McpClient, source: ListedTool, args: object, options: RequestOptions): Promise<Result> {
  const params = { name: source.name, arguments: args };
  // Only the client's own method copies the arguments into headers that the schema marks for it.
  if (isModern(client) && JSON.stringify(source.inputSchema ?? {}).includes('"x-mcp-header"')) {
    const toolDefinition = { name: source.name, inputSchema: source.inputSchema };
    return client.callTool(params as never, { ...options, toolDefinition } as never) as Promise<Result>;
  }
  const asTask = !isModern(client) && source.execution?.taskSupport === 'required';
  return request(client, 'tools/call', asTask ? { ...params, task: {} } : params, options);
}

/** Words for a failure after which the call is known not to be running. */
function refusalIn(error: unknown): string | undefined {
  if (error instanceof UnknownOutcome) return undefined;
  const words = describeWithCauses(error);
  if (isProtocolError(error))
    return words.startsWith('MCP error') ? words : `MCP error ${(error as { code: number }).code}: ${words}`;
  const status = statusOf(error);
  if (status !== undefined && status < 500 && status !== REQUEST_TIMEOUT)
    return `The MCP server refused the call (HTTP ${status}): ${words}`;
  const neverConnected = causesOf(error).some((cause) => NEVER_CONNECTED.includes((cause as { code?: unknown }).code));
  return neverConnected ? `This call was not run: the MCP server cannot be reached (${words}).` : undefined;
}
