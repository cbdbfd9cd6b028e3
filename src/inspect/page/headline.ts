// One sentence on what the agent is doing, or waiting for.

import type { AgentLog } from './agent-log.ts';
import { clip, duration, endingOf, shortName } from './format.ts';
import type { RunLog, Stay } from './logs.ts';
import {
  ifPast,
  latest,
  openApproval,
  openStay,
  statusAt,
  stayOf,
  toneOfEnding,
  toneOfState,
  visitAt,
  waitsAt,
  type Tone,
} from './moment.ts';
import { isAtViolation } from './story.ts';
import type { View } from './view.ts';

export interface Headline {
  tone: Tone;
  text: string;
  time: string;
}

function list(names: string[]): string {
  const distinct = [...new Set(names)].map((name, _, all) => {
    const count = names.filter((other) => other === name).length;
    const shown = all.length > 1 ? shortName(name) : name;
    return count > 1 ? `${shown} ×${count}` : shown;
  });
  return distinct.slice(0, 3).join(', ') + (distinct.length > 3 ? ` and ${distinct.length - 3} more` : '');
}

const nameOfWait = ({ start: { name, call } }: Stay<'wait'>, agent: AgentLog): string =>
  call === undefined ? name : `${name} of ${agent.call(call).name}`;

/** What the model, the tools or a person are doing. A call that is in a hook is left out. */
function activity({ agent, tools, at }: View, state: string, waits: Stay<'wait'>[]): string | undefined {
  const reply = latest(agent.replies, at);
  const isInHook = (id: string | undefined): boolean => waits.some(({ start }) => start.call === id);
  // A stored conversation can wait for an approval while no actor runs.
  const calls = new Set([...tools.map(({ call }) => call), ...(reply?.calls ?? [])]);
  const asking = [...calls].flatMap((call) => openApproval(call, at)?.request.name ?? []);
  if (asking.length > 0) return `Waiting for approval of ${list(asking)}`;
  const inState = (wanted: string): string[] =>
    tools.flatMap((tool) =>
      visitAt(tool, at)?.state === wanted && !isInHook(tool.call?.id) ? (tool.call?.name ?? []) : [],
    );
  if (inState('executing').length > 0 && state === 'tool-batch') return `Running ${list(inState('executing'))}`;
  if (inState('awaiting-result').length > 0) return `Waiting for respond() to ${list(inState('awaiting-result'))}`;
  const end = ifPast(reply?.end, at);
  if (state === 'retrying' && end?.type === 'retry') return `Retrying after ${clip(end.error, 200)}`;
  if (state !== 'streaming' || !reply?.start || end) return undefined;
  // A listener can hold a request back after its reply has been announced.
  if (waits.length > 0 && !ifPast(reply.request, at)) return undefined;
  if (waits.some(({ start }) => start.name === 'afterReply')) return undefined;
  return `${ifPast(reply.deltas[0], at) ? 'Streaming from' : 'Waiting for'} ${reply.start.model}`;
}

function lengthOf(run: RunLog | undefined): string {
  const first = run?.visits[0];
  if (!first || !run.end) return '';
  return `${first.earlier ? '≥ ' : ''}${duration(run.end.t - first.t)}`;
}

export function headlineOf(view: View, describe: (chart: string, state: string) => string): Headline {
  const { agent, run, at, now, session } = view;
  const { story } = session.header;
  if (story && isAtViolation(view)) {
    const text = `${story.violated ? 'Violated' : 'Shown'}: ${story.property}. ${story.message}`;
    return { tone: story.violated ? 'bad' : 'good', text, time: '' };
  }
  if (ifPast(agent.unwatched, at)) return { tone: 'idle', text: 'No longer watched', time: '' };
  const pause = openStay(agent.pauses, at);
  if (pause)
    return {
      tone: 'wait',
      text: `Paused before ${pause.start.before}`,
      time: duration((pause.end?.t ?? now) - pause.start.t),
    };

  const visit = statusAt(agent, at);
  if (!visit) return { tone: 'idle', text: 'Not watched yet', time: '' };
  const { state } = visit;
  if (visit.crashed) return { tone: 'bad', text: 'The process crashed', time: '' };
  const end = run ? ifPast(run.end, at) : latest(agent.endings, at);
  const isRoot = visit === visitAt(agent.root, at);
  const waits = waitsAt(agent, view);
  const doing = activity(view, state, waits);
  if (end && !doing && waits.length === 0 && (!isRoot || state === 'idle' || visit.at < end.at))
    return { tone: toneOfEnding(end.reason), text: `Run ended: ${endingOf(end, 200)}`, time: lengthOf(run) };

  const [oldest] = waits;
  if (!oldest) {
    const text = doing ?? (describe(isRoot ? 'agent' : 'run', state) || state);
    return { tone: toneOfState(state), text, time: stayOf(visit, view) };
  }
  const waiting = `Waiting for ${list(waits.map((wait) => nameOfWait(wait, agent)))}`;
  if (doing) return { tone: toneOfState(state), text: `${doing} · ${waiting}`, time: stayOf(visit, view) };
  return { tone: 'wait', text: waiting, time: duration((oldest.end?.t ?? now) - oldest.start.since) };
}
