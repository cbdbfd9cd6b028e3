// The history as every wire format sees it: user messages, and replies with their results.

import {
  seal,
  textBlock,
  type AssistantMessage,
  type ContentBlock,
  type FileBlock,
  type ImageBlock,
  type Message,
  type ToolResultMessage,
  type UserMessage,
} from '../kernel/messages/messages.ts';
import type { Model } from '../kernel/model/model.ts';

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
  const known = IMAGE_TYPES.find(([, start]) => block.data.startsWith(start));
  if (known) return { ...block, mimeType: known[0] };
  return textBlock(`[An image (${block.mimeType}) was left out: it is not a PNG, JPEG, GIF or WebP file.]`);
}

/** So would an image above the API's limit. */
export function withinSize(message: Message, maxChars: number): Message {
  const isTooBig = (block: ContentBlock): boolean => block.type === 'image' && block.data.length > maxChars;
  if (message.role === 'assistant' || !message.content.some(isTooBig)) return message;
  const note = textBlock(`[An image was left out: its base64 is above the limit of ${maxChars} characters.]`);
  return { ...message, content: message.content.map((block) => (isTooBig(block) ? note : block)) };
}

/** For an API that has no field to say that a call failed. */
export function withErrorInText(result: ToolResultMessage): ToolResultMessage {
  const [first, ...rest] = result.content;
  if (!result.isError || (first?.type === 'text' && first.text.startsWith('Error:'))) return result;
  const content =
    first?.type === 'text'
      ? [textBlock(`Error: ${first.text}`), ...rest]
      : [textBlock('Error: the call failed.'), ...result.content];
  return { ...result, content };
}

export const dataUrl = ({ mimeType, data }: ImageBlock | FileBlock): string => `data:${mimeType};base64,${data}`;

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
