// What the user's functions show when they are read, and running them does not: state that two of them share, a look at
// the world outside, and the values that they compare arguments with.

import type { Tool, ToolContext } from '../../kernel/tools/tool.ts';
import { resolveWorkflow } from '../../kernel/workflow/machine-workflow.ts';
import { codeOf } from '../subject/workflow-traits.ts';
import { sourceOfScript } from './closures.ts';
import { descriptorOf, type Effects } from './effects.ts';
import { effectsOf, effectsOfCall } from './follow.ts';
import { isChangeable, OtherWriters } from './other-writers.ts';
import { overlap, readAmong } from './overlap.ts';
import { ANY, cached, HIDDEN, isReference, type PackageCall, type Place } from './values.ts';

/** Why a function's answer in a check may not be its answer in a real run. */
export interface Dependence {
  /** What it reads, and what to do about it. */
  cause: string;
  /** A hook that a check calls changes it, or code that a check does not run, or it is no part of the program. */
  on: 'hook' | 'unrun' | 'outside';
}

interface Writer {
  name: string;
  isRun: boolean;
  effects: Effects;
}

const RUN = ['afterReply', 'beforeToolCall', 'afterToolCall', 'shouldStopAfterTurn'];
const NOT_RUN = ['onApproval', 'transformContext', 'convertToLlm', 'onOverflow', 'commit'];
const OF_TOOL = ['execute', 'reconcile', 'needsApproval'] as const;
const OF_HOOK = [''];
/** A monitor's `next` gets the event second. */
const OF_ANY_OTHER = ['', ''];
const WITH_ARGUMENTS = ['args', ''];
const NO_VALUES = new Map<string, unknown[]>();
const ADVICE = "keep that state in a workflow's context";

const dependenceOnOutside = (what: string): Dependence => ({
  cause: `${what}, which can be anything: let a tool or an event tell a workflow`,
  on: 'outside',
});

const isOfArguments = (path: string): boolean => /^args(\.|$)/.test(path);

export class UserCode {
  /** How each of the agents' functions is called. */
  readonly #roles = new Map<unknown, { self: object; parameters: readonly string[] }>();
  readonly #writers: Writer[] = [];
  readonly #others = new OtherWriters();
  readonly #effects = new Map<unknown, Effects>();
  readonly #dependences = new Map<unknown, Dependence | undefined>();

  /** `agents` are the options of an agent and of those nested in it, and `tools` all of theirs. */
  constructor(agents: readonly object[], tools: readonly Tool[]) {
    // What a hook reads of the context that it is given is watched as it runs. A closure may hold the same object.
    const valuesOf = (option: string): unknown[] => agents.map((agent) => Reflect.get(agent, option) as unknown);
    const known = new Map(['context', 'deps'].map((option) => [option, valuesOf(option)]));
    const add = (name: string, code: unknown, self: object, parameters: readonly string[], isRun: boolean): void => {
      if (typeof code !== 'function') return;
      this.#roles.set(code, { self, parameters });
      this.#writers.push({ name, isRun, effects: effectsOf(code, { self, parameters, known }) });
    };
    for (const agent of agents) {
      for (const name of [...RUN, ...NOT_RUN]) add(name, Reflect.get(agent, name), agent, OF_HOOK, RUN.includes(name));
      // A workflow's `context` is its own.
      for (const code of codeOf(resolveWorkflow(Reflect.get(agent, 'workflow'))))
        this.#writers.push({ name: 'the workflow', isRun: false, effects: this.#effectsOf(code) });
    }
    for (const tool of tools)
      for (const field of tool.agent ? (['needsApproval'] as const) : OF_TOOL)
        add(`the ${field} of ${tool.name}`, Reflect.get(tool, field), tool, WITH_ARGUMENTS, field === 'needsApproval');
  }

  #effectsOf(code: unknown): Effects {
    const { self, parameters = OF_ANY_OTHER } = this.#roles.get(code) ?? {};
    return cached(this.#effects, code, () => effectsOf(code, { self, parameters, known: NO_VALUES }));
  }

  dependenceOf(code: unknown): Dependence | undefined {
    return cached(this.#dependences, code, () => this.#findDependence(this.#effectsOf(code)));
  }

  #effectsOfCall(call: PackageCall): Effects {
    return cached(this.#effects, call, () => effectsOfCall(call));
  }

  #findDependence(effects: Effects): Dependence | undefined {
    const found = this.#changeTo(effects, effects.reads, false);
    if (found) return found;
    const outside = effects.isUnfinished ? 'code that a check cannot follow to its end' : effects.outside;
    if (outside) return dependenceOnOutside(outside);
    for (const call of effects.askedPackages) {
      const ofPackage = this.#dependenceOfCall(call);
      if (ofPackage) return { ...ofPackage, cause: `${call.what}, and so ${ofPackage.cause}` };
    }
    return undefined;
  }

  #dependenceOfCall(call: PackageCall): Dependence | undefined {
    const effects = this.#effectsOfCall(call);
    // What it changes itself is taken to be a cache.
    const reads = effects.reads.filter((read) => ![...effects.changed].some((written) => overlap(read, written)));
    return effects.outside ? dependenceOnOutside(effects.outside) : this.#changeTo(effects, reads, true);
  }

  /** What a function changes by way of the packages that it calls. One that is too large may change all that it is given. */
  #changesThrough({ packageCalls }: Effects): Place[] {
    return [...packageCalls.values()].flatMap((call) => {
      const effects = this.#effectsOfCall(call);
      const given = effects.isUnfinished ? call.args.flatMap((objects) => [...objects]) : [];
      return [...effects.changed, ...given.map((object) => effects.place(object, ANY)).filter(isChangeable)];
    });
  }

  #changeTo(reader: Effects, reads: readonly Place[], isOfPackage: boolean): Dependence | undefined {
    const mayBeShared = isOfPackage || reads.some(isChangeable);
    for (const isRun of [false, true])
      for (const { name, effects } of this.#writers.filter((writer) => writer.isRun === isRun)) {
        // That a hook asks a library something is no sign that this changes the answer.
        const changes = isRun
          ? [...effects.changed].filter(({ key }) => key !== HIDDEN)
          : [...effects.changed, ...(mayBeShared && effects !== reader ? this.#changesThrough(effects) : [])];
        const read = readAmong(reads, changes, [reader, effects]);
        if (read) return { cause: `"${read.name}", which ${name} changes: ${ADVICE}`, on: isRun ? 'hook' : 'unrun' };
      }
    if (reader.outside) return undefined;
    const other = this.#others.find(reader, reads, isOfPackage);
    if (!other) return undefined;
    const cause = `"${other.read.name}", which a function in ${other.file} may change: freeze it if none does, or ${ADVICE}`;
    return { cause, on: 'unrun' };
  }

  /** What the answers of the functions that were asked about are taken not to depend on, since it cannot be seen. */
  get assumptions(): string[] {
    const relied = [...this.#dependences].flatMap(([code, dependence]) => (dependence ? [] : this.#effectsOf(code)));
    const state = relied.flatMap((effects) =>
      effects.reads.filter((read) => this.#isOpenToChange(effects, read)).map(({ name }) => `"${name}"`),
    );
    const calls = relied.flatMap(({ askedPackages }) => askedPackages.map(({ what }) => what));
    const listed = (names: readonly string[]): string => [...new Set(names)].join(', ');
    return [
      ...(state.length > 0 ? [`No code that a check could not see changes ${listed(state)}.`] : []),
      ...(calls.length > 0 ? [`These functions of packages answer by their arguments alone: ${listed(calls)}.`] : []),
    ];
  }

  /** An object on the way to a value is not listed beside it. */
  #isOpenToChange(effects: Effects, read: Place): boolean {
    const { owner, key } = read;
    if (typeof owner !== 'string')
      return isChangeable(read) && (key === ANY || !isReference(descriptorOf(owner, key)?.value));
    const variable = effects.captured.get(read);
    return variable !== undefined && !isReference(variable.value) && this.#others.mayBeSet(effects, read);
  }

  /** Of the getter that gives this field, if one does. A check reads the field once. */
  dependenceOfField(object: object, key: string): Dependence | undefined {
    const getter: unknown = Reflect.get(descriptorOf(object, key) ?? {}, 'get');
    if (!getter) return undefined;
    return this.#findDependence(effectsOf(getter, { self: object, parameters: [], known: NO_VALUES }));
  }

  /** The paths in what it is given that its answer depends on, such as `toolCall.id`. */
  decisivePathsOf(code: unknown): string[] {
    return this.#effectsOf(code).decisivePaths;
  }

  /** Whether it is safe to call, as all that it does is to work out an answer from these fields of what it is given. */
  onlyComputesFrom(code: unknown, fields: readonly string[]): boolean {
    if (typeof code !== 'function') return false;
    const effects = this.#effectsOf(code);
    if (effects.callsOut || effects.changed.size + effects.changedGiven.size > 0) return false;
    if (['context', 'deps', 'signal', 'deadline'].some((field) => effects.takes(field) && !fields.includes(field)))
      return false;
    const isOfFields = (path: string): boolean => fields.includes(path.split('.')[0] as string);
    return effects.decisivePaths.every(isOfFields) && !this.dependenceOf(code);
  }

  /** Whether it compares the arguments with a constant, or works its answer out from the call with no help from outside. */
  judgesCalls(code: unknown): boolean {
    const { compared, decisivePaths } = this.#effectsOf(code);
    const readsCall = decisivePaths.some((path) => path === 'toolName' || isOfArguments(path));
    return [...compared.keys()].some(isOfArguments) || (readsCall && !this.dependenceOf(code));
  }

  clonesMessages(code: unknown): boolean {
    return this.#effectsOf(code).cloned.has('messages');
  }

  changesArguments(code: unknown): boolean {
    return this.#roles.has(code) && [...this.#effectsOf(code).changedGiven].some(isOfArguments);
  }

  /** Whether a tool's `execute` takes this from its second parameter. */
  takes(tool: Tool, field: keyof ToolContext): boolean {
    return !tool.agent && this.#effectsOf(Reflect.get(tool, 'execute')).takes(field);
  }

  /** A library that is handed the whole second parameter may call it too. */
  mayCallUpdate(tool: Tool): boolean {
    if (tool.agent || this.takes(tool, 'update')) return true;
    return this.#effectsOf(Reflect.get(tool, 'execute')).handedOn.has('');
  }

  /** The constants that these functions compare a field of this name with. */
  comparedWith(code: readonly unknown[], field: string): unknown[] {
    return code.flatMap((one) => {
      const { compared, reached } = this.#effectsOf(one);
      // A string that is not written in the source may be a secret, and a report prints the generated calls.
      const isPublic = (value: unknown): boolean =>
        typeof value !== 'string' || [...reached.values()].some((script) => sourceOfScript(script).includes(value));
      const ofField = [...compared].filter(([path]) => `.${path}`.endsWith(`.${field}`));
      return ofField.flatMap(([, constants]) => [...constants].filter(isPublic));
    });
  }

  /** These functions, and those of the user's that they may call. */
  reachedFrom(code: readonly unknown[]): unknown[] {
    return [...new Set(code.flatMap((one) => [...this.#effectsOf(one).reached.keys()]))];
  }
}
