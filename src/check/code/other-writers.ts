// What the rest of a file may change behind a function's back, as a listener or a route's handler does.

import type { AnyNode } from 'acorn';
import { offsetOf, sourceOfScript } from './closures.ts';
import type { Captured } from './effects.ts';
import { CHANGING } from './library-calls.ts';
import { childrenOf, declaredIn, isCode, keyOf, nameOfCallee, parseSource, targetsOf } from './syntax.ts';
import { ANY, cached, isReference, Place } from './values.ts';

/** A variable that a function changes, which can be called at any time. */
interface Change {
  name: string;
  /** The field, if it is the variable's object that changes. */
  key: string | undefined;
  scope: AnyNode;
  writer: AnyNode;
}

/** A function that is given to one of these has run by the time of a check, and is over. */
const SETTING_UP = /^(forEach|map|flatMap|filter|reduce|before(Each|All)?|after(Each|All)?|test|it|describe|__esm)$/;

function changedBy(node: AnyNode): { target: AnyNode; key?: string }[] {
  if (node.type === 'AssignmentExpression') return targetsOf(node.left).map((target) => ({ target }));
  if (node.type === 'UpdateExpression' || (node.type === 'UnaryExpression' && node.operator === 'delete'))
    return [{ target: node.argument }];
  if (node.type !== 'CallExpression' || node.callee.type !== 'MemberExpression') return [];
  return CHANGING.includes(nameOfCallee(node.callee) ?? '') ? [{ target: node.callee.object, key: ANY }] : [];
}

/** The variable that an expression such as `a.b.c` starts from, and its first field. */
function rootOf(target: AnyNode, key: string | undefined): Pick<Change, 'name' | 'key'> | undefined {
  if (target.type === 'MemberExpression') return rootOf(target.object, keyOf(target.property, target.computed) ?? ANY);
  if (target.type === 'ThisExpression') return { name: 'this', key };
  return target.type === 'Identifier' ? { name: target.name, key } : undefined;
}

function changesIn(program: AnyNode): Change[] {
  const changes: Change[] = [];
  const around: { node: AnyNode; names: string[]; isCalledLater: boolean }[] = [];
  function visit(node: AnyNode, parent: AnyNode): void {
    const isSetUp = parent.type === 'CallExpression' && SETTING_UP.test(nameOfCallee(parent.callee) ?? '');
    const isConstructor = parent.type === 'MethodDefinition' && parent.kind === 'constructor';
    const names = node.type === 'ClassBody' ? ['this'] : declaredIn(node);
    around.push({ node, names, isCalledLater: isCode(node) && !isSetUp && !isConstructor });
    for (const root of changedBy(node).flatMap(({ target, key }) => rootOf(target, key) ?? [])) {
      const declared = around.findLastIndex(({ names }) => names.includes(root.name));
      const writer = around.slice(declared + 1).findLast(({ isCalledLater }) => isCalledLater)?.node;
      if (writer) changes.push({ ...root, scope: around[declared]?.node ?? program, writer });
    }
    for (const child of childrenOf(node)) visit(child, node);
    around.pop();
  }
  visit(program, program);
  return changes;
}

const changesOfScripts = new Map<string, Change[]>();

/** The places at or in a variable that such a function changes. */
export function changedElsewhere({ name: variable, place, value, insides: { location } }: Captured): Place[] {
  if (!location) return [];
  const source = sourceOfScript(location.scriptId);
  const changes = cached(changesOfScripts, location.scriptId, () => {
    const program = parseSource(source);
    return program ? changesIn(program) : [];
  });
  const named = changes.filter(({ name }) => name === variable);
  const offset = named.length > 0 ? offsetOf(location, source) : 0;
  const surrounds = ({ start, end }: AnyNode): boolean => start < offset && offset < end;
  // The function that made the reader has done its part.
  return named
    .filter(({ scope, writer }) => surrounds(scope) && !surrounds(writer))
    .flatMap(({ key }) => (key === undefined ? place : isReference(value) ? new Place(value, key, place.name) : []));
}
