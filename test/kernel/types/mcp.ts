// mcpTools takes both MCP clients, and gives `each` a tool as that client types it.

import type { Client as Client2 } from '@modelcontextprotocol/client';
import type { Client as Client1 } from '@modelcontextprotocol/sdk/client/index.js';
import { mcpTools, type McpToolsOptions } from 'loopchart/mcp';

declare const one: Client1;
declare const two: Client2;

const shared: McpToolsOptions = { each: ({ annotations }) => ({ needsApproval: !annotations?.readOnlyHint }) };
await mcpTools(one, shared);
await mcpTools(two, shared);
await mcpTools(one, { each: ({ inputSchema }) => inputSchema.required?.length === 1 && {} });
await mcpTools(two, { each: ({ inputSchema }) => inputSchema.required?.length === 1 && {} });
// @ts-expect-error A listed tool has no such field.
await mcpTools(two, { each: ({ nmae }) => nmae === 'a' && {} });
// @ts-expect-error This is no client.
await mcpTools({});
