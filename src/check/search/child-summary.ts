// All that a nested agent can do, as far as a property of its parent's can tell: which events of its calls can follow
// one another, what runs meanwhile, and how it can then end. Its parent's search carries that along with each call.

import type { Json } from '../../kernel/json.ts';
import { Interner } from '../explore/interner.ts';
import type { Observer, ObserverInput, ObserverStates } from '../past/observers.ts';
import type { ChildSummary, Label, Past, Pasts } from '../past/pasts.ts';
import type { HeardEvent } from '../watch/call-events.ts';
import { automatonOf, SILENT, type AutomatonState } from './automaton.ts';
import { automatonFor } from './breadth.ts';
import { forEachEdge, type Graph } from './graph.ts';
import { callsInView, Sights } from './sights.ts';
import { spaceOf } from './space.ts';

/** Listens in a child for its parent's observer. Its state is the list of what that would have heard. */
export class Recorder implements Observer {
  readonly initial: Json = [];
  readonly types: Observer['types'];
  /** By their ids. */
  readonly inputs: ObserverInput[] = [];
  readonly #parent: ObserverStates;

  constructor(parent: ObserverStates) {
    this.#parent = parent;
    this.types = parent.observer.types.filter((type) => type !== 'user');
  }

  hears(tool: string): boolean {
    return this.#parent.observer.hears(tool);
  }

  keyOf(event: HeardEvent): string {
    return this.#parent.observer.keyOf(event);
  }

  step(state: Json, event: HeardEvent, sample?: string): { state: Json } {
    const input = this.#parent.input(event, sample) as ObserverInput;
    this.inputs[input.id] = input;
    return { state: [...(state as number[]), input.id] };
  }
}

function endingsByNode(graph: Graph): Map<number, string[]> {
  const endings = new Map<number, string[]>();
  forEachEdge(graph, (edge, _, to) => {
    for (const found of graph.transition[edge]?.findings ?? [])
      if (found.startsWith('ended:'))
        endings.set(to, [...new Set([...(endings.get(to) ?? []), found.slice('ended:'.length)])]);
  });
  return endings;
}

const BYTES_PER_PLACE = 400;

/** `pasts` are the child's, with `recorder` as their observer. */
export async function summaryOf(graph: Graph, pasts: Pasts, recorder: Recorder): Promise<ChildSummary> {
  const { budget, precision } = pasts.setup;
  const sights = new Sights(graph, new Set([...precision.reads].filter((path) => path.startsWith('running'))));
  const endings = endingsByNode(graph);
  const ofNodes = new Interner<{ id: number; sight: number; endings: string[] }>();
  function sightAt(node: number): number {
    const seen = { sight: sights.idAt(node), endings: endings.get(node) ?? [] };
    return ofNodes.get(JSON.stringify(seen), (id) => ({ id, ...seen })).id;
  }
  const states = await automatonFor(spaceOf(graph, pasts, { test: () => ({ sightAt, isMet: () => undefined }) }));
  const nodeSights = ofNodes.values();
  const { labels: known } = pasts;

  const heard = new Interner<{ id: number; inputs: ObserverInput[] }>();
  heard.get('', () => ({ id: SILENT, inputs: [] }));
  const seen = new Interner<ChildSummary['sights'][number] & { id: number }>();
  const places: { state: AutomatonState; past: Past }[] = [];
  const ids = new Interner<number>();
  const placeOf = (state: AutomatonState, past: Past): number =>
    ids.get(`${state.id} ${past.id}`, () => places.push({ state, past }) - 1);
  const edges = { first: [0], to: [] as number[], labels: [] as number[] };
  function link(state: AutomatonState, past: Past): void {
    const list = past.memory.observer?.state as number[];
    const inputs = list.map((id) => recorder.inputs[id] as ObserverInput);
    edges.labels.push(heard.get(list.join(), (id) => ({ id, inputs })).id);
    edges.to.push(placeOf(state, pasts.withoutHeard(past)));
  }

  placeOf(states[0] as AutomatonState, pasts.first);
  const sightsOfPlaces: number[][] = [];
  for (const { state, past } of places) {
    budget.enforce();
    budget.states++;
    budget.bytes += BYTES_PER_PLACE;
    for (const { label, to } of state.next)
      for (const next of pasts.after(past, known[label >> 1] as Label, false) ?? []) link(to, next.past);
    for (const next of pasts.meanwhile(past)) link(state, next.past);
    edges.first.push(edges.to.length);
    const here = state.sights.flatMap((id) => {
      const { sight, endings: ways } = nodeSights[id] as (typeof nodeSights)[number];
      return callsInView(sights.get(sight), past, pasts).map(({ running }) => ({ running, endings: ways }));
    });
    sightsOfPlaces.push(here.map((one) => seen.get(JSON.stringify(one), (id) => ({ id, ...one })).id));
  }
  const [first] = automatonOf({ ...edges, sightsAt: (place) => sightsOfPlaces[place] ?? [] }, budget);
  return { first: first as AutomatonState, heard: heard.values().map(({ inputs }) => inputs), sights: seen.values() };
}
