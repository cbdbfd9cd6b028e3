// The types that a user writes a workflow with. They are derived from the agent's tools.

import type { StateValue } from 'xstate';
import type { JsonObject } from '../json.ts';
import type { Model, ThinkingLevel } from '../model/model.ts';
import type { AnyTool, Tool, WrappedResult } from '../tools/tool.ts';

type Tools = readonly AnyTool[];

type ResultSeen<Result> = Result extends WrappedResult<infer Details> ? Details : Result;

type EventsOf<T> =
  T extends Tool<infer Args, never, infer Name, infer Result, never>
    ? | { type: `call.${Name}`; args: Args }
      | { type: `result.${Name}`; args: Args; result: ResultSeen<Awaited<Result>> }
      | { type: `failure.${Name}`; args: Args }
    : never;

/** Every event that the loop sends to the workflow of an agent with these tools. */
export type WorkflowEvent<T extends Tools> =
  | EventsOf<T[number]>
  | { type: 'user.message'; text: string }
  | { type: 'history.changed' };

/** What a state of a workflow can say in its `meta`. */
export interface WorkflowMeta<T extends Tools = Tools, MachineContext = never> {
  /** Offered while the state is active, besides those that its `call.<tool>` transitions name. */
  tools?: readonly T[number]['name'][];
  /** Added to the agent's. */
  systemPrompt?: string | ((context: MachineContext) => string);
  model?: Model;
  thinkingLevel?: ThinkingLevel;
}

/** For `setup({ types: {} as WorkflowTypes<typeof tools, MachineContext> })`. `Input` is the agent's `context`. */
export interface WorkflowTypes<
  T extends Tools,
  MachineContext extends object = object,
  OwnEvent extends { type: string } = never,
  Input = unknown,
> {
  context: MachineContext;
  events: WorkflowEvent<T> | OwnEvent;
  input: Input;
  meta: WorkflowMeta<T, MachineContext>;
}

/** An event of the application's own, for `send`. It must be JSON. */
export interface ApplicationEvent {
  readonly type: string;
  readonly [field: string]: unknown;
}

/** `state.workflow`. */
export interface WorkflowView {
  readonly value: StateValue;
  readonly context: JsonObject;
}

/** A workflow's state as it is stored. States are named by their keys from the root, joined with dots. */
export interface WorkflowState extends WorkflowView {
  /** For each history state, the states that it remembers. */
  readonly history?: Readonly<Record<string, readonly string[]>>;
}

/** Brings a stored state up to date. It also gets those that are, and must return them as they are, or nothing. */
export type MigrateWorkflow = (stored: WorkflowState) => WorkflowState | undefined | void;

/** Names one transition: its state ('' for the root), its event ('' for `always`), and its place among that event's. */
export interface WorkflowTransition {
  readonly state: string;
  readonly event: string;
  readonly index: number;
}
