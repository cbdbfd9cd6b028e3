// Watches the facts of one replayed agent: which of the loop's rules they break, and where they leave its queues, its
// batch and its workflow.

import type { Queue } from '../../../machines/run-context.ts';
import { isRunRecord } from '../../kernel/handle/log-records.ts';
import type { AgentRecord } from '../../kernel/records/records.ts';
import type { RunData } from '../../kernel/records/run-data.ts';
import type { WorkflowView } from '../../kernel/workflow/types.ts';
import type { Workflow } from '../../kernel/workflow/workflow.ts';
import { callEventsOf, factsAfter, inputIn, wordsOf } from '../watch/call-events.ts';
import { inputFactOf, NO_BATCH, NO_INPUT, watchBatch, watchInput } from '../watch/rules.ts';
import type { Fact, Finding, Terms } from '../watch/rules.ts';
import type { Testimony } from './testimony.ts';

export interface OnlookerSetup {
  testimony: Testimony;
  /** The prompt of a nested agent is not the user's. */
  isNested: boolean;
  workflow: Workflow | undefined;
  /** The agent's, which is the workflow's input. */
  context: unknown;
}

export class Onlooker {
  readonly findings = new Set<Finding>();
  /** A call was left with an unknown outcome. */
  hasAbandoned = false;
  input = NO_INPUT;
  batch = NO_BATCH;
  workflowView: WorkflowView | undefined;
  readonly #setup: OnlookerSetup;
  readonly #tickets = new Map<string, Queue>();

  constructor(setup: OnlookerSetup) {
    const { workflow, context } = setup;
    this.#setup = setup;
    this.workflowView = workflow?.view(workflow.initial(context));
  }

  /** The facts that a record amounts to. `data` is as it was before the record. */
  factsOf(record: AgentRecord, data: RunData | undefined): Fact[] {
    if (record.type !== 'queued' && record.type !== 'workflow_event' && !isRunRecord(record)) return [];
    if (record.type === 'queued') this.#tickets.set(record.id, record.queue);
    const facts: Fact[] = [record, ...factsAfter(record, data)];
    const id = record.type === 'message' && record.ticketId;
    if (id) facts.push({ type: 'delivered', id, queue: this.#tickets.get(id) as Queue });
    return facts;
  }

  see(fact: Fact, data: RunData | undefined, terms: Terms): void {
    const { testimony, isNested, workflow } = this.#setup;
    const input = inputIn(fact);
    if (input && !isNested) testimony.hear({ type: 'user', text: wordsOf(input) });
    for (const event of data ? callEventsOf(fact, data, this.batch) : []) testimony.hear(event);
    if (fact.type === 'tool_result') this.hasAbandoned ||= fact.abandoned;

    const found: Finding[] = [];
    const inputFact = inputFactOf(fact);
    if (inputFact) this.input = watchInput(this.input, inputFact, found);
    this.batch = watchBatch(this.batch, fact, found, terms);
    for (const finding of found) this.findings.add(finding);

    const state = 'workflow' in fact && fact.workflow?.state;
    if (state) this.workflowView = workflow?.view(state);
  }
}
