// Follows a function through its source without running it, into the functions that it calls, with the real values of
// the variables that they close over. It takes every branch, and goes round until nothing new turns up.

import type { AnyNode, CallExpression, MemberExpression, NewExpression, TaggedTemplateExpression } from 'acorn';
import { Calls } from './calls.ts';
import { Effects, prototypesOf } from './effects.ts';
import { childrenOf, declaredIn, keyOf, nameOfCallee, nodesIn } from './syntax.ts';
import {
  ANY,
  boxOf,
  cached,
  Closure,
  Given,
  newScope,
  NOTHING,
  only,
  Outside,
  PackageCall,
  Place,
  realObjectsIn,
  sourcesOf,
  union,
} from './values.ts';
import type { Scope, Values } from './values.ts';
import { RETURNED, SELF, Variables } from './variables.ts';

/** A call of one of these decides nothing, but by its answer. A library's changes nothing either. */
const LOGGING = ['log', 'info', 'warn', 'error', 'debug', 'trace'];
/** In values of expressions, for one function. That takes a fraction of a second. */
const MOST_WORK = { ofUser: 200_000, ofPackage: 50_000 };
/** Of a table that is looked up by something given. */
const MOST_KEYS = 10;
const HAS_EFFECT = /^(Call|Assignment|Update|Sequence|Await)/;
const CHANGES_COURSE = /^(Return|Throw|Break|Continue|Assignment)/;
const IMPORTED = new Outside('a module that it imports as it runs');

export interface Setting {
  self: unknown;
  /** The path of each parameter in what the loop gives. An empty one is all of it. */
  parameters: readonly string[];
  /** The real values of some of those paths. */
  known: ReadonlyMap<string, readonly unknown[]>;
}

class Follower {
  readonly effects: Effects;
  readonly #variables: Variables;
  readonly #calls: Calls;
  readonly #mostWork: number;
  #work = 0;

  constructor(code: object, setting: Setting | PackageCall) {
    const isCall = setting instanceof PackageCall;
    const effects = new Effects(isCall ? new Map() : setting.known);
    this.effects = effects;
    this.#variables = new Variables(effects);
    this.#calls = new Calls(code, isCall, {
      effects,
      variables: this.#variables,
      value: (node, scope) => this.#value(node, scope),
      assign: (target, values, scope) => this.#assign(target, values, scope),
    });
    this.#mostWork = isCall ? MOST_WORK.ofPackage : MOST_WORK.ofUser;
    const site = { node: { type: 'EmptyStatement' } as AnyNode, scope: newScope([], undefined, this.#calls.home) };
    const self = isCall ? setting.selves : new Set([setting.self]);
    const args = isCall
      ? setting.args.map((objects) => union(effects.given(''), objects))
      : setting.parameters.map((path) => effects.given(path));
    do {
      this.effects.hasGrown = false;
      this.#calls.startRound();
      try {
        let answer = this.#calls.call(new Set([code]), self, args, site);
        for (const name of isCall ? setting.methods : [])
          answer = union(
            answer,
            this.#calls.call(effects.get(answer, name), answer, [effects.given('')], { ...site, name }),
          );
        effects.decide(answer);
      } catch {
        // A proxy of the user's may throw at any look.
        this.effects.isUnfinished = true;
      }
    } while (this.effects.hasGrown && !this.effects.isUnfinished);
  }

  #assign(target: AnyNode, values: Values, scope: Scope): void {
    switch (target.type) {
      case 'Identifier':
        return this.#variables.assign(target.name, values, scope);
      case 'MemberExpression':
        if (target.computed) this.#value(target.property, scope);
        return this.effects.set(
          this.#value(target.object, scope),
          keyOf(target.property, target.computed) ?? ANY,
          values,
        );
      case 'ChainExpression':
        return this.#assign(target.expression, values, scope);
      case 'AssignmentPattern':
        return this.#assign(target.left, union(values, this.#value(target.right, scope)), scope);
      case 'RestElement':
        return this.#assign(target.argument, values, scope);
      case 'VariableDeclaration':
        return this.#assign(target.declarations[0]?.id as AnyNode, values, scope);
      case 'Property':
        return this.#assign(target.value, this.#get(values, keyOf(target.key, target.computed), target, scope), scope);
      default: {
        // The entries of a map are not kept as pairs.
        const parts = target.type === 'ArrayPattern' ? union(values, this.effects.get(values, ANY)) : values;
        for (const child of childrenOf(target)) this.#assign(child, parts, scope);
      }
    }
  }

  #get(objects: Values, key: string | undefined, node: AnyNode, scope: Scope): Values {
    return this.effects.get(objects, key ?? ANY, (getter, self) =>
      this.#calls.call(new Set([getter]), new Set([self]), [], { node, scope }),
    );
  }

  #member(node: MemberExpression, objects: Values, scope: Scope): Values {
    const key = keyOf(node.property, node.computed);
    const holders = node.object.type === 'Super' ? union(...realObjectsIn(objects).map(prototypesOf)) : objects;
    const values = this.#get(holders, key, node, scope);
    if (key !== undefined) return values;
    const keys = this.#value(node.property, scope);
    const index = sourcesOf(keys);
    // CommonJS that was compiled from a module passes each export on by a getter, `() => from[key]`.
    const isCaptured = node.property.type === 'Identifier' && !boxOf(node.property.name, scope);
    const named = [...(isCaptured ? keys : [])].filter((one) => typeof one === 'string');
    const tables = realObjectsIn(objects).filter((object) => !(Symbol.iterator in object));
    this.effects.compare(union(index, ...tables.map((table) => Object.keys(table).slice(0, MOST_KEYS))));
    return union(values, index, ...named.map((one) => this.#get(holders, one, node, scope)));
  }

  #callAt(node: CallExpression | NewExpression | TaggedTemplateExpression, scope: Scope, isAwaited = false): Values {
    const isTagged = node.type === 'TaggedTemplateExpression';
    const callee = isTagged ? node.tag : node.callee;
    const written = isTagged ? [node.quasi, ...node.quasi.expressions] : node.arguments;
    const args = written.map((arg) => this.#value(arg, scope));
    const site = { node, scope, name: nameOfCallee(callee), isAwaited };
    if (callee.type !== 'MemberExpression' || node.type === 'NewExpression') {
      const callees = this.#value(callee, scope);
      const made = node.type === 'NewExpression' ? this.#calls.instance(node, scope, callees, args) : NOTHING;
      return union(this.#calls.call(callees, made, args, site), made, sourcesOf(callees));
    }
    const self = this.#value(callee.object, scope);
    const isOfFunction = [...self].some((one) => typeof one === 'function') || only(Closure, self).length > 0;
    if (isOfFunction && ['call', 'apply', 'bind'].includes(site.name ?? '')) {
      const [bound = NOTHING, ...rest] = args;
      const spread = this.effects.get(rest[0] ?? NOTHING, ANY);
      const answer = this.#calls.call(self, bound, site.name === 'apply' ? [spread, spread, spread] : rest, site);
      return union(answer, site.name === 'bind' ? self : []);
    }
    const callees = this.#member(callee, self, scope);
    if (LOGGING.includes(site.name ?? '') && !self.has(Math)) return this.#calls.log(callees, self, args, site);
    // A method of something given is a look into it, and its answer is worked out from that thing.
    for (const method of only(Given, callees)) this.effects.methods.add(method.path);
    return union(this.#calls.call(callees, self, args, site), only(Place, callees));
  }

  #all(node: AnyNode, scope: Scope): Values {
    return union(...childrenOf(node).map((child) => this.#value(child, scope)));
  }

  /** A choice between two values only adds to what the value depends on. One between two effects decides something. */
  #choice(test: Values, branches: readonly AnyNode[], scope: Scope): Values {
    if (branches.some(({ type }) => HAS_EFFECT.test(type))) this.effects.decide(test);
    return union(sourcesOf(test), ...branches.map((branch) => this.#value(branch, scope)));
  }

  #value(node: AnyNode, scope: Scope): Values {
    this.effects.isUnfinished ||= this.#work > this.#mostWork;
    const values = this.effects.isUnfinished ? NOTHING : this.#workOut(node, scope);
    this.#work += 1 + values.size;
    return values;
  }

  #workOut(node: AnyNode, scope: Scope): Values {
    const { effects } = this;
    switch (node.type) {
      case 'Identifier':
        return this.#variables.read(node.name, scope);
      case 'ThisExpression':
      case 'Super':
        return this.#variables.read(SELF, scope);
      case 'Literal':
        return new Set([node.value]);
      case 'TemplateLiteral':
        return node.expressions.length > 0
          ? sourcesOf(this.#all(node, scope))
          : new Set([node.quasis[0]?.value.cooked]);
      case 'ArrowFunctionExpression':
      case 'FunctionExpression':
      case 'FunctionDeclaration': {
        const closure = new Set([cached(scope.made, node, () => new Closure(node, scope))]);
        if (node.type === 'FunctionDeclaration' && node.id) this.#assign(node.id, closure, scope);
        return closure;
      }
      case 'ObjectExpression':
      case 'ArrayExpression':
        return this.#variables.box(node, scope, this.#all(node, scope));
      case 'Property':
        return union(this.#value(node.value, scope), node.computed ? this.#value(node.key, scope) : []);
      case 'SpreadElement':
        return effects.get(this.#value(node.argument, scope), ANY);
      case 'MemberExpression':
        return this.#member(node, this.#value(node.object, scope), scope);
      case 'CallExpression':
      case 'NewExpression':
      case 'TaggedTemplateExpression':
        return this.#callAt(node, scope);
      case 'AwaitExpression':
        return node.argument.type === 'CallExpression' || node.argument.type === 'TaggedTemplateExpression'
          ? this.#callAt(node.argument, scope, true)
          : this.#all(node, scope);
      case 'ImportExpression':
        effects.callsOut = true;
        return new Set([IMPORTED]);
      case 'ChainExpression':
        return this.#all(node, scope);
      case 'SequenceExpression':
        return node.expressions.map((part) => this.#value(part, scope)).at(-1) as Values;
      case 'LogicalExpression': {
        const left = this.#value(node.left, scope);
        return union(left, this.#choice(left, [node.right], scope));
      }
      case 'ConditionalExpression':
        return this.#choice(this.#value(node.test, scope), [node.consequent, node.alternate], scope);
      case 'BinaryExpression': {
        const sides = this.#all(node, scope);
        if (/^([=!]==?|[<>]=?)$/.test(node.operator)) effects.compare(sides);
        return sourcesOf(node.operator === 'in' ? union(sides, effects.get(sides, ANY)) : sides);
      }
      case 'UnaryExpression': {
        const operand = this.#value(node.argument, scope);
        if (node.operator === 'delete') this.#assign(node.argument, NOTHING, scope);
        return node.operator === 'void' ? NOTHING : sourcesOf(operand);
      }
      case 'UpdateExpression':
        this.#assign(node.argument, NOTHING, scope);
        return sourcesOf(this.#value(node.argument, scope));
      case 'AssignmentExpression': {
        const right = this.#value(node.right, scope);
        this.#assign(node.left, right, scope);
        return node.operator === '=' ? right : union(right, this.#value(node.left, scope));
      }
      default:
        this.#statement(node, this.#scopeOf(node, scope));
        return NOTHING;
    }
  }

  #scopeOf(node: AnyNode, outer: Scope): Scope {
    return cached(outer.made, node, () => {
      const names = declaredIn(node);
      return names.length > 0 ? newScope(names, outer, outer.insides) : outer;
    });
  }

  #statement(node: AnyNode, scope: Scope): void {
    const { effects } = this;
    switch (node.type) {
      case 'VariableDeclarator':
        return this.#assign(node.id, node.init ? this.#value(node.init, scope) : NOTHING, scope);
      case 'ReturnStatement':
      case 'YieldExpression':
        return this.#variables.assign(RETURNED, this.#all(node, scope), scope);
      case 'ForOfStatement':
      case 'ForInStatement': {
        const entries = effects.get(this.#value(node.right, scope), ANY);
        effects.decide(entries);
        this.#assign(node.left, entries, scope);
        this.#value(node.body, scope);
        return;
      }
      case 'TryStatement': {
        const wasTrying = this.#calls.isTrying;
        this.#calls.isTrying ||=
          Boolean(node.handler) && [...nodesIn(node)].some(({ type }) => CHANGES_COURSE.test(type));
        this.#value(node.block, scope);
        this.#calls.isTrying = wasTrying;
        for (const part of [node.handler, node.finalizer]) if (part) this.#value(part, scope);
        return;
      }
      case 'SwitchStatement': {
        const tests = [node.discriminant, ...node.cases.flatMap(({ test }) => test ?? [])];
        const values = union(...tests.map((test) => this.#value(test, scope)));
        effects.compare(values);
        effects.decide(values);
        break;
      }
      default:
    }
    for (const child of childrenOf(node)) {
      const values = this.#value(child, scope);
      if ('test' in node && child === node.test) effects.decide(values);
    }
  }
}

export const effectsOf = (code: unknown, setting: Setting): Effects =>
  typeof code === 'function' ? new Follower(code, setting).effects : new Effects(setting.known);

/** Of a package's function, which is followed into other packages too. */
export const effectsOfCall = (call: PackageCall): Effects => new Follower(call.code, call).effects;
