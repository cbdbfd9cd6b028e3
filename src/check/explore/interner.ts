// One object for each key, so that equal things compare by identity and can be named by a number.

export class Interner<T, Key = string> {
  readonly #known = new Map<Key, T>();

  get size(): number {
    return this.#known.size;
  }

  get(key: Key, make: (id: number) => T): T {
    let value = this.#known.get(key);
    if (value === undefined) {
      value = make(this.#known.size);
      this.#known.set(key, value);
    }
    return value;
  }

  /** In the order of their ids. */
  values(): T[] {
    return [...this.#known.values()];
  }
}
