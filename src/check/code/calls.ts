// A call within a function that is followed: which callees are entered, with what frame, and which are only supposed.

import type { AnyNode } from 'acorn';
import { insidesOf, isOfLibrary, isOfPackage, type Insides } from './closures.ts';
import { descriptorOf, type Effects } from './effects.ts';
import { OF_THE_LANGUAGE, supposeCall } from './library-calls.ts';
import { declaredIn, treeOf, type Code } from './syntax.ts';
import { Box, boxOf, cached, Closure, isReference, newScope, NOTHING, only, realObjectsIn, union } from './values.ts';
import type { Scope, Values } from './values.ts';
import { RETURNED, SELF, type Variables } from './variables.ts';

interface Site {
  node: AnyNode;
  scope: Scope;
  name?: string | undefined;
  isAwaited?: boolean;
}

/** What follows the parameters and the body of a function that is entered. */
interface Walker {
  effects: Effects;
  variables: Variables;
  value(node: AnyNode, scope: Scope): Values;
  assign(target: AnyNode, values: Values, scope: Scope): void;
}

export class Calls {
  /** Of the function that the walk starts from. */
  readonly home: Insides;
  /** Within a `try` whose outcome matters, so that whether a call throws decides something. */
  isTrying = false;
  readonly #walker: Walker;
  readonly #effects: Effects;
  readonly #followsPackages: boolean;
  readonly #insides = new Map<object, Insides>();
  /** For each function, a scope for each place that calls it. */
  readonly #frames = new Map<object, Map<AnyNode, Scope>>();
  #followed = new Set<Scope>();
  readonly #logging = new Set<AnyNode>();

  constructor(code: object, followsPackages: boolean, walker: Walker) {
    this.#walker = walker;
    this.#effects = walker.effects;
    this.#followsPackages = followsPackages;
    this.home = this.#insidesOf(code);
  }

  /** A body is followed once in each round. */
  startRound(): void {
    this.#followed.clear();
  }

  #insidesOf(code: object): Insides {
    return cached(this.#insides, code, () => insidesOf(code));
  }

  /** A hook that comes from a package is followed within its own file. */
  #treeToFollow(code: object): Code | undefined {
    const insides = this.#insidesOf(code);
    if (insides.bound) return this.#treeToFollow(insides.bound.target as object);
    const isAtHome = insides.location && insides.location.scriptId === this.home.location?.scriptId;
    const isFollowed = isAtHome || !isOfLibrary(insides) || (this.#followsPackages && isOfPackage(insides));
    return isFollowed ? treeOf(code) : undefined;
  }

  call(callees: Values, self: Values, args: readonly Values[], site: Site): Values {
    const answers = only(Closure, callees).map((one) => this.#enter(one, one.code, one.scope, self, args, site));
    const functions = realObjectsIn(callees).filter((one) => typeof one === 'function');
    const unfollowed = functions.filter((code) => {
      const insides = this.#insidesOf(code);
      const { bound } = insides;
      const tree = this.#treeToFollow(code);
      if (bound) {
        const all = [...bound.args.map((arg) => new Set([arg])), ...args];
        const name = (bound.target as { name: string }).name;
        answers.push(this.call(new Set([bound.target]), new Set([bound.self]), all, { ...site, name }));
      } else if (tree) {
        this.#effects.reached.set(code, insides.location?.scriptId as string);
        answers.push(this.#enter(code, tree, newScope([], undefined, insides), self, args, site));
      }
      return !bound && !tree;
    });
    // A variable that is known to hold no function is not called.
    const isUnknown = answers.length === 0 && (self.size > 0 || !callees.has(undefined));
    if (unfollowed.length > 0 || isUnknown) answers.push(this.#suppose(new Set(unfollowed), self, args, site));
    return union(...answers);
  }

  #suppose(callees: Values, self: Values, args: readonly Values[], site: Site): Values {
    const { node, scope, name, isAwaited = false } = site;
    const result = cached(scope.made, node, () => new Box());
    const callBack = (callbacks: Values, items: readonly Values[]): Values => {
      const own = realObjectsIn(callbacks).filter((code) => this.#treeToFollow(code));
      this.#effects.callsOut ||= realObjectsIn(callbacks).some(
        (one) => !own.includes(one) && !OF_THE_LANGUAGE.has(one),
      );
      const followed = union(own, only(Closure, callbacks));
      return followed.size > 0 ? this.call(followed, NOTHING, items, { node, scope }) : NOTHING;
    };
    const isTried = this.isTrying;
    return supposeCall({ callees, name, self, args, isAwaited, isTried, result, callBack }, this.#effects);
  }

  /** What a logger's own code turns on matters only if it gives an answer. */
  log(callees: Values, self: Values, args: readonly Values[], site: Site): Values {
    const own = realObjectsIn(callees).filter((code) => typeof code === 'function' && this.#treeToFollow(code));
    const { decisive } = this.#effects;
    const followed = this.#followed;
    this.#effects.callsOut ||= own.length === 0 && !self.has(console);
    // A logger that calls itself is followed once.
    if (own.length === 0 || this.#logging.has(site.node)) return NOTHING;
    const ofLogger = new Set<unknown>();
    this.#logging.add(site.node);
    this.#effects.decisive = ofLogger;
    this.#followed = new Set();
    try {
      const answer = this.call(new Set(own), self, args, site);
      return answer.size > 0 ? union(answer, ofLogger) : NOTHING;
    } finally {
      this.#logging.delete(site.node);
      this.#effects.decisive = decisive;
      this.#followed = followed;
    }
  }

  #enter(callee: object, code: Code, outer: Scope, self: Values, args: readonly Values[], { node }: Site): Values {
    const { variables } = this.#walker;
    const isArrow = code.type === 'ArrowFunctionExpression';
    const names = [...declaredIn(code), RETURNED, ...(isArrow ? [] : [SELF, 'arguments'])];
    const frames = cached(this.#frames, callee, () => new Map<AnyNode, Scope>());
    const scope = cached(frames, node, () => newScope(names, outer, outer.insides));
    const list = (key: object, from: number): Values => variables.box(key, scope, union(...args.slice(from)));
    if (!isArrow) variables.assign(SELF, self, scope);
    if (!isArrow) variables.assign('arguments', list(code.params, 0), scope);
    for (const [at, param] of code.params.entries())
      if (param.type === 'RestElement') this.#walker.assign(param.argument, list(param, at), scope);
      else this.#walker.assign(param, args[at] ?? NOTHING, scope);
    if (!this.#followed.has(scope)) {
      this.#followed.add(scope);
      variables.assign(RETURNED, this.#walker.value(code.body, scope), scope);
    }
    return new Set(boxOf(RETURNED, scope)?.holds);
  }

  instance(node: AnyNode, scope: Scope, classes: Values, args: readonly Values[]): Values {
    const made = this.#walker.variables.box(node, scope, union(...args));
    const [box] = only(Box, made);
    for (const code of realObjectsIn(classes)) {
      const prototype: unknown = descriptorOf(code, 'prototype')?.value;
      if (isReference(prototype) && this.#insidesOf(code).location) box?.prototypes.add(prototype);
    }
    return made;
  }
}
