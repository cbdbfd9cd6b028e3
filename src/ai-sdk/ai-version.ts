// The UI stream has chunks that only a recent `ai` can read. An older one fails in the browser, at the first retry or
// steering message and with no word of the cause. So the server finds out at once.

import type { UIMessageChunk } from 'ai';

const OLDEST_AI = '7.0.163';

/** The kind of chunk that `ai` learnt last. */
const NEWEST_CHUNK: UIMessageChunk = { type: 'steering-message', id: 'a', parts: [{ type: 'text', text: 'a' }] };

let checked: Promise<void> | undefined;

export const checkAiVersion = (): Promise<void> => (checked ??= check());

async function check(): Promise<void> {
  let ai: Partial<typeof import('ai')>;
  try {
    ai = await import('ai');
  } catch {
    // A server needs no `ai` of its own, and then there is nothing to check.
    return;
  }
  const result = await ai.uiMessageChunkSchema?.().validate?.(NEWEST_CHUNK);
  if (!result?.success)
    throw new Error(
      `The UI stream needs "ai" ${OLDEST_AI} or later, here and in the browser. Run: npm install ai@latest`,
    );
}
