// Claude caches a prompt up to each block that has a marker, on its own API and behind a gateway.

import type { Fields } from './body.ts';
import type { Rules } from './rules.ts';

export type Cache = '5m' | '1h' | false;

export function checkCache(caller: string, cache: Cache): void {
  if (![false, '5m', '1h'].includes(cache)) throw new TypeError(`${caller}(): "cache" must be '5m', '1h' or false.`);
}

export function cacheMarker(cache: Cache, { unknownFields }: Rules): Fields | undefined {
  if (!cache || unknownFields.includes('cache_control')) return undefined;
  return { cache_control: { type: 'ephemeral', ...(cache === '1h' && { ttl: cache }) } };
}

export function markLastBlock(message: object, marker: Fields): object {
  const { content } = message as { content: string | object[] };
  const blocks = typeof content === 'string' ? [{ type: 'text', text: content }] : content;
  return { ...message, content: blocks.with(-1, { ...blocks.at(-1), ...marker }) };
}
