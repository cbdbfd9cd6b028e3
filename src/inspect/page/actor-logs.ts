// The states that an agent's actors went through.

import type { ActorLog, At, CallLog, ReplyLog, RunLog, Visit } from './logs.ts';

function visit(actor: ActorLog, next: Omit<Visit, 'since' | 'left'>): void {
  const before = actor.visits.at(-1);
  if (before) before.left.t = next.t;
  actor.visits.push({ ...next, since: next.t, left: {} });
}

export class ActorLogs {
  /** The actors that last as long as the agent, by the ids of their charts. */
  readonly lasting = new Map<string, ActorLog>();
  readonly runs: RunLog[] = [];
  readonly #byId = new Map<string, ActorLog>();

  /** `reply` is the latest, and `call` the one that a tool actor is for. */
  add(entry: At<'actor'>, reply: ReplyLog | undefined, call: () => CallLog): void {
    const { at, t, state, earlier, final, chart } = entry;
    let actor: ActorLog;
    if (chart === 'run') actor = this.#run(at);
    else if (chart === 'tool') actor = this.#tool(entry, reply, call());
    else {
      actor = this.lasting.get(chart) ?? { at, visits: [] };
      this.lasting.set(chart, actor);
    }
    visit(actor, { at, t, state, earlier, final });
    this.#byId.set(entry.actor, actor);
  }

  has(id: string): boolean {
    return this.#byId.has(id);
  }

  step(step: At<'step'>): void {
    const actor = this.#byId.get(step.actor);
    const before = actor?.visits.at(-1);
    if (!actor || !before) return;
    const { at, t, to: state, final } = step;
    if (state === before.state) actor.visits.push({ ...before, at, t, step, final });
    else visit(actor, { at, t, state, step, final });
    if (actor.call && (state === 'executing' || state === 'awaiting-result')) actor.call.began ??= t;
  }

  crash({ at, t }: At): void {
    const run = this.runs.at(-1);
    for (const actor of run ? [run, ...(run.batches.at(-1)?.tools ?? [])] : []) {
      const last = actor.visits.at(-1);
      if (last && !last.final) visit(actor, { at, t, state: 'crashed', final: true, crashed: true });
    }
  }

  /** A run that a crash cut off goes on as the same run. */
  #run(at: number): RunLog {
    const last = this.runs.at(-1);
    if (last && !last.end && last.visits.at(-1)?.crashed) {
      last.batches.push({ at, reply: undefined, tools: [] });
      return last;
    }
    const run = { at, visits: [], batches: [], replies: [] };
    this.runs.push(run);
    return run;
  }

  #tool({ at, t, state }: At<'actor'>, reply: ReplyLog | undefined, call: CallLog): ActorLog {
    const { batches = [] } = this.runs.at(-1) ?? {};
    if (batches.length === 0 || batches.at(-1)?.reply !== reply) batches.push({ at, reply, tools: [] });
    const actor = { at, visits: [], call };
    batches.at(-1)?.tools.push(actor);
    call.actor = actor;
    if (state === 'executing' || state === 'blocked') call.began = t;
    return actor;
  }
}
