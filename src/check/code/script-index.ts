// What a file changes, and how it passes objects from one name to another, as far as its text shows.

import { parse } from 'node:path';
import type { AnyNode, CallExpression, ExportNamedDeclaration, ImportDeclaration } from 'acorn';
import { fileOf, sourceOfScript } from './closures.ts';
import { CHANGING } from './library-calls.ts';
import { sharedBy } from './module-names.ts';
import {
  childrenOf,
  declaredBy,
  declaredIn,
  isCode,
  keyOf,
  nameOfCallee,
  nodesIn,
  parseSource,
  targetsOf,
} from './syntax.ts';
import { ANY, cached } from './values.ts';

export interface Variable {
  name: string;
  scope: AnyNode;
  /** It is declared with a new object. */
  isNew: boolean;
  /** Its value goes elsewhere, as an argument or an export does. */
  isPassedOn: boolean;
}

/**
 * A variable, or a text: for all fields and exports of one name (`.name`), for a function's parameter (`name#0`), or for
 * what it returns (`name#return`).
 */
export type Name = Variable | string;

export interface Change {
  /** What an expression such as `a.b.c` starts from, and its first field. No field if the variable itself changes. */
  root: Name | undefined;
  firstKey: string | undefined;
  /** The object that changes, and its field that does. */
  holder: Name | undefined;
  key: string | undefined;
  /** It is by `push`, `set` or the like, and so of a collection. */
  isByMethod: boolean;
  /** The object that changes is an entry, and `holder` names its collection. */
  isOfEntry: boolean;
  /** The function that it stands in, unless that is over by the time of a check. */
  writer: AnyNode | undefined;
}

interface Flow {
  from: Name;
  to: Name;
}

export interface ScriptIndex {
  variables: Variable[];
  changes: Change[];
  /** By the name at either end. */
  flows: Record<keyof Flow, Map<Name | undefined, Flow[]>>;
}

export const SELF = 'this';

export const isParameter = (name: Name | undefined): boolean => typeof name === 'string' && /#\d+$/.test(name);

const returnedBy = (name: string): string => `${name}#return`;

export const isReturned = (name: Name | undefined): boolean =>
  typeof name === 'string' && name.endsWith(returnedBy(''));

/** No other name can stand for its object. */
export const isPrivate = (name: Name | undefined): boolean =>
  typeof name === 'object' && name.isNew && !name.isPassedOn;

/** A function that is given to one of these has run by the time of a check, and is over. */
const SETTING_UP = /^(forEach|map|flatMap|filter|reduce|before(Each|All)?|after(Each|All)?|test|it|describe|__esm)$/;
const NEW_OBJECT = /^(Object|Array|New)Expression$/;

interface Target {
  target: AnyNode;
  /** Set if it is the target's object that changes. */
  key?: string;
  isByMethod?: boolean;
}

const keysOfLiteral = (node: AnyNode): string[] =>
  (node.type === 'ObjectExpression' ? node.properties : []).flatMap((one) =>
    one.type === 'Property' ? (keyOf(one.key, one.computed) ?? []) : [],
  );

function changedBy(node: AnyNode): Target[] {
  if (node.type === 'AssignmentExpression') return targetsOf(node.left).map((target) => ({ target }));
  if (node.type === 'UpdateExpression' || (node.type === 'UnaryExpression' && node.operator === 'delete'))
    return [{ target: node.argument }];
  if (node.type !== 'CallExpression' || node.callee.type !== 'MemberExpression') return [];
  const method = nameOfCallee(node.callee) ?? '';
  const [first, ...others] = node.arguments;
  const isOfFirst = /^(Object|Reflect)$/.test(nameOfCallee(node.callee.object) ?? '');
  if (isOfFirst) {
    const keys = /^(assign|set|define|delete)/.test(method) ? [ANY, ...others.flatMap(keysOfLiteral)] : [];
    return first ? keys.map((key) => ({ target: first, key })) : [];
  }
  return CHANGING.includes(method) ? [{ target: node.callee.object, key: ANY, isByMethod: true }] : [];
}

const fieldIn = (node: AnyNode & { type: 'MemberExpression' }): string => keyOf(node.property, node.computed) ?? ANY;

export const isEntryKey = (key: string): boolean => key === ANY || /^\d+$/.test(key);

/** A default export goes by the name of its file. */
const defaultOf = (path: string): string => `.${parse(path).name}`;

/** Of an expression that looks an entry up. The entry goes by the name of its collection. */
function collectionOf(node: AnyNode): AnyNode | undefined {
  if (node.type === 'MemberExpression') return isEntryKey(fieldIn(node)) ? node.object : undefined;
  if (node.type !== 'CallExpression' || node.callee.type !== 'MemberExpression') return undefined;
  return /^(get|at|find|findLast|values|filter)$/.test(fieldIn(node.callee)) ? node.callee.object : undefined;
}

/** Whether this use of a variable leaves its object where it is. */
function onlyLooks(node: AnyNode, parent: AnyNode): boolean {
  if (parent.type === 'Property') return parent.value !== node && !parent.shorthand;
  if (parent.type === 'VariableDeclarator') return parent.id === node || parent.id.type !== 'Identifier';
  return /^(Member|Binary|Unary)Expression$|^(SpreadElement|ForOfStatement|ForInStatement)$/.test(parent.type);
}

/** Of a call such as `rules.some((rule) => …)`, whose callback gets each entry. */
function collectionWalkedBy(call: AnyNode): AnyNode | undefined {
  if (call.type !== 'CallExpression' || call.callee.type !== 'MemberExpression') return undefined;
  const isWalk = /^(some|every|find|findLast|filter|map|forEach)$/.test(fieldIn(call.callee));
  return isWalk && call.arguments[0] && isCode(call.arguments[0]) ? call.callee.object : undefined;
}

/** Vitest rewrites each export into a call of this. */
const isExportOfVitest = (node: AnyNode): boolean =>
  node.type === 'CallExpression' && nameOfCallee(node.callee) === '__vite_ssr_exportName__';

/** One of the nodes that hold the one being visited. */
interface Around {
  writer: AnyNode | undefined;
  variables: Map<string, Variable>;
  isFunction: boolean;
  functionName: string | undefined;
}

class Indexer {
  readonly index: ScriptIndex = { variables: [], changes: [], flows: { from: new Map(), to: new Map() } };
  readonly #around: Around[] = [];
  readonly #file: string;

  constructor(file: string) {
    this.#file = file;
  }

  visit(node: AnyNode, parent: AnyNode): void {
    const isSetUp = parent.type === 'CallExpression' && SETTING_UP.test(nameOfCallee(parent.callee) ?? '');
    const isConstructor = parent.type === 'MethodDefinition' && parent.kind === 'constructor';
    const variables = declaredIn(node).map((name) => ({ name, scope: node, isNew: false, isPassedOn: false }));
    this.index.variables.push(...variables);
    const byName = new Map(variables.map((variable) => [variable.name, variable]));
    const label = isCode(node) ? (node.id ?? childrenOf(parent)[0]) : undefined;
    this.#around.push({
      isFunction: isCode(node),
      functionName: label && nameOfCallee(label),
      variables: byName,
      writer: isCode(node) && !isSetUp && !isConstructor ? node : this.#around.at(-1)?.writer,
    });
    if (node.type === 'Identifier' && !onlyLooks(node, parent)) this.#passOn(node.name);
    for (const target of changedBy(node)) this.#noteChange(target);
    this.#noteFlows(node, parent);
    for (const child of isExportOfVitest(node) ? [] : childrenOf(node)) this.visit(child, node);
    this.#around.pop();
  }

  /** What is not declared in the file is imported, or global. */
  #named(name: string): Name {
    return this.#around.findLast(({ variables }) => variables.has(name))?.variables.get(name) ?? `.${name}`;
  }

  #nameOf(node: AnyNode | null | undefined): Name | undefined {
    if (node?.type === 'Identifier') return this.#named(node.name);
    if (node?.type === 'ThisExpression') return SELF;
    if (node?.type === 'AssignmentPattern') return this.#nameOf(node.left);
    if (node?.type === 'AwaitExpression') return this.#nameOf(node.argument);
    if (node?.type === 'ChainExpression') return this.#nameOf(node.expression);
    const collection = node && collectionOf(node);
    if (collection) return this.#nameOf(collection);
    if (node?.type === 'MemberExpression') return `.${fieldIn(node)}`;
    const callee = node?.type === 'CallExpression' ? nameOfCallee(node.callee) : undefined;
    return callee && returnedBy(callee);
  }

  #passOn(name: string): void {
    const variable = this.#named(name);
    if (typeof variable === 'object') variable.isPassedOn = true;
  }

  #noteChange({ target, key: ownKey, isByMethod = false }: Target): void {
    const isField = ownKey === undefined && target.type === 'MemberExpression';
    const key = isField ? fieldIn(target) : ownKey;
    const holder = isField ? target.object : target;
    let start = holder;
    let firstKey = key;
    for (; start.type === 'MemberExpression'; start = start.object) firstKey = fieldIn(start);
    const root = this.#nameOf(start);
    const writer = this.#around.at(-1)?.writer;
    const isOfEntry = collectionOf(holder) !== undefined;
    this.index.changes.push({ root, firstKey, holder: this.#nameOf(holder), key, isByMethod, isOfEntry, writer });
  }

  #flow(from: Name | undefined, to: Name | undefined): void {
    if (!from || !to || from === to || from === SELF) return;
    const flow = { from, to };
    for (const end of ['from', 'to'] as const) cached(this.index.flows[end], flow[end], (): Flow[] => []).push(flow);
  }

  #share(local: string, shared: string): void {
    this.#passOn(local);
    this.#flow(this.#named(local), `.${shared}`);
    this.#flow(`.${shared}`, this.#named(local));
  }

  #noteCall(node: CallExpression): void {
    const [first, second] = node.arguments;
    if (isExportOfVitest(node)) {
      const local = [...nodesIn(second as AnyNode)].find((one) => one.type === 'Identifier');
      if (local) this.#share(local.name, keyOf(first as AnyNode, false) as string);
      return;
    }
    for (const [at, arg] of node.arguments.entries())
      this.#flow(this.#nameOf(arg), `${nameOfCallee(node.callee)}#${at}`);
  }

  #noteParameters(name: string | undefined, code: AnyNode): void {
    for (const [at, param] of name && isCode(code) ? code.params.entries() : [])
      this.#flow(`${name}#${at}`, this.#nameOf(param));
  }

  /** Only of what the function has from outside. Its own variables are new in each call. */
  #noteReturn(value: AnyNode | null | undefined): void {
    const at = this.#around.findLastIndex(({ isFunction }) => isFunction);
    const name = this.#around[at]?.functionName;
    const from = this.#nameOf(value);
    const isOwn = typeof from === 'object' && this.#around.slice(at).some(({ variables }) => variables.has(from.name));
    if (name && !isOwn && !isReturned(from)) this.#flow(from, returnedBy(name));
  }

  #noteFlows(node: AnyNode, parent: AnyNode): void {
    if (isCode(node)) {
      this.#noteReturn(node.body);
      const collection = collectionWalkedBy(parent);
      if (collection) this.#flow(this.#nameOf(collection), this.#nameOf(node.params[0]));
      else this.#noteParameters(this.#around.at(-1)?.functionName, node);
    }
    switch (node.type) {
      case 'Program':
        for (const [local, shared] of sharedBy(node)) this.#share(local, shared);
        return;
      case 'ImportDefaultSpecifier':
        return this.#flow(defaultOf(String((parent as ImportDeclaration).source.value)), this.#nameOf(node.local));
      case 'ExportDefaultDeclaration':
        return this.#flow(this.#nameOf(node.declaration), defaultOf(this.#file));
      case 'ExportSpecifier': {
        const { source } = parent as ExportNamedDeclaration;
        const isOfDefault = source && keyOf(node.local, false) === 'default';
        return this.#flow(isOfDefault ? defaultOf(String(source.value)) : undefined, `.${keyOf(node.exported, false)}`);
      }
      case 'ReturnStatement':
        return this.#noteReturn(node.argument);
      case 'ForOfStatement':
        for (const name of declaredBy(node.left)) this.#flow(this.#nameOf(node.right), this.#named(name));
        return;
      case 'VariableDeclarator': {
        const variable = this.#nameOf(node.id);
        if (typeof variable === 'object') variable.isNew = NEW_OBJECT.test(node.init?.type ?? '');
        return this.#flow(this.#nameOf(node.init), variable);
      }
      case 'AssignmentExpression':
        return this.#flow(this.#nameOf(node.right), this.#nameOf(node.left));
      case 'Property':
      case 'PropertyDefinition': {
        const field = `.${keyOf(node.key, node.computed)}`;
        const value = this.#nameOf(node.value);
        return parent.type === 'ObjectPattern' ? this.#flow(field, value) : this.#flow(value, field);
      }
      case 'CallExpression':
        return this.#noteCall(node);
      default:
    }
  }
}

const indexes = new Map<string, ScriptIndex>();

export function indexOf(scriptId: string): ScriptIndex {
  return cached(indexes, scriptId, () => {
    const indexer = new Indexer(fileOf(scriptId));
    const program = parseSource(sourceOfScript(scriptId));
    if (program) indexer.visit(program, program);
    return indexer.index;
  });
}
