// Content blocks, from the protocol's to loopchart's and back.

import type * as acp from '@agentclientprotocol/sdk';
import { isTextFile } from '../kernel/messages/media.ts';
import { decodeText } from '../providers/files.ts';
import { textBlock, type ContentBlock, type FileBlock } from '../kernel/messages/messages.ts';

export function fromAcp(block: acp.ContentBlock): ContentBlock {
  switch (block.type) {
    case 'text':
      return textBlock(block.text);
    case 'image':
      return { type: 'image', data: block.data, mimeType: block.mimeType };
    case 'resource':
      return fromResource(block.resource);
    // Nothing is read here. What the agent may read is up to its tools and their approvals.
    case 'resource_link':
      return textBlock(`[${block.name}](${block.uri})`);
    default:
      throw new TypeError(`This agent cannot take content of the type "${block.type}".`);
  }
}

function fromResource(resource: acp.EmbeddedResourceResource): ContentBlock {
  const mimeType = resource.mimeType ?? 'application/octet-stream';
  if ('text' in resource) {
    const data = Buffer.from(resource.text).toString('base64');
    const file: FileBlock = { type: 'file', name: resource.uri, mimeType, data };
    // Editors have a type for each language, and no provider knows them all.
    return isTextFile(file) ? file : { ...file, mimeType: 'text/plain' };
  }
  if (mimeType.startsWith('image/')) return { type: 'image', data: resource.blob, mimeType };
  return { type: 'file', name: resource.uri, mimeType, data: resource.blob };
}

export function toAcp(block: ContentBlock): acp.ContentBlock {
  if (block.type === 'text') return { type: 'text', text: block.text };
  if (block.type === 'image') return { type: 'image', data: block.data, mimeType: block.mimeType };
  const { name = 'unnamed', mimeType } = block;
  const uri = URL.canParse(name) ? name : `attachment:${encodeURIComponent(name.toWellFormed())}`;
  const contents = isTextFile(block) ? { text: decodeText(block) } : { blob: block.data };
  return { type: 'resource', resource: { uri, mimeType, ...contents } };
}
