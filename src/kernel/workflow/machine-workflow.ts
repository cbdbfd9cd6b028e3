// A user's XState machine as a workflow.

import { createMachine, initialTransition, transition } from 'xstate';
import type {
  AnyActorLogic,
  AnyMachineSnapshot,
  AnyStateMachine,
  AnyStateNode,
  AnyTransitionDefinition,
  InspectionEvent,
  StateValue,
} from 'xstate';
import { evaluateGuard } from 'xstate/guards';
import { describe } from '../errors.ts';
import { copy, isObject, sameJson } from '../json.ts';
import type { Tool } from '../tools/tool.ts';
import { checkMachine, checkTools } from './check-machine.ts';
import { EVERY_TOOL, forbids, metaOf, rulesFor, statesFrom, toolsOfferedBy, transitionsOf } from './rules.ts';
import { activeStates, contextAsJson, toSnapshot, toStored } from './stored-state.ts';
import type { ApplicationEvent, MigrateWorkflow, WorkflowState, WorkflowTransition, WorkflowView } from './types.ts';
import { NOT_OFFERED } from './workflow.ts';
import type { CallAttempt, Forbidden, Move, RequestSetup, Workflow } from './workflow.ts';

/** A cycle of `always` transitions or of raised events would otherwise hang the process. */
const MAX_MICROSTEPS = 10_000;

/** All that follows from which states are active. */
interface Active {
  states: readonly AnyStateNode[];
  tools: ReadonlySet<string> | undefined;
}

/** A stored state, ready to be stepped. */
interface Loaded extends Active {
  /** After any migration. */
  current: WorkflowState;
  view: WorkflowView;
  snapshot: AnyMachineSnapshot;
}

function isEnabled({ guard }: AnyTransitionDefinition, snapshot: AnyMachineSnapshot, event: ApplicationEvent): boolean {
  const verdict: unknown = !guard || evaluateGuard(guard, snapshot.context, event, snapshot);
  if (!(verdict instanceof Promise)) return Boolean(verdict);
  verdict.catch(() => {});
  throw new TypeError('a guard returned a promise, but a workflow cannot wait.');
}

class MachineWorkflow implements Workflow {
  readonly machine: AnyStateMachine;
  readonly #migrate: MigrateWorkflow | undefined;
  readonly #names: ReadonlyMap<AnyTransitionDefinition, WorkflowTransition>;
  readonly #loaded = new WeakMap<WorkflowState, Loaded>();
  /** The states that this machine made, which need no migration. */
  readonly #own = new WeakSet<WorkflowState>();
  readonly #active = new Map<string, Active>();

  constructor({ config, implementations }: AnyStateMachine, migrate: MigrateWorkflow | undefined) {
    const options = { maxIterations: MAX_MICROSTEPS, ...config.options };
    this.machine = createMachine({ ...config, options } as never, implementations as never);
    this.#migrate = migrate;
    this.#names = new Map(statesFrom(this.machine.root).flatMap(transitionsOf));
    checkMachine(this.machine);
    if (isObject(config.context)) contextAsJson(config.context);
  }

  checkTools(tools: readonly Tool[]): void {
    checkTools(this.machine, tools);
  }

  initial(input: unknown): WorkflowState {
    try {
      return this.#store(initialTransition(this.machine, input)[0]);
    } catch (cause) {
      throw new TypeError(`The workflow cannot start: ${describe(cause)}`, { cause });
    }
  }

  view(state: WorkflowState): WorkflowView {
    return this.#load(state).view;
  }

  isFinal(state: WorkflowState): boolean {
    return this.#load(state).snapshot.status === 'done';
  }

  offers(state: WorkflowState, name: string): boolean {
    return this.#load(state).tools?.has(name) ?? true;
  }

  request(state: WorkflowState): RequestSetup {
    const { states, tools, view } = this.#load(state);
    const systemPrompts = states.map((node) => {
      const { systemPrompt = '' } = metaOf(node);
      const text: unknown = typeof systemPrompt === 'function' ? systemPrompt(view.context as never) : systemPrompt;
      if (typeof text !== 'string') throw new TypeError('a meta.systemPrompt function must return a string.');
      return text.toWellFormed();
    });
    // The sort is stable, so between two regions that are equally deep the first wins.
    const innermostFirst = states.toSorted((a, b) => b.path.length - a.path.length).map(metaOf);
    return {
      tools,
      systemPrompts,
      model: innermostFirst.find(({ model }) => model)?.model,
      thinkingLevel: innermostFirst.find(({ thinkingLevel }) => thinkingLevel)?.thinkingLevel,
    };
  }

  call(state: WorkflowState, { name, args }: CallAttempt): Move | Forbidden {
    if (!this.offers(state, name)) return NOT_OFFERED;
    const { states, snapshot } = this.#load(state);
    const event = { type: `call.${name}`, args };
    try {
      // XState would be content with one enabled transition anywhere, so each state is asked by itself.
      const objections = states.flatMap((node) => {
        const rules = rulesFor(node, name) ?? [];
        const enabled = rules.find((rule) => isEnabled(rule, snapshot, event));
        if (!enabled) return rules;
        return forbids(enabled) ? rules.slice(0, rules.indexOf(enabled) + 1) : [];
      });
      return objections.length > 0 ? this.#forbiddenBy(objections) : this.send(state, event);
    } catch (error) {
      return { reason: `Its rule could not be checked: ${describe(error)}`, forbiddenBy: [] };
    }
  }

  send(state: WorkflowState, event: ApplicationEvent): Move {
    const { snapshot, current, states } = this.#load(state);
    const transitions: WorkflowTransition[] = [];
    const values: StateValue[] = [];
    const mayReact = snapshot.status === 'active' && states.some((node) => node.transitions.size > 0 || node.always);
    if (!mayReact) return { state, transitions, values };

    // Given the machine itself, `transition` would first work out its initial state again, with no input.
    const logic: AnyActorLogic = {
      getInitialSnapshot: () => snapshot,
      getPersistedSnapshot: () => snapshot,
      transition: (from, given, scope) => {
        scope.system.inspect((seen: InspectionEvent) => {
          if (seen.type !== '@xstate.microstep') return;
          transitions.push(...seen._transitions.flatMap((taken) => this.#names.get(taken) ?? []));
          values.push((seen.snapshot as AnyMachineSnapshot).value as StateValue);
        });
        return this.machine.transition(from, given, scope) as AnyMachineSnapshot;
      },
    };
    const next = transition(logic, snapshot, event)[0] as AnyMachineSnapshot;
    const stored = next === snapshot ? current : this.#store(next);
    return { state: sameJson(stored, current) ? state : stored, transitions, values };
  }

  #forbiddenBy(rules: readonly AnyTransitionDefinition[]): Forbidden {
    const descriptions = new Set(rules.flatMap(({ description }) => description ?? []));
    return {
      reason: ['The rules do not allow it now.', ...descriptions].join(' '),
      forbiddenBy: rules.flatMap((rule) => this.#names.get(rule) ?? []),
    };
  }

  #store(snapshot: AnyMachineSnapshot): WorkflowState {
    const state = toStored(snapshot);
    this.#own.add(state);
    return state;
  }

  #load(state: WorkflowState): Loaded {
    const known = this.#loaded.get(state);
    if (known) return known;
    let current = state;
    if (!this.#own.has(state)) {
      const stored = copy(state);
      // The function may change what it is given, in place of returning it.
      current = toStored(toSnapshot(this.machine, this.#migrate?.(stored) ?? stored));
    }
    // Made from the JSON, so that a process that reads the log sees just what this one sees.
    const snapshot = toSnapshot(this.machine, current);
    const view = Object.freeze({ value: current.value, context: current.context });
    const loaded = { ...this.#activeIn(snapshot), current, view, snapshot };
    this.#loaded.set(state, loaded);
    return loaded;
  }

  #activeIn({ value, status }: AnyMachineSnapshot): Active {
    const key = JSON.stringify(value);
    const known = this.#active.get(key);
    if (known) return known;
    const states = activeStates(this.machine.root, value as StateValue);
    const tools = new Set(status === 'done' ? [] : states.flatMap(toolsOfferedBy));
    const active = { states, tools: tools.has(EVERY_TOOL) ? undefined : tools };
    this.#active.set(key, active);
    return active;
  }
}

const NO_MIGRATION = {};
const compiled = new WeakMap<object, WeakMap<object, Workflow>>();

/** From the options `workflow` and `migrateWorkflow`. The checker and the inspector may give a `Workflow` of their own. */
export function resolveWorkflow(given: unknown, migrate?: MigrateWorkflow): Workflow | undefined {
  if (given === undefined) return undefined;
  if (isObject(given) && typeof given.offers === 'function') return given as unknown as Workflow;
  if (!isObject(given) || !isObject(given.config) || typeof given.resolveState !== 'function')
    throw new TypeError('The option "workflow" needs an XState 5 machine, from setup(...).createMachine(...).');
  const byMigration = compiled.get(given) ?? new WeakMap<object, Workflow>();
  const workflow = byMigration.get(migrate ?? NO_MIGRATION) ?? new MachineWorkflow(given as never, migrate);
  compiled.set(given, byMigration.set(migrate ?? NO_MIGRATION, workflow));
  return workflow;
}
