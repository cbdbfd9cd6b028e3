// Parsing the source of a running function, and finding one's way in the tree.

import { parse, type AnyNode, type Function as FunctionNode, type Options } from 'acorn';

const LENIENT: Options = {
  ecmaVersion: 'latest',
  allowAwaitOutsideFunction: true,
  allowReturnOutsideFunction: true,
  allowImportExportEverywhere: true,
  allowSuperOutsideMethod: true,
  checkPrivateFields: false,
};

export function parseSource(source: string): AnyNode | undefined {
  try {
    return parse(source, LENIENT);
  } catch {
    return undefined;
  }
}

const isNode = (value: unknown): value is AnyNode => typeof (value as AnyNode | null)?.type === 'string';

export function childrenOf(node: AnyNode): AnyNode[] {
  const children: AnyNode[] = [];
  for (const value of Object.values(node) as unknown[])
    if (Array.isArray(value)) {
      for (const item of value.filter(isNode)) children.push(item);
    } else if (isNode(value)) children.push(value);
  return children;
}

export function* nodesIn(node: AnyNode): Generator<AnyNode> {
  yield node;
  for (const child of childrenOf(node)) yield* nodesIn(child);
}

export type Code = AnyNode & FunctionNode;

export const isCode = (node: AnyNode): node is Code => 'params' in node;

export const sourceOf = (code: unknown): string =>
  typeof code === 'function' ? Function.prototype.toString.call(code) : '';

const trees = new WeakMap<object, Code | undefined>();

/** Of a class, it is its constructor. Undefined for native code. */
export function treeOf(code: object): Code | undefined {
  if (!trees.has(code)) {
    const source = sourceOf(code);
    // A method is no expression by itself.
    const program =
      parseSource(`(${source})`) ?? parseSource(`(class { ${source} })`) ?? parseSource(`({ ${source} })`);
    const nodes = program ? [...nodesIn(program)] : [];
    const constructor = nodes.find((node) => node.type === 'MethodDefinition' && node.kind === 'constructor');
    const searched = /^class\b/.test(source) ? (constructor ? childrenOf(constructor) : []) : nodes;
    trees.set(code, searched.find(isCode));
  }
  return trees.get(code);
}

/** What a pattern assigns to: names, and fields of objects. */
export function targetsOf(pattern: AnyNode): AnyNode[] {
  if (pattern.type === 'AssignmentPattern') return targetsOf(pattern.left);
  if (pattern.type === 'Property') return targetsOf(pattern.value);
  const isCompound = ['ObjectPattern', 'ArrayPattern', 'RestElement'].includes(pattern.type);
  return isCompound ? childrenOf(pattern).flatMap(targetsOf) : [pattern];
}

const namesOf = (pattern: AnyNode | null | undefined): string[] =>
  (pattern ? targetsOf(pattern) : []).flatMap((target) => (target.type === 'Identifier' ? target.name : []));

export function declaredBy(statement: AnyNode): string[] {
  if (statement.type === 'VariableDeclaration') return statement.declarations.flatMap(({ id }) => namesOf(id));
  if (statement.type === 'FunctionDeclaration' || statement.type === 'ClassDeclaration') return namesOf(statement.id);
  const isWrapper = statement.type === 'ExportNamedDeclaration' || statement.type === 'SwitchCase';
  return isWrapper ? childrenOf(statement).flatMap(declaredBy) : [];
}

/** A `var` belongs to its function, however deep in blocks it stands. */
const hoistedFrom = (node: AnyNode): string[] => [
  ...(node.type === 'VariableDeclaration' && node.kind === 'var' ? declaredBy(node) : []),
  ...childrenOf(node).flatMap((child) => (isCode(child) ? [] : hoistedFrom(child))),
];

/** The names whose scope is this node. */
export function declaredIn(node: AnyNode): string[] {
  if (isCode(node)) return [...node.params.flatMap(namesOf), ...hoistedFrom(node.body)];
  if (node.type === 'CatchClause') return namesOf(node.param);
  return /^(Program|Block|Switch|For)/.test(node.type) ? childrenOf(node).flatMap(declaredBy) : [];
}

/** The name in `a.name`, `a['name']`, `a.#name` or `{ name: a }`. Undefined if it has to be worked out. */
export function keyOf(key: AnyNode, isComputed: boolean): string | undefined {
  if (key.type === 'Literal') return String(key.value);
  if (key.type === 'PrivateIdentifier') return `#${key.name}`;
  return key.type === 'Identifier' && !isComputed ? key.name : undefined;
}

/** The `name` of `name()` or `a.name()`. */
export function nameOfCallee(callee: AnyNode): string | undefined {
  if (callee.type === 'SequenceExpression') return nameOfCallee(callee.expressions.at(-1) as AnyNode);
  return callee.type === 'MemberExpression' ? keyOf(callee.property, callee.computed) : keyOf(callee, false);
}
