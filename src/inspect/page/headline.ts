// One sentence on what the agent is doing, or waiting for.

import { clip } from './format.ts';
import { ifPast, latest, openApproval, statusAt, stayOf, toneOfEnding, toneOfState, visitAt } from './moment.ts';
import type { Tone } from './moment.ts';
import type { View } from './view.ts';

export interface Headline {
  tone: Tone;
  text: string;
  time: string;
}

function list(names: string[]): string {
  const distinct = [...new Set(names)].map((name) => {
    const count = names.filter((other) => other === name).length;
    return count > 1 ? `${name} ×${count}` : name;
  });
  return distinct.slice(0, 3).join(', ') + (distinct.length > 3 ? ` and ${distinct.length - 3} more` : '');
}

function activity({ agent, tools, at }: View, state: string): string | undefined {
  const reply = latest(agent.replies, at);
  // A stored conversation can wait for an approval while no actor runs.
  const calls = new Set([...tools.map(({ call }) => call), ...(reply?.calls ?? [])]);
  const asking = [...calls].flatMap((call) => openApproval(call, at)?.request.name ?? []);
  if (asking.length > 0) return `Waiting for approval of ${list(asking)}`;
  const running = tools.flatMap((tool) => (visitAt(tool, at)?.state === 'executing' ? (tool.call?.name ?? []) : []));
  if (running.length > 0 && state === 'tool-batch') return `Running ${list(running)}`;
  const end = ifPast(reply?.end, at);
  if (state === 'retrying' && end?.type === 'retry') return `Retrying after ${clip(end.error, 200)}`;
  if (state !== 'streaming' || !reply?.start || end) return undefined;
  return `${ifPast(reply.deltas[0], at) ? 'Streaming from' : 'Waiting for'} ${reply.start.model}`;
}

export function headlineOf(view: View, describe: (chart: string, state: string) => string): Headline {
  const { agent, run, at } = view;
  const visit = statusAt(agent, at);
  if (ifPast(agent.unwatched, at)) return { tone: 'idle', text: 'No longer watched', time: '' };
  if (!visit) return { tone: 'idle', text: 'Not watched yet', time: '' };
  const { state } = visit;
  const end = ifPast(run?.end, at);
  if (state === 'idle' && end) {
    const text = `Run ended: ${end.reason}${end.detail ? ` (${clip(end.detail, 200)})` : ''}`;
    return { tone: toneOfEnding(end.reason), text, time: '' };
  }
  const text = activity(view, state) ?? (describe(visit === visitAt(agent.root, at) ? 'agent' : 'run', state) || state);
  return { tone: toneOfState(state), text, time: stayOf(visit, view) };
}
