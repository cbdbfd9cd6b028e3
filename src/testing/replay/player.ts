// Plays one recorded run on a real Agent, until a step is not as recorded. Each run gets an Agent of its own, which
// starts from the recorded history, so that a rewind, a reset or an abort between two runs needs no playing.

import type { AnyActorRef } from 'xstate';
import type { Effect } from '../../../machines/effects.ts';
import { describe } from '../../kernel/errors.ts';
import { drivenAgent, type Agent } from '../../kernel/handle/agent.ts';
import type { LogRecord } from '../../kernel/handle/log-records.ts';
import { partsOf, type Parts } from '../../kernel/handle/parts.ts';
import type { AssistantMessage } from '../../kernel/messages/messages.ts';
import type { ModelRequest } from '../../kernel/model/model.ts';
import type { AgentOptions } from '../../kernel/options/options.ts';
import { copyCarried, summaryIn, type Carried } from '../../kernel/records/carried.ts';
import type { AgentEvent } from '../../kernel/records/events.ts';
import type { AgentRecord } from '../../kernel/records/records.ts';
import { answer } from '../../kernel/run/controls.ts';
import type { Schema } from '../../kernel/schema/schema.ts';
import { requestDifference } from './requests.ts';
import type { Act, Attempt, RecordedResult, RecordedRun } from './script.ts';
import { lossIn, withStandIns, type Stage } from './stand-ins.ts';
import { isSameStep, stepOf, wordsFor } from './steps.ts';

/** How long a result waits for one that came before it in the recording, and whose call has not started today. */
const ORDER_MS = 20;

export type PlayedOptions = Parameters<typeof withStandIns>[0];

/** The records that leave an agent with the run's history, and with its parked input parked. */
function recordsBefore({ history, acts, parked }: RecordedRun, carried: Carried): LogRecord[] {
  const records: LogRecord[] = [{ type: 'conversation', messages: [...history], carried }];
  if (parked.length === 0) return records;
  for (const act of acts)
    if ('input' in act && parked.includes(act.input.id)) records.push({ type: 'queued', ...act.input, wake: false });
  return [...records, { type: 'run_start', runId: 'parking' }, { type: 'run_end', reason: 'aborted' }];
}

export class Player implements Stage {
  /** Why the workflow may go another way, though nothing has changed: a result was played that is not whole. */
  loss: string | undefined;
  readonly #run: RecordedRun;
  readonly #agent: Agent;
  #acts: Act[];
  /** How many steps were as recorded, and how many of them were requests and replies. */
  #matched = 0;
  #requests = 0;
  #replies = 0;
  #summaries = 0;
  /** The request that the loop is making. A hook that asks the model itself makes another. */
  #request: ModelRequest | undefined;
  /** The recorded results that have not been given yet, in the order in which they came, and the calls that wait. */
  readonly #unplayed: Set<string>;
  readonly #waiting = new Map<string, () => void>();
  #isOver = false;
  #finish: (difference: string | undefined) => void = () => {};

  constructor(run: RecordedRun, options: PlayedOptions, carried: Carried) {
    this.#run = run;
    this.#acts = run.acts.filter((act) => !('input' in act && (act.isCancelled || run.parked.includes(act.input.id))));
    this.#unplayed = new Set([...run.results].flatMap(([id, { refusal }]) => (refusal ? [] : id)));
    const driver = {
      gate: (effect: Effect, actor: AnyActorRef, pass: (actor: AnyActorRef) => void) => this.#gate(effect, actor, pass),
      commit: (records: readonly AgentRecord[]) => this.#keepInvalidCalls(records),
      // What timed out in the recording is played as its result, so no timer may ring.
      clock: { now: () => Date.now(), after: () => () => {} },
    };
    const played: AgentOptions = withStandIns(options, this);
    this.#agent = drivenAgent(played, driver, recordsBefore(run, carried));
    this.#parts.runner.local?.probes.add({ request: (_, request) => (this.#request = request) });
    this.#agent.subscribe((event) => this.#hear(event));
  }

  /** What today's options carry over to the next run. */
  get carried(): Carried {
    return copyCarried(this.#parts.log.data.carried);
  }

  get #parts(): Parts {
    return partsOf(this.#agent) as Parts;
  }

  /** Gives the first difference. `output` is the schema of a typed answer. */
  async play(output: Schema | undefined): Promise<string | undefined> {
    if (this.#run.steps.length === 0) return undefined;
    const finished = new Promise<string | undefined>((resolve) => (this.#finish = resolve));
    // A run that fails has ended with a step, so this hears only of one that could not start.
    this.#start(output).catch((error: unknown) => this.#differ(`the run cannot start: ${describe(error)}`));
    const difference = await finished;
    if (!this.#run.isCut && !difference) await this.#agent.waitForIdle();
    return difference;
  }

  async attempt(request: ModelRequest): Promise<Attempt | undefined> {
    if (request.signal !== this.#request?.signal)
      return this.#differ('a hook asks the model itself, which no recording has');
    const recorded = this.#run.steps[this.#matched - 1]?.request;
    const difference = recorded && requestDifference(recorded, request);
    if (difference) return this.#end(`the request is not as recorded: ${difference}`);
    if (this.#matched === this.#run.steps.length) return this.#end(undefined);
    const attempt = this.#run.attempts[this.#requests - 1];
    await this.#catchUp(attempt?.at ?? 0);
    return attempt;
  }

  async result(toolCallId: string): Promise<RecordedResult | undefined> {
    const recorded = this.#run.results.get(toolCallId);
    if (!recorded || !this.#unplayed.has(toolCallId)) return recorded;
    // A workflow hears of results in the order in which they come.
    const [first] = this.#unplayed;
    if (first !== toolCallId)
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, ORDER_MS);
        this.#waiting.set(toolCallId, () => {
          clearTimeout(timer);
          resolve();
        });
      });
    await this.#catchUp(recorded.at);
    if (!this.#isOver) this.loss ??= lossIn(recorded);
    return recorded;
  }

  get reply(): AssistantMessage | undefined {
    return this.#run.attempts[this.#requests - 1]?.reply;
  }

  summary(): RecordedRun['summaries'][number] | undefined {
    return this.#run.summaries[this.#summaries++];
  }

  isAsToolGaveIt(toolCallId: string): boolean {
    const recorded = this.#run.results.get(toolCallId);
    return !recorded?.rewritten && !recorded?.abandoned;
  }

  async #start(given: Schema | undefined): Promise<unknown> {
    const { prompt, outputSchema, toolChoice, compact } = this.#run;
    await this.#catchUp(1);
    if (compact) return this.#agent.compact(compact);
    const output = outputSchema && (given ?? outputSchema);
    return prompt ? this.#agent.prompt(prompt, { output, toolChoice }) : this.#agent.continue({ output, toolChoice });
  }

  #end(difference: string | undefined): undefined {
    if (this.#isOver) return;
    this.#isOver = true;
    const isInTurn = ['reply', 'approval', 'result'].includes(this.#run.steps[this.#matched - 1]?.kind ?? '');
    const isNextTurn = !isInTurn || ['input', 'request'].includes(this.#run.steps[this.#matched]?.kind ?? '');
    this.#finish(difference && `turn ${this.#replies + (isNextTurn ? 1 : 0)}: ${difference}.`);
    if (difference || this.#run.isCut) this.#agent.abort();
  }

  #differ(now: string, step?: ReturnType<typeof stepOf>): undefined {
    const recorded = this.#run.steps[this.#matched];
    return this.#end(
      `in the recording ${recorded ? wordsFor(recorded, step) : 'nothing more happened'}, but now ${now}`,
    );
  }

  #hear(event: AgentEvent): Promise<unknown> | undefined {
    const summary =
      event.type === 'compaction_end' && summaryIn(this.#parts.runner.local?.run?.data.carried.notes ?? {});
    if (summary) this.#run.onSummary?.(summary);
    // A call that had got as far as its approval is aborted in the place of the decision.
    if (event.type === 'tool_execution_start' && !this.#run.decisions.has(event.toolCallId))
      return this.#wasAborted(event.toolCallId) ? this.#agent.abortCall(event.toolCallId) : undefined;
    this.#compare(event);
    return undefined;
  }

  #wasAborted(toolCallId: string): boolean {
    return this.#run.results.get(toolCallId)?.refusal === 'aborted';
  }

  #compare(event: AgentEvent): void {
    if (event.type === 'tool_execution_end') {
      this.#unplayed.delete(event.toolCallId);
      const [next = ''] = this.#unplayed;
      this.#waiting.get(next)?.();
    }
    const step = this.#isOver ? undefined : stepOf(event);
    if (!step) return;
    const recorded = this.#run.steps[this.#matched];
    if (!recorded || !isSameStep(recorded, step)) {
      const why = event.type === 'agent_end' && event.error ? `: ${event.error.message.replace(/\.$/, '')}` : '';
      return this.#differ(wordsFor(step, recorded) + why, step);
    }
    this.#matched++;
    if (step.kind === 'request') this.#requests++;
    if (step.kind === 'reply') this.#replies++;
    // A request is compared as the model gets it.
    if (this.#matched === this.#run.steps.length && step.kind !== 'request') this.#end(undefined);
    else if (event.type === 'approval_request') void this.#decide(event.approvalId, event.toolCallId);
  }

  async #decide(approvalId: string, toolCallId: string): Promise<void> {
    const decision = this.#run.decisions.get(toolCallId);
    if (!decision) return;
    await this.#catchUp(decision.at);
    try {
      if (this.#wasAborted(toolCallId)) await this.#agent.abortCall(toolCallId);
      else if (decision.approved) await this.#agent.approve(approvalId, { args: decision.rawArgs });
      else await this.#agent.deny(approvalId, decision.reason);
    } catch (error) {
      this.#end(`the recorded decision on ${decision.toolName} is now refused: ${describe(error).replace(/\.$/, '')}`);
    }
  }

  /** Does what the application did before `at`. Input may have a bound of its own. */
  async #catchUp(at: number, inputAt = at): Promise<void> {
    const isDue = (act: Act): boolean => act.at < ('input' in act ? inputAt : at);
    const due = this.#acts.filter(isDue);
    if (due.length > 0) this.#acts = this.#acts.filter((act) => !isDue(act));
    for (const act of due) {
      if ('stop' in act) this.#agent.stop();
      else if ('send' in act)
        await this.#agent.send(act.send).catch((error: unknown) => this.#differ(`send() fails: ${describe(error)}`));
      else
        await this.#agent[act.input.queue === 'steering' ? 'steer' : 'followUp'](act.input.message, { wake: false })
          .accepted;
    }
  }

  #gate(effect: Effect, actor: AnyActorRef, pass: (actor: AnyActorRef) => void): void {
    if (effect.type === 'timer') {
      const isWait = effect.op === 'start' && (effect.timer === 'backoff' || effect.timer === 'grace');
      if (isWait) queueMicrotask(() => answer(actor, { type: `${effect.timer}.elapsed` }));
    } else if (effect.type === 'peek' || effect.type === 'endTurn')
      void this.#beforeChoice(effect.type).then(() => pass(actor));
    else pass(actor);
  }

  /** The loop is about to choose what comes next, by what the application has done so far. */
  async #beforeChoice(work: 'peek' | 'endTurn'): Promise<void> {
    // Leaves the transition first.
    await Promise.resolve();
    const next = this.#run.steps[this.#matched];
    const last = this.#run.steps[this.#matched - 1]?.at ?? 0;
    if (!next || this.#isOver) return;
    if (work === 'endTurn') return this.#catchUp(next.kind === 'end' ? next.at : last, last);
    // Input that came between two steps may have just missed this look at the queues. The next step tells.
    const wasSeen = next.kind === 'input' || next.what.includes('"limit"');
    return this.#catchUp(next.at, wasSeen ? next.at : last);
  }

  /** The broken arguments of a call are not recorded, only what was wrong with them. So that is put back. */
  #keepInvalidCalls(records: readonly AgentRecord[]): undefined {
    const recorded = this.reply?.content ?? [];
    const invalid = new Map(
      recorded.flatMap((block) => (block.type === 'toolCall' && block.invalid ? [[block.id, block]] : [])),
    );
    for (const record of invalid.size > 0 ? records : []) {
      if (record.type !== 'message' || record.message.role !== 'assistant') continue;
      const content = record.message.content.map(
        (block) => (block.type === 'toolCall' && invalid.get(block.id)) || block,
      );
      record.message = { ...record.message, content };
    }
  }
}
