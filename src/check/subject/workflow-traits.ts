// What can be seen of a workflow without stepping it. The graph guesses only the answers that it could give.

import { metaOf, statesFrom, transitionsOf } from '../../kernel/workflow/rules.ts';
import type { Workflow } from '../../kernel/workflow/workflow.ts';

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

/** A state's model, and XState's own code in an action or a guard. */
const NOT_THE_USERS = ['meta', 'resolve', 'execute', 'check', 'retryResolve'];

/** Its guards and actions. The hunt tries the numbers and strings that are written in them. */
export function codeOf(workflow: Workflow | undefined): unknown[] {
  const found = new Set<unknown>();
  const visit = (value: unknown): void => {
    if (Object(value) !== value || found.has(value)) return;
    found.add(value);
    for (const [key, inner] of Object.entries(value as object)) if (!NOT_THE_USERS.includes(key)) visit(inner);
  };
  visit(workflow?.machine.config);
  visit(workflow?.machine.implementations);
  // What XState's own functions, such as `assign`, are given is among their fields.
  return [...found].filter((value) => typeof value === 'function' && Object.keys(value).length === 0);
}
