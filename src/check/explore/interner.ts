// One object for each key, so that equal things compare by identity and can be named by a number.

export class Interner<T> {
  readonly #known = new Map<string, T>();

  get(key: string, make: (id: number) => T): T {
    let value = this.#known.get(key);
    if (value === undefined) this.#known.set(key, (value = make(this.#known.size)));
    return value;
  }
}
