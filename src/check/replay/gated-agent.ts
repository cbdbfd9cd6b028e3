// The real Agent, with a gate between its charts and their effects.

import type { AnyActorRef } from 'xstate';
import type { Effect } from '../../../machines/effects.ts';
import { Agent } from '../../kernel/handle/agent.ts';
import { owedBy, resumePoint } from '../../kernel/records/facts.ts';
import { isObject } from '../../kernel/json.ts';
import type { Pending } from '../../kernel/run/pending.ts';
import type { AgentRecord } from '../../kernel/records/records.ts';
import type { RunResult } from '../../kernel/records/result.ts';
import type { RunData } from '../../kernel/records/run-data.ts';
import type { Run } from '../../kernel/run/run.ts';
import type { CompiledSchema } from '../../kernel/schema/schema.ts';
import type { Terms } from '../watch/rules.ts';
import type { CheckedOptions } from '../subject/subject.ts';

export interface Gate {
  perform(effect: Effect, actor: AnyActorRef, pass: (actor: AnyActorRef) => void): void;
  commit(record: AgentRecord): void;
}

export class GatedAgent extends Agent {
  /** Undefined once its process has died, or its replay is over. */
  gate: Gate | undefined;

  get run(): Run | undefined {
    return this.host?.run;
  }

  get result(): RunResult<unknown> | undefined {
    return this.latest;
  }

  get terms(): Terms {
    return { tools: this.config.toolsByName, policy: this.settings.policy };
  }

  start(start: Run['start']): void {
    this.launch({ ...start, owed: 'reply' }).catch(() => {});
  }

  resume(data: RunData, output: CompiledSchema | undefined): void {
    const resume = { data, point: resumePoint(data, this.settings, this.config) };
    this.launch({ owed: owedBy(data.messages), resume, output: data.outputSchema && output }).catch(() => {});
  }

  /** Takes over the queued input of an agent that has crashed or let go of its run. */
  restore(from: Agent, ...openRuns: ('none' | 'interrupted' | 'elsewhere')[]): void {
    if (from !== this) for (const input of from.state.queued) void this.inbox.add(input);
    const { steering, followUp } = from.actor.getSnapshot().context;
    for (const openRun of openRuns)
      this.actor.send({ type: 'restored', openRun, queues: { steering, followUp, waking: [] } });
  }

  takeBack(id: string): void {
    this.dequeue(id, false);
  }

  protected override refuseIfBusy(method: string): void {
    if (!this.gate) throw new Error(`${method}() cannot be called on the agent of a replay. Make a new Agent.`);
    super.refuseIfBusy(method);
  }

  protected override perform(effect: Effect, actor: AnyActorRef): void {
    this.gate?.perform(effect, actor, (from) => super.perform(effect, from));
  }

  protected override commit(records: AgentRecord[]): undefined {
    for (const record of records) this.gate?.commit(record);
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
    const validate = isObject(standard) && counted(standard.validate as () => unknown);
    return Object.create(tool, {
      needsApproval: { value: typeof needsApproval === 'function' ? counted(needsApproval.bind(tool)) : needsApproval },
      parameters: {
        value: validate ? { '~standard': Object.create(standard, { validate: { value: validate } }) } : parameters,
      },
    }) as typeof tool;
  });
  return { ...options, tools, afterToolCall: options.afterToolCall && counted(options.afterToolCall.bind(options)) };
}
