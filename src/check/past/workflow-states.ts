// The states of the user's real workflow, and where each event leads from them. Each step is worked out once.

import { canonical, copy, stringify, toJson } from '../../kernel/json.ts';
import { copyArgs } from '../../kernel/work/workflow.ts';
import { statesFrom, transitionsOf } from '../../kernel/workflow/rules.ts';
import { activeStates } from '../../kernel/workflow/stored-state.ts';
import type { ApplicationEvent, WorkflowState, WorkflowTransition } from '../../kernel/workflow/types.ts';
import { isForbidden, type Move, type Workflow } from '../../kernel/workflow/workflow.ts';
import { leavesOf } from '../arguments/paths.ts';
import { CAUSES, isDeeplyFrozen, isReportOfChild, tripwire } from '../hooks/samples.ts';
import { mentions } from '../code/written.ts';
import { codeOfGuard } from '../subject/workflow-traits.ts';
import type { WorkflowEffect } from '../data/notes.ts';
import type { Budget } from '../explore/budget.ts';
import { Interner } from '../explore/interner.ts';

export interface WorkflowNode {
  readonly id: number;
  readonly state: WorkflowState;
  /** By the id of the input. */
  readonly steps: Map<number, WorkflowOutcome>;
}

/** An event, or the call of a tool. */
export interface WorkflowInput {
  readonly id: number;
  readonly event: ApplicationEvent;
  /** A field of the event that is only a sample, and why. */
  readonly sample?: { field: string; cause: string };
}

export interface WorkflowOutcome {
  readonly to: WorkflowNode;
  readonly effect: WorkflowEffect | 'refuses';
  /** Set if the workflow read the sample. */
  readonly doubt: string | undefined;
  readonly move: Pick<Move, 'transitions' | 'values'>;
  readonly forbiddenBy: readonly WorkflowTransition[];
}

const STILL = { transitions: [], values: [] };
const BYTES = { node: 6_000, perCharacter: 12, step: 350 };
/** Stepping a machine takes about as long as so many states of a search. */
const STEP_IN_STATES = 20;
const STEPS_TAKEN_AGAIN = 300;

export class WorkflowStates {
  readonly workflow: Workflow;
  /** The agent's, which is the machine's input. */
  readonly context: unknown;
  readonly first: WorkflowNode;
  /** A step has put a string argument into the context. */
  storesStrings = false;
  readonly #budget: Budget;
  readonly #nodes = new Interner<WorkflowNode>();
  readonly #inputs = new Interner<WorkflowInput>();
  readonly #firstSteps: { from: WorkflowNode; input: WorkflowInput }[] = [];

  constructor(workflow: Workflow, context: unknown, budget: Budget) {
    this.workflow = workflow;
    this.#budget = budget;
    this.context = context;
    this.first = this.#node(workflow.initial(context));
  }

  input(event: ApplicationEvent, sample?: WorkflowInput['sample']): WorkflowInput {
    return this.#inputs.get(`${stringify(event)} ${sample?.cause}`, (id) => ({ id, event, sample }));
  }

  after(from: WorkflowNode, input: WorkflowInput): WorkflowOutcome {
    let outcome = from.steps.get(input.id);
    if (!outcome) {
      outcome = this.#step(from, input);
      from.steps.set(input.id, outcome);
      if (this.#firstSteps.length < STEPS_TAKEN_AGAIN) this.#firstSteps.push({ from, input });
      this.#budget.keep(BYTES.step);
    }
    return outcome;
  }

  /** Whether no call of a tool has been allowed in any state so far, and a guard has looked at the arguments of one. */
  refusesAllArguments(tool: string): boolean {
    const inputs = this.#inputs.values().filter(({ event }) => event.type === `call.${tool}`);
    const nodes = this.#nodes.values();
    const refused = inputs.filter(({ id }) =>
      nodes.every(({ steps }) => (steps.get(id)?.effect ?? 'refuses') === 'refuses'),
    );
    if (inputs.length === 0 || refused.length < inputs.length) return false;
    let isRead = false;
    const args = tripwire(copyArgs(inputs[0]?.event.args ?? {}) as object, () => (isRead = true));
    nodes.some(({ state }) => this.workflow.call(state, { name: tool, args, call: 0, phase: 'start' }) && isRead);
    return isRead;
  }

  /** The event of a transition that was tried for one of these tools and never taken, and whose guard reads arguments. */
  untakenByArguments(tools: ReadonlySet<string>): string | undefined {
    const { workflow } = this;
    const { root } = workflow.machine;
    const guarded = statesFrom(root)
      .flatMap(transitionsOf)
      .filter(([, { event }]) => tools.has(/^(?:call|result|failure)\.(.*)/.exec(event)?.[1] ?? ''))
      .filter(([{ guard }]) => codeOfGuard(workflow, guard).some((code) => mentions(code, 'args')));
    const nodes = this.#nodes.values();
    const untaken = guarded.find(([{ source }, { state, event, index }]) => {
      const inputs = this.#inputs.values().filter((input) => input.event.type === event);
      const outcomesAt = ({ steps }: WorkflowNode) => inputs.flatMap(({ id }) => steps.get(id) ?? []);
      const isThis = (taken: WorkflowTransition): boolean =>
        taken.state === state && taken.event === event && taken.index === index;
      if (nodes.some((node) => outcomesAt(node).some(({ move }) => move.transitions.some(isThis)))) return false;
      return nodes.some((node) => outcomesAt(node).length > 0 && activeStates(root, node.state.value).includes(source));
    });
    return untaken?.[1].event;
  }

  /** Whether its first state depends on something that a tool can change. */
  startsFromUnfrozen(): boolean {
    const { context } = this;
    if (Object(context) !== context || isDeeplyFrozen(context)) return false;
    let isRead = false;
    try {
      this.workflow.initial(tripwire(context as object, () => (isRead = true)));
    } catch {
      return true;
    }
    return isRead;
  }

  /** Takes the first steps again, now that guards and actions have run many times. */
  isImpure(): boolean {
    return this.#firstSteps.some(({ from, input }) => {
      const { to, effect } = this.after(from, input);
      const again = this.#step(from, input);
      return again.to !== to || again.effect !== effect;
    });
  }

  failsRequest({ state }: WorkflowNode): boolean {
    try {
      this.workflow.request(state);
      return false;
    } catch {
      return true;
    }
  }

  #step(from: WorkflowNode, { event: shared, sample }: WorkflowInput): WorkflowOutcome {
    const { workflow } = this;
    const unchanged = { to: from, doubt: undefined, move: STILL, forbiddenBy: [] };
    const name = shared.type.startsWith('call.') ? shared.type.slice('call.'.length) : undefined;
    if (name !== undefined && !workflow.offers(from.state, name)) return { ...unchanged, effect: 'refuses' };
    this.#budget.effort += STEP_IN_STATES;
    const event = copyArgs(shared) as ApplicationEvent;
    let doubt: string | undefined;
    const { result } = event;
    if (isReportOfChild(result)) {
      const { usage } = result;
      const get = (): unknown => {
        doubt = `the workflow reads ${CAUSES.childUsage}`;
        return usage;
      };
      Object.defineProperty(result, 'usage', { get, enumerable: true });
    }
    if (sample) {
      const get = (): unknown => {
        doubt = `the workflow reads ${sample.cause}`;
        return copy(shared[sample.field]);
      };
      Object.defineProperty(event, sample.field, { get, enumerable: true });
    }
    try {
      const move =
        name === undefined
          ? workflow.send(from.state, event)
          : workflow.call(from.state, { name, args: event.args, call: 0, phase: 'start' });
      if (isForbidden(move)) return { ...unchanged, effect: 'refuses', forbiddenBy: move.forbiddenBy };
      const hasChanged = move.state !== from.state;
      const effect = hasChanged && workflow.isFinal(move.state) ? 'ends' : 'none';
      const to = hasChanged ? this.#node(move.state) : from;
      if (hasChanged) this.storesStrings ||= storesStringOf(shared.args, from.state, move.state);
      return { to, effect, doubt, move: { transitions: move.transitions, values: move.values }, forbiddenBy: [] };
    } catch {
      return { ...unchanged, effect: 'throws', doubt };
    }
  }

  #node(state: WorkflowState): WorkflowNode {
    // The order of keys is kept, since a guard can see it.
    const key = JSON.stringify(state);
    return this.#nodes.get(key, (id) => {
      this.#budget.keep(BYTES.node + BYTES.perCharacter * key.length);
      return { id, state, steps: new Map() };
    });
  }
}

function storesStringOf(args: unknown, before: WorkflowState, after: WorkflowState): boolean {
  const strings = Array.from(leavesOf(toJson(args ?? null)), ({ value }) => value).filter(
    (value) => typeof value === 'string',
  );
  const has = ({ context }: WorkflowState, text: string): boolean =>
    JSON.stringify(context).includes(JSON.stringify(text));
  return strings.some((text) => has(after, text) && !has(before, text));
}

/** The field of the context that has the most values in these states. */
export function widestField(nodes: Iterable<WorkflowNode>): string | undefined {
  const values = new Map<string, Set<string>>();
  for (const { state } of nodes)
    for (const [field, value] of Object.entries(state.context))
      values.set(field, (values.get(field) ?? new Set<string>()).add(canonical(value)));
  return [...values].toSorted(([, a], [, b]) => b.size - a.size)[0]?.[0];
}
