// A replay, told in plain words.

import type { Queue } from '../../../machines/run-context.ts';
import { describe } from '../../kernel/errors.ts';
import { textOf } from '../../kernel/messages/messages.ts';
import type { RunData } from '../../kernel/records/run-data.ts';
import { fromValue } from '../../kernel/tools/tool-output.ts';
import type { ScriptedCall } from '../../testing/index.ts';
import type { Fact } from '../watch/rules.ts';
import type { Reply, PathStep, ToolOutcome } from '../subject/steps.ts';

const brief = (text: string): string => {
  const line = text.replaceAll(/\s+/g, ' ');
  return line.length > 100 ? `${line.slice(0, 99).toWellFormed()}…` : line;
};
const quoted = (text: string): string => JSON.stringify(brief(text));

export const callText = ({ name, arguments: args = {} }: ScriptedCall): string => {
  const json = typeof args === 'string' ? args : JSON.stringify(args);
  return `${name}(${json === '{}' ? '' : brief(json)})`;
};

const INPUT: Record<Queue, string> = { steering: 'steering message', followUp: 'follow-up' };

const STOPS = {
  length: "The model's reply is cut by the token limit",
  paused: 'The provider pauses the reply',
  refusal: 'The model refuses',
  unknown: 'The reply ends for an unknown reason',
};

const PLAIN = {
  prompt: 'The user prompts the agent.',
  stop: 'The user calls stop().',
  abort: 'The user aborts.',
  cancel: 'The user takes a queued message back.',
  failed: 'The store fails.',
  crash: 'The process crashes.',
  release: 'The conversation is closed.',
  resume: 'The run is resumed from its records.',
};

function replyText({ text = '', toolCalls = [], stopReason, error }: Reply): string {
  const calls = toolCalls.map(callText).join(' and ');
  if (error) return `The request fails with "${error}"`;
  if (stopReason) return STOPS[stopReason] + (calls && `, after a call of ${calls}`);
  return calls ? `The model calls ${calls}` : `The model answers ${quoted(text)}`;
}

function outcomeText(outcome: ToolOutcome): string {
  if (outcome.is === 'ask' && outcome.about) return `asks for the approval of ${callText(outcome.about)}`;
  if (!('value' in outcome))
    return { fail: 'throws', ask: 'asks for an approval of its own', lost: 'is lost with its worker' }[outcome.is];
  if (outcome.value instanceof Error) return `throws ${quoted(describe(outcome.value))}`;
  const { content, isError, terminate } = fromValue(outcome.value);
  const text = quoted(textOf({ role: 'user', content }));
  return `returns ${isError ? 'the error ' : ''}${text}${terminate || outcome.is === 'terminate' ? ' and asks to terminate' : ''}`;
}

function nameOf(data: RunData | undefined, call = 0): string {
  const name = data?.calls[call]?.toolCall.name ?? 'the tool';
  const isOneOfSeveral = data?.calls.some(({ toolCall }, other) => other !== call && toolCall.name === name);
  return isOneOfSeveral ? `${name} (call ${call + 1})` : name;
}

/** `countsTokens` if anything depends on them. */
export function tellStep(step: PathStep, data: RunData | undefined, countsTokens: boolean): string | undefined {
  const name = nameOf(data, 'call' in step ? step.call : 0);
  switch (step.type) {
    case 'work':
    case 'answer':
      return undefined;
    case 'reply':
      return `${replyText(step.reply)}${countsTokens ? `, for ${step.reply.tokens.toLocaleString('en')} tokens` : ''}.`;
    case 'tool': {
      const tokens = 'value' in step.outcome && step.outcome.tokens;
      return `${name} ${outcomeText(step.outcome)}${tokens ? `, for ${tokens.toLocaleString('en')} tokens` : ''}.`;
    }
    case 'reconcile':
      return `reconcile of ${name} answers "${step.found.outcome}".`;
    case 'decide':
      return `The approval of ${name} is ${step.approved ? 'granted' : 'denied'}.`;
    case 'timer':
      return {
        backoff: 'The wait before the next attempt is over.',
        grace: 'The grace period runs out.',
        tool: `${name} times out.`,
        approval: `The approval of ${name} times out.`,
      }[step.timer];
    case 'queue':
      return `The user sends a ${INPUT[step.queue]}.`;
    default:
      return PLAIN[step.type];
  }
}

export function tellFact(fact: Fact, data: RunData | undefined): string | undefined {
  switch (fact.type) {
    case 'executed':
      return `${nameOf(data, fact.call)} starts.`;
    case 'approval_request':
      return `An approval of ${nameOf(data, fact.call)} is asked for.`;
    case 'tool_result':
      return data?.calls[fact.call]?.starts
        ? undefined
        : `${nameOf(data, fact.call)} is refused: ${quoted(textOf(fact.result))}`;
    case 'delivered':
      return `The ${INPUT[fact.queue]} enters the history.`;
    case 'stop_condition':
      return 'shouldStopAfterTurn says to stop.';
    case 'opened':
      return fact.woken ? 'Queued input wakes the agent.' : undefined;
    case 'suspended':
      return 'The run is suspended, to wait for a decision.';
    case 'threw':
      return 'A chart throws.';
    case 'run_end':
      return `The run ends as "${fact.reason}"${fact.limit ? ` (${fact.limit})` : ''}${fact.error ? `: ${brief(fact.error.message)}` : '.'}`;
    default:
      return undefined;
  }
}

const span = (from: number, to: number): string =>
  from === to ? `PathStep ${from} repeats` : `Steps ${from} to ${to} repeat`;

export const forEver = (from: number, to: number): string => `${span(from, to)} for ever.`;

/** Tells once what repeats three times or more in a row. */
export function condense(lines: readonly string[]): string[] {
  const told: string[] = [];
  for (let at = 0; at < lines.length;) {
    const roundsOf = (length: number): number => {
      let same = 0;
      while (at + length + same < lines.length && lines[at + same] === lines[at + length + same]) same++;
      return 1 + Math.floor(same / length);
    };
    const length = Array.from({ length: 16 }, (_, less) => less + 1).find((one) => roundsOf(one) >= 3);
    const rounds = length ? roundsOf(length) : 1;
    told.push(...lines.slice(at, at + (length ?? 1)));
    if (length) told.push(`${span(told.length - length + 1, told.length)} ${rounds - 1} more times.`);
    at += rounds * (length ?? 1);
  }
  return told;
}
