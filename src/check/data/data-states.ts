// The half of a state that the kernel works on: a run's real data, without its past. Two of them are one if they differ
// only in what nothing will look at again. The one that came first then stands for both.

import { freeze } from '../../kernel/json.ts';
import { NO_USAGE, textOf, type AgentMessage, type AssistantMessage } from '../../kernel/messages/messages.ts';
import { isCounted, nothingCarried } from '../../kernel/records/carried.ts';
import { newRunData, type CallData, type RunData } from '../../kernel/records/run-data.ts';
import type { LiveCall, Run } from '../../kernel/run/run.ts';
import type { Change, Reaction } from '../control/next-control.ts';
import { Interner } from '../explore/interner.ts';
import type { Task } from '../control/moves.ts';
import { project, projectMessage } from '../hooks/reads.ts';
import { NO_BATCH, watchBatch, type BatchMemory, type Finding, type Terms } from '../watch/rules.ts';
import type { Subject } from '../subject/subject.ts';
import type { PathStep } from '../subject/steps.ts';
import type { Note } from './notes.ts';
import type { PastChange } from './past-change.ts';

export interface DataFields extends Pick<Run, 'cancelled' | 'closed' | 'fatal'> {
  data: RunData;
  /** The validated arguments of each call. They follow from the call, so they are no part of the key. */
  args: LiveCall['args'][];
  batch: BatchMemory;
  /** Which of the user's prompts the run is yet to commit. */
  prompted: 'prompt' | 'laterPrompt' | undefined;
  /** The stop condition has seen this turn. */
  judged: boolean;
  /** How many more times the data may have to be recovered from. */
  recoveries: number;
}

export interface DataState extends Readonly<DataFields> {
  readonly changed: Partial<Record<Change, DataState>>;
  /** By what waits in the queues, if the task looks at them. */
  readonly done: Map<Task, TaskResult[] | Map<string, TaskResult[]>>;
  /** The graph's nodes, by the id of their control state. */
  readonly nodes: Map<number, number>;
}

/** One way that a task went. */
export interface TaskResult {
  readonly step: PathStep | undefined;
  readonly held: DataState;
  readonly reaction: Reaction;
  readonly findings: readonly Finding[];
  readonly change: PastChange | undefined;
  readonly notes: readonly Note[];
  /** Why a guess that it made may be one that no real run bears out, however much of the past is known. */
  readonly doubt: string | undefined;
  /** It takes something that the application may never do. */
  readonly isOptional: boolean;
}

/** A copy to work on. What is frozen cannot change, and is shared. */
export function thaw<T>(value: T): T {
  if (typeof value !== 'object' || value === null || Object.isFrozen(value)) return value;
  if (Array.isArray(value)) return value.map(thaw) as T;
  const copy = { ...value };
  for (const key in copy) copy[key] = thaw(copy[key]);
  return copy;
}

const fresh = (recoveries: number, prompted?: DataFields['prompted']): DataFields => ({
  recoveries,
  data: newRunData([]),
  args: [],
  batch: NO_BATCH,
  prompted,
  judged: false,
  cancelled: false,
  closed: false,
  fatal: undefined,
});

const isCut = (message: AgentMessage): boolean => message.role === 'assistant' && message.stopReason === 'length';

/** Recovery looks at the last message, and at how many replies in a row were cut. */
function neededToRecover({ messages, reply }: RunData, most: number): AgentMessage[] {
  const whole = messages.findLastIndex((message) => message.role === 'assistant' && !isCut(message));
  return messages
    .filter((message, at) => message === reply || at === messages.length - 1 || (at > whole && isCut(message)))
    .slice(-most);
}

/** Starts the idempotency key of a call that repeats an abandoned one. Each call of a batch has its own. */
export const GUARDED_KEY = 'guarded';

export class DataStates {
  readonly none: DataState;
  readonly terms: Terms;
  readonly #kept: ReadonlySet<string>;
  readonly #readsAnswer: boolean;
  readonly #readsOrder: boolean;
  readonly #known = new Interner<DataState>();

  constructor({ bounds, tools, settings, output }: Subject, kept: ReadonlySet<string>) {
    this.#kept = kept;
    this.#readsAnswer = output !== undefined;
    this.#readsOrder = [...kept].some((path) => path.endsWith('.startedAfter'));
    this.terms = { tools, policy: settings.policy };
    this.none = this.hold(fresh(bounds.crashes));
  }

  /** Takes `holding.data` over. */
  hold({ data, args, batch, prompted, judged, recoveries, cancelled, closed, fatal }: DataFields): DataState {
    const messages =
      recoveries > 0 ? neededToRecover(data, (this.terms.policy.limits.cuts ?? 0) + 2) : data.reply ? [data.reply] : [];
    const runId = data.runId === undefined ? undefined : 'run';
    for (const { toolCall } of data.calls) freeze(toolCall);
    const past = {
      runId,
      messages,
      first: 0,
      turns: 0,
      usage: NO_USAGE,
      carried: nothingCarried(),
      finished: this.#readsOrder ? data.finished : 0,
      mainModel: undefined,
    };
    const holding = { data: { ...data, ...past }, args, batch, prompted, judged, recoveries, cancelled, closed, fatal };
    return this.#known.get(this.#keyOf(holding), () => ({
      ...holding,
      changed: {},
      done: new Map(),
      nodes: new Map(),
    }));
  }

  change(held: DataState, change: Change): DataState {
    return (held.changed[change] ??= this.hold(this.#changed(held, change)));
  }

  #changed(held: DataState, change: Change): DataFields {
    if (change === 'cancel') return { ...held, cancelled: true };
    if (change !== 'interrupt')
      return fresh(held.recoveries, change === 'prompt' || change === 'laterPrompt' ? change : undefined);
    return {
      ...fresh(held.recoveries),
      data: held.data,
      batch: watchBatch(held.batch, { type: 'interrupted' }, [], this.terms),
    };
  }

  #keyOf({ data, batch, prompted, judged, recoveries, cancelled, closed, fatal }: DataFields): string {
    const kept = this.#kept;
    // A run that is resumed asks its stop condition again, and takes up the calls that were cancelled.
    const isOver = recoveries === 0 && (cancelled || judged);
    const seen = (message: AgentMessage, path: string): unknown => [
      isOver || project(message, path, kept),
      projectMessage(message, kept),
    ];
    const reply = (message: AssistantMessage | undefined): unknown =>
      message && [message.stopReason, this.#readsAnswer && textOf(message), seen(message, 'message')];
    const call = (open: CallData, at: number): unknown => {
      if (open.result) return [isOver || [open.terminate, open.abandoned], seen(open.result, 'toolResults.*')];
      // The kernel starts nothing once it is cancelled.
      const isMoot = isOver && !batch.calls[at]?.running && !kept.has('messages.*');
      // A made-up key decides nothing, and nor does the moment of a deadline.
      return isMoot
        ? 0
        : [
            {
              ...open,
              idempotencyKey: undefined,
              repeats: open.repeats && { ...open.repeats, idempotencyKey: isCounted(open.repeats) },
              undecided: undefined,
              awaited: open.awaited && Boolean(open.awaited.deadline),
            },
            open.idempotencyKey?.startsWith(GUARDED_KEY) === true && !open.approvalId,
          ];
    };
    const key = {
      ...data,
      messages: data.messages.map((message) => [message.role, 'stopReason' in message && message.stopReason]),
      reply: reply(data.reply),
      remains: reply(data.remains),
      calls: data.calls.map(call),
      approvals: Object.values(data.approvals)
        .filter((approval) => !data.calls[approval.call]?.result)
        .toSorted((a, b) => a.call - b.call)
        .map((approval) => ({ ...approval, request: { ...approval.request, deadline: undefined } })),
    };
    return JSON.stringify([Object.values(key), batch, prompted, isOver, recoveries, cancelled, closed, fatal?.code]);
  }
}
