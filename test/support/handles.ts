// What must hold on every kind of handle, and across its reopening: the tests that need more than one handle.

import type { AgentHandle, AgentOptions } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { describe, onTestFinished } from 'vitest';
import { assertValidRequest } from './contract.ts';
import { inputBehaviours } from './handles-input.ts';
import { stateBehaviours } from './handles-state.ts';
import { treeModel } from './handles-tree-model.ts';
import { treeBehaviours } from './handles-tree.ts';
import { watch } from './script.ts';

export interface Opened {
  agent: AgentHandle;
  /** Another handle on the same conversation, made from what is stored. A plain Agent's is made from its commits. */
  reopen(): Promise<AgentHandle>;
  /** Ends the process that drives the open run, and gives a new handle. Absent where a worker drives it. */
  crash?(): Promise<AgentHandle>;
}

/** Opens a new, empty conversation. Close its handles with vitest's `onTestFinished`. */
export type OpenKind = (options: AgentOptions) => Promise<Opened>;

const starter =
  (open: OpenKind) =>
  async (script: Parameters<typeof scriptedModel>[0], options: Partial<AgentOptions> = {}) => {
    const model = scriptedModel(script);
    const opened = await open({ model, retry: { baseDelayMs: 0 }, ...options });
    onTestFinished(() => model.requests.forEach(assertValidRequest));
    return { ...opened, model, seen: watch(opened.agent) };
  };

export type StartKind = ReturnType<typeof starter>;

/** Registers the tests. `runs` is how many seeded sequences the model test tries. */
export function handleBehaviours(open: OpenKind, runs: number): void {
  const start = starter(open);
  describe('input', () => {
    inputBehaviours(start);
  });
  describe('state', () => {
    stateBehaviours(start, runs);
  });
  describe('going back', () => {
    treeBehaviours(start);
    treeModel(start, runs);
  });
}
