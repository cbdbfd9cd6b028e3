// What a search looks for: once as a place in the graph, and once as something that a real Agent is seen to do.

import type { Json } from '../../kernel/json.ts';
import { covers, samplesIn, type Reads } from '../hooks/reads.ts';
import type { Binding } from '../past/call-steps.ts';
import { NO_TOOLS, observerOf, startOf, toolListsFor } from '../past/observers.ts';
import type { Observer, ToolLists } from '../past/observers.ts';
import type { Past, Pasts } from '../past/pasts.ts';
import type { Precision } from '../past/precision.ts';
import type { Monitor } from '../policies/index.ts';
import type { Replay } from '../replay/replay.ts';
import type { Finding } from '../watch/rules.ts';
import { breach, valuesRead, type Invariant } from '../watch/view.ts';
import type { Graph } from './graph.ts';
import { callsInView, Sights } from './sights.ts';

/** Where a goal is met that is a state, and not a step. */
export interface StateTest {
  /** Numbers what the goal sees of a node. Undefined if it cannot be met there. A function, unless all look alike. */
  sightAt: ((node: number) => number | undefined) | number | undefined;
  /** The choices with which it is met. It must be met wherever it may be, also if that depends on what is forgotten. */
  isMet(sight: number, past: Past): readonly Binding[] | undefined;
}

export interface Goal {
  /** What the goal itself has been seen to read. */
  readonly reads: Reads;
  /** No run reaches it in fewer turns. */
  readonly turns?: number;
  /** It is met by an edge that finds this, or else where `test` says. */
  readonly finding?: Finding;
  test?(graph: Graph, pasts: Pasts): StateTest;
  observerFor?(precision: Precision): Observer;
  /** False if it is plain without a search that the graph has no such place. */
  mayBeIn?(graph: Graph): boolean;
  /** The run may use only results that the user gave. */
  readonly isWitness?: boolean;
  /** Any run of a real Agent will do, also one whose hooks may have answered otherwise with real tools. */
  readonly takesAnyRun?: boolean;
  /** It proves nothing, and only looks at what the examples reach. It leaves out repeats of unknown outcomes. */
  readonly isSurvey?: boolean;
  /** Asked after each step of a real run. Gives what is wrong, or is shown, once it is. */
  shows(replay: Replay): string | undefined;
}

const NO_CHOICES: readonly Binding[] = [];

const wherever = (isMet: (past: Past) => boolean): StateTest => ({
  sightAt: 0,
  isMet: (_, past) => (isMet(past) ? NO_CHOICES : undefined),
});

const isBroken = (): StateTest => wherever(({ memory }) => memory.observer?.isBroken === true);

export const finding = (found: Finding, message: string): Goal => ({
  reads: new Set(),
  finding: found,
  mayBeIn: (graph) => graph.findings.has(found),
  shows: (replay) => (replay.seen.findings.has(found) ? message : undefined),
});

export const deadEnd = (): Goal => ({
  reads: new Set(),
  mayBeIn: (graph) => graph.stuck.size > 0,
  test: (graph) => ({ sightAt: (node) => (graph.stuck.has(node) ? 0 : undefined), isMet: () => NO_CHOICES }),
  shows: (replay) => (replay.isStuck ? 'The run is stuck: it has not ended, and it waits for nothing.' : undefined),
});

export const moreTurnsThan = (turns: number): Goal => ({
  reads: new Set(['turn']),
  turns,
  test: () => wherever(({ run }) => run.turn > turns),
  shows: (replay) =>
    replay.turn > turns ? `A run takes more than ${turns} turn${turns === 1 ? '' : 's'}.` : undefined,
});

/** It is never met, so a search for it visits everything. */
export const everywhere = (): Goal => ({
  reads: new Set(['workflow']),
  isSurvey: true,
  test: () => wherever(() => false),
  shows: () => undefined,
});

export const starts = (tool: string): Goal => ({
  reads: new Set(),
  test: isBroken,
  observerFor: () => startOf(tool),
  shows: (replay) => (replay.testimony.toolLists.ran.includes(tool) ? `${tool} runs.` : undefined),
});

/** `withExamples` are the tools that have example results. */
export function breachOfMonitor(monitor: Monitor, withExamples: readonly string[]): Goal {
  const observer = observerOf(monitor, withExamples);
  const followed = new WeakMap<
    Replay,
    { heard: number; state: Json; broken: string | undefined; isInDoubt?: boolean }
  >();
  return {
    reads: new Set(),
    test: () => (monitor.brokenAtStart ? wherever(() => true) : isBroken()),
    observerFor: () => observer,
    shows(replay) {
      const now = followed.get(replay) ?? { heard: 0, state: monitor.initial, broken: monitor.brokenAtStart };
      followed.set(replay, now);
      for (const event of replay.testimony.heard.slice(now.heard)) {
        if (now.broken !== undefined || now.isInDoubt) break;
        const isMadeUp = event.type === 'result' && event.result === 'ok' && !withExamples.includes(event.name);
        const stepped = observer.step(now.state, event, isMadeUp ? event.name : undefined);
        now.isInDoubt = stepped.doubt !== undefined;
        if (now.isInDoubt) break;
        if ('state' in stepped) now.state = stepped.state;
        else now.broken = stepped.broken;
      }
      now.heard = replay.testimony.heard.length;
      return now.broken;
    },
  };
}

function invariantTest(invariant: Invariant, learned: Reads, graph: Graph, pasts: Pasts): StateTest {
  const { precision, workflow, budget } = pasts.setup;
  const { reads } = precision;
  const sights = new Sights(graph, reads);
  const verdicts = new Map<string, readonly Binding[] | undefined>();

  function judge(id: number, past: Past): readonly Binding[] | undefined {
    const sight = sights.get(id);
    const { status = 'idle', queued = { steering: 0, followUp: 0 } } = sight;
    const { observer, workflow: node } = past.memory;
    const lists = (observer?.state ?? NO_TOOLS) as unknown as ToolLists;
    const known = { status, queued, ...pasts.runs.viewOf(past.run), ...lists };
    for (const { bindings, ...calls } of callsInView(sight, past, pasts)) {
      const seen: Reads = new Set();
      const view = { ...known, ...calls, workflow: node && workflow?.workflow.view(node.state) };
      const isFalse = breach(invariant, view, seen) !== undefined;
      for (const path of seen) learned.add(path);
      budget.effort += 10;
      // Only a sample was in the way, so the search goes on, in case it finds a place where the invariant is false.
      const [sample] = samplesIn(seen);
      if (sample) pasts.steps.doubts.add(`the invariant reads ${sample}`);
      const isCovered = covers(reads, new Set([...seen].filter((path) => samplesIn([path]).length === 0)));
      if (isFalse || !isCovered) return bindings;
    }
    return undefined;
  }

  return {
    sightAt: (node) => (node === 0 ? undefined : sights.idAt(node)),
    isMet(id, past) {
      const { run, memory, calls } = past;
      const ofWorkflow = reads.has('workflow') && memory.workflow?.id;
      const key = `${id} ${run.id} ${ofWorkflow} ${memory.observer?.id} ${sights.get(id).calls.length && calls.id}`;
      if (!verdicts.has(key)) {
        verdicts.set(key, judge(id, past));
        budget.bytes += 120;
      }
      return verdicts.get(key);
    },
  };
}

export function breachOfInvariant(invariant: Invariant): Goal {
  const reads: Reads = new Set();
  return {
    reads,
    test: (graph, pasts) => invariantTest(invariant, reads, graph, pasts),
    observerFor: (precision) => toolListsFor(precision.reads),
    shows(replay) {
      const { view } = replay;
      const seen: Reads = new Set();
      const isSuspect = breach(invariant, view, seen) !== undefined;
      for (const path of seen) reads.add(path);
      // The verdict is that on the view as it is, which nothing watches.
      const wrong = isSuspect ? breach(invariant, view) : undefined;
      return wrong && wrong + valuesRead(view, seen);
    },
  };
}
