// Between XState's snapshots and the JSON that is stored.

import type { AnyMachineSnapshot, AnyStateMachine, AnyStateNode, StateValue } from 'xstate';
import { describe } from '../errors.ts';
import { freeze, frozenJson, isObject, type JsonObject } from '../json.ts';
import { nameOf, statesFrom } from './rules.ts';
import type { WorkflowState } from './types.ts';

export function contextAsJson(context: unknown): JsonObject {
  try {
    return frozenJson(context, 'context') as JsonObject;
  } catch (cause) {
    throw new TypeError(`The workflow's context is stored, so it must be JSON: ${describe(cause)}`, { cause });
  }
}

export function toStored(snapshot: AnyMachineSnapshot): WorkflowState {
  if (snapshot.status === 'error') throw snapshot.error;
  if (Object.keys(snapshot.children as object).length > 0)
    throw new TypeError('The workflow has spawned an actor, but a workflow runs none. Do that work in a tool.');
  const remembered = Object.entries(snapshot.historyValue as Record<string, AnyStateNode[]>);
  const history = remembered.map(([id, nodes]) => [nameOf(snapshot.machine.getStateNodeById(id)), nodes.map(nameOf)]);
  return freeze({
    value: snapshot.value as StateValue,
    context: contextAsJson(snapshot.context),
    ...(history.length > 0 && { history: Object.fromEntries(history) as WorkflowState['history'] }),
  });
}

function refuseStored(name: string): never {
  throw new Error(
    `The conversation's workflow was stored in the state "${name}", which the machine no longer has. Nothing was changed. Give the option "migrateWorkflow" to say which state takes its place.`,
  );
}

/** The states that a value names, outermost first, in the order in which they are written. */
export function activeStates(node: AnyStateNode, value: StateValue | undefined): AnyStateNode[] {
  const children = typeof value === 'string' ? { [value]: undefined } : (value ?? {});
  const active = Object.entries(children).map(([key, inner]) => {
    const child = Object.hasOwn(node.states, key) ? node.states[key] : undefined;
    if (!child || child.type === 'history') refuseStored([...node.path, key].join('.'));
    return activeStates(child, inner);
  });
  if (active.length > 1 && node.type !== 'parallel') refuseStored(`${nameOf(node)} (parallel)`.trim());
  return [node, ...active.flat()].toSorted((a, b) => a.order - b.order);
}

export function toSnapshot(machine: AnyStateMachine, { value, context, history }: WorkflowState): AnyMachineSnapshot {
  if ((typeof value !== 'string' && !isObject(value)) || !isObject(context))
    throw new TypeError('A state of a workflow needs a "value" and a "context".');
  activeStates(machine.root, value);
  const historyValue: Record<string, AnyStateNode[]> = {};
  const states = history ? new Map(statesFrom(machine.root).map((node) => [nameOf(node), node])) : undefined;
  for (const [name, remembered] of Object.entries(history ?? {})) {
    const node = states?.get(name);
    // Nothing can go back to a history state that is gone.
    if (node?.type === 'history')
      historyValue[node.id] = remembered.map((one) => states?.get(one) ?? refuseStored(one));
  }
  return machine.resolveState({ value, context, historyValue }) as AnyMachineSnapshot;
}
