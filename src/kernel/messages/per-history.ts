// Work that is kept from one request to the next, for as long as both its agent and its history live.

export class PerHistory<T> {
  // Agents can share their first message, so that alone would keep a dropped agent's conversation.
  readonly #byOwner = new WeakMap<object, WeakMap<object, T>>();

  get(owner: object, first: object): T | undefined {
    return this.#byOwner.get(owner)?.get(first);
  }

  set(owner: object, first: object, value: T): void {
    this.#byOwner.set(owner, (this.#byOwner.get(owner) ?? new WeakMap<object, T>()).set(first, value));
  }
}

/** These very messages stand in `history`, from `start` on. */
export function containsAt(history: readonly object[], messages: readonly object[], start = 0): boolean {
  for (let at = 0; at < messages.length; at++) if (messages[at] !== history[start + at]) return false;
  return true;
}
