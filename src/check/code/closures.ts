// What V8 knows of a function and JavaScript does not show: the variables that it closes over, what it is bound to, and
// the file that it is from. The session is one within this thread, so it opens no port.

import { Session, type Debugger, type Runtime } from 'node:inspector';
import { runInThisContext } from 'node:vm';

export interface Insides {
  code: object;
  /** The variables of each scope around it, from the innermost. Globals are left out. */
  scopes: readonly { isOfModule: boolean; variables: Record<string, unknown> }[];
  /** Undefined for native code. */
  location: Debugger.Location | undefined;
  bound: { target: unknown; self: unknown; args: unknown[] } | undefined;
}

const GROUP = 'loopchart';
const scripts = new Map<string, Debugger.ScriptParsedEventDataType>();
/** Values pass between the session and this code through here. */
const hatch: { value?: unknown } = {};
let connection: { session: Session; hatchId: string | undefined } | undefined;

function connect(): NonNullable<typeof connection> {
  const session = new Session();
  session.connect();
  session.on('Debugger.scriptParsed', ({ params }) => scripts.set(params.scriptId, params));
  connection = { session, hatchId: undefined };
  // A test runner may give this module another global object than the one that the session sees.
  const global = runInThisContext('globalThis') as Record<string, unknown>;
  global.loopchartHatch = hatch;
  connection.hatchId = post<Runtime.EvaluateReturnType>('Runtime.evaluate', {
    expression: 'loopchartHatch',
  }).result.objectId;
  delete global.loopchartHatch;
  return connection;
}

/** A session within the thread answers before `post` returns. */
function post<Answer>(method: string, params: object = {}): Answer {
  let failure: Error | null = null;
  let answer: unknown;
  (connection ?? connect()).session.post(method, params, (error, result) => {
    failure = error;
    answer = result;
  });
  if (failure) throw failure as Error;
  return answer as Answer;
}

function onHatch(functionDeclaration: string, args: Runtime.CallArgument[] = []): Runtime.RemoteObject {
  const objectId = (connection ?? connect()).hatchId;
  const params = { objectId, functionDeclaration, arguments: args, objectGroup: GROUP };
  return post<Runtime.CallFunctionOnReturnType>('Runtime.callFunctionOn', params).result;
}

/** The internal slots and private fields of an object that have these names. */
function hiddenIn(object: object, names: readonly string[]): unknown[] {
  type Found = Record<'internalProperties' | 'privateProperties', Runtime.InternalPropertyDescriptor[] | undefined>;
  hatch.value = object;
  const { objectId } = onHatch('function () { return this.value; }');
  const found = post<Found>('Runtime.getProperties', { objectId, ownProperties: true });
  const fields = [...(found.internalProperties ?? []), ...(found.privateProperties ?? [])];
  const values = names.map((name) => {
    const remote = fields.find((field) => field.name === name)?.value;
    if (!remote?.objectId) return remote?.value as unknown;
    onHatch('function (value) { this.value = value; }', [{ objectId: remote.objectId }]);
    return hatch.value;
  });
  hatch.value = undefined;
  post('Runtime.releaseObjectGroup', { objectGroup: GROUP });
  return values;
}

export const privateField = (object: object, name: string): unknown => hiddenIn(object, [name])[0];

/** All that the heap has, but for proxies and objects without a prototype. */
export function everyObject(): object[] {
  hatch.value = Object.prototype;
  const prototypeObjectId = onHatch('function () { return this.value; }').objectId;
  const params = { prototypeObjectId, objectGroup: GROUP };
  const { objectId } = post<Runtime.QueryObjectsReturnType>('Runtime.queryObjects', params).objects;
  onHatch('function (value) { this.value = value; }', [{ objectId }]);
  const objects = hatch.value as object[];
  hatch.value = undefined;
  post('Runtime.releaseObjectGroup', { objectGroup: GROUP });
  return objects;
}

const SLOTS = ['[[Scopes]]', '[[FunctionLocation]]', '[[TargetFunction]]', '[[BoundThis]]', '[[BoundArgs]]'];

/** As they are now. */
export function insidesOf(code: object): Insides {
  const [scopes = [], location, target, self, args] = hiddenIn(code, SLOTS);
  return {
    code,
    scopes: Array.from(scopes as { description: string; object: Record<string, unknown> }[])
      .filter(({ description }) => description !== 'Global')
      .map(({ description, object }) => ({ isOfModule: description === 'Module', variables: object })),
    location: location as Debugger.Location | undefined,
    bound: target ? { target, self, args: Array.from(args as unknown[]) } : undefined,
  };
}

/** To switch the debugger on is to be told of every script. It is off again before any other code runs. */
function withDebugger<T>(ask: () => T): T {
  post('Debugger.enable');
  try {
    return ask();
  } finally {
    post('Debugger.disable');
  }
}

const scriptWith = (id: string) => scripts.get(id) ?? withDebugger(() => scripts.get(id));

const urlOf = (scriptId: string): string => scriptWith(scriptId)?.url ?? '';

/** For a note. */
export const fileOf = (scriptId: string): string => urlOf(scriptId).split(/[/\\]/).at(-1) || 'an unnamed script';

const OF_LIBRARY = /^node:|[/\\]node_modules[/\\]/;
/** What these give depends on nothing but what they are given. */
const TRUSTED = /^node:|[/\\]node_modules[/\\](loopchart|xstate|zod)[/\\]/;
const OWN_FOLDER = new URL('.', import.meta.url).pathname.replace(/check\/code\/$/, '');

/** Whether it is native, Node's or a package's. */
export const isOfLibrary = ({ location }: Insides): boolean => !location || OF_LIBRARY.test(urlOf(location.scriptId));

/** Whether it is of a package that a check knows nothing about. */
export const isOfPackage = (insides: Insides): boolean =>
  insides.location !== undefined && isOfLibrary(insides) && !TRUSTED.test(urlOf(insides.location.scriptId));

const sources = new Map<string, string>();

const askForSource = (scriptId: string): string =>
  post<Debugger.GetScriptSourceReturnType>('Debugger.getScriptSource', { scriptId }).scriptSource;

export function sourceOfScript(scriptId: string): string {
  const source = sources.get(scriptId) ?? withDebugger(() => askForSource(scriptId));
  sources.set(scriptId, source);
  return source;
}

/** The ids of the files that are loaded now: the user's own, or those of packages. */
export function loadedScripts(whose: 'user' | 'packages'): string[] {
  // What the debugger does not tell of again has been collected.
  scripts.clear();
  return withDebugger(() => {
    const own = [...scripts.values()].filter(
      ({ url }) =>
        /^(file:|\/|\w:)/.test(url) &&
        OF_LIBRARY.test(url) === (whose === 'packages') &&
        !TRUSTED.test(url) &&
        !url.includes(OWN_FOLDER),
    );
    for (const { scriptId } of own) if (!sources.has(scriptId)) sources.set(scriptId, askForSource(scriptId));
    return own.map(({ scriptId }) => scriptId);
  });
}

const lineStarts = new Map<string, number[]>();

/** The place in the source of its script. */
export function offsetOf({ scriptId, lineNumber, columnNumber = 0 }: Debugger.Location): number {
  const starts = lineStarts.get(scriptId) ?? lineStartsOf(scriptId);
  lineStarts.set(scriptId, starts);
  return (starts[lineNumber] ?? 0) + columnNumber;
}

/** By V8's number for each line. A script may be said to start at any line and column. */
function lineStartsOf(scriptId: string): number[] {
  const { startLine = 0, startColumn = 0 } = scriptWith(scriptId) ?? {};
  const starts: number[] = [];
  starts[startLine] = -startColumn;
  let line = startLine;
  for (const { index } of sourceOfScript(scriptId).matchAll(/\n/g)) starts[++line] = index + 1;
  return starts;
}
