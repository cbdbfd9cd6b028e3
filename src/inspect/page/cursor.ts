// Which agent, tool actor and moment the user has chosen.

import { countAt, countUpTo, latest, openApproval, toolsAt, visitAt } from './moment.ts';
import type { ActorLog, AgentLog, Session } from './session.ts';
import type { Controls, View } from './view.ts';

export class Cursor implements Controls {
  readonly redraw: () => void;
  #session: Session | undefined;
  #agentId: number | undefined;
  #tool: ActorLog | undefined;
  /** Absent while the view follows the latest entry. */
  #held: { at: number; t: number } | undefined;

  constructor(redraw: () => void) {
    this.redraw = redraw;
  }

  get #agent(): AgentLog | undefined {
    return this.#session?.agents.get(this.#agentId ?? 0) ?? this.#session?.roots[0];
  }

  get #at(): number {
    return this.#held?.at ?? (this.#session?.entries.length ?? 0) - 1;
  }

  view(session: Session, clock: number): View | undefined {
    if (session !== this.#session) this.#moveTo(session);
    const [agent, at] = [this.#agent, this.#at];
    if (!agent) return undefined;
    const now = agent.unwatched?.t ?? clock;
    const run = latest(agent.runs, at);
    const tools = toolsAt(run, at);
    const tool =
      tools.find((one) => one === this.#tool) ??
      tools.find((one) => this.#held && visitAt(one, at)?.at === at) ??
      tools.find(({ call }) => openApproval(call, at)) ??
      tools.find((one) => !visitAt(one, at)?.final) ??
      tools.at(-1);
    return {
      session,
      agent,
      run,
      tools,
      tool,
      at,
      now,
      t: Math.min(this.#held?.t ?? now, now),
      following: !this.#held,
    };
  }

  select(agent: AgentLog, tool?: ActorLog): void {
    [this.#agentId, this.#tool] = [agent.id, tool];
    this.redraw();
  }

  seek(at?: number, t = this.#session?.entries[at ?? 0]?.t ?? 0): void {
    this.#held = at === undefined ? undefined : { at, t };
    this.redraw();
  }

  step(by: number, unit: 'transition' | 'turn' | 'run'): void {
    const agent = this.#agent;
    if (!agent) return;
    const stops = { transition: agent.stops, turn: agent.replies, run: agent.runs }[unit];
    const index = countAt(stops, this.#at) - 1 + by;
    const stop = stops[Math.max(index, 0)];
    if (stop || by > 0) this.seek(stop?.at);
  }

  // The server starts its stream again after it has dropped old entries. The moment is then found by its time.
  #moveTo(session: Session): void {
    const isSame = session.header.startedAt === this.#session?.header.startedAt;
    const t = isSame ? this.#held?.t : undefined;
    const at = countUpTo(session.entries, t ?? 0, (entry) => entry.t) - 1;
    this.#held = t !== undefined && at < session.entries.length - 1 ? { at, t } : undefined;
    if (!isSame) this.#agentId = undefined;
    this.#session = session;
  }
}
