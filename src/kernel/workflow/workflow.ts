// What the loop asks of a workflow. Every method is pure, and to the loop a state is JSON that it only passes back.

import type { AnyStateMachine, StateValue } from 'xstate';
import type { Model, ThinkingLevel } from '../model/model.ts';
import type { Tool } from '../tools/tool.ts';
import type { ApplicationEvent, WorkflowState, WorkflowTransition, WorkflowView } from './types.ts';

/** What an event does to a workflow. `state` is the very one that was given, if nothing changed. */
export interface Move {
  state: WorkflowState;
  transitions: readonly WorkflowTransition[];
  /** The state's value after each microstep, so that transient states show too. */
  values: readonly StateValue[];
}

/** Why a workflow refuses a call. */
export interface Forbidden {
  /** For the model. */
  reason: string;
  /** Those that did not allow it. None if no active state offers the tool, or if a guard or an action threw. */
  forbiddenBy: readonly WorkflowTransition[];
}

/** What the active states say about the next request. */
export interface RequestSetup {
  /** The same set for as long as the same tools are offered. Undefined offers all. */
  tools: ReadonlySet<string> | undefined;
  systemPrompts: readonly string[];
  model: Model | undefined;
  thinkingLevel: ThinkingLevel | undefined;
}

export interface CallAttempt {
  name: string;
  args: unknown;
  /** The call's position in its reply. */
  call: number;
  phase: 'preflight' | 'start';
}

/** A method that is given a state throws if the machine no longer has that state. */
export interface Workflow {
  readonly machine: AnyStateMachine;
  /** Throws unless an agent with these tools can keep the workflow's rules. */
  checkTools(tools: readonly Tool[]): void;
  /** `input` is the agent's `context`. */
  initial(input: unknown): WorkflowState;
  view(state: WorkflowState): WorkflowView;
  isFinal(state: WorkflowState): boolean;
  request(state: WorkflowState): RequestSetup;
  offers(state: WorkflowState, name: string): boolean;
  call(state: WorkflowState, attempt: CallAttempt): Move | Forbidden;
  /** Any event but a call's. `call` is the position of the call that it is about. Throws if a guard or action does. */
  send(state: WorkflowState, event: ApplicationEvent, call?: number): Move;
}

export const NOT_OFFERED: Forbidden = { reason: 'The tool is not available at this point.', forbiddenBy: [] };

export const isForbidden = (answer: object): answer is Forbidden => 'forbiddenBy' in answer;
