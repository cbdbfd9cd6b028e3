// An MCP result as a tool result.

import { isObject } from '../kernel/json.ts';
import { textBlock, toBlocks, type ContentBlock } from '../kernel/messages/messages.ts';
import { toolResult, type ToolResultFields } from '../kernel/tools/tool.ts';
import { sendable } from '../providers/files.ts';
import type { Result } from './client.ts';

const textOr = <T>(value: unknown, otherwise: T): string | T => (typeof value === 'string' ? value : otherwise);

/** Content that no provider takes is not worth storing, and is only named. */
function binary(data: unknown, { mimeType: given, uri }: Result): ContentBlock {
  const mimeType = textOr(given, 'application/octet-stream');
  const block = mimeType.startsWith('image/')
    ? { type: 'image', data, mimeType }
    : { type: 'file', data, mimeType, name: textOr(uri, undefined) };
  try {
    return sendable(toBlocks([block])[0] as ContentBlock, { pdf: true, textDocuments: true });
  } catch {
    return textBlock(`[Content of type ${mimeType} was left out: it is not base64.]`);
  }
}

function toBlock(block: Result): ContentBlock {
  const { type, resource } = block;
  if (type === 'text') return textBlock(textOr(block.text, JSON.stringify(block.text ?? '')));
  if (type === 'image' || type === 'audio') return binary(block.data, block);
  if (type === 'resource_link') {
    const { uri, name, description, mimeType } = block;
    return textBlock(`Resource link: ${JSON.stringify({ uri, name, description, mimeType })}`);
  }
  if (!isObject(resource)) return textBlock(`[Content of the unknown type ${JSON.stringify(type)} was left out.]`);
  if (typeof resource.text === 'string') return textBlock(`Resource ${textOr(resource.uri, '')}:\n${resource.text}`);
  return binary(resource.blob, resource);
}

export function fromMcp({ content: given, structuredContent, isError }: Result): ToolResultFields {
  const content = [given ?? []]
    .flat()
    .map((block: unknown) => (isObject(block) ? block : { type: 'text', text: block }));
  const blocks = content.map(toBlock);
  // A server should repeat structured content as text, but need not.
  if (structuredContent !== undefined && structuredContent !== null && !content.some(({ type }) => type === 'text'))
    blocks.push(textBlock(JSON.stringify(structuredContent)));
  return toolResult({ content: blocks, details: structuredContent, isError: isError === true });
}
