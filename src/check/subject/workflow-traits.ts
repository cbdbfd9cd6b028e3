// What can be seen of a workflow without stepping it. The graph guesses only the answers that it could give.

import { isObject } from '../../kernel/json.ts';
import { actionsOf, metaOf, referenceIn, statesFrom, transitionsOf } from '../../kernel/workflow/rules.ts';
import type { ApplicationEvent } from '../../kernel/workflow/types.ts';
import type { Workflow } from '../../kernel/workflow/workflow.ts';
import type { UserCode } from '../code/user-code.ts';

const statesOf = (workflow: Workflow | undefined) => (workflow ? statesFrom(workflow.machine.root) : []);

export const mayEnd = (workflow: Workflow | undefined): boolean =>
  statesOf(workflow).some(({ type }) => type === 'final');

export const hasGuards = (workflow: Workflow | undefined): boolean =>
  statesOf(workflow).some((node) => transitionsOf(node).some(([{ guard }]) => guard !== undefined));

export const mayChangeModel = (workflow: Workflow | undefined): boolean =>
  statesOf(workflow).some((node) => metaOf(node).model !== undefined);

/** A function that makes a system prompt may throw. */
export const mayFailRequest = (workflow: Workflow | undefined): boolean =>
  statesOf(workflow).some((node) => typeof metaOf(node).systemPrompt === 'function');

/** Whether an event of this kind can make it run any code. `always` is asked after every event. */
export function listensTo(workflow: Workflow | undefined, kind: 'user' | 'result' | 'failure'): boolean {
  const isOfKind = (event: string): boolean => event === '*' || event.startsWith(`${kind}.`);
  return statesOf(workflow).some((node) => node.always !== undefined || [...node.transitions.keys()].some(isOfKind));
}

/** Whether it has a transition for a call of this tool, or for how one ends. */
export function hearsOf(workflow: Workflow | undefined, tool: string): boolean {
  const isOfTool = (event: string): boolean => event.endsWith('*') || event.endsWith(`.${tool}`);
  return statesOf(workflow).some((node) => [...node.transitions.keys()].some(isOfTool));
}

/** A state's model, and XState's own code in an action or a guard. */
const NOT_THE_USERS = ['meta', 'resolve', 'execute', 'check', 'retryResolve'];

/** The objects and functions in these parts of a machine's definition, at any depth. */
function partsOf(...roots: unknown[]): object[] {
  const found = new Set<unknown>();
  const visit = (value: unknown): void => {
    if (Object(value) !== value || found.has(value)) return;
    found.add(value);
    for (const [key, inner] of Object.entries(value as object)) if (!NOT_THE_USERS.includes(key)) visit(inner);
  };
  for (const root of roots) visit(root);
  return [...found] as object[];
}

/** What XState's own functions, such as `assign`, are given is among their fields. */
const isUsersCode = (part: object): boolean => typeof part === 'function' && Object.keys(part).length === 0;

/** Its guards and actions. The hunt tries the numbers and strings that are written in them. */
export const codeOf = (workflow: Workflow | undefined): unknown[] =>
  partsOf(workflow?.machine.config, workflow?.machine.implementations).filter(isUsersCode);

/** The user's functions in a guard, which may be named in `setup`, or be made of others by `and`, `or` and `not`. */
export function codeOfGuard(workflow: Workflow, guard: unknown): unknown[] {
  const named = workflow.machine.implementations.guards as Record<string, unknown>;
  const parts = partsOf([guard]);
  const names = parts.flatMap((part) => Object.values(part) as unknown[]).filter((value) => typeof value === 'string');
  const referred = names
    .filter((name) => Object.hasOwn(named, name))
    .flatMap((name) => codeOfGuard(workflow, named[name]));
  return [...parts.filter(isUsersCode), ...referred];
}

/** The types of the events that it raises as objects, and that are none of `events`. What a function would raise cannot be seen. */
export function eventsOnlyRaised(events: readonly ApplicationEvent[], workflow: Workflow): string[] {
  const { actions } = workflow.machine.implementations;
  const raised = statesOf(workflow)
    .flatMap(actionsOf)
    .flatMap((given) => {
      const name = referenceIn(given);
      const { event } = (name === undefined ? given : actions[name]) as { event?: unknown };
      return isObject(event) ? String(event.type) : [];
    });
  return [...new Set(raised)].filter((type) => !events.some((event) => event.type === type));
}

const NOT_OF_THE_APPLICATION = /^(?:call|result|failure|xstate)\.|^(?:user\.(?:message|\*)|history\.changed|\*)$/;

/** The events that it has transitions for, that the application may send, and that are none of `events`. */
export function eventsMissingFrom(events: readonly ApplicationEvent[], workflow: Workflow, code: UserCode): string[] {
  const sent = events.map(({ type }) => type);
  const raised = eventsOnlyRaised(events, workflow);
  const isSent = (awaited: string): boolean =>
    sent.some((type) => (awaited.endsWith('.*') ? `${type}.`.startsWith(awaited.slice(0, -1)) : type === awaited));
  // Behind a `*`, it is a guard or an action that names the event.
  const compared = code.comparedWith(codeOf(workflow), 'event.type').filter((type) => typeof type === 'string');
  const named = compared.filter(
    (type) => /^[\w-]+(\.[\w-]+)*$/.test(type) && !/^(call|result|failure|user)$/.test(type),
  );
  const awaited = new Set([...statesOf(workflow).flatMap((node) => [...node.transitions.keys()]), ...named]);
  return [...awaited].filter(
    (event) => !NOT_OF_THE_APPLICATION.test(event) && !raised.includes(event) && !isSent(event),
  );
}
