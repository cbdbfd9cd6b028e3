// Makes text for a regular expression. It passes over lookarounds and back references, so test what it gives.

/** Chooses one of so many characters, branches or numbers of repeats. */
export type Chooser = (count: number, what: 'character' | 'branch' | 'repeats') => number;

type Writer = (choose: Chooser) => string;

const ALPHABET = Array.from(
  'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ1234567890-_./:@+ !"#$%&\'()*,;<=>?[\\]^`{|}~\n\téßαя中',
);

const GROUP_START = /^\((\?(:|<?[=!]|<\w+>))?/;
const NO_TEXT = /^(\^|\$|\\[bB1-9]|\\k<\w+>)/;
const CHARACTER = /^(\[(\\.|[^\\\]])*\]|\\[pPu]\{[^}]*\}|\\u[\da-fA-F]{4}|\\x[\da-fA-F]{2}|\\?.)/su;
const QUANTIFIER = /^(?:([*+?])|\{(\d+)(,?)(\d*)\})\??/;
const MOST_EXTRA_REPEATS = 12;
const MOST_REPEATS = 10_000;

/** Patterns from other languages often have escapes that the Unicode mode refuses. */
export function compilePattern(pattern: string): RegExp {
  try {
    return RegExp(pattern, 'u');
  } catch {
    return RegExp(pattern);
  }
}

function characterWriter(source: string): Writer {
  if (!/^[[\\.]/.test(source)) return () => source;
  const matcher = compilePattern(`^${source}$`);
  const named = source.replaceAll(/\\[ux]\{?([\da-f]{2,5})\}?/gi, (_all, code: string) =>
    String.fromCodePoint(Number.parseInt(code, 16)),
  );
  const fitting = [...new Set([...ALPHABET, ...Array.from(named)])].filter((character) => matcher.test(character));
  return (choose) => fitting[choose(fitting.length, 'character')] ?? '';
}

function repeated(write: Writer, [, sign, from, comma, to]: RegExpExecArray): Writer {
  const least = Math.min(sign ? Number(sign === '+') : Number(from), MOST_REPEATS);
  let most = Infinity;
  if (sign === '?') most = 1;
  else if (!sign && !comma) most = least;
  else if (to) most = Number(to);
  const choices = Math.min(most - least, MOST_EXTRA_REPEATS) + 1;
  return (choose) => Array.from({ length: least + choose(choices, 'repeats') }, () => write(choose)).join('');
}

export function writerFor(pattern: string): Writer {
  let rest = pattern;
  const take = (token: RegExp): RegExpExecArray | null => {
    const found = token.exec(rest);
    if (found) rest = rest.slice(found[0].length);
    return found;
  };

  function readAtom(): Writer {
    if (take(NO_TEXT)) return () => '';
    const group = take(GROUP_START);
    if (!group) return characterWriter(take(CHARACTER)?.[0] ?? '');
    const content = readBranches();
    take(/^\)/);
    return /[=!]$/.test(group[0]) ? () => '' : content;
  }

  function readSequence(): Writer {
    const parts: Writer[] = [];
    while (rest && !/^[|)]/.test(rest)) {
      const atom = readAtom();
      const quantifier = take(QUANTIFIER);
      parts.push(quantifier ? repeated(atom, quantifier) : atom);
    }
    return (choose) => parts.map((write) => write(choose)).join('');
  }

  function readBranches(): Writer {
    const branches = [readSequence()];
    while (take(/^\|/)) branches.push(readSequence());
    return (choose) => branches[choose(branches.length, 'branch')]?.(choose) ?? '';
  }

  return readBranches();
}
