// The checkers of an agent, and of the agents that its tools run.

import { chartStepsFor, type ChartSteps } from '../control/chart-steps.ts';
import { Coverage } from '../control/coverage.ts';
import type { Budget } from '../explore/budget.ts';
import { huntInChildren } from '../hunt/random-runs.ts';
import { WorkflowStates } from '../past/workflow-states.ts';
import { confirm } from '../replay/example.ts';
import { Checker, isExample, type Confirmer } from '../search/checker.ts';
import { Explorer } from '../search/explorer.ts';
import { finding, type Goal } from '../search/goals.ts';
import type { Subject } from '../subject/subject.ts';
import type { Finding } from '../watch/rules.ts';

export interface Family {
  checker: Checker;
  /** By the name of the tool that runs each. */
  children: ReadonlyMap<string, Family>;
}

/** What the hunts and the proof of one agent share, as none of it depends on the bounds. */
export interface Shared {
  coverage: Coverage;
  charts: ChartSteps;
  workflow: WorkflowStates | undefined;
  children: ReadonlyMap<string, Shared>;
}

export function sharedFor({ settings, children }: Subject, budget: Budget): Shared {
  const { policy, workflow, options } = settings;
  return {
    coverage: new Coverage(),
    charts: chartStepsFor(policy),
    workflow: workflow && new WorkflowStates(workflow, options.context, budget),
    children: new Map([...children].map(([tool, child]) => [tool, sharedFor(child, budget)])),
  };
}

function confirmerFor(subject: Subject, children: Family['children'], budget: Budget): Confirmer {
  const endings = new Map<string, Promise<boolean>>();
  function canEnd(tool: string, reason: Finding): Promise<boolean> {
    const goal: Goal = { ...finding(reason, 'It ends so.'), takesAnyRun: true };
    const key = `${tool} ${reason}`;
    const known = endings.get(key) ?? (children.get(tool) as Family).checker.reach(key, goal).then(isExample);
    endings.set(key, known);
    return known.catch((error: unknown) => {
      endings.delete(key);
      throw error;
    });
  }
  return {
    async confirm(property, script) {
      // A path only says how a child ends. That it can end so is shown on a real Agent of its own.
      let calls: readonly { name: string }[] = [];
      for (const step of [...script.steps, ...(script.loop ?? [])]) {
        if (step.type === 'reply') calls = step.reply.toolCalls ?? [];
        if (step.type !== 'tool' || step.outcome.is !== 'return' || !step.outcome.childEnds) continue;
        const tool = calls[step.call]?.name as string;
        const reason = step.outcome.childEnds;
        if (!(await canEnd(tool, `ended:${reason}`)))
          return { doubt: `it takes the agent that ${tool} runs to end as "${reason}", which no real run was seen to` };
      }
      return confirm(subject, property, script);
    },
    huntWith: (property, goal, script, childCalls) =>
      huntInChildren(subject, { property, goal, script, childCalls }, budget),
  };
}

export function familyFor(subject: Subject, shared: Shared, isProof: boolean, budget: Budget): Family {
  const children = new Map<string, Family>();
  for (const [tool, child] of subject.children)
    children.set(tool, familyFor(child, shared.children.get(tool) as Shared, isProof, budget));
  const explorers = new Map([...children].map(([tool, { checker }]) => [tool, checker.explorer]));
  const { charts, coverage, workflow } = shared;
  const explorer = new Explorer({
    setting: { subject, isProof },
    budget,
    charts,
    coverage,
    workflow,
    children: explorers,
  });
  return { checker: new Checker(explorer, confirmerFor(subject, children, budget)), children };
}
