// What an invariant sees at a node of the graph, and which real calls that may be, given a past.

import type { JsonObject } from '../../kernel/json.ts';
import { askedCall, callAt } from '../../kernel/records/run-data.ts';
import { AGENT, RUN } from '../control/actors.ts';
import type { ControlState } from '../control/control-states.ts';
import type { DataState } from '../data/data-states.ts';
import type { Profile } from '../data/profiles.ts';
import { Interner } from '../explore/interner.ts';
import { project } from '../hooks/reads.ts';
import type { Binding } from '../past/call-steps.ts';
import type { Past, Pasts } from '../past/pasts.ts';
import type { Present } from '../properties.ts';
import { queuedIn, runningIn, statusOf, undecidedIn, type CallView } from '../watch/view.ts';
import type { Graph } from './graph.ts';

/** A call that runs, or that waits for a decision. */
interface OpenCall {
  call: number;
  group: number;
  isRunning: boolean;
  /** An approval of the call itself, of its tool's own, or of a nested agent's call. */
  asks: ('call' | 'own' | CallView)[];
}

export interface Sight extends Partial<Pick<Present, 'status' | 'queued'>> {
  calls: OpenCall[];
}

export interface CallsInView extends Pick<Present, 'running' | 'pendingApprovals'> {
  bindings: readonly Binding[];
}

function openCallsIn({ groups }: Graph, { data, batch }: DataState, reads: ReadonlySet<string>): OpenCall[] {
  const calls = new Map<number, OpenCall>();
  function at(call: number): OpenCall {
    const group = groups.of(askedCall(callAt(data, call))).id;
    const open = calls.get(call) ?? { call, group, isRunning: false, asks: [] };
    calls.set(call, open);
    return open;
  }
  for (const [call] of reads.has('running') ? runningIn(data, batch) : []) at(call).isRunning = true;
  for (const { call, request } of reads.has('pendingApprovals') ? undecidedIn(data) : []) {
    const { toolName: name, args, fromTool } = request;
    const isOwn = name === callAt(data, call).toolCall.name && Object.keys(args as JsonObject).length === 0;
    at(call).asks.push(!fromTool ? 'call' : isOwn ? 'own' : { name, arguments: args });
  }
  return [...calls.values()].toSorted((a, b) => a.call - b.call);
}

/** Nodes that agree in all that `reads` names have the same sight. */
export class Sights {
  readonly #graph: Graph;
  readonly #reads: ReadonlySet<string>;
  readonly #all: Sight[] = [];
  readonly #ids = new Interner<number>();
  readonly #ofControls = new Interner<string, ControlState>();
  readonly #ofData = new Interner<string, DataState>();

  constructor(graph: Graph, reads: ReadonlySet<string>) {
    this.#graph = graph;
    this.#reads = reads;
  }

  idAt(node: number): number {
    const reads = this.#reads;
    const control = this.#graph.control[node] as ControlState;
    const held = this.#graph.held[node] as DataState;
    const ofControl = this.#ofControls.get(control, () => {
      const { value = 'idle' } = (control.actors[RUN] ?? control.actors[AGENT])?.snapshot ?? {};
      const status = reads.has('status') ? statusOf(value) : undefined;
      return JSON.stringify({ status, queued: reads.has('queued') ? queuedIn(control.input) : undefined });
    });
    const ofData = this.#ofData.get(held, () => JSON.stringify(openCallsIn(this.#graph, held, reads)));
    return this.#ids.get(ofControl + ofData, (id) => {
      this.#all.push({ ...(JSON.parse(ofControl) as object), calls: JSON.parse(ofData) as OpenCall[] });
      return id;
    });
  }

  get(id: number): Sight {
    return this.#all[id] as Sight;
  }
}

function viewsOfCall(open: OpenCall, past: Past, pasts: Pasts): CallsInView[] {
  const { precision, children } = pasts.setup;
  const { call, group, isRunning, asks } = open;
  const child = past.calls.children[call];
  const summary = child && children.get(child.tool);
  const nested = summary && isRunning ? child.state.sights.map((id) => summary.sights[id]?.running ?? []) : [];
  const views = new Map<string, CallsInView>();
  for (const member of pasts.candidatesOf(past, call, group).members)
    for (const inner of nested.length > 0 ? nested : [[]]) {
      const view = viewOfMember(member, open, inner);
      const key = JSON.stringify([
        project(view.running, 'running', precision.reads),
        asks.length > 0 && project(view.pendingApprovals, 'pendingApprovals', precision.reads),
      ]);
      if (!views.has(key)) views.set(key, view);
    }
  return [...views.values()];
}

function viewOfMember(member: Profile, { call, isRunning, asks }: OpenCall, nested: readonly CallView[]): CallsInView {
  const own: CallView = { name: member.name, arguments: member.args as JsonObject };
  return {
    running: isRunning ? [own, ...nested] : [],
    pendingApprovals: asks.map((ask) => (ask === 'call' ? own : ask === 'own' ? { ...own, arguments: {} } : ask)),
    bindings: [{ call, candidates: { id: -1, members: [member] } }, ...nested.map(({ name }) => ({ childCall: name }))],
  };
}

/** Every list of calls that the sight may be, as far as the precision's reads tell them apart. */
export function callsInView({ calls }: Sight, past: Past, pasts: Pasts): CallsInView[] {
  let all: CallsInView[] = [{ running: [], pendingApprovals: [], bindings: [] }];
  for (const open of calls) {
    const views = viewsOfCall(open, past, pasts);
    all = all.flatMap((before) =>
      views.map((view) => ({
        running: [...before.running, ...view.running],
        pendingApprovals: [...before.pendingApprovals, ...view.pendingApprovals],
        bindings: [...before.bindings, ...view.bindings],
      })),
    );
  }
  return all;
}
