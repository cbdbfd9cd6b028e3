// The variables of a function that is followed: its own hold all that was put in them, and the others have real values.

import { selvesOf } from './arrow-selves.ts';
import type { Effects } from './effects.ts';
import { sharedNameOf } from './module-names.ts';
import { Box, boxOf, cached, EXPORTS, Outside, type Place, type Scope, type Values } from './values.ts';

/** No variable can have these names. */
export const SELF = 'this';
export const RETURNED = 'return';
const UNSEEN_SELF = new Outside('the "this" of an arrow function that is in no class or method');

export class Variables {
  readonly #effects: Effects;

  constructor(effects: Effects) {
    this.#effects = effects;
  }

  read(name: string, scope: Scope): Values {
    const box = boxOf(name, scope);
    if (box) return new Set(box.holds);
    if (name === SELF) return this.#selfOfArrow(scope);
    const { place, value } = this.#outer(name, scope);
    return this.#effects.found(place, [value]);
  }

  assign(name: string, values: Values, scope: Scope): void {
    const box = boxOf(name, scope);
    if (box) this.#effects.fill(box, values);
    else this.#effects.changed.add(this.#outer(name, scope).place);
  }

  /** An object that is made at `key`, with these values in it. */
  box(key: object, scope: Scope, values: Values): Values {
    const box = cached(scope.made, key, () => new Box());
    this.#effects.fill(box, values);
    return new Set([box]);
  }

  /** A variable from outside the function. An exported one is known by its name, and a closure's by its neighbours. */
  #outer(name: string, { insides }: Scope): { place: Place; value: unknown } {
    const scope = insides.scopes.find(({ variables }) => Object.hasOwn(variables, name));
    if (!scope) return { place: this.#effects.place(globalThis, name), value: Reflect.get(globalThis, name) };
    const scriptId = insides.location?.scriptId as string;
    const shared = scope.isOfModule ? sharedNameOf(name, scriptId) : undefined;
    const owner = scope.isOfModule ? scriptId : Object.keys(scope.variables).join();
    const place = shared ? this.#effects.place(EXPORTS, shared) : this.#effects.place(owner, name);
    const variable = { place, value: scope.variables[name] };
    this.#effects.captured.set(place, { ...variable, name, insides });
    return variable;
  }

  #selfOfArrow({ insides }: Scope): Values {
    const selves = selvesOf(insides.code);
    return selves.length > 0 ? this.#effects.found(this.#effects.place(SELF, SELF), selves) : new Set([UNSEEN_SELF]);
  }
}
