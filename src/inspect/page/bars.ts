// What the timeline draws for a stretch of time.

import type { AgentLog } from './agent-log.ts';
import { shortName } from './format.ts';
import type { CallLog, ReplyLog } from './logs.ts';
import { countUpTo, toneOfState } from './moment.ts';

const MOST_ROWS = 12;

export interface Bar {
  lane: 'state' | 'model' | 'tools';
  row: number;
  /** Into how many rows the lane is split here. */
  rows?: number;
  kind: 'state' | 'model' | 'failed' | 'retry' | 'pending' | 'approval' | 'tool' | 'hook' | 'pause' | 'input' | 'note';
  start: number;
  /** Absent while it lasts. */
  end: number | undefined;
  label: string;
  tone?: string;
  /** The call that a click on it chooses. */
  call?: CallLog;
}

function replyBars({ start, request, end }: ReplyLog, next: ReplyLog | undefined, runEnd: number | undefined): Bar[] {
  const lane = { lane: 'model', row: 0 } as const;
  const failed = end && (end.type !== 'message' || end.stopReason === 'error' || end.stopReason === 'aborted');
  const bars: Bar[] = [];
  if (start)
    bars.push({
      ...lane,
      kind: failed ? 'failed' : 'model',
      start: (request ?? start).t,
      end: end?.t,
      label: start.model,
    });
  if (end?.type === 'retry') {
    const until = Math.min(next?.start?.t ?? Infinity, runEnd ?? Infinity);
    bars.push({
      ...lane,
      kind: 'retry',
      tone: 'wait',
      start: end.t,
      end: until < Infinity ? until : undefined,
      label: 'retry',
    });
  }
  return bars;
}

function laneOf(call: CallLog): Pick<Bar, 'lane' | 'row' | 'rows' | 'call'> {
  const rows = Math.min(Math.max(call.of, 3), MOST_ROWS);
  return { lane: 'tools', row: call.position % rows, rows, call };
}

/** They are painted over the bar of the model or the tool, which is not to blame for that time. */
function stayBars(agent: AgentLog): Bar[] {
  const ofModel = { lane: 'model', row: 0 } as const;
  const ofState = { lane: 'state', row: 0 } as const;
  const waits = agent.waits.map(({ start: { name, since, call }, end }): Bar => {
    const lane = call === undefined ? ofState : laneOf(agent.call(call));
    return { ...lane, kind: 'hook', tone: 'wait', start: since, end: end?.t, label: name };
  });
  const compactions = agent.compactions.map(({ start, end }): Bar => ({
    ...ofModel,
    kind: 'model',
    start: start.t,
    end: end?.t,
    label: 'summary',
  }));
  const pauses = agent.pauses.map(({ start, end }): Bar => ({
    ...ofState,
    kind: 'pause',
    tone: 'wait',
    start: start.t,
    end: end?.t,
    label: 'paused',
  }));
  return [...waits, ...compactions, ...pauses];
}

function callBars(call: CallLog, runEnd: number | undefined): Bar[] {
  const { start, began, end, approvals, name } = call;
  if (!start) return [];
  const lane = laneOf(call);
  const until = end?.t ?? runEnd;
  const bars: Bar[] = [{ ...lane, kind: 'pending', start: start.t, end: began ?? until, label: '' }];
  if (began !== undefined || end)
    bars.push({
      ...lane,
      kind: 'tool',
      start: began ?? until ?? 0,
      end: until,
      label: shortName(name),
      tone: end?.isError ? 'bad' : undefined,
    });
  for (const { request, end: decision } of approvals)
    bars.push({
      ...lane,
      kind: 'approval',
      tone: 'wait',
      start: request.t,
      end: decision?.t ?? until,
      label: `approve ${shortName(request.name)}?`,
    });
  return bars;
}

/** The bars between two times, in the order in which they are painted. */
export function barsOf(agent: AgentLog, from: number, to: number): Bar[] {
  const { runs, replies, calls, stops } = agent;
  const runsBy = (t: number): number => countUpTo(runs, t, ({ visits }) => visits[0]?.t ?? 0);
  const runEndAfter = (t: number): number | undefined => runs[Math.max(0, runsBy(t) - 1)]?.end?.t;
  const isShown = (start: number | undefined, end = Infinity): boolean =>
    start !== undefined && start <= to && end >= from;
  const bars: Bar[] = [];

  for (const { visits } of runs.slice(Math.max(0, runsBy(from) - 1), runsBy(to)))
    for (const [index, { state, since, left, final }] of visits.entries()) {
      if (final || visits[index - 1]?.left === left || !isShown(since, left.t)) continue;
      const label = state.split('.')[0] ?? '';
      bars.push({ lane: 'state', row: 0, kind: 'state', start: since, end: left.t, label, tone: toneOfState(state) });
    }
  for (const [index, reply] of replies.entries())
    if (isShown(reply.start?.t, replies[index + 1]?.start?.t))
      bars.push(...replyBars(reply, replies[index + 1], runEndAfter(reply.start?.t ?? 0)));
  for (const call of calls)
    if (isShown(call.start?.t, call.end?.t)) bars.push(...callBars(call, runEndAfter(call.start?.t ?? 0)));
  bars.push(...stayBars(agent));
  for (const stop of stops)
    if (stop.type === 'queued' || stop.type === 'note') {
      const kind = stop.type === 'note' ? 'note' : 'input';
      bars.push({ lane: 'state', row: 1, kind, start: stop.t, end: stop.t, label: stop.text });
    }
  return bars.filter(({ start, end }) => isShown(start, end));
}
