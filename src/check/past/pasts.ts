// The past that the graph forgets. Carried along a path, it tells which of the graph's guesses are true. It keeps only
// what its precision names, so that a search pays for no more of the past than its question needs.

import type { ChartSteps } from '../control/chart-steps.ts';
import type { Mark } from '../control/control-states.ts';
import type { Setting } from '../data/consult.ts';
import type { TaskResult } from '../data/data-states.ts';
import type { CallGroup, CallGroups } from '../data/groups.ts';
import type { CallNote, Note } from '../data/notes.ts';
import type { Budget } from '../explore/budget.ts';
import { Interner } from '../explore/interner.ts';
import type { AutomatonState } from '../search/automaton.ts';
import { listensTo } from '../subject/workflow-traits.ts';
import type { CallView } from '../watch/view.ts';
import { CallSteps, partsFor, type Binding, type CallSetup, type Split } from './call-steps.ts';
import { Memories, PAIR, type Candidates, type Memory, type OpenCalls, type Parts } from './memories.ts';
import type { ObserverInput, ObserverStates } from './observers.ts';
import type { Precision } from './precision.ts';
import { RunPasts, type RunChange, type RunPast } from './run-pasts.ts';
import type { WorkflowStates } from './workflow-states.ts';

export interface Past {
  readonly id: number;
  readonly run: RunPast;
  readonly memory: Memory;
  readonly calls: OpenCalls;
}

/** A past that can follow another, and the choices that lead to it. */
export interface NextPast {
  readonly past: Past;
  readonly bindings: readonly Binding[];
}

/** All that an edge means to a past. Many edges share one. */
export interface Label {
  /** 0 if it means nothing. */
  readonly id: number;
  readonly isReply: boolean;
  readonly run: RunChange | undefined;
  readonly notes: readonly LabelledNote[];
}

/** Notes have many shapes, so what the search's inner loop reads of one is copied to here. */
interface LabelledNote {
  readonly id: number;
  readonly note: Note;
  readonly type: Note['type'];
  readonly call: number | undefined;
  readonly group: number;
  readonly groupAfter: number;
  /** The parts of a memory that it can read or change. */
  readonly parts: Parts;
}

/** All that the agent which a tool runs can do, as far as one observer can tell. */
export interface ChildSummary {
  readonly first: AutomatonState;
  /** By label, and by sight. */
  readonly heard: readonly (readonly ObserverInput[])[];
  readonly sights: readonly { readonly running: readonly CallView[]; readonly endings: readonly string[] }[];
}

export interface PastSetup extends Pick<CallSetup, 'avoidsSamples' | 'onWorkflowStep'> {
  setting: Setting;
  charts: ChartSteps;
  groups: CallGroups;
  precision: Precision;
  budget: Budget;
  workflow: WorkflowStates | undefined;
  observer: ObserverStates | undefined;
  children: ReadonlyMap<string, ChildSummary>;
}

interface EdgeTaken {
  run: RunPast;
  label: Label;
  found: NextPast[];
}

type OtherSteps = ReturnType<CallSteps['afterOther']>;

/** About so many calls can be sorted in the time of one state of a search. */
const MEMBERS_PER_STATE = 8;
const NONE: readonly never[] = [];
const BYTES = { past: 170, split: 320 };

export class Pasts {
  readonly first: Past;
  readonly runs: RunPasts;
  readonly steps: CallSteps;
  readonly setup: PastSetup;
  readonly #memories: Memories;
  readonly #whole: Candidates[];
  readonly #keeps: Record<Note['type'] | 'result' | 'failure' | 'succeed', boolean>;
  readonly #labels = new Interner<Label>();
  readonly #notes = new Interner<number>();
  /** By the id of a memory. */
  readonly #pasts: Map<number, Past>[] = [];
  /** By the ids of a note, of the candidates and of a memory. */
  readonly #splits: Map<number, readonly Split[]>[][] = [];
  /** By the ids of a note and of a memory. */
  readonly #others: Map<number, OtherSteps>[] = [];
  #count = 0;

  constructor(setup: PastSetup) {
    const { setting, charts, groups, precision, budget, workflow, observer } = setup;
    const memories = new Memories(budget);
    this.setup = setup;
    this.#memories = memories;
    this.#whole = groups.all.map(({ members }) => memories.candidates(members));
    this.#keeps = keptNotes(setup);
    this.runs = new RunPasts(setting, charts, precision, budget);
    this.steps = new CallSteps({ ...setup, subject: setting.subject, memories });
    const memory = memories.memory({
      workflow: workflow?.first,
      observer: observer?.first,
      repeats: memories.noRepeats,
    });
    this.first = this.past(this.runs.first, memory, memories.noCalls);
    this.#labels.get('', (id) => ({ id, isReply: false, run: undefined, notes: NONE }));
  }

  /** By their ids. */
  get labels(): Label[] {
    return this.#labels.values();
  }

  past(run: RunPast, memory: Memory, calls: OpenCalls): Past {
    const pasts = (this.#pasts[memory.id] ??= new Map());
    const key = run.id * PAIR + calls.id;
    let past = pasts.get(key);
    if (!past) {
      past = { id: this.#count++, run, memory, calls };
      pasts.set(key, past);
      this.setup.budget.bytes += BYTES.past;
    }
    return past;
  }

  /** The same past, with its observer back at the start. */
  withoutHeard({ run, memory, calls }: Past): Past {
    return this.past(run, this.#memories.memory({ ...memory, observer: this.setup.observer?.first }), calls);
  }

  candidatesOf({ calls }: Past, call: number, group: number): Candidates {
    return calls.candidates[call] ?? (this.#whole[group] as Candidates);
  }

  labelOf(done: TaskResult | undefined, mark: Mark | undefined): Label {
    const isReply = (done?.change?.turns ?? 0) > 0;
    const run = this.runs.changeFor(done?.change, mark);
    const all: Note[] = [...(done?.notes ?? []), ...(mark?.endsRun ? [{ type: 'endRun' } as const] : [])];
    const notes = all.flatMap((note) => this.#kept(note) ?? []);
    const key = isReply || run || notes.length > 0 ? JSON.stringify([isReply, run?.id, notes]) : '';
    const idOf = (note: Note): number => this.#notes.get(JSON.stringify({ ...note, call: undefined }), Number);
    return this.#labels.get(key, (id) => ({
      id,
      isReply,
      run,
      notes: notes.map((note) => labelled(note, idOf(note))),
    }));
  }

  /** As much of a note as matters at this precision. */
  #kept(note: Note): Note | undefined {
    const keeps = this.#keeps;
    if (!keeps[note.type === 'outcome' ? note.event : note.type]) return undefined;
    const effect = keeps.take && 'effect' in note ? note.effect : 'none';
    switch (note.type) {
      case 'user':
        return { type: 'user', source: note.source, effect } as Note;
      case 'outcome':
        return { ...note, effect } as Note;
      case 'answer':
        return { ...note, isError: note.isError || !keeps.succeed, guard: keeps.guard ? note.guard : undefined };
      default:
        return note;
    }
  }

  /** The pasts after an edge. Undefined if `prepare` has to come first. The choices are left out unless `binds`. */
  after(past: Past, label: Label, binds = true): readonly NextPast[] | undefined {
    const run = label.run ? this.runs.after(past.run, label.run) : past.run;
    if (!run) return run === null ? NONE : undefined;
    const found: NextPast[] = [];
    this.#follow({ run, label, found }, 0, past.memory, past.calls, binds ? NONE : undefined);
    return found;
  }

  /** Takes the label's notes from the one at `at` on, in every way that they can go. */
  #follow(
    edge: EdgeTaken,
    at: number,
    memory: Memory,
    calls: OpenCalls,
    bindings: readonly Binding[] | undefined,
  ): void {
    const entry = edge.label.notes[at];
    if (!entry) {
      edge.found.push({ past: this.past(edge.run, memory, calls), bindings: bindings ?? NONE });
      return;
    }
    const { id, note, call } = entry;
    if (call === undefined) {
      for (const { memory: next, binding } of this.#othersOf(memory, id, note as Exclude<Note, CallNote>))
        this.#follow(edge, at + 1, next, calls, bindings && binding ? [...bindings, binding] : bindings);
      return;
    }
    for (const { memory: changed, candidates, outcomes, edited } of this.#splitsOf(memory, calls, entry, call)) {
      const next = this.#memories.withParts(memory, changed, entry.parts);
      const open = this.#callsAfter(calls, entry, call, candidates);
      this.#follow(edge, at + 1, next, open, bindings && [...bindings, { call, candidates, outcomes, edited }]);
    }
  }

  async prepare(past: Past, label: Label): Promise<void> {
    if (label.run) await this.runs.prepare(past.run, label.run);
  }

  #callsAfter(
    calls: OpenCalls,
    { type, groupAfter: group }: LabelledNote,
    call: number,
    candidates: Candidates,
  ): OpenCalls {
    const memories = this.#memories;
    if (type === 'answer') return memories.withChild(memories.withCandidates(calls, call, undefined), call, undefined);
    const open = memories.withCandidates(calls, call, candidates === this.#whole[group] ? undefined : candidates);
    return type === 'execute' ? this.#withChildStarted(open, call, group) : open;
  }

  /** They are worked out for the parts of the memory that the note touches, which many memories have in common. */
  #splitsOf(whole: Memory, calls: OpenCalls, entry: LabelledNote, call: number): readonly Split[] {
    const { id, type, group, parts } = entry;
    const note = entry.note as CallNote;
    const memory = this.#memories.withParts(this.first.memory, whole, parts);
    const candidates = calls.candidates[call] ?? (this.#whole[group] as Candidates);
    const child = calls.children[call];
    if (child && type === 'outcome')
      return this.steps.split(memory, candidates, note, this.#endingsAt(child.tool, child.state));
    const byCandidates = (this.#splits[id] ??= []);
    const known = (byCandidates[candidates.id] ??= new Map());
    const key = memory.id;
    let splits = known.get(key);
    if (!splits) {
      splits = this.steps.split(memory, candidates, note);
      known.set(key, splits);
      this.setup.budget.bytes += BYTES.split * (splits.length + 0.3);
      this.setup.budget.effort += candidates.members.length / MEMBERS_PER_STATE;
    }
    return splits;
  }

  /** Without a note: after the application's events. */
  #othersOf(memory: Memory, id: number, note: Exclude<Note, CallNote> | undefined): OtherSteps {
    const known = (this.#others[id + 1] ??= new Map());
    let others = known.get(memory.id);
    if (!others) {
      others = note ? this.steps.afterOther(memory, note) : this.steps.afterEvents(memory, 'none');
      known.set(memory.id, others);
    }
    return others;
  }

  #withChildStarted(calls: OpenCalls, call: number, group: number): OpenCalls {
    const { children, groups } = this.setup;
    if (children.size === 0) return calls;
    const tool = (groups.all[group] as CallGroup).members[0]?.name as string;
    const summary = children.get(tool);
    return summary ? this.#memories.withChild(calls, call, this.#memories.childPlace(tool, summary.first)) : calls;
  }

  #endingsAt(tool: string, { sights }: AutomatonState): string[] {
    const summary = this.setup.children.get(tool) as ChildSummary;
    return sights.flatMap((sight) => summary.sights[sight]?.endings ?? []);
  }

  /** The pasts after what can happen at any moment with no move of the graph's: an event, or a step of a nested agent. */
  meanwhile({ run, memory, calls }: Past): readonly NextPast[] {
    const { setting, workflow, children } = this.setup;
    const hasEvents = workflow !== undefined && setting.subject.events.length > 0;
    if (!hasEvents && calls.children.length === 0) return NONE;
    const found: NextPast[] = [];
    const events = hasEvents ? this.#othersOf(memory, -1, undefined) : NONE;
    for (const { memory: next, binding } of events)
      found.push({ past: this.past(run, next, calls), bindings: [binding as Binding] });
    for (const [call, child] of calls.children.entries())
      for (const { label, to } of child?.state.next ?? NONE) {
        const tool = child?.tool as string;
        const heard = children.get(tool)?.heard[label] ?? NONE;
        const next = this.steps.afterHeard(memory, heard);
        const open = this.#memories.withChild(calls, call, this.#memories.childPlace(tool, to));
        const bindings = heard.flatMap(({ event }) => ('name' in event ? { childCall: event.name } : []));
        if (next) found.push({ past: this.past(run, next, open), bindings: [{ childCall: tool }, ...bindings] });
      }
    return found;
  }
}

function labelled(note: Note, id: number): LabelledNote {
  const { call, group } = 'call' in note ? note : { call: undefined, group: -1 };
  const groupAfter = note.type === 'edit' ? note.into : group;
  const { workflow = false, observer = false, repeats = false } = partsFor(note);
  return { id, note, type: note.type, call, group, groupAfter, parts: { workflow, observer, repeats } };
}

/** Which kinds of note matter. */
function keptNotes({ setting, precision, workflow, observer, children }: PastSetup) {
  const hears = (type: string): boolean => observer?.observer.types.some((one) => one === type) ?? false;
  const hasWorkflow = workflow !== undefined;
  const listens = (kind: 'user' | 'result' | 'failure'): boolean =>
    hears(kind) || (hasWorkflow && listensTo(setting.subject.settings.workflow, kind));
  const counts = precision.tracked.has('callCount') || precision.tracked.has('repeats');
  const ofCalls = {
    guard: precision.guarded.size > 0,
    offer: hasWorkflow,
    try: hasWorkflow,
    take: hasWorkflow,
    start: hears('call'),
    execute: hears('execute') || children.size > 0,
    result: listens('result') || children.size > 0,
    failure: listens('failure') || children.size > 0,
    succeed: hears('succeed'),
    count: counts,
  };
  const answer = Object.values(ofCalls).includes(true);
  const ofWorkflow = { request: hasWorkflow, endWorkflow: hasWorkflow };
  return { ...ofCalls, ...ofWorkflow, outcome: true, answer, edit: answer, user: listens('user'), endRun: counts };
}
