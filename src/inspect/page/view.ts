// What each part of the page is given to draw, and what it may ask for.

import type { AgentLog } from './agent-log.ts';
import type { ActorLog, RunLog } from './logs.ts';
import type { Moment } from './moment.ts';
import type { Session } from './session.ts';

export interface View extends Moment {
  session: Session;
  agent: AgentLog;
  run: RunLog | undefined;
  /** The tool actors of the latest batch, and the one whose chart is shown. */
  tools: ActorLog[];
  tool: ActorLog | undefined;
  pane: Pane;
  /** The chart that the user has opened, where charts are tabs. */
  tab: string | undefined;
}

export type Pane = 'charts' | 'request';

export interface Controls {
  select(agent: AgentLog, tool?: ActorLog): void;
  /** Shows the moment of an entry. With no entry, follows the latest. */
  seek(at?: number, t?: number): void;
  step(by: 1 | -1, unit: 'transition' | 'turn' | 'run'): void;
  open(pane: Pane, tab?: string): void;
  redraw(): void;
}
