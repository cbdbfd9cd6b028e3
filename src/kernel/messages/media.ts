// Which images and files become notes when a provider refuses them. Servers seldom say which one is at fault, so each
// further attempt makes another guess, and the last leaves them all out.

import { MAX_MEDIA_CUTS, type MediaFault } from '../../../machines/run-context.ts';
import type { Model } from '../model/model.ts';
import { seal, textBlock, textOf } from './messages.ts';
import type { AgentMessage, AssistantMessage, ContentBlock, FileBlock, ImageBlock, Message } from './messages.ts';

/** One image or file in a request. */
interface Media {
  /** The same in every request that holds it. */
  key: string;
  block: ImageBlock | FileBlock;
  /** The positions of its message, and of it in that message. */
  message: number;
  index: number;
}

/** The chart's count of this turn's refusals, and what the last one found fault with. */
export interface MediaCut {
  count: number;
  fault: MediaFault;
}

/** How many suspects are left out one at a time, before they are left out together. */
const SINGLE_GUESSES = 3;
const HASHED_CHARS = 1_024;

const TEXT_TYPE =
  /^text\/|^application\/(.*\+|x-)?((nd)?json|jsonl|xml|yaml|toml|sql|sh|javascript|typescript)\s*(;|$)/i;

/** Any model can read such a file, as text. */
export const isTextFile = (block: ContentBlock): boolean => block.type === 'file' && TEXT_TYPE.test(block.mimeType);

/** A block that a model may be unable to read. */
export const isMedia = (block: ContentBlock): block is ImageBlock | FileBlock =>
  block.type !== 'text' && !isTextFile(block);

/** Reads characters from all over a long text, and not each of them. */
function sampleHash(text: string): string {
  const stride = Math.ceil(text.length / HASHED_CHARS);
  let hash = text.length;
  for (let at = 0; at < text.length; at += stride) hash = Math.imul(hash ^ text.charCodeAt(at), 0x1000193);
  return (hash >>> 0).toString(36);
}

function mediaOf(messages: readonly Message[]): Media[] {
  const found: Media[] = [];
  const uses = new Map<string, number>();
  for (const [at, message] of messages.entries()) {
    if (message.role === 'assistant') continue;
    for (const [index, block] of message.content.entries()) {
      if (!isMedia(block)) continue;
      // Not a position, which a summary or a hook would shift.
      const name = sampleHash(message.role === 'user' ? textOf(message) : message.toolCallId) + sampleHash(block.data);
      uses.set(name, (uses.get(name) ?? 0) + 1);
      found.push({ key: `${name}.${uses.get(name)}`, block, message: at, index });
    }
  }
  return found;
}

/** What to leave out, attempt by attempt. `unseen` came after this model's last reply, so it has never taken them. */
function guesses(fault: MediaFault, media: Media[], unseen: Media[]): Media[][] {
  if (fault === 'type') return [media.filter(({ block }) => block.type === 'file')];
  if (fault === 'item') {
    const suspects = unseen.length > 0 ? unseen : media;
    const largestFirst = suspects.toReversed().toSorted((a, b) => b.block.data.length - a.block.data.length);
    return [...largestFirst.slice(0, SINGLE_GUESSES).map((suspect) => [suspect]), suspects];
  }
  // Halving leaves room for the next turns' images, so that they are not each refused in turn.
  const cuts: Media[][] = [];
  for (let kept = media.length >> 1; kept > 0; kept >>= 1) cuts.push(media.slice(0, -kept));
  // If there are too many halvings, the later ones matter: one of them keeps the newest.
  return cuts.slice(1 - MAX_MEDIA_CUTS);
}

// Providers keep the encoding of a message that they have seen, so each of these is made once.
const noted = new WeakMap<Message, Message>();

const noteFor = (block: ImageBlock | FileBlock): ContentBlock =>
  textBlock(`[${nameOf(block)} was left out: the model's provider refused it.]`);

/** How a note begins that stands for this block. */
export const nameOf = (block: ImageBlock | FileBlock): string =>
  block.type === 'image' ? `An image (${block.mimeType})` : `The file "${block.name ?? 'unnamed'}" (${block.mimeType})`;

function withNotes(message: Message, indexes: number[]): Message {
  const blocks = message.content as ContentBlock[];
  const known = noted.get(message);
  if (known && blocks.every((block, index) => (block !== known.content[index]) === indexes.includes(index)))
    return known;
  const content = blocks.map((block, index) => (indexes.includes(index) ? noteFor(block as ImageBlock) : block));
  const result = seal({ ...message, content } as Message);
  noted.set(message, result);
  return result;
}

/**
 * Puts notes in place of what `model` has refused before, as its replies in `history` say, and of what `cut` asks for.
 * `leftOut` names the latter, for the reply to keep.
 */
export function withoutRefusedMedia(
  messages: Message[],
  history: readonly AgentMessage[],
  model: Model,
  cut: MediaCut | undefined,
): { messages: Message[]; leftOut: string[] } {
  const isOwn = (message: AgentMessage): message is AssistantMessage =>
    message.role === 'assistant' && message.model === model.id && message.provider === model.provider;
  const refused = new Set<string>();
  for (const message of history)
    if (message.role === 'assistant' && message.mediaLeftOut && isOwn(message))
      for (const key of message.mediaLeftOut) refused.add(key);
  if (!cut && refused.size === 0) return { messages, leftOut: [] };

  const media = mediaOf(messages);
  let leftOut: string[] = [];
  if (cut) {
    const sent = media.filter(({ key }) => !refused.has(key));
    const lastReply = messages.findLastIndex((message) => isOwn(message) && message.stopReason !== 'aborted');
    const unseen = sent.filter(({ message }) => message > lastReply);
    const partial = guesses(cut.fault, sent, unseen).filter(({ length }) => length > 0 && length < sent.length);
    leftOut = (partial[cut.count - 1] ?? sent).map(({ key }) => key);
    for (const key of leftOut) refused.add(key);
  }

  const indexesByMessage = new Map<number, number[]>();
  for (const { key, message, index } of media)
    if (refused.has(key)) indexesByMessage.set(message, [...(indexesByMessage.get(message) ?? []), index]);
  const result = messages.slice();
  for (const [at, indexes] of indexesByMessage) result[at] = withNotes(messages[at] as Message, indexes);
  return { messages: result, leftOut };
}
