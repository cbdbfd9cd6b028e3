// Stepping a conversation's workflow, and what a record keeps of each step.

import { describe } from '../errors.ts';
import { frozenJson, isObject } from '../json.ts';
import type { ApplicationEvent, WorkflowState, WorkflowTransition } from './types.ts';
import { isForbidden, type CallAttempt, type Forbidden, type Move, type Workflow } from './workflow.ts';

/** Where a conversation's workflow is. `state` is absent until its first step, and after a reset. */
export interface WorkflowPlace {
  /** Counts the changes, so that two processes cannot both build on one state. */
  readonly revision: number;
  readonly state?: WorkflowState;
}

/** One event's effect, stored in the record that caused it. */
export interface WorkflowStep {
  /** The step is right only while the workflow is at this revision. */
  readonly revision: number;
  readonly event: string;
  readonly transitions?: readonly WorkflowTransition[];
  /** Given if it has changed, or had not been stored. */
  readonly state?: WorkflowState;
  readonly changed?: true;
  /** The step reached the final state. */
  readonly ends?: true;
}

/** Works out steps that follow one another, before any of them is committed. */
export class Stepper {
  readonly #workflow: Workflow;
  readonly #input: unknown;
  #place: WorkflowPlace;
  #initial: WorkflowState | undefined;

  /** `input` is the agent's `context`. */
  constructor(workflow: Workflow, place: WorkflowPlace | undefined, input: unknown) {
    this.#workflow = workflow;
    this.#place = place ?? { revision: 0 };
    this.#input = input;
  }

  get state(): WorkflowState {
    return this.#place.state ?? (this.#initial ??= this.#workflow.initial(this.#input));
  }

  call(attempt: CallAttempt): WorkflowStep | Forbidden {
    const answer = this.#workflow.call(this.state, attempt);
    return isForbidden(answer) ? answer : this.#take(`call.${attempt.name}`, answer);
  }

  /** Throws if a guard or an action does. */
  send(event: ApplicationEvent, call?: number): WorkflowStep {
    return this.#take(event.type, this.#workflow.send(this.state, event, call));
  }

  /** A step for an event that the machine is not told of. Like a change, it makes a writer in a race decide again. */
  passOver(event: string): WorkflowStep {
    return { revision: this.#place.revision, event, state: this.state };
  }

  #take(event: string, { state, transitions }: Move): WorkflowStep {
    const changed = state !== this.state;
    const step: WorkflowStep = {
      revision: this.#place.revision,
      event,
      ...(transitions.length > 0 && { transitions }),
      ...((changed || !this.#place.state) && { state }),
      ...(changed && { changed }),
      ...(changed && this.#workflow.isFinal(state) && { ends: true }),
    };
    if (step.state) this.#place = { revision: step.revision + 1, state };
    return step;
  }
}

const OF_THE_LOOP = /^(?:(?:call|result|failure|xstate)(?:\.|$)|user\.message$|history\.changed$)|\*/;

/** A checked copy of an event that is given to `send`. */
export function toApplicationEvent(given: unknown): ApplicationEvent {
  if (!isObject(given) || typeof given.type !== 'string' || !given.type)
    throw new TypeError('send() needs an event: an object with a "type", such as { type: "manager.agreed" }.');
  let event: ApplicationEvent;
  try {
    event = frozenJson(given, 'event') as ApplicationEvent;
  } catch (cause) {
    throw new TypeError(`An event is stored, so it must be JSON: ${describe(cause)}`, { cause });
  }
  if (OF_THE_LOOP.test(event.type))
    throw new TypeError(`send() cannot send "${event.type}": only the loop sends such events. Use a type of your own.`);
  return event;
}
