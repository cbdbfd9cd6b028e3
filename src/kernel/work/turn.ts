// The frame of a turn: its input, its results and its end.

import { callHook } from '../errors.ts';
import { randomId } from '../json.ts';
import type { AssistantMessage } from '../messages/messages.ts';
import type { Stamper } from '../messages/stamp.ts';
import type { RunRecord } from '../records/records.ts';
import { resultsOf } from '../records/run-data.ts';
import type { Queues, Run, RunStart } from '../run/run.ts';
import type { Handler } from './handler.ts';
import { tellUntold, writeInput } from './workflow.ts';

/** The record that starts a turn, unless one is open. */
export const openTurn = (run: Run): RunRecord[] =>
  run.data.turnOpen && !run.data.reply ? [] : [{ type: 'turn_start' }];

// This runs after an abort too: the prompt is never lost.
export const begin: Handler<'begin'> = async (run, { resumed }) => {
  if (resumed) {
    await run.write({ type: 'run_resume' });
    await tellUntold(run);
    return { type: 'begun' };
  }
  // A start is refused if another process has added to the conversation. The run's data has been renewed by then.
  let stored: boolean | undefined = false;
  while (stored === false) stored = await writeInput(run, ...startRecords(run.start, run.env));
  return { type: 'begun' };
};

/** The records that start a run. Parked input was given before the prompt, and so it goes first. */
export function startRecords(
  start: RunStart,
  { queues, stamper }: { queues: Pick<Queues, 'claimParked'>; stamper?: Stamper },
): RunRecord[] {
  const { runId = stamper?.newId() ?? randomId(), prompt, output, toolChoice, compact } = start;
  const runStart = { type: 'run_start', runId, outputSchema: output?.jsonSchema, toolChoice, compact } as const;
  const parked = (prompt && queues.claimParked?.()) ?? [];
  if (!prompt || parked.length === 0) return [{ ...runStart, prompt }];
  return [
    runStart,
    { type: 'turn_start' },
    ...parked.map(({ id, message }) => ({ type: 'message', message, ticketId: id }) as const),
    { type: 'message', message: prompt, isPrompt: true },
  ];
}

export const peek: Handler<'peek'> = async (run) => {
  await run.listeners.none();
  return run.halted ? undefined : { type: 'peeked', ...run.env.queues.peek() };
};

export const admit: Handler<'admit'> = async (run, { tickets }) => {
  let count = 0;
  for (const ticketId of tickets) {
    const message = await run.env.queues.claim(ticketId);
    if (run.cancelled) return undefined;
    if (!message) continue;
    if ((await writeInput(run, ...openTurn(run), { type: 'message', message, ticketId })) !== false) count++;
  }
  return { type: 'admitted', count };
};

export const deliver: Handler<'deliver'> = async (run, { upTo }) => {
  // Whatever is still being checked is for a call that has its result.
  run.vetting.forget();
  if (run.data.delivered < upTo) await run.write({ type: 'results', upTo });
  return { type: 'delivered' };
};

export const endTurn: Handler<'endTurn'> = async (run) => {
  const { data } = run;
  const { options } = run.env.settings;
  if (data.turnOpen) await run.write({ type: 'turn_end' });
  await run.listeners.none();
  if (run.halted) return undefined;
  const turn = () =>
    run.hookContext({
      turn: data.turns,
      message: data.reply as AssistantMessage,
      toolResults: resultsOf(data),
      usage: { ...data.usage },
      get messages() {
        return run.history;
      },
    });
  const hook = () => run.named('shouldStopAfterTurn', () => options.shouldStopAfterTurn?.(turn()));
  const shouldStop = options.shouldStopAfterTurn && (await callHook('shouldStopAfterTurn', hook));
  return {
    type: 'turn.ended',
    shouldStop: Boolean(shouldStop),
    workflowEnded: data.workflowEnded,
    tokens: data.usage.total,
  };
};
