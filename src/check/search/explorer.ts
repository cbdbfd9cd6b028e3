// The graphs and the pasts of one agent, within one set of bounds and calls. Each graph is built once.

import type { Ending } from '../../../machines/run-context.ts';
import type { ChartSteps } from '../control/chart-steps.ts';
import type { Coverage } from '../control/coverage.ts';
import { ControlStates } from '../control/control-states.ts';
import type { Setting } from '../data/consult.ts';
import { profilesOf, type Profile } from '../data/profiles.ts';
import { Interner } from '../explore/interner.ts';
import { Inconclusive, type Budget } from '../explore/budget.ts';
import { readsOfSifting } from '../hooks/sifting.ts';
import { ObserverStates, type Observer } from '../past/observers.ts';
import { Pasts, type ChildSummary, type PastSetup } from '../past/pasts.ts';
import { NO_PAST, withMore, type Precision } from '../past/precision.ts';
import type { WorkflowStates } from '../past/workflow-states.ts';
import { familyOf } from '../subject/subject.ts';
import { Recorder, summaryOf } from './child-summary.ts';
import { Graph } from './graph.ts';

export interface ExplorerSetup {
  setting: Setting;
  budget: Budget;
  charts: ChartSteps;
  coverage: Coverage;
  workflow: WorkflowStates | undefined;
  /** Of the agents that its tools run, by the tool's name. */
  children: ReadonlyMap<string, Explorer>;
}

export type PastOptions = Partial<Pick<PastSetup, 'avoidsSamples' | 'onWorkflowStep'>> & {
  observer?: Observer | undefined;
};

export class Explorer {
  readonly setup: ExplorerSetup;
  /** By whether they have the user's input at every moment. */
  readonly #controls = new Interner<ControlStates, boolean>();
  readonly #graphs = new Map<string, Graph>();
  #profiles: Promise<Profile[]> | undefined;

  constructor(setup: ExplorerSetup) {
    this.setup = setup;
  }

  /** Every property needs the graph without a past, so that one is not charged to the share of the first. */
  async graph({ reads }: Precision = NO_PAST): Promise<Graph> {
    const { setting, budget, charts, coverage } = this.setup;
    const atEveryMoment = setting.subject.testsChart || reads.has('queued');
    const ofMessages = [...reads].filter((path) => /^(messages?|toolResults)(\.|$)/.test(path));
    const kept = [...ofMessages, ...readsOfSifting(reads)].toSorted();
    const key = `${atEveryMoment} ${kept.join()}`;
    let graph = this.#graphs.get(key);
    if (!graph) {
      this.#profiles ??= this.#findProfiles();
      const controls = this.#controls.get(
        atEveryMoment,
        () => new ControlStates(setting.subject, charts, coverage, atEveryMoment),
      );
      graph = new Graph({ setting, controls, profiles: await this.#profiles, budget }, new Set(kept));
      this.#graphs.set(key, graph);
    }
    return graph.build(kept.length > 0);
  }

  async #findProfiles(): Promise<Profile[]> {
    const { setting, budget, children } = this.setup;
    const endings = new Map<string, Ending['reason'][]>();
    for (const [tool, child] of children) {
      const { findings, shortage } = await child.graph();
      if (shortage) throw new Inconclusive(shortage);
      const reasons = [...findings].flatMap((found) =>
        found.startsWith('ended:') ? found.slice('ended:'.length) : [],
      );
      endings.set(tool, reasons as Ending['reason'][]);
    }
    return profilesOf(setting, { endings, profiles: await this.#profilesBelow() }, budget);
  }

  async #profilesBelow(): Promise<Profile[]> {
    const profiles: Profile[] = [];
    for (const child of this.setup.children.values())
      profiles.push(...((await child.#profiles) ?? []), ...(await child.#profilesBelow()));
    return profiles;
  }

  async pasts(graph: Graph, precision: Precision, options: PastOptions = {}): Promise<Pasts> {
    const { setting, charts, budget, workflow, children } = this.setup;
    const observer = options.observer && new ObserverStates(options.observer, budget);
    const summaries = new Map<string, ChildSummary>();
    const doubts: string[] = [];
    for (const [tool, child] of observer ? children : []) {
      const below = familyOf(child.setup.setting.subject).flatMap(({ tools }) => [...tools.keys()]);
      if (!precision.reads.has('running') && !below.some((name) => observer?.observer.hears(name))) continue;
      summaries.set(tool, await child.#summary(observer as ObserverStates, precision, doubts));
    }
    const pasts = new Pasts({
      setting,
      charts,
      groups: graph.groups,
      precision,
      budget,
      workflow: precision.tracked.has('workflow') ? workflow : undefined,
      observer,
      children: summaries,
      avoidsSamples: options.avoidsSamples ?? false,
      onWorkflowStep: options.onWorkflowStep,
    });
    for (const doubt of doubts) pasts.steps.doubts.add(doubt);
    return pasts;
  }

  /** A child keeps its workflow, and its guards on the tools whose guards its parent's search keeps. */
  async #summary(parent: ObserverStates, { reads, guarded }: Precision, doubts: string[]): Promise<ChildSummary> {
    const graph = await this.graph();
    const running = [...reads].filter((path) => path.startsWith('running'));
    const precision = withMore(NO_PAST, { reads: running, tracked: ['workflow'], guarded });
    const recorder = new Recorder(parent);
    const pasts = await this.pasts(graph, precision, { observer: recorder });
    const summary = await summaryOf(graph, pasts, recorder);
    doubts.push(...pasts.steps.doubts);
    return summary;
  }
}
