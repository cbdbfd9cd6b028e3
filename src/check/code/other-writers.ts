// What the rest of the program may change behind a function's back, as a listener or a route's handler does. Those
// functions are not at hand, so they are looked for in the text of the files that are loaded.

import type { AnyNode } from 'acorn';
import { fileOf, insidesOf, offsetOf, loadedScripts, sourceOfScript, type Insides } from './closures.ts';
import { descriptorOf, fieldValuesOf, isCollection, prototypesOf, type Effects } from './effects.ts';
import {
  indexOf,
  isEntryKey,
  isParameter,
  isPrivate,
  isReturned,
  SELF,
  type Change,
  type Name,
  type Variable,
} from './script-index.ts';
import { sourceOf } from './syntax.ts';
import { ANY, cached, EXPORTS, isReference, type Place } from './values.ts';

/** A function in `file` may change what is read at `read`. */
export interface OtherWriter {
  read: Place;
  file: string;
}

type Scripts = (whose: 'user' | 'packages') => readonly string[];

/** From one name to the next. A call takes two, and so does an export with its import. */
const MOST_STEPS = 5;
/** A field or a parameter with more flows than this, such as `options`, says nothing of which object it holds. */
const MOST_FLOWS = 6;

const keysMeet = (one: string | undefined, other: string): boolean => one === other || one === ANY || other === ANY;

function isAround({ start, end }: AnyNode, { location }: Insides): boolean {
  const offset = location ? offsetOf(location) : -1;
  return start <= offset && offset < end;
}

/** A field of data or a collection that is not frozen, or a variable that a module may export. */
export function isChangeable({ owner, key }: Place): boolean {
  if (typeof owner === 'string') return owner === EXPORTS;
  const field = descriptorOf(owner, key);
  if (typeof field?.value === 'function' || '~standard' in owner) return false;
  if (isCollection(owner)) return !Array.isArray(owner) || !Object.isFrozen(owner);
  if (owner === globalThis) return field?.enumerable !== false && !field?.get;
  return !field?.get && (key.startsWith('#') || (!Object.isFrozen(owner) && field?.writable !== false));
}

/** Its own functions, and its classes. */
function codeIn(object: object): object[] {
  const own = isCollection(object) ? [] : fieldValuesOf(object);
  const classes = prototypesOf(object).map((prototype): unknown => descriptorOf(prototype, 'constructor')?.value);
  return [...own, ...classes].filter((value) => typeof value === 'function');
}

/** The writers of what one function reads. */
class Search {
  readonly #effects: Effects;
  readonly #scripts: Scripts;

  constructor(effects: Effects, scripts: Scripts) {
    this.#effects = effects;
    this.#scripts = scripts;
  }

  /** The variables that the function closes over, and that are this place or hold its object. */
  variablesAt(read: Place) {
    return [...this.#effects.captured.values()]
      .filter(({ place, value }) => place === read || (isReference(value) && value === read.owner))
      .flatMap(({ name, insides }) => {
        const scriptId = insides.location?.scriptId;
        if (scriptId === undefined) return [];
        const isIt = (one: Variable): boolean => one.name === name && isAround(one.scope, insides);
        const variable: Name = indexOf(scriptId).variables.findLast(isIt) ?? `.${name}`;
        return { variable, scriptId };
      });
  }

  /** Its function can be called at any time. The one that made the reader has done its part. */
  #isToCome({ writer }: Change, scriptId: string): boolean {
    const madeReader = ({ insides }: { insides: Insides }): boolean =>
      insides.location?.scriptId === scriptId &&
      isAround(writer as AnyNode, insides) &&
      !this.#isReader(writer, insides);
    return writer !== undefined && ![...this.#effects.captured.values()].some(madeReader);
  }

  #isReader(writer: AnyNode | undefined, { code, location }: Insides): boolean {
    const text = sourceOfScript(location?.scriptId as string).slice(writer?.start, writer?.end);
    return sourceOf(code).endsWith(text);
  }

  #find(scripts: readonly string[], fits: (change: Change, scriptId: string) => boolean): string | undefined {
    return scripts.find((scriptId) =>
      indexOf(scriptId).changes.some((change) => fits(change, scriptId) && this.#isToCome(change, scriptId)),
    );
  }

  /** In the reader's file, through the very variable that it reads. */
  byVariable(read: Place): string | undefined {
    const isOfVariable = this.#effects.captured.has(read);
    const isAt = (key: string | undefined): boolean =>
      isOfVariable ? key === undefined : key !== undefined && keysMeet(key, read.key);
    return this.variablesAt(read).find(({ variable, scriptId }) =>
      this.#find([scriptId], ({ root, firstKey }) => root === variable && isAt(firstKey)),
    )?.scriptId;
  }

  /** A method of the object that it reads, or of that object's class. */
  byMethod({ owner, key }: Place): string | undefined {
    if (typeof owner === 'string' || owner === globalThis || key === ANY) return undefined;
    const methods = codeIn(owner).filter((code) => sourceOf(code).includes(`this.${key}`));
    const scripts = methods.flatMap((code) => insidesOf(code).location?.scriptId ?? []);
    return this.#find(scripts, ({ root, firstKey, writer }, scriptId) => {
      if (root !== SELF || firstKey !== key || !writer) return false;
      const text = sourceOfScript(scriptId).slice(writer.start, writer.end);
      return methods.some((code) => sourceOf(code).includes(text));
    });
  }

  /** In any file: through a name that may stand for the same thing, or to a field of the same name in any object that may be it. */
  byAlias(read: Place): string | undefined {
    const { owner, key } = read;
    const variables = this.variablesAt(read).map(({ variable }) => variable);
    if (variables.some(isPrivate)) return undefined;
    const isVariable = owner === EXPORTS || owner === globalThis;
    // An entry goes by the name of the variable that holds its collection.
    const path = read.name.split('.').filter((part) => !isEntryKey(part));
    const field = `.${isVariable || key === ANY ? path.at(-1) : path.at(-2)}`;
    const scripts = new Set(this.variablesAt(read).map(({ scriptId }) => scriptId));
    const origins = this.#originsOf(variables.length > 0 ? variables : this.#namesFor(field, scripts), scripts);
    if (owner === EXPORTS) return this.#find([...scripts], (change) => !change.key && origins.has(change.holder));

    const names = this.#follow(origins, 'from', 'to', scripts);
    const isField = key !== ANY && !isCollection(owner as object);
    for (const scriptId of isField ? this.#having(key) : []) scripts.add(scriptId);
    // In `lists[key].push(item)`, the collection may be in any field of `lists`.
    const parent = isField || isVariable ? undefined : path.at(-2);
    const namesOfParent = parent === undefined ? new Set() : this.#aliasesOf(`.${parent}`, scripts);
    const inPackage = isField ? this.#byPackage(names, key) : undefined;
    return (
      inPackage ??
      this.#find([...scripts], ({ holder, key: changed, isByMethod, isOfEntry }) => {
        if (isByMethod && !isCollection(Object(owner) as object)) return false;
        if (changed === undefined) return isVariable && holder === field;
        if (names.has(holder)) return keysMeet(changed, key);
        if (isByMethod) return namesOfParent.has(holder);
        // The text cannot show every way that an object takes, so the lack of one proves nothing.
        const mayBeIt = isOfEntry || (holder !== SELF && !isPrivate(holder));
        return isField && changed === key && mayBeIt;
      })
    );
  }

  /** A field, and the variables of its name that the function closes over. It adds their files to `scripts`. */
  #namesFor(field: string, scripts: Set<string>): Name[] {
    const captured = [...this.#effects.captured.values()].filter(({ name }) => `.${name}` === field);
    const variables = captured.flatMap(({ place }) => this.variablesAt(place));
    for (const { scriptId } of variables) scripts.add(scriptId);
    return [field, ...variables.map(({ variable }) => variable)];
  }

  /** The names that these may have their object from. A function that returns no outer object makes a new one each time. */
  #originsOf(names: readonly Name[], scripts: Set<string>): Set<Name | undefined> {
    const origins = [...this.#follow(names, 'to', 'from', scripts)];
    const isFilled = (name: Name | undefined): boolean => [...scripts].some((id) => indexOf(id).flows.to.has(name));
    return new Set(origins.filter((name) => !isReturned(name) || isFilled(name)));
  }

  #aliasesOf(field: string, scripts: Set<string>): Set<Name | undefined> {
    return this.#follow(this.#originsOf(this.#namesFor(field, scripts), scripts), 'from', 'to', scripts);
  }

  /** A package's function that is handed the object, and sets this field of it. */
  #byPackage(names: ReadonlySet<Name | undefined>, key: string): string | undefined {
    const parameters = [...names].filter(isParameter);
    const setting = (id: string): boolean => [' =', '='].some((sign) => sourceOfScript(id).includes(`.${key}${sign}`));
    return (parameters.length > 0 ? this.#scripts('packages').filter(setting) : []).find((scriptId) => {
      const { flows, changes } = indexOf(scriptId);
      const given = parameters.flatMap((name) => flows.from.get(name) ?? []).map(({ to }) => to);
      return changes.some(({ holder, key: changed }) => changed === key && given.includes(holder as Name));
    });
  }

  /** The user's files that may have this field, export or function. */
  #having(name: string): string[] {
    const word = name.replace(/^\.|#\w+$/g, '');
    const has = (id: string): boolean => sourceOfScript(id).includes(word) || fileOf(id).startsWith(word);
    return this.#scripts('user').filter(has);
  }

  /**
   * The names that these lead to, along the flows or against them. It adds the files on the way to `scripts`. Behind a
   * call it keeps to variables, since the fields that a general helper fills would lead to the whole program.
   */
  #follow(first: Iterable<Name | undefined>, start: 'from' | 'to', end: 'from' | 'to', scripts: Set<string>) {
    const ways = new Map(Array.from(first, (name) => [name, { steps: 0, isBehindCall: false }]));
    for (const [name, { steps, isBehindCall }] of ways) {
      for (const scriptId of typeof name === 'string' ? this.#having(name) : []) scripts.add(scriptId);
      const flows = [...scripts].flatMap((scriptId) => indexOf(scriptId).flows[start].get(name) ?? []);
      const leadsOn = steps < MOST_STEPS && (typeof name !== 'string' || flows.length <= MOST_FLOWS);
      for (const next of leadsOn ? flows.map((flow) => flow[end]) : []) {
        const isBarred = start === 'from' && isBehindCall && typeof next === 'string' && !isParameter(next);
        if (!ways.has(next) && !isBarred)
          ways.set(next, { steps: steps + 1, isBehindCall: isBehindCall || isParameter(next) });
      }
    }
    return new Set(ways.keys());
  }
}

export class OtherWriters {
  readonly #known = new Map<string, string[]>();
  /** Those that are loaded when they are first needed. */
  readonly #scripts: Scripts = (whose) => cached(this.#known, whose, () => loadedScripts(whose));

  /** Of these reads of a function. What a package reads is looked for only in that package's own files. */
  find(effects: Effects, reads: readonly Place[], isOfPackage: boolean): OtherWriter | undefined {
    const search = new Search(effects, this.#scripts);
    for (const read of reads) {
      const scriptId =
        (effects.captured.has(read) || isChangeable(read) ? search.byVariable(read) : undefined) ??
        (isChangeable(read) ? (search.byMethod(read) ?? (isOfPackage ? undefined : search.byAlias(read))) : undefined);
      if (scriptId !== undefined) return { read, file: fileOf(scriptId) };
    }
    return undefined;
  }

  /** Whether a variable is set again anywhere in its file, or is not declared in any file of the user's. */
  mayBeSet(effects: Effects, read: Place): boolean {
    const search = new Search(effects, this.#scripts);
    const declaration = new RegExp(`\\b(const|let|var) ${read.key.replaceAll('$', '\\$')}\\b`);
    if (read.owner === EXPORTS && !this.#scripts('user').some((id) => declaration.test(sourceOfScript(id))))
      return true;
    return search
      .variablesAt(read)
      .some(({ variable, scriptId }) => indexOf(scriptId).changes.some(({ root, key }) => root === variable && !key));
  }
}
