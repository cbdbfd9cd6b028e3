// How many tokens a file costs, without reading all of it.

import { isTextFile } from './media.ts';
import type { FileBlock } from './messages.ts';

export const PER_IMAGE = 1_500;

/** Providers give the model each page of a PDF as text and as an image. */
const PER_PAGE = 2_500;
/** For a PDF that keeps its list of pages compressed. */
const BYTES_PER_PAGE = 50_000;
const SAMPLE_CHARS = 40_000;

export function tokensOfFile(file: FileBlock): number {
  const size = (file.data.length * 3) / 4;
  if (isTextFile(file)) {
    // As for any text: four characters to a token in ASCII, and else about one, which takes up to three bytes.
    const sample = atob(file.data.slice(0, SAMPLE_CHARS));
    const asciiShare = sample.replaceAll(/[^\0-\x7F]+/g, '').length / (sample.length || 1);
    return Math.ceil(size * (asciiShare / 4 + (1 - asciiShare) / 2.5));
  }
  if (!file.data.startsWith('JVBERi')) return PER_IMAGE;
  const pages = atob(file.data).match(/\/Type\s*\/Page\b/g)?.length ?? Math.ceil(size / BYTES_PER_PAGE);
  return pages * PER_PAGE;
}
