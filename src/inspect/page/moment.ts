// What was so at one entry of the trace.

import type { AgentLog } from './agent-log.ts';
import { duration } from './format.ts';
import type { ActorLog, ApprovalLog, At, CallLog, RunLog, Stay, Visit } from './logs.ts';

export interface Moment {
  /** The position of the last entry that has happened. */
  at: number;
  /** The time of the moment. */
  t: number;
  /** The present, or the end of a recording. */
  now: number;
  /** For a stored conversation, which may have gone on since: when its clock was 0, by the calendar. */
  storedAt: number | undefined;
  /** The moment moves on as entries arrive. */
  following: boolean;
}

/** How many of the sorted `items` have a `key` of at most `limit`. */
export function countUpTo<T>(items: readonly T[], limit: number, key: (item: T) => number): number {
  let low = 0;
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (key(items[middle] as T) <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

export const countAt = (items: readonly { at: number }[], at: number): number =>
  countUpTo(items, at, (item) => item.at);

export const latest = <T extends { at: number }>(items: readonly T[], at: number): T | undefined =>
  items[countAt(items, at) - 1];

export const ifPast = <T extends { at: number }>(item: T | undefined, at: number): T | undefined =>
  item && item.at <= at ? item : undefined;

export const visitAt = (actor: ActorLog | undefined, at: number): Visit | undefined =>
  actor && latest(actor.visits, at);

/** A final state is active only at the very step that enters it. */
export const isOver = (visit: Visit, at: number): boolean => visit.final === true && visit.at < at;

/** The whole stay in a state, or as much of it as there has been. */
export function stayOf({ since, left, earlier }: Visit, { now, storedAt }: Moment): string {
  if (storedAt !== undefined && left.t === undefined) return '';
  const ms = (left.t ?? now) - since;
  return earlier ? `≥ ${duration(Math.max(ms, 0.1))}` : duration(ms);
}

const BURST_MS = 25;
const LONGEST_TRAIL = 5;

/** The latest step, after those that led to it too quickly to be seen. Oldest first. */
export function trailAt(actor: ActorLog, at: number): Visit[] {
  const trail: Visit[] = [];
  for (let index = countAt(actor.visits, at) - 1; trail.length < LONGEST_TRAIL; index--) {
    const visit = actor.visits[index];
    if (!visit?.step || (trail.at(-1)?.t ?? 0) - visit.t > BURST_MS) break;
    if (trail.length === 0 || visit.t === visit.since) trail.unshift(visit);
    else if (visit.t - visit.since > BURST_MS) break;
  }
  return trail;
}

export const toolsAt = (run: RunLog | undefined, at: number): ActorLog[] =>
  latest(run?.batches ?? [], at)?.tools.filter((tool) => tool.at <= at) ?? [];

export const openApproval = (call: CallLog | undefined, at: number): ApprovalLog | undefined =>
  call?.approvals.find(({ request, end }) => request.at <= at && !ifPast(end, at));

/** For stays that follow one another. */
export function openStay<Type extends At['type']>(stays: Stay<Type>[], at: number): Stay<Type> | undefined {
  const stay = latest(stays, at);
  return stay && !ifPast(stay.end, at) ? stay : undefined;
}

/** A wait is written late, once it is known to last, so its start is found by its time. */
export const waitsAt = ({ waits }: AgentLog, { at, t }: Moment): Stay<'wait'>[] =>
  waits.filter(({ start, end }) => (start.at <= at || start.since < t) && !ifPast(end, at));

/** The turn that the moment belongs to. A failed attempt belongs to the turn that it was an attempt at. */
export function turnAt(run: RunLog, at: number): number {
  const finished = run.replies.filter(({ end }) => end?.type === 'message' && end.at <= at);
  const lastEnd = finished.at(-1)?.end?.at ?? -1;
  const visit = visitAt(run, at);
  const isAsking = visit && visit.at > lastEnd && /^(streaming|retrying|compacting)/.test(visit.state);
  return finished.length + (isAsking || (latest(run.replies, at)?.at ?? -1) > lastEnd ? 1 : 0);
}

/** The visit that says most about an agent: its run's while one is open, and else its own. */
export function statusAt(agent: AgentLog, at: number): Visit | undefined {
  const visit = visitAt(latest(agent.runs, at), at);
  return visit && !isOver(visit, at) ? visit : visitAt(agent.root, at);
}

export type Tone = 'idle' | 'busy' | 'wait' | 'good' | 'bad';

export function toneOfState(state: string): Tone {
  if (/^(awaiting-|held|blocked|interrupted|retrying)/.test(state)) return 'wait';
  if (state === 'aborting' || state === 'refusing' || state === 'crashed') return 'bad';
  return state === 'idle' || state === 'done' ? 'idle' : 'busy';
}

export const toneOfEnding = (reason: string): Tone =>
  reason === 'completed' || reason === 'terminated' ? 'good' : reason === 'error' ? 'bad' : 'wait';

export function callStatus(call: CallLog, agent: AgentLog, moment: Moment): { word: string; tone: Tone } {
  const { at } = moment;
  const end = ifPast(call.end, at);
  if (end?.refusal) return { word: end.refusal === 'denied' ? 'denied' : 'refused', tone: 'bad' };
  if (end?.abandoned) return { word: 'outcome unknown', tone: 'bad' };
  if (end) return end.isError ? { word: 'error', tone: 'bad' } : { word: 'done', tone: 'good' };
  const hook = waitsAt(agent, moment).find(({ start }) => start.call === call.id);
  if (hook) return { word: hook.start.name, tone: 'wait' };
  const state = visitAt(call.actor, at)?.state ?? (openApproval(call, at) && 'awaiting-approval');
  if (state === 'done') return { word: 'finished', tone: 'idle' };
  return state ? { word: state, tone: toneOfState(state) } : { word: 'pending', tone: 'idle' };
}
