// The loop's behaviour, told only through an agent's verbs, so that every way to open an agent runs the same tests.
// They await each verb, wait for an event before they read the ones before it, and need no fake clock.

import type { Agent, AgentOptions } from 'loopchart';
import { scriptedModel, type ScriptStep } from 'loopchart/testing';
import { describe, onTestFinished } from 'vitest';
import { abortCallBehaviours } from './behaviours-abort-call.ts';
import { approvalBehaviours } from './behaviours-approvals.ts';
import { editBehaviours } from './behaviours-edits.ts';
import { endingBehaviours } from './behaviours-endings.ts';
import { outcomeBehaviours } from './behaviours-outcomes.ts';
import { queueBehaviours } from './behaviours-queues.ts';
import { replyBehaviours } from './behaviours-replies.ts';
import { resultBehaviours } from './behaviours-results.ts';
import { workflowBehaviours } from './behaviours-workflow.ts';
import { turnBehaviours } from './behaviours-turns.ts';
import { assertValidRequest } from './contract.ts';
import { watch } from './script.ts';

type Verb =
  | 'prompt'
  | 'continue'
  | 'steer'
  | 'followUp'
  | 'abort'
  | 'stop'
  | 'approve'
  | 'deny'
  | 'respond'
  | 'abortCall'
  | 'waitForIdle';

/** Any verb may answer with a promise, and so may `state`. `state` is read after `agent_end` or a suspension only. */
export type Handle = { subscribe(...args: Parameters<Agent['subscribe']>): unknown } & {
  [V in Verb | 'configure' | 'reset']: (...args: Parameters<Agent[V]>) => Promise<Awaited<ReturnType<Agent[V]>>>;
} & { state: Promise<Agent['state']> };

/** Opens a new, empty conversation. Close it with vitest's `onTestFinished`. */
export type Open = (options: AgentOptions) => Promise<Handle | Agent>;

/** The tests of a verb that a handle does not have are left out. */
export interface Lacks {
  configure?: true;
  reset?: true;
  /** Its `respond` takes only JSON. */
  toolResult?: true;
}

const starter =
  (open: Open) =>
  async (script: Parameters<typeof scriptedModel>[0] | ScriptStep[], options: Partial<AgentOptions> = {}) => {
    const model = scriptedModel(script);
    const agent = (await open({ model, retry: { baseDelayMs: 0 }, ...options })) as Handle;
    const seen = watch(agent);
    await seen.subscribed;
    onTestFinished(() => model.requests.forEach(assertValidRequest));
    return { agent, model, seen };
  };

export type Start = ReturnType<typeof starter>;

/** Registers the tests. */
export function behaviours(open: Open, lacks: Lacks = {}): void {
  const start = starter(open);
  describe('turns and batches', () => {
    turnBehaviours(start, lacks);
  });
  describe('steering and follow-ups', () => {
    queueBehaviours(start, lacks);
  });
  describe('endings, retries and abort', () => {
    endingBehaviours(start);
  });
  describe('approvals', () => {
    approvalBehaviours(start);
  });
  describe('people: edited approvals', () => {
    editBehaviours(start);
  });
  describe('people: results from outside', () => {
    resultBehaviours(start, lacks);
  });
  describe('people: abortCall', () => {
    abortCallBehaviours(start);
  });
  describe('outcomes', () => {
    outcomeBehaviours(start);
  });
  describe('control over a reply', () => {
    replyBehaviours(start);
  });
  describe('a workflow', () => {
    workflowBehaviours(start);
  });
}
