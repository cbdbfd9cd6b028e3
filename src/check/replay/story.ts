// A replay, told in plain words.

import type { StateValue } from 'xstate';
import type { Queue } from '../../../machines/run-context.ts';
import { describe } from '../../kernel/errors.ts';
import { sameJson } from '../../kernel/json.ts';
import { isCounted } from '../../kernel/records/carried.ts';
import type { WorkflowStep } from '../../kernel/workflow/steps.ts';
import type { WorkflowView } from '../../kernel/workflow/types.ts';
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
  stop: 'The user calls stop().',
  abort: 'The user aborts.',
  cancel: 'The user takes a queued message back.',
  failed: 'The store fails.',
  crash: 'The process crashes.',
  release: 'The conversation is closed.',
  resume: 'The run is resumed from its records.',
};

function replyText({ thinking, text = '', lastText, toolCalls = [], stopReason, error }: Reply): string {
  const calls = toolCalls.map(callText).join(' and ');
  if (error) return `The request fails with "${error}"`;
  if (stopReason) return STOPS[stopReason] + (calls && `, after a call of ${calls}`);
  const model = thinking ? 'The model thinks first, then' : 'The model';
  const last = lastText ? `, and then says ${quoted(lastText)}` : '';
  if (!calls) return `${model} answers ${quoted(text)}${last}`;
  return `${model} ${text ? `says ${quoted(text)} and ` : ''}calls ${calls}${last}`;
}

function outcomeText(outcome: ToolOutcome): string {
  if (outcome.is === 'ask' && outcome.about) return `asks for the approval of ${callText(outcome.about)}`;
  if (outcome.is !== 'return')
    return outcome.is === 'ask' ? 'asks for an approval of its own' : 'is lost with its worker';
  if (outcome.value instanceof Error && outcome.isMadeUp) return 'throws';
  if (outcome.value instanceof Error) return `throws ${quoted(describe(outcome.value))}`;
  const { content, isError, terminate } = fromValue(outcome.value);
  const text = quoted(textOf({ role: 'user', content }));
  return `returns ${isError ? 'the error ' : ''}${text}${terminate ? ' and asks to terminate' : ''}`;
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
    case 'child':
      return undefined;
    case 'prompt':
      return step.text === undefined
        ? 'The user prompts the agent.'
        : `The user prompts the agent: ${quoted(step.text)}`;
    case 'send':
      return `The application sends ${brief(JSON.stringify(step.event))}.`;
    case 'reply':
      return `${replyText(step.reply)}${countsTokens ? `, for ${step.reply.tokens.toLocaleString('en')} tokens` : ''}.`;
    case 'tool': {
      const tokens = 'value' in step.outcome && step.outcome.tokens;
      return `${name} ${outcomeText(step.outcome)}${tokens ? `, for ${tokens.toLocaleString('en')} tokens` : ''}.`;
    }
    case 'reconcile':
      return `reconcile of ${name} answers "${step.found}".`;
    case 'abortCall':
      return `The user aborts ${name}.`;
    case 'decide':
      if (step.args) return `The approval of ${name} is granted, with the edit ${brief(JSON.stringify(step.args))}.`;
      return `The approval of ${name} is ${step.approved ? 'granted' : 'denied'}.`;
    case 'timer':
      return {
        backoff: 'The wait before the next attempt is over.',
        grace: 'The grace period runs out.',
        tool: `${name} times out.`,
        approval: `The approval of ${name} times out.`,
        result: `The wait for the result of ${name} times out.`,
      }[step.timer];
    case 'queue':
      return `The user sends a ${INPUT[step.queue]}${step.text === undefined ? '.' : `: ${quoted(step.text)}`}`;
    default:
      return PLAIN[step.type];
  }
}

export function tellFact(fact: Fact, data: RunData | undefined): string | undefined {
  switch (fact.type) {
    case 'tool_start': {
      const how = isCounted(fact.repeats) ? ' again, under the same idempotency key' : '';
      const args = fact.args === undefined ? '' : `, with ${brief(JSON.stringify(fact.args))}`;
      return `${nameOf(data, fact.call)} starts${how}${args}.`;
    }
    case 'message':
      if (fact.message.role !== 'assistant' || !(fact.message.blocked ?? fact.message.rewritten)) return undefined;
      return fact.message.blocked
        ? 'afterReply blocks the reply.'
        : `afterReply rewrites it as ${quoted(textOf(fact.message))}.`;
    case 'compaction_end': {
      const tokens = `, for ${fact.usage.total.toLocaleString('en')} tokens`;
      return `${fact.error ? 'The summary fails' : 'A summary is written'}${fact.usage.total > 0 ? tokens : ''}.`;
    }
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

function stateText(value: StateValue | undefined): string {
  if (typeof value !== 'object') return String(value);
  const regions = Object.entries(value).map(([key, inner]) => {
    const below = stateText(inner);
    return below ? `${key}.${below}` : key;
  });
  return regions.length > 1 ? `(${regions.join(', ')})` : regions.join('');
}

/** What a step has changed of the workflow. */
export function tellWorkflow({ event, state, changed }: WorkflowStep, before: WorkflowView): string | undefined {
  if (!changed || !state) return undefined;
  const fields = Object.entries(state.context).filter(([key, value]) => !sameJson(value, before.context[key]));
  const changes = [
    ...(sameJson(state.value, before.value) ? [] : [`goes to ${stateText(movedPart(state.value, before.value))}`]),
    ...fields.map(([key, value]) => `sets ${key} to ${brief(JSON.stringify(value) ?? 'nothing')}`),
  ];
  return changes.length > 0 ? `On ${event}, the workflow ${changes.join(' and ')}.` : undefined;
}

/** Leaves out the parallel regions that are where they were. */
function movedPart(value: StateValue, before: StateValue | undefined): StateValue {
  if (typeof value !== 'object' || typeof before !== 'object') return value;
  const moved = Object.entries(value).filter(([key, inner]) => !sameJson(inner, before[key]));
  return Object.fromEntries(moved.map(([key, inner]) => [key, movedPart(inner ?? {}, before[key])]));
}

const span = (from: number, to: number): string =>
  from === to ? `PathStep ${from} repeats` : `Steps ${from} to ${to} repeat`;

/** Lines as the report has them, and for each line that was told its number there. */
interface Told {
  trace: string[];
  numbers: number[];
}

/** The lines after the first `prefix` are a loop. */
export const withLoop = (lines: readonly string[], prefix: number): Told => ({
  trace: [...lines, `${span(prefix + 1, lines.length)} for ever.`],
  numbers: lines.map((_, at) => at + 1),
});

/** Tells once what repeats three times or more in a row. */
export function condense(lines: readonly string[]): Told {
  const told: string[] = [];
  const numbers: number[] = [];
  for (let at = 0; at < lines.length;) {
    const roundsOf = (length: number): number => {
      let same = 0;
      while (at + length + same < lines.length && lines[at + same] === lines[at + length + same]) same++;
      return 1 + Math.floor(same / length);
    };
    const length = Array.from({ length: 16 }, (_, less) => less + 1).find((one) => roundsOf(one) >= 3);
    const rounds = length ? roundsOf(length) : 1;
    for (let line = 0; line < rounds * (length ?? 1); line++) numbers.push(told.length + 1 + (line % (length ?? 1)));
    told.push(...lines.slice(at, at + (length ?? 1)));
    if (length) told.push(`${span(told.length - length + 1, told.length)} ${rounds - 1} more times.`);
    at += rounds * (length ?? 1);
  }
  return { trace: told, numbers };
}
