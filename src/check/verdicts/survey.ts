// Goes through all of a workflow, to name its states and transitions that nothing reaches.

import { getInitialMicrosteps, type AnyMachineSnapshot, type StateValue } from 'xstate';
import { forbids, nameOf, statesFrom, transitionsOf } from '../../kernel/workflow/rules.ts';
import { activeStates } from '../../kernel/workflow/stored-state.ts';
import type { WorkflowTransition } from '../../kernel/workflow/types.ts';
import type { Workflow } from '../../kernel/workflow/workflow.ts';
import type { WorkflowOutcome, WorkflowStates } from '../past/workflow-states.ts';
import { everywhere } from '../search/goals.ts';
import type { Family } from './family.ts';
import { allOf, HOLDS, type Claim, type Judgement } from './judgement.ts';

export const SURVEY = 'the workflow has finitely many states';

const keyOf = ({ state, event, index }: WorkflowTransition): string => `${state} ${event} ${index}`;

/** What the machine goes through as it starts. */
function startOf({ machine }: Workflow, input: unknown) {
  const steps = getInitialMicrosteps(machine, input).map(
    ([snapshot]) => (snapshot as AnyMachineSnapshot).value as StateValue,
  );
  // XState does not say which `always` transitions it took there, so each that leaves a state on the way counts.
  const left = steps.slice(0, -1).flatMap((value, at) => {
    const next = activeStates(machine.root, steps[at + 1] as StateValue);
    const always = activeStates(machine.root, value).flatMap(transitionsOf);
    return always.filter(([{ target = [] }, { event }]) => !event && target.every((node) => next.includes(node)));
  });
  return { values: steps, transitions: left.map(([, name]) => name) };
}

function unreachedIn(
  { workflow, first, context: input }: WorkflowStates,
  outcomes: ReadonlySet<WorkflowOutcome>,
  prefix: string,
) {
  const { root } = workflow.machine;
  const all = [...outcomes];
  const start = startOf(workflow, input);
  const taken = new Set([start, ...all.map(({ move }) => move)].flatMap(({ transitions }) => transitions.map(keyOf)));
  const refusing = new Set(all.flatMap(({ forbiddenBy }) => forbiddenBy.map(keyOf)));
  const values = [first.state.value, ...start.values, ...all.flatMap(({ move }) => move.values)];
  const distinct = new Map<string, StateValue>(values.map((value) => [JSON.stringify(value), value]));
  const reached = new Set([...distinct.values()].flatMap((value) => activeStates(root, value)));

  const nodes = statesFrom(root);
  const fullName = (node: (typeof nodes)[number]): string => [prefix, nameOf(node)].filter(Boolean).join('.');
  const transitions = nodes.flatMap((node) =>
    transitionsOf(node).flatMap(([definition, name]) => {
      // One that forbids a call is never taken. It is reached when it refuses one.
      const isReached = taken.has(keyOf(name)) || (forbids(definition) && refusing.has(keyOf(name)));
      const siblings = transitionsOf(node).filter(([, other]) => other.event === name.event);
      const which = siblings.length > 1 ? ` #${name.index + 1}` : '';
      const target = definition.target?.[0] ? ` -> ${nameOf(definition.target[0])}` : '';
      return isReached ? [] : `${fullName(node)}: ${name.event || 'always'}${which}${target}`;
    }),
  );
  const states = nodes.filter((node) => node.parent && node.type !== 'history' && !reached.has(node));
  return [...states.map(fullName), ...transitions];
}

/** Fills `unreached` for each workflow that it has gone through in full. */
export function surveyClaim(unreached: Map<string, string[]>): Claim {
  const goal = everywhere();
  function survey({ checker, children }: Family, prefix: string): Promise<Judgement> {
    async function own(): Promise<Judgement> {
      const { workflow } = checker.explorer.setup;
      if (!workflow) return HOLDS;
      const outcomes = new Set<WorkflowOutcome>();
      await checker.reach(SURVEY, goal, { onWorkflowStep: (outcome) => outcomes.add(outcome) });
      unreached.set(prefix, unreachedIn(workflow, outcomes, `${prefix}workflow`));
      return HOLDS;
    }
    return allOf([
      own,
      ...[...children].map(
        ([tool, child]) =>
          () =>
            survey(child, `${prefix}${tool}/`),
      ),
    ]);
  }
  return { name: SURVEY, isRule: true, prove: (family) => survey(family, '') };
}
