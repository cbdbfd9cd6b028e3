// The real Agent, with a gate between its charts and their effects.

import type { AnyActorRef } from 'xstate';
import type { agentMachine, OpenRun } from '../../../machines/agent.ts';
import type { Effect } from '../../../machines/effects.ts';
import { drivenAgent, type Agent } from '../../kernel/handle/agent.ts';
import type { Driver } from '../../kernel/handle/driver.ts';
import type { LocalRunner } from '../../kernel/handle/local-runner.ts';
import { partsOf } from '../../kernel/handle/parts.ts';
import { type Launch } from '../../kernel/handle/launch.ts';
import { isObject } from '../../kernel/json.ts';
import type { AgentOptions } from '../../kernel/options/options.ts';
import type { Pending } from '../../kernel/run/pending.ts';
import type { AgentRecord } from '../../kernel/records/records.ts';
import type { RunResult } from '../../kernel/records/result.ts';
import type { Run } from '../../kernel/run/run.ts';
import type { CompiledSchema } from '../../kernel/schema/schema.ts';
import type { Terms } from '../watch/rules.ts';
import type { CheckedOptions } from '../subject/subject.ts';

export interface Gate {
  perform(effect: Effect, actor: AnyActorRef, pass: (actor: AnyActorRef) => void): void;
  commit(record: AgentRecord): void;
}

export class GatedAgent {
  readonly agent: Agent;
  /** All that has been committed, also by the agents that crashed before this one. */
  readonly records: AgentRecord[];
  /** Undefined once its process has died, or its replay is over. */
  gate: Gate | undefined;
  readonly #runner: LocalRunner;

  constructor(options: AgentOptions, chart: typeof agentMachine, records: readonly AgentRecord[] = []) {
    this.records = [...records];
    const driver: Driver = {
      chart,
      gate: (effect, actor, pass) => this.gate?.perform(effect, actor, pass),
      commit: (written) => {
        this.records.push(...written);
        for (const record of written) this.gate?.commit(record);
        return undefined;
      },
    };
    this.agent = drivenAgent(options, driver, records);
    this.#runner = partsOf(this.agent)?.runner.local as LocalRunner;
  }

  get run(): Run | undefined {
    return this.#runner.run;
  }

  get result(): RunResult<unknown> | undefined {
    return this.#runner.latest?.result;
  }

  get terms(): Terms {
    return { tools: this.#runner.config.toolsByName, policy: this.#runner.settings.policy };
  }

  start(start: Run['start']): void {
    this.#runner.start({ ...this.#launch(), ...start }).catch(() => {});
  }

  resume(output: CompiledSchema | undefined): void {
    this.#runner.resume({ ...this.#launch(), output }).catch(() => {});
  }

  /** Tells the agent chart of a run that was interrupted. */
  restore(...openRuns: OpenRun[]): void {
    for (const openRun of openRuns) this.#runner.restore(openRun, []);
  }

  /** Leaves the agent as it is for good. */
  freeze(): void {
    this.gate = undefined;
    const { run } = this;
    if (run) run.closed = true;
    run?.cancel();
    const { view } = partsOf(this.agent) ?? {};
    if (view) view.closedBy = new Error('No verb can be called on the agent of a replay. Make a new Agent.');
  }

  #launch(): Launch {
    return { verb: 'prompt', runId: this.#runner.newId(), owed: 'reply', watchSignal: () => () => {} };
  }
}

/** The user's code may take its time. These options count it in `pending` while it does. */
export function awaitable(options: CheckedOptions, pending: Pending): CheckedOptions {
  const counted =
    <Args extends unknown[], Result>(code: (...args: Args) => Result) =>
    (...args: Args): Result => {
      const result = code(...args);
      pending.add(Promise.resolve(result));
      return result;
    };
  const tools = options.tools?.map((tool) => {
    const { needsApproval, parameters } = tool;
    const standard: unknown = parameters && Reflect.get(parameters, '~standard');
    if (!isObject(standard)) return tool;
    const validate = counted(standard.validate as () => unknown);
    return Object.create(tool, {
      needsApproval: { value: typeof needsApproval === 'function' ? needsApproval.bind(tool) : needsApproval },
      parameters: { value: { '~standard': Object.create(standard, { validate: { value: validate } }) as object } },
    }) as typeof tool;
  });
  return { ...options, tools };
}
