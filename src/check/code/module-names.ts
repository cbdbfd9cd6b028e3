// Which variables of a module other modules can see, and by what names.

import type { AnyNode, Identifier, Literal } from 'acorn';
import { sourceOfScript } from './closures.ts';
import { childrenOf, declaredBy, keyOf, parseSource } from './syntax.ts';
import { cached } from './values.ts';

const nameOf = (node: Identifier | Literal): string => keyOf(node, false) as string;

/** Pairs of a name within the module and the name between modules. */
export function sharedBy(node: AnyNode): [string, string][] {
  if (node.type === 'ImportSpecifier') return [[node.local.name, nameOf(node.imported)]];
  if (node.type === 'ExportSpecifier') return [[nameOf(node.local), nameOf(node.exported)]];
  if (node.type === 'ExportNamedDeclaration' && node.declaration) return declaredBy(node).map((name) => [name, name]);
  return /^(Program|ImportDeclaration|ExportNamedDeclaration)$/.test(node.type)
    ? childrenOf(node).flatMap(sharedBy)
    : [];
}

const namesOfScripts = new Map<string, unknown>();

/** Undefined if the module keeps the variable to itself. */
export function sharedNameOf(name: string, scriptId: string): string | undefined {
  const names = cached(namesOfScripts, scriptId, () => {
    const program = parseSource(sourceOfScript(scriptId));
    return program && new Map(sharedBy(program));
  });
  return names ? names.get(name) : name;
}
