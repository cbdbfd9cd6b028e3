// A check runs no tool, so it never sees a variable change that a tool's `execute` shares with a hook. Their source
// often shows it. This can only withhold a verdict, so a rough reading of the source is enough.

import type { Tool } from '../../kernel/tools/tool.ts';

const NAME = String.raw`(?<![\w$.#])(this\.#?[\w$]+|[A-Za-z_$][\w$]*)`;
const PATH = String.raw`(?:\??\.[\w$]+|\[[^\]]*\])*`;
const CHANGES = String.raw`\s*(?:\+\+|--|(?:[-+*/%]|\|\||&&|\?\?)?=(?![=>])|\.(?:add|set|delete|clear|push|pop|shift|unshift|splice)\()`;
const CHANGED = new RegExp(String.raw`${NAME}${PATH}${CHANGES}|(?:\+\+|--)${NAME}`, 'g');
const MENTIONED = new RegExp(NAME, 'g');
const STRINGS = /'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"/g;
/** Declarations, and the parameters of arrow functions, of other functions and of the method itself. */
const DECLARING = [
  /\b(?:const|let|var)\s+(\{[^=;]*\}|\[[^=;]*\]|[\w$]+)/g,
  /(\([^()]*\)|[\w$]+)\s*=>/g,
  /(?:\bfunction\b|\bcatch\b|^(?=[\w$\s*]+\())[\w$\s*]*(\([^()]*\))/g,
];

function freeNames(code: unknown, pattern: RegExp): Set<string> {
  if (typeof code !== 'function') return new Set();
  const source = Function.prototype.toString.call(code).replaceAll(STRINGS, "''");
  const declarations = DECLARING.flatMap((declaring) => Array.from(source.matchAll(declaring), (found) => found[1]));
  const own = new Set(declarations.join(' ').match(/[\w$]+/g));
  const names = Array.from(source.matchAll(pattern), (found) => (found[1] ?? found[2]) as string);
  return new Set(names.filter((name) => !own.has(name)));
}

const changes = new WeakMap<Tool, string[]>();

function changedBy(tool: Tool): string[] {
  const names = changes.get(tool) ?? [...freeNames(tool.execute, CHANGED)];
  changes.set(tool, names);
  return names;
}

/** Says which variable the code reads that one of these tools changes, if there is one. */
export function sharedVariableIn(code: unknown, tools: readonly Tool[]): string | undefined {
  const mentioned = freeNames(code, MENTIONED);
  for (const tool of mentioned.size > 0 ? tools : []) {
    const name = changedBy(tool).find((changed) => mentioned.has(changed));
    if (name) return `"${name}", which the execute of ${tool.name} changes: keep that state in a workflow's context`;
  }
  return undefined;
}
