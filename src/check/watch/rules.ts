// Watches what a run does, and names each thing that a property or one of the loop's own rules cares about. The search
// and the replays are watched by the same code.

import { parksInput } from '../../../machines/agent.ts';
import type { Ending, Policy, Queue } from '../../../machines/run-context.ts';
import { canonical, type Json } from '../../kernel/json.ts';
import { callsOf, type AgentMessage } from '../../kernel/messages/messages.ts';
import type { RunRecord } from '../../kernel/records/records.ts';
import type { Reconciled, Tool } from '../../kernel/tools/tool.ts';

export const RULES = {
  paired: "every call gets one result, in the model's order",
  input: 'input is never lost, repeated or left behind',
  parked: 'input that waited through an abort wakes nothing',
  followUp: 'a follow-up waits until nothing else continues the run',
  abort: 'nothing starts after an abort',
  stop: 'no turn follows a stop',
  approval: 'a call that needs approval runs only once it is approved',
  once: 'no call starts twice, unless that is safe',
  cut: 'no call of a cut reply runs',
  concurrency: 'no more calls run at once than are allowed',
  terminate: 'results go back to the model, unless all of them terminate',
  internal: 'the charts and the kernel never throw',
};

export type Finding = `broke:${keyof typeof RULES}` | `ended:${Ending['reason']}`;

/** The facts that name no tool and no arguments. */
export type InputFact =
  | { type: 'queued' | 'delivered'; id: string; queue: Queue; isParked?: boolean }
  | { type: 'cancelled'; id: string }
  | { type: 'opened'; woken: boolean }
  | { type: 'idle'; queued: readonly string[] }
  | { type: 'run_end'; reason: Ending['reason'] }
  | { type: 'executed' }
  | { type: 'requested' | 'turn_end' | 'abort' | 'stop' | 'stop_condition' | 'suspended' | 'threw' | 'interrupted' };

export type Fact =
  | RunRecord
  | Exclude<InputFact, { type: 'run_end' | 'executed' }>
  | { type: 'executed'; call: number; name: string; args: Json; isOutside?: boolean }
  | { type: 'lost'; call: number }
  | { type: 'reconciled'; call: number; outcome: Reconciled['outcome'] };

export function inputFactOf(fact: Fact): InputFact | undefined {
  if (fact.type === 'run_end') return { type: fact.type, reason: fact.reason };
  if (fact.type === 'executed') return { type: fact.type };
  const kept = ['queued', 'delivered', 'cancelled', 'opened', 'idle', 'requested', 'turn_end'];
  const signals = ['abort', 'stop', 'stop_condition', 'suspended', 'threw', 'interrupted'];
  return kept.includes(fact.type) || signals.includes(fact.type) ? (fact as InputFact) : undefined;
}

export interface InputMemory {
  /** The messages that wait, and whether each must, may or must not wake the agent. */
  tickets: readonly { id: string; queue: Queue; wakes: 'must' | 'may' | 'not' }[];
  aborted: boolean;
  stop: 'no' | 'asked' | 'due';
  ended: boolean;
  /** The latest run has parked the input that was waiting. */
  halted: boolean;
}

export const NO_INPUT: InputMemory = { tickets: [], aborted: false, stop: 'no', ended: false, halted: false };

const byQueue = (a: { queue: Queue }, b: { queue: Queue }): number =>
  Number(a.queue < b.queue) - Number(b.queue < a.queue);

export function watchInput(memory: InputMemory, fact: InputFact, found: Finding[]): InputMemory {
  const { tickets, aborted, stop, ended } = memory;
  const rule = (name: keyof typeof RULES, kept: boolean): void => void (kept || found.push(`broke:${name}`));
  switch (fact.type) {
    case 'queued':
      return {
        ...memory,
        tickets: [
          ...tickets,
          { id: fact.id, queue: fact.queue, wakes: fact.isParked ? 'not' : 'must' } as const,
        ].toSorted(byQueue),
      };
    case 'delivered':
    case 'cancelled': {
      const rest = tickets.filter(({ id }) => id !== fact.id);
      rule('input', rest.length < tickets.length);
      rule('abort', fact.type === 'cancelled' || !aborted);
      return { ...memory, tickets: rest };
    }
    case 'opened':
      rule('parked', !fact.woken || tickets.some(({ wakes }) => wakes !== 'not'));
      return {
        ...NO_INPUT,
        tickets: tickets.map((ticket) => (ticket.wakes === 'not' ? { ...ticket, wakes: 'may' } : ticket)),
      };
    case 'idle':
      rule(
        'input',
        tickets.every(({ id, wakes }) => wakes !== 'must' && fact.queued.includes(id)),
      );
      return { ...NO_INPUT, tickets, halted: memory.halted };
    case 'abort':
      return {
        ...memory,
        aborted: true,
        halted: true,
        stop: 'no',
        tickets: tickets.map((ticket) => ({ ...ticket, wakes: 'not' })),
      };
    case 'stop':
      return stop === 'no' ? { ...memory, stop: 'asked' } : memory;
    case 'stop_condition':
      return { ...memory, stop: 'due' };
    case 'turn_end':
      return stop === 'asked' ? { ...memory, stop: 'due' } : memory;
    case 'requested':
    case 'executed':
      rule('abort', !aborted);
      rule('stop', stop !== 'due');
      return memory;
    case 'run_end': {
      rule('paired', !ended);
      found.push(`ended:${fact.reason}`);
      // A message that came as the run was closing wakes the agent, and from here it looks like one that came before.
      const excuse = (ticket: (typeof tickets)[number]) =>
        ticket.wakes === 'must' && parksInput(fact.reason) ? ({ ...ticket, wakes: 'may' } as const) : ticket;
      return {
        ...NO_INPUT,
        ended: true,
        halted: memory.halted || parksInput(fact.reason),
        tickets: tickets.map(excuse),
      };
    }
    case 'interrupted':
      // Opening a stored conversation runs nothing.
      return { ...NO_INPUT, tickets: tickets.map((ticket) => ({ ...ticket, wakes: 'may' })) };
    case 'suspended':
      found.push('ended:suspended');
      return memory;
    case 'threw':
      rule('internal', false);
      return memory;
  }
}

interface OpenCall {
  /** The arguments that were put up for approval. */
  asked?: { id: string; args: string; approved?: boolean };
  /** It has run, and nothing has shown since that it had no effect. */
  ran?: boolean;
  running?: boolean;
  /** Its result comes by `respond`, so it takes no slot and outlasts its process. */
  isOutside?: boolean | undefined;
}

export interface BatchMemory {
  /** Null once a call has its result. */
  calls: readonly (OpenCall | null)[];
  /** How many of the results are in the history. */
  delivered: number;
  cut: boolean;
  sequential: boolean;
  /** The prompt, or a result that does not terminate, awaits a reply. */
  awaitsReply: boolean;
}

export const NO_BATCH: BatchMemory = { calls: [], delivered: 0, cut: false, sequential: false, awaitsReply: false };

export interface Terms {
  tools: ReadonlyMap<string, Tool>;
  policy: Policy;
}

/** Whether a person has approved this call, with these very arguments. */
export function wasApproved({ calls }: BatchMemory, call: number, args: Json): boolean {
  const asked = calls[call]?.asked;
  return asked?.approved === true && asked.args === canonical(args);
}

function startBatch(message: AgentMessage & { role: 'assistant' }, { tools, policy }: Terms): BatchMemory {
  const calls = callsOf(message);
  return {
    ...NO_BATCH,
    calls: calls.map(() => ({})),
    cut: message.stopReason === 'length',
    sequential: policy.sequential || calls.some(({ name }) => tools.get(name)?.executionMode === 'sequential'),
  };
}

export function watchBatch(memory: BatchMemory, fact: Fact, found: Finding[], terms: Terms): BatchMemory {
  const { calls, delivered } = memory;
  const rule = (name: keyof typeof RULES, kept: boolean): void => void (kept || found.push(`broke:${name}`));
  const change = (call: number, changes: OpenCall): BatchMemory =>
    calls[call] ? { ...memory, calls: calls.with(call, { ...calls[call], ...changes }) } : memory;
  switch (fact.type) {
    case 'run_start':
      return { ...NO_BATCH, awaitsReply: fact.prompt !== undefined };
    case 'delivered':
      rule('followUp', fact.queue !== 'followUp' || !memory.awaitsReply);
      return memory;
    case 'turn_start':
    case 'turn_end':
    case 'requested':
      rule('paired', delivered === calls.length);
      return fact.type === 'turn_end'
        ? memory
        : { ...NO_BATCH, awaitsReply: fact.type === 'turn_start' && memory.awaitsReply };
    case 'message':
      rule('paired', delivered === calls.length);
      if (fact.isPrompt) return { ...memory, awaitsReply: true };
      return fact.message.role === 'assistant' ? startBatch(fact.message, terms) : memory;
    case 'approval_request': {
      const asked = { id: fact.request.approvalId, args: canonical(fact.request.args) };
      return calls[fact.call]?.running ? memory : change(fact.call, { asked });
    }
    case 'approval_decision': {
      const call = calls.findIndex((open) => open?.asked?.id === fact.approvalId);
      const asked = calls[call]?.asked;
      const edit = fact.args !== undefined && { args: canonical(fact.args) };
      return asked ? change(call, { asked: { approved: fact.approved, ...asked, ...edit } }) : memory;
    }
    case 'executed': {
      const { asked, ran } = calls[fact.call] ?? {};
      const tool = terms.tools.get(fact.name);
      const approved = wasApproved(memory, fact.call, fact.args);
      const slots = memory.sequential ? 1 : (terms.policy.maxConcurrentTools ?? Infinity);
      rule('approval', approved || !(asked || tool?.needsApproval === true));
      rule('once', calls[fact.call] !== null && (!ran || tool?.repeatable === true));
      rule('cut', !memory.cut);
      rule(
        'concurrency',
        calls.filter((open, call) => open?.running && !open.isOutside && call !== fact.call).length < slots,
      );
      return change(fact.call, { ran: true, running: true, isOutside: fact.isOutside });
    }
    case 'reconciled':
      return fact.outcome === 'not-run' ? change(fact.call, { ran: false }) : memory;
    case 'lost':
      return change(fact.call, { running: false });
    case 'interrupted':
      return {
        ...memory,
        calls: calls.map((open) => open && (open.running && !open.isOutside ? { ...open, running: false } : open)),
      };
    case 'tool_result':
      rule('paired', Boolean(calls[fact.call]));
      return { ...memory, calls: calls.with(fact.call, null), awaitsReply: memory.awaitsReply || !fact.terminate };
    case 'results':
      rule('paired', !calls.slice(0, fact.upTo).some(Boolean));
      return { ...memory, delivered: fact.upTo };
    case 'run_end':
      rule('paired', delivered === calls.length);
      rule('terminate', !memory.awaitsReply || (fact.reason !== 'completed' && fact.reason !== 'terminated'));
      rule('internal', fact.error?.code !== 'internal');
      return NO_BATCH;
    default:
      return memory;
  }
}
