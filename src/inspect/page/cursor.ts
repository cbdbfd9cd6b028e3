// Which agent, tool actor, moment and pane the user has chosen. The choice outlasts a reload.

import type { AgentLog } from './agent-log.ts';
import type { ActorLog } from './logs.ts';
import { countAt, countUpTo, latest, openApproval, toolsAt, visitAt } from './moment.ts';
import type { Session } from './session.ts';
import { endOfStep, violationStep } from './story.ts';
import type { Controls, Pane, View } from './view.ts';

/** Names no position, since those change when the server starts its stream again after dropping old entries. */
interface Choice {
  /** The `startedAt` of the trace that it is about. */
  trace?: string;
  agent?: number;
  call?: string;
  /** Absent while the view follows the latest entry. `later` counts the entries up to `t` that are yet to happen. */
  moment?: { t: number; later: number };
  pane?: Pane;
  tab?: string;
}

const KEY = 'choice';

export class Cursor implements Controls {
  readonly redraw: () => void;
  #session: Session | undefined;
  #choice = JSON.parse(sessionStorage.getItem(KEY) ?? '{}') as Choice;

  constructor(redraw: () => void) {
    this.redraw = redraw;
  }

  get #agent(): AgentLog | undefined {
    return this.#session?.agents.get(this.#choice.agent ?? 0) ?? this.#session?.roots[0];
  }

  /** The moment that is held. Until the user moves, a counterexample holds that of its violation. */
  get #held(): { at: number; t: number } | undefined {
    const session = this.#session;
    const timeline = this.#agent?.timeline ?? [];
    const { moment } = this.#choice;
    if (moment) {
      const entry = timeline[countUpTo(timeline, moment.t, ({ t }) => t) - 1 - moment.later];
      return { at: entry?.at ?? -1, t: moment.t };
    }
    const step = session && !('moment' in this.#choice) ? violationStep(session) : undefined;
    return session && step ? latest(timeline, endOfStep(session, step)) : undefined;
  }

  get #at(): number {
    return this.#held?.at ?? (this.#session?.entries.length ?? 0) - 1;
  }

  view(session: Session, clock: number): View | undefined {
    const trace = session.header.startedAt;
    if (trace !== this.#choice.trace) this.#choice = { trace, pane: this.#choice.pane };
    this.#session = session;
    const agent = this.#agent;
    if (!agent) return undefined;
    const held = this.#held;
    const at = this.#at;
    const now = agent.isStored ? (agent.timeline.at(-1)?.t ?? 0) : (agent.unwatched?.t ?? clock);
    const run = latest(agent.runs, at);
    const tools = toolsAt(run, at);
    const { call: chosen, pane = 'charts', tab } = this.#choice;
    const tool =
      tools.find(({ call }) => call?.id === chosen) ??
      tools.find((one) => held && visitAt(one, at)?.at === at) ??
      tools.find(({ call }) => openApproval(call, at)) ??
      tools.find((one) => !visitAt(one, at)?.final) ??
      tools.at(-1);
    const t = Math.min(held?.t ?? now, now);
    return { session, agent, run, tools, tool, at, now, t, storedAt: agent.storedAt, following: !held, pane, tab };
  }

  select(agent: AgentLog, tool?: ActorLog): void {
    // A moment on one clock means nothing on another.
    if (agent.timeline !== this.#agent?.timeline) this.#choose({ moment: undefined });
    this.#choose({ agent: agent.id, call: tool?.call?.id, ...(tool && { pane: 'charts', tab: 'tool' }) });
  }

  seek(at?: number, time?: number): void {
    const timeline = this.#agent?.timeline ?? [];
    if (at === undefined) return this.#choose({ moment: undefined });
    const t = time ?? latest(timeline, at)?.t ?? 0;
    this.#choose({ moment: { t, later: countUpTo(timeline, t, (entry) => entry.t) - countAt(timeline, at) } });
  }

  step(by: 1 | -1, unit: 'transition' | 'turn' | 'run'): void {
    const agent = this.#agent;
    if (!agent) return;
    const stops = { transition: agent.stops, turn: agent.replies, run: agent.runs }[unit];
    const stop = by > 0 ? stops[countAt(stops, this.#at)] : latest<{ at: number }>(stops, this.#at - 1);
    if (stop || by > 0) this.seek(stop?.at);
  }

  toStart(): void {
    this.seek(this.#agent?.stops[0]?.at ?? this.#agent?.at);
  }

  open(pane: Pane, tab = this.#choice.tab): void {
    this.#choose({ pane, tab });
  }

  #choose(changes: Choice): void {
    this.#choice = { ...this.#choice, ...changes };
    sessionStorage.setItem(KEY, JSON.stringify(this.#choice));
    this.redraw();
  }
}
