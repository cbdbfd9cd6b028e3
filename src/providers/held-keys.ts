// The credentials that this process has given to its providers, so that a trace can mask them wherever an error
// quotes one.

/** A server may make a client for each of its users. */
const MOST_KEYS = 1_000;

const keys = new Set<string>();

export function holdKeys(secrets: readonly string[]): void {
  for (const secret of secrets) {
    keys.delete(secret);
    keys.add(secret);
  }
  for (const oldest of keys) {
    if (keys.size <= MOST_KEYS) return;
    keys.delete(oldest);
  }
}

export const heldKeys = (): string[] => [...keys];
