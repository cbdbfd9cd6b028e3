// What each part of the page is given to draw, and what it may ask for.

import type { Moment } from './moment.ts';
import type { ActorLog, AgentLog, RunLog, Session } from './session.ts';

export interface View extends Moment {
  session: Session;
  agent: AgentLog;
  run: RunLog | undefined;
  /** The tool actors of the latest batch, and the one whose chart is shown. */
  tools: ActorLog[];
  tool: ActorLog | undefined;
  /** The time of the moment that is shown. */
  t: number;
}

export interface Controls {
  select(agent: AgentLog, tool?: ActorLog): void;
  /** Shows the moment of an entry. With no entry, follows the latest. */
  seek(at?: number, t?: number): void;
  step(by: number, unit: 'transition' | 'turn' | 'run'): void;
  redraw(): void;
}
