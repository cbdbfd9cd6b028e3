// What the source of the user's functions shows, and running them does not: a variable that two of them share, and the
// values that they compare with. This can only withhold a verdict, so a rough reading is enough.

import { quotedIn } from '../arguments/strings.ts';

/** Not a property of something else. A spread is none. */
const NAME = String.raw`(?<![\w$#]|[^.]\.)(this\.#?[\w$]+|[A-Za-z_$][\w$]*)`;
const PATH = String.raw`(?:\??\.[\w$]+|\[[^\]]*\])`;
const ASSIGNS = String.raw`\s*(?:\+\+|--|(?:[-+*/%]|\|\||&&|\?\?)?=(?![=>]))`;
const ADDS = String.raw`\.(?:add|set|delete|clear|push|unshift)\(`;
const TAKES = String.raw`\.(?:pop|shift|splice)\(`;
const STATEMENT = String.raw`(?:(?<=(?:[;{})]|\belse\s)\s*)|(?<=\bvoid\s+\(?))(?:await\s+)?`;
const BY_FUNCTION = String.raw`(?:Object\.assign\(\s*|\bdelete\s+)`;

const anyOf = (...patterns: string[]): RegExp => new RegExp(patterns.join('|'), 'g');

/** These change a variable and make no use of its value. A method whose answer is dropped is there for its effect. */
const ONLY_CHANGING = [
  `${BY_FUNCTION}${NAME}`,
  `${STATEMENT}${NAME}(?:${PATH}*${ASSIGNS}|${PATH}+\\()`,
  `${NAME}${PATH}*?${ADDS}`,
];
const ONLY_CHANGED = anyOf(...ONLY_CHANGING);
const CHANGED = anyOf(...ONLY_CHANGING, `${NAME}${PATH}*?(?:${ASSIGNS}|${TAKES})`, String.raw`(?:\+\+|--)${NAME}`);
const CHANGED_ARGUMENTS = anyOf(
  String.raw`\bargs${PATH}+?(?:${ASSIGNS}|${ADDS})`,
  String.raw`${BY_FUNCTION}[\w.]*\bargs\b`,
);
/** A closure may hold the context under any name, so a field that is changed there is known by its own, with its dot. */
const CHANGED_FIELD = anyOf(String.raw`\b(?:context|deps)(\.[\w$]+)${PATH}*?(?:${ASSIGNS}|${ADDS})`);
const READ_FIELD = anyOf(String.raw`${NAME}\??(\.[\w$]+)`);
/** Not the key of an object literal. */
const MENTIONED = anyOf(String.raw`(?<![{,]\s*(?=[\w$]+\s*:))${NAME}`);
/** What is assigned by destructuring, outside a declaration. */
const UNPACKED = /[(;{]\s*(\{[^{}=]*\}|\[[^[\]=]*\])\s*=(?![=>])/g;
const ALIAS = anyOf(String.raw`\b(?:const|let|var)\s+([\w$]+)\s*=\s*${NAME}(?=[.[;])`);
/** To log is to change nothing. */
const LOGGING = /[\w$.]+\.(?:log|info|warn|error|debug|trace)\(/g;
const TEXT = /'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"|(?<!:)\/\/.*|\/\*[^]*?\*\//g;
/** Declarations, and the parameters of arrow functions, of other functions and of the method itself. */
const DECLARING = [
  /\b(?:const|let|var)\s+(\{[^=;]*\}|\[[^=;]*\]|[\w$]+)/g,
  /(\([^()]*\)|[\w$]+)\s*=>/g,
  /(?:\bfunction\b|\bcatch\b|^(?=[\w$\s*]+\())[\w$\s*]*(\([^()]*\))/g,
];
/** A function is given these, and the program that made them may hold them under the same name. */
const GIVEN_AND_SHARED = ['context', 'deps'];

const sourceOf = (code: unknown): string => (typeof code === 'function' ? Function.prototype.toString.call(code) : '');

const withoutText = (code: unknown): string => sourceOf(code).replaceAll(TEXT, ' ').replaceAll(LOGGING, '(');

const namesBy = (pattern: RegExp, source: string): string[] =>
  Array.from(source.matchAll(pattern), (found) => found.slice(1).find(Boolean) as string);

function isFreeIn(source: string): (name: string) => boolean {
  const declarations = DECLARING.flatMap((declaring) => namesBy(declaring, source));
  const own = new Set(declarations.join(' ').match(/[\w$]+/g));
  // Bundlers give their own helpers such names.
  return (name) => !own.has(name) && (name === 'process' || !(name in globalThis)) && !name.startsWith('__');
}

function changedBy(code: unknown): string[] {
  const source = withoutText(code);
  const changed = namesBy(CHANGED, source.replaceAll(/\b(?:const|let|var)\s+[\w$]+\s*=/g, '('));
  const aliased = Array.from(source.matchAll(ALIAS), ([, alias = '', of = '']) => (changed.includes(alias) ? of : ''));
  const isFree = isFreeIn(source);
  const names = [...changed, ...aliased].filter((name) => name && (isFree(name) || GIVEN_AND_SHARED.includes(name)));
  const unpacked = namesBy(UNPACKED, source).flatMap((pattern) => namesBy(MENTIONED, pattern));
  return [...names, ...unpacked.filter(isFree), ...namesBy(CHANGED_FIELD, source)];
}

function readBy(code: unknown): string[] {
  const source = withoutText(code);
  const reading = source.replaceAll(ONLY_CHANGED, ' ( ');
  const isFree = isFreeIn(source);
  const fields = [...reading.matchAll(READ_FIELD)].flatMap(([, name = '', field = '']) => (isFree(name) ? field : []));
  return [...namesBy(MENTIONED, reading).filter(isFree), ...fields];
}

export const assignsArguments = (code: unknown): boolean => withoutText(code).search(CHANGED_ARGUMENTS) >= 0;

/** Whether the code has one of these words. */
export const mentions = (code: unknown, ...words: string[]): boolean =>
  (withoutText(code).match(/[\w$]+/g) ?? []).some((word: string) => words.includes(word));

/** Whether an `execute` takes `update` from its second parameter, or hands that parameter on. */
export function mayCallUpdate(execute: unknown): boolean {
  const source = withoutText(execute);
  const [head = '', parameters = ''] = /^[^(]*\(((?:[^()]|\([^()]*\))*)\)/.exec(source) ?? [];
  if (/\bupdate\b|\.\.\.[\w$]+\s*\}?\s*$/.test(parameters) || source.includes('[native code]')) return true;
  const [, name] = /,\s*(\w+),?\s*$/.exec(parameters) ?? [];
  const usesMore = new RegExp(String.raw`(?<![\w$]|[^.]\.)${name}\b(?!\??\.(?!update\b))`);
  return name !== undefined && usesMore.test(source.slice(head.length));
}

/** The numbers that are written in these functions. */
export const numbersIn = (code: readonly unknown[]): number[] =>
  (
    code
      .map(withoutText)
      .join('\n')
      .match(/(?<![\w.])\d+(\.\d+)?/g) ?? []
  ).map(Number);

/** The strings that are written in these functions. */
export const stringsIn = (code: readonly unknown[]): string[] => quotedIn(code.map(sourceOf).join('\n'));

export interface Writer {
  name: string;
  code: unknown;
  /** A check calls it, so its first real run sees what it changes. */
  isRun: boolean;
}

export class SharedVariables {
  readonly #writers = new Map<string, Writer>();

  constructor(writers: readonly Writer[]) {
    for (const writer of writers)
      for (const variable of changedBy(writer.code))
        if (this.#writers.get(variable)?.isRun ?? true) this.#writers.set(variable, writer);
  }

  /** Says which variable the code reads that something changes, if there is one. */
  readIn(code: unknown): { cause: string; isRun: boolean } | undefined {
    const shared = this.#writers.size === 0 ? [] : readBy(code).filter((name) => this.#writers.has(name));
    const variable = shared.find((name) => !this.#writers.get(name)?.isRun) ?? shared[0];
    if (variable === undefined) return undefined;
    const { name, isRun } = this.#writers.get(variable) as Writer;
    return { cause: `"${variable}", which ${name} changes: keep that state in a workflow's context`, isRun };
  }
}
