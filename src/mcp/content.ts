// An MCP result as a tool result.

import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { textBlock, type ContentBlock } from '../kernel/messages/messages.ts';
import { toolResult, type ToolResultFields } from '../kernel/tools/tool.ts';
import { sendable } from '../providers/files.ts';

/** Content that no provider takes is not worth storing, and is only named. */
function binary(data: string, mimeType = 'application/octet-stream', uri?: string): ContentBlock {
  const block = { type: mimeType.startsWith('image/') ? 'image' : 'file', data, mimeType, name: uri } as const;
  return sendable(block, { pdf: true, textDocuments: true });
}

function toBlock(block: CallToolResult['content'][number]): ContentBlock {
  if (block.type === 'text') return textBlock(block.text);
  if (block.type === 'image' || block.type === 'audio') return binary(block.data, block.mimeType);
  if (block.type === 'resource_link') {
    const { uri, name, description, mimeType } = block;
    return textBlock(`Resource link: ${JSON.stringify({ uri, name, description, mimeType })}`);
  }
  const { resource } = block;
  if ('text' in resource) return textBlock(`Resource ${resource.uri}:\n${resource.text}`);
  return binary(resource.blob, resource.mimeType, resource.uri);
}

export function fromMcp({ content, structuredContent, isError }: CallToolResult): ToolResultFields {
  const blocks = content.map(toBlock);
  // A server should repeat structured content as text, but need not.
  if (structuredContent && !content.some(({ type }) => type === 'text'))
    blocks.push(textBlock(JSON.stringify(structuredContent)));
  return toolResult({ content: blocks, details: structuredContent, isError });
}
