// MCP allows tool names that providers refuse: longer ones, and ones with dots or slashes.

import { nineCharacterId } from '../providers/call-ids.ts';

const MAX_LENGTH = 64;

// Gemini also wants a letter or "_" first.
const legal = (name: string): string => name.replaceAll(/[^\w-]/g, '_').replace(/^(?![a-z_])/i, '_');

/** A legal name for each of `names`. The order of the list changes none, so stored calls still find their tools. */
export function legalNames(names: readonly string[]): string[] {
  const uses = new Map<string, number>();
  for (const name of names) uses.set(legal(name), (uses.get(legal(name)) ?? 0) + 1);
  return names.map((name) => {
    const plain = legal(name);
    if (plain.length <= MAX_LENGTH && (plain === name || uses.get(plain) === 1)) return plain;
    return `${plain.slice(0, MAX_LENGTH - 10)}_${nineCharacterId(`/${name}`)}`;
  });
}
