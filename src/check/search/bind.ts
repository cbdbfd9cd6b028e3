// From a path to steps that a real Agent can take. The graph has one call for each group and no words of the user's, so
// each step gets the call, the result or the text that the search chose for it later on.

import { RUN } from '../control/actors.ts';
import type { ControlState } from '../control/control-states.ts';
import type { CallGroups } from '../data/groups.ts';
import type { Profile } from '../data/profiles.ts';
import { isEditOf, type Binding } from '../past/call-steps.ts';
import type { PathStep, Return, ToolOutcome } from '../subject/steps.ts';
import type { Graph } from './graph.ts';
import type { Hop } from './space.ts';

interface Chosen {
  member: Profile;
  /** What the call may have been before an approver edited it. */
  edited: readonly Profile[] | undefined;
  /** One of these is the member's. */
  outcomes: readonly ToolOutcome[] | undefined;
}

function outcomeOf(groups: CallGroups, chosen: Chosen | undefined, outcome: ToolOutcome): ToolOutcome {
  if (!chosen) return outcome;
  const { member, outcomes } = chosen;
  const isAlike = (own: ToolOutcome | undefined): boolean => !!own && groups.kindOf(own) === groups.kindOf(outcome);
  const own = member.outcomes.map((one) => one.outcome);
  return [own.find((one) => outcomes?.includes(one)), ...own].find(isAlike) ?? outcome;
}

const asWritten = (chosen: Chosen | undefined): Profile | undefined =>
  chosen?.edited ? chosen.edited.find((call) => isEditOf(chosen.member, call)) : chosen?.member;

function withCalls(groups: CallGroups, step: PathStep, calls: readonly (Chosen | undefined)[]): PathStep {
  if (step.type === 'reply' && step.reply.toolCalls) {
    const toolCalls = step.reply.toolCalls.map((call, at) => asWritten(calls[at])?.call ?? call);
    return { ...step, reply: { ...step.reply, toolCalls } };
  }
  if (step.type === 'decide' && step.args)
    return { ...step, args: calls[step.call]?.member.toolCall.arguments ?? step.args };
  if (step.type === 'tool') return { ...step, outcome: outcomeOf(groups, calls[step.call], step.outcome) };
  if (step.type !== 'reconcile' || !step.outcome) return step;
  return { ...step, outcome: outcomeOf(groups, calls[step.call], step.outcome) as Return };
}

const ticketsAt = (graph: Graph, node: number): string[] =>
  (graph.control[node] as ControlState).input.tickets.map(({ id }) => id);

function isHalting({ actors }: ControlState): boolean {
  const value = actors[RUN]?.snapshot?.value;
  return value === 'aborting' || value === 'ending';
}

/** A message that the graph parks once a run has halted is sent just before the step that halts it. */
function withParkedInPlace(graph: Graph, path: readonly Hop[], steps: readonly (PathStep | undefined)[]): PathStep[][] {
  const placed: PathStep[][] = steps.map(() => []);
  let halt: PathStep[] = [];
  for (const [at, step] of steps.entries()) {
    const own = placed[at] as PathStep[];
    const before = graph.control[path[at - 1]?.node ?? 0] as ControlState;
    const after = graph.control[path[at]?.node ?? 0] as ControlState;
    if (step?.type === 'abort' || (isHalting(after) && !isHalting(before))) halt = own;
    if (step?.type === 'queue' && step.isParked) halt.splice(-1, 0, step);
    else if (step) own.push(step);
  }
  return placed;
}

/** The steps to take for each hop. The path does not spell out those of a nested agent. */
export function stepsOf(graph: Graph, path: readonly Hop[]): PathStep[][] {
  const steps: (PathStep | undefined)[] = [];
  const callsOfSteps: (Chosen | undefined)[][] = [];
  let calls: (Chosen | undefined)[] = [];
  /** Where each waiting message was sent, by its ticket. The prompt has none. */
  const sentAt = new Map<string | undefined, number>();

  function bind(binding: Binding, at: number, ticket: () => string | undefined): void {
    if ('candidates' in binding) {
      const outcomes = binding.outcomes ?? calls[binding.call]?.outcomes;
      const edited = binding.edited ?? calls[binding.call]?.edited;
      calls[binding.call] = { member: binding.candidates.members[0] as Profile, outcomes, edited };
    } else if ('event' in binding) steps[at] = { type: 'send', event: binding.event };
    else if ('text' in binding) {
      const sent = sentAt.get(ticket()) as number;
      steps[sent] = { ...steps[sent], text: binding.text } as PathStep;
    }
  }

  for (const [at, { edge, node, bindings }] of path.entries()) {
    const step = edge === undefined ? undefined : graph.stepOf(edge);
    steps.push(step);
    if (step?.type === 'reply') calls = [];
    callsOfSteps.push(calls);
    if (step?.type === 'prompt') sentAt.set(undefined, at);
    if (step?.type === 'queue') {
      const before = ticketsAt(graph, path[at - 1]?.node ?? 0);
      const added = ticketsAt(graph, node).find((id) => !before.includes(id));
      sentAt.set(added, at);
    }
    const notes = edge === undefined ? [] : (graph.done[edge]?.notes ?? []);
    const tickets = notes.flatMap((note) => (note.type === 'user' ? [note.ticket] : []));
    for (const binding of bindings) bind(binding, at, () => tickets.shift());
  }
  const bound = steps.map((step, at) => step && withCalls(graph.groups, step, callsOfSteps[at] ?? []));
  return withParkedInPlace(graph, path, bound);
}

/** The tools that the path has nested agents call, and those that run these agents. */
export const childCallsIn = (path: readonly Hop[]): string[] =>
  path.flatMap(({ bindings }) => bindings.flatMap((binding) => ('childCall' in binding ? binding.childCall : [])));
