// Images and files as an API takes them. What it does not take would fail this request and every later one.

import { isTextFile, nameOf } from '../kernel/messages/media.ts';
import { textBlock, type ContentBlock, type FileBlock, type ImageBlock } from '../kernel/messages/messages.ts';

/** What an API takes beside text and images. */
export interface Takes {
  readonly pdf: boolean;
  /** It has a block for a text file. Other APIs get the file's text. */
  readonly textDocuments?: boolean;
  /** The longest base64 that one image may have. */
  readonly maxImageChars?: number;
}

const PDF = 'application/pdf';

/** The image types that all three APIs take, each with the way its base64 begins. */
const IMAGE_TYPES = [
  ['image/png', 'iVBORw0KGg'],
  ['image/jpeg', '/9j/'],
  ['image/gif', 'R0lGOD'],
  ['image/webp', 'UklGR'],
] as const;

/** Labels are often wrong, so the first bytes decide. */
const imageTypeOf = ({ data }: ImageBlock | FileBlock): string | undefined => {
  const type = IMAGE_TYPES.find(([, start]) => data.startsWith(start))?.[0];
  // Sound and video files begin as WebP does.
  return type === 'image/webp' && /^RIFF[^]{4}(WAVE|AVI )/.test(atob(data.slice(0, 16))) ? undefined : type;
};

const isPdf = ({ data, mimeType }: ImageBlock | FileBlock): boolean =>
  data.startsWith('JVBERi') || (data !== '' && mimeType.toLowerCase().startsWith(PDF));

/** Why input with this block is refused, if it is. */
export function cannotTake(block: ImageBlock | FileBlock, takes: Takes): string | undefined {
  const problem = isTextFile(block) || imageTypeOf(block) ? undefined : problemWith(block, takes);
  const isRealImage = block.type === 'image' && block.mimeType.startsWith('image/') && !isPdf(block);
  return problem && !isRealImage ? `${nameOf(block)} cannot be sent: ${problem}.` : undefined;
}

/** For a block that is neither text nor an image of a known type. */
function problemWith(block: ImageBlock | FileBlock, { pdf }: Takes): string | undefined {
  if (block.type === 'image')
    return isPdf(block)
      ? "it is a PDF, which belongs in a block of type 'file'"
      : 'it is not a PNG, JPEG, GIF or WebP file';
  if (pdf && isPdf(block)) return undefined;
  return `this provider takes only ${pdf ? 'PDFs, ' : ''}text files, and PNG, JPEG, GIF and WebP images`;
}

/** The block as text, an image, a PDF or a text document, or else a note that says why it is left out. */
export function sendable(block: ContentBlock, takes: Takes): ContentBlock {
  if (block.type === 'text') return block;
  if (block.type === 'file' && isTextFile(block) && !block.data.startsWith('JVBERi')) {
    const text = decodeText(block);
    if (!text.trim()) return textBlock(`[${nameOf(block)} is empty.]`);
    return takes.textDocuments ? block : textBlock(`[${nameOf(block)} begins.]\n${text}\n[The file ends.]`);
  }
  const leftOut = (why: string): ContentBlock => textBlock(`[${nameOf(block)} was left out: ${why}.]`);
  const { maxImageChars = Infinity } = takes;
  const mimeType = imageTypeOf(block);
  if (mimeType && block.data.length > maxImageChars)
    return leftOut(`its base64 is above the limit of ${maxImageChars} characters`);
  if (mimeType) return { type: 'image', data: block.data, mimeType };
  const problem = problemWith(block, takes);
  return problem ? leftOut(problem) : { ...block, mimeType: PDF };
}

/** Reads UTF-8, UTF-16 with a byte order mark, or the charset that the type names, and else Windows-1252. */
export function decodeText({ data, mimeType }: FileBlock): string {
  const binary = atob(data);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  const marked = { '\xff\xfe': 'utf-16le', '\xfe\xff': 'utf-16be' }[binary.slice(0, 2)];
  const named = /charset="?([\w-]+)/i.exec(mimeType)?.[1];
  try {
    return new TextDecoder(marked ?? named ?? 'utf-8', { fatal: true }).decode(bytes);
  } catch {
    // UTF-8 that is cut or damaged in one place still has its other characters of several bytes.
    const lenient = new TextDecoder().decode(bytes);
    return /[^\0-\x7f\ufffd]/.test(lenient) ? lenient : new TextDecoder('windows-1252').decode(bytes);
  }
}

/** OpenAI tells a file's type by its name. */
export const pdfName = ({ name }: FileBlock): string => `${name?.replace(/\.pdf$/i, '') || 'document'}.pdf`;

export const dataUrl = ({ mimeType, data }: ImageBlock | FileBlock): string => `data:${mimeType};base64,${data}`;
