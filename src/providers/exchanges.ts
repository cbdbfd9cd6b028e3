// The history as every wire format sees it: user messages, and replies with their results.

import {
  seal,
  textBlock,
  type AssistantMessage,
  type ContentBlock,
  type ImageBlock,
  type Message,
  type ToolResultMessage,
  type UserMessage,
} from '../kernel/messages.ts';
import type { Model } from '../kernel/model.ts';

export type Author = Pick<Model, 'provider' | 'id'>;

export interface Exchange {
  readonly reply: AssistantMessage;
  readonly results: readonly ToolResultMessage[];
  /** This very model wrote the reply, so its provider data may go back. */
  readonly own: boolean;
}

export const wrote = (author: Author, reply: AssistantMessage): boolean =>
  reply.provider === author.provider && reply.model === author.id;

const CONTINUE: UserMessage = seal({ role: 'user', content: [textBlock('Continue.')] });

/** Only the model that paused a reply can resume it. To any other it is a prefill, which many refuse. */
export function endWithInput(messages: readonly Message[], author: Author): readonly Message[] {
  const last = messages.at(-1);
  return last?.role === 'assistant' && !wrote(author, last) ? [...messages, CONTINUE] : messages;
}

/** The image types that all three APIs take, each with the way its base64 begins. */
const IMAGE_TYPES = [
  ['image/png', 'iVBORw0KGg'],
  ['image/jpeg', '/9j/'],
  ['image/gif', 'R0lGOD'],
  ['image/webp', 'UklGR'],
] as const;

/** An image of another type, or one with the wrong label, would fail this request and every later one. */
export function sendable(block: ContentBlock): ContentBlock {
  if (block.type === 'text') return block;
  const known =
    IMAGE_TYPES.find(([, start]) => block.data.startsWith(start)) ??
    IMAGE_TYPES.find(([type]) => type === block.mimeType);
  if (known && block.data) return { ...block, mimeType: known[0] };
  return textBlock(`[An image (${block.mimeType}) was left out: it is not a PNG, JPEG, GIF or WebP file.]`);
}

export const dataUrl = ({ mimeType, data }: ImageBlock): string => `data:${mimeType};base64,${data}`;

export const joinText = (blocks: readonly ContentBlock[]): string =>
  blocks.flatMap((block) => (block.type === 'text' ? [block.text] : [])).join('\n');

/** For a result that may hold only text: that text, and the labelled images to send after all the results. */
export function liftImages(result: ToolResultMessage, callId: string): { text: string; lifted: ContentBlock[] } {
  const blocks = result.content.map(sendable);
  const images = blocks.filter((block) => block.type === 'image');
  if (!images.length) return { text: joinText(blocks), lifted: [] };
  return {
    text: joinText(blocks) || 'The output is an image, which follows the tool results.',
    lifted: [textBlock(`Image output of the tool call ${callId}:`), ...images],
  };
}
