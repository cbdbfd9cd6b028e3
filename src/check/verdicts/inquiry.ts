// The order of one check: hunt, prove, hunt further, and give what is left of the budget to what is still open.

import { codeOfSchema } from '../code/schemas.ts';
import { Inconclusive, type Budget } from '../explore/budget.ts';
import { exampleFrom, randomRun, type Catch, type RunPlan } from '../hunt/random-runs.ts';
import { toolsNamedBy, type Property } from '../properties.ts';
import type { Goal } from '../search/goals.ts';
import { familyOf, lacksSlips, plainVariant, withSlips, type Subject } from '../subject/subject.ts';
import { CAUSES } from '../hooks/samples.ts';
import { codeOf } from '../subject/workflow-traits.ts';
import { claimOf, ruleClaims, type Evidence } from './claims.ts';
import { familyFor, sharedFor, type Family, type Shared } from './family.ts';
import { incomplete, orIncomplete, type Claim, type Judgement } from './judgement.ts';
import { surveyClaim } from './survey.ts';

export interface Findings {
  /** With the calls that were added on the way. */
  subject: Subject;
  judged: ReadonlyMap<Claim, Judgement>;
  unreachedInWorkflows: string[];
  unreachedInCharts: string[];
}

/** In states, for one property. Each of many gets less. */
const SHALLOW_HUNT = 50_000;
const WIDE_HUNT = 150_000;
const DEEP_HUNT = 1_000_000;
/** In states, for all monitors in one search. */
const TOGETHER = 3_000_000;

const RUNS = { atFirst: 3, whenOpen: 24 };
const TURNS = { ofFirstRun: 14, ofOthers: 3, most: 260 };

const IMPURE_WORKFLOW = 'the workflow is not pure, as one event took one state two ways: keep all in its context';
const LATE = incomplete('a hook, a schema or a replay outlasted the budget');

function hasHooks({ options, tools }: Subject): boolean {
  const hasPolicies = [...tools.values()].some(({ needsApproval }) => typeof needsApproval === 'function');
  return (
    hasPolicies ||
    Boolean(options.afterReply ?? options.beforeToolCall ?? options.afterToolCall ?? options.shouldStopAfterTurn)
  );
}

export class Inquiry {
  #subject: Subject;
  readonly #properties: readonly Property[];
  readonly #budget: Budget;
  readonly #shared: Shared;
  readonly #evidence: Evidence;
  readonly #judged = new Map<Claim, Judgement>();
  readonly #unreached = new Map<string, string[]>();
  /** The claims for which the plain conversations have nothing more to show. */
  readonly #huntedOut = new Set<Claim>();
  readonly #huntedFor = new Map<Claim, string>();
  readonly #caught = new Map<Goal, Catch>();

  constructor(subject: Subject, properties: readonly Property[], budget: Budget) {
    this.#subject = subject;
    this.#properties = properties;
    this.#budget = budget;
    this.#shared = sharedFor(subject, budget);
    this.#evidence = {
      subject,
      started: new Set(),
      ruledOut: new Map(),
      plain: this.#family(plainVariant(subject, false), false),
      huntIn: (variant) => this.#family(variant, false),
    };
    const hasWorkflow = familyOf(subject).some(({ settings }) => settings.workflow);
    const claims = [
      ...ruleClaims(),
      ...properties.map((property) => claimOf(property, this.#evidence)),
      ...(hasWorkflow ? [surveyClaim(this.#unreached)] : []),
    ];
    for (const claim of claims) this.#judged.set(claim, LATE);
  }

  findings(): Findings {
    return {
      subject: this.#subject,
      judged: new Map([...this.#judged].map(([claim, judgement]) => [claim, this.#withHunt(claim, judgement)])),
      unreachedInWorkflows: [...this.#unreached.values()].flat(),
      unreachedInCharts: this.#shared.coverage.missed(this.#subject.chart),
    };
  }

  /** A proof that ran out within its first turn can say less than the hunt. */
  #withHunt(claim: Claim, judgement: Judgement): Judgement {
    const hunted = this.#huntedFor.get(claim);
    if (claim.isRule || judgement.verdict !== 'incomplete' || judgement.safeFor) return judgement;
    const proved = claim.breach && judgement.isCutShort ? ['it is proved for 0 turns'] : [];
    const notes = hunted ? [`the hunt found nothing in plain conversations of up to ${hunted}`] : proved;
    return { ...judgement, note: [judgement.note, ...notes].join('; ') };
  }

  async run(): Promise<void> {
    const agents = familyOf(this.#subject);
    if (agents.some(hasHooks)) await this.#firstRuns();
    await this.#hunt(this.#evidence.plain, this.#open(), 0.25, SHALLOW_HUNT);
    await this.#takeCatches();
    await this.#addSlips();
    for (;;) {
      await this.#judgeOpen();
      // What a hook reads, or a counter in its closure, may show only in the many calls of a search. No proof then stands.
      const hasMoreCalls = await this.#addSlips();
      if (!(await this.#findImpure()) && !hasMoreCalls) break;
      for (const [claim, { example }] of this.#judged) if (!example?.trace.length) this.#judged.set(claim, LATE);
    }
    this.#doubtWorkflows(this.#shared);
    this.#doubtSchemas();
  }

  /** The search has asked each schema once about each call. */
  #doubtSchemas(): void {
    const { code } = this.#subject;
    for (const { name, parameters } of familyOf(this.#subject).flatMap(({ tools }) => [...tools.values()])) {
      const [dependence] = codeOfSchema(parameters).flatMap((own) => code.dependenceOf(own) ?? []);
      // A default that is the time or a new id is as good as any other string.
      if (dependence && dependence.on !== 'outside') this.#doubtAll(`the schema of ${name} reads ${dependence.cause}`);
    }
  }

  #doubtAll(cause: string): void {
    for (const claim of this.#judged.keys()) if (!claim.isRule) this.#judged.set(claim, incomplete(cause));
  }

  /** True if there are more calls to cover now. */
  async #addSlips(): Promise<boolean> {
    const countCalls = (): number => familyOf(this.#subject).flatMap(({ calls }) => calls).length;
    const known = countCalls();
    if (familyOf(this.#subject).some(lacksSlips)) this.#subject = await withSlips(this.#subject);
    return countCalls() > known;
  }

  /** A guard that keeps something of its own, or shares it with a tool, has no states that a search could go through. */
  #doubtWorkflows({ workflow, children }: Shared, isNested = false): void {
    for (const child of children.values()) this.#doubtWorkflows(child, true);
    if (!workflow) return;
    const [variable] = codeOf(workflow.workflow).flatMap((code) => this.#subject.code.dependenceOf(code)?.cause ?? []);
    // A child's workflow starts anew for each call, from the context as the tools have left it.
    const cause =
      (variable && `the workflow reads ${variable}`) ||
      (workflow.isImpure() && IMPURE_WORKFLOW) ||
      (isNested &&
        workflow.startsFromUnfrozen() &&
        `a nested agent's workflow starts from ${CAUSES.unfrozen('context')}`);
    if (cause) this.#doubtAll(cause);
  }

  async #judgeOpen(): Promise<void> {
    const subject = this.#subject;
    const proof = this.#family(subject, true);
    this.#evidence.ruledOut = await this.#ruleOut(proof, this.#open(), 0.6, TOGETHER);
    await this.#prove(proof, this.#open(), 0.75);
    if (familyOf(subject).some(({ huntedCalls }) => huntedCalls.length > 0)) {
      const unshown = [...this.#judged].flatMap(([claim, { example }]) => (example?.trace.length ? [] : claim));
      await this.#hunt(this.#family(plainVariant(subject, true), false), unshown, 0.3, WIDE_HUNT);
    }
    // Where a search was only short of room, or of a child's steps, a run at random may get through.
    const mayGetThrough = (claim: Claim): boolean => this.#judged.get(claim)?.wantsMore || subject.children.size > 0;
    if (this.#open().some((claim) => claim.breach && mayGetThrough(claim))) {
      await this.#randomRuns(0.15, this.#laterPlans(RUNS.whenOpen, 100));
      await this.#takeCatches();
    }
    const unfinished = this.#open().filter((claim) => !this.#huntedOut.has(claim));
    await this.#hunt(this.#evidence.plain, unfinished, 0.3, DEEP_HUNT);
    const starved = this.#open().filter((claim) => this.#judged.get(claim)?.wantsMore);
    await this.#prove(proof, starved, 1);
  }

  #family(subject: Subject, isProof: boolean): Family {
    return familyFor(subject, this.#shared, isProof, this.#budget);
  }

  #open(): Claim[] {
    return [...this.#judged].flatMap(([claim, { verdict }]) => (verdict === 'incomplete' ? claim : []));
  }

  async #findImpure(): Promise<boolean> {
    let isFound = false;
    for (const { trust } of familyOf(this.#subject)) isFound = (await trust.findImpure()) || isFound;
    return isFound;
  }

  /** One hard claim must not starve the others, so each gets its part of what is left. */
  async #prove(family: Family, claims: readonly Claim[], part: number): Promise<void> {
    const budget = this.#budget;
    await orIncomplete(() => family.checker.explorer.graph());
    await budget.share(part, async () => {
      for (const [at, claim] of claims.entries()) {
        // The loop's own rules are answered by the graph alone.
        const left = claims.slice(at).filter((one) => one === claim || !one.isRule).length;
        this.#judged.set(
          claim,
          await orIncomplete(() => budget.share(Math.min(1, 2 / left) * part, () => claim.prove(family))),
        );
      }
    });
  }

  /** It is only a short cut, so it gives nothing if it gets stuck. */
  async #ruleOut(
    family: Family,
    claims: readonly Claim[],
    part: number,
    mostStates: number,
  ): Promise<Evidence['ruledOut']> {
    const goals = claims.flatMap(({ isMonitor, breach }) => (isMonitor && breach) || []);
    if (goals.length < 3 || !this.#subject.settings.workflow) return new Map();
    await orIncomplete(() => family.checker.explorer.graph());
    const found = await orIncomplete(() =>
      this.#budget.share(part, () => family.checker.ruleOutTogether(goals), mostStates),
    );
    return found instanceof Map ? found : new Map();
  }

  async #hunt(family: Family, claims: readonly Claim[], part: number, mostStates: number): Promise<void> {
    const budget = this.#budget;
    const ruledOut = await this.#ruleOut(family, claims, part / 2, mostStates * 2);
    const hunted = claims.filter(({ hunt, breach }) => hunt && !(breach && ruledOut.has(breach)));
    for (const claim of hunted) {
      const hunt = async (): Promise<Judgement | undefined> => claim.hunt?.(family);
      const found = await orIncomplete(() =>
        budget.share(part / hunted.length, hunt, mostStates / Math.sqrt(hunted.length)),
      );
      if (found?.example) this.#judged.set(claim, found);
      if (family !== this.#evidence.plain) continue;
      if (!found?.wantsMore) this.#huntedOut.add(claim);
      if (found?.safeFor) this.#huntedFor.set(claim, found.safeFor);
    }
  }

  #style(): Pick<RunPlan, 'focus' | 'counts'> {
    const properties = this.#properties;
    return {
      focus: [
        ...properties.flatMap(toolsNamedBy),
        ...familyOf(this.#subject).flatMap(({ children }) => [...children.keys()]),
      ],
      counts: properties.flatMap((property) => (property.kind === 'monitor' ? property.facts.counts : [])),
    };
  }

  /** Only in the very first run is a hook with a memory of its own as a new process has it. So that run is long. */
  async #firstRuns(): Promise<void> {
    const { options, settings } = this.#subject;
    const needed = this.#properties.map((property) => {
      if (!options.shouldStopAfterTurn) return 0;
      if (property.kind === 'stopsWithin') return property.turns;
      return property.kind === 'neverEnds' && property.reason === 'limit' ? (settings.policy.limits.turns ?? 0) : 0;
    });
    const longest = Math.max(0, ...needed.filter((turns) => turns < TURNS.most));
    const turns = longest >= TURNS.ofFirstRun / 2 ? Math.max(longest + 1, 31) : TURNS.ofFirstRun;
    await this.#randomRuns(0.15, [{ ...this.#style(), seed: 1, turns, noise: 0, isFirst: true }]);
    await this.#findImpure();
    await this.#randomRuns(0.05, this.#laterPlans(RUNS.atFirst, 2));
  }

  #laterPlans(count: number, firstSeed: number): RunPlan[] {
    return Array.from({ length: count }, (_, at) => ({
      ...this.#style(),
      seed: firstSeed + at,
      turns: TURNS.ofOthers + (at % 3) * 3,
      noise: (at % 2) * 0.15,
      isUnlucky: at % 3 === 2,
    }));
  }

  async #randomRuns(part: number, plans: readonly RunPlan[]): Promise<void> {
    const goals = this.#open().flatMap(({ breach }) => breach ?? []);
    const run = async (): Promise<void> => {
      for (const plan of plans) {
        const ran = await randomRun(this.#subject, plan, goals, this.#caught, this.#budget);
        for (const tool of ran) this.#evidence.started.add(tool);
        if (goals.length > 0 && goals.every((goal) => this.#caught.has(goal))) return;
      }
    };
    await this.#budget.share(part, run).catch((error: unknown) => {
      if (!(error instanceof Inconclusive)) throw error;
    });
  }

  /** A random run is the example of a violation that no search has found a shorter one of. */
  async #takeCatches(): Promise<void> {
    for (const claim of this.#open()) {
      const run = claim.breach && this.#caught.get(claim.breach);
      if (!run) continue;
      const example = await exampleFrom(claim.name, claim.breach as Goal, run);
      this.#judged.set(claim, { verdict: 'violated', example });
    }
  }
}
