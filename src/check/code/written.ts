// The words and constants that are written in the user's functions.

import type { AnyNode } from 'acorn';
import { nodesIn, treeOf } from './syntax.ts';

function nodesOf(code: readonly unknown[]): AnyNode[] {
  const trees = code.flatMap((one) => (typeof one === 'function' && treeOf(one)) || []);
  return trees.flatMap((tree) => [...nodesIn(tree)]);
}

function constantsIn(code: readonly unknown[]): unknown[] {
  return nodesOf(code).flatMap((node): unknown[] => {
    if (node.type === 'TemplateElement') return [node.value.cooked];
    return node.type === 'Literal' ? [node.value] : [];
  });
}

export const numbersIn = (code: readonly unknown[]): number[] =>
  constantsIn(code).filter((value) => typeof value === 'number');

export const stringsIn = (code: readonly unknown[]): string[] =>
  constantsIn(code).filter((value) => typeof value === 'string' && value !== '') as string[];

/** Whether the code has one of these names. */
export const mentions = (code: unknown, ...names: string[]): boolean =>
  nodesOf([code]).some((node) => node.type === 'Identifier' && names.includes(node.name));
