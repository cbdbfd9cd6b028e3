// The stand-in for a model. Its moves are scripted, and everything it says about the folder comes from tool results.

import { setTimeout as pause } from 'node:timers/promises';
import { textOf, type Agent, type AgentOptions, type Message, type ToolCall, type ToolResultMessage } from 'loopchart';
import { compaction } from 'loopchart/compaction';
import { scriptedModel, type ScriptedCall, type ScriptedReply } from 'loopchart/testing';

export const TOUR = 'Look around this folder and save what you find.';
const STEERING = 'Also search for "TODO".';
const NOTES = 'loopchart-demo.md';

/** `paceMs` is the pause before each word. Tools are slowed in proportion, so that a person can follow a batch. */
export function demoOptions(paceMs: number): Pick<AgentOptions, 'model' | 'afterToolCall' | 'compaction'> {
  let calls = 0;
  return {
    model: scriptedModel(({ messages }) => ({ ...nextReply(messages), delayMs: paceMs }), { contextWindow: 100_000 }),
    ...compaction({ model: scriptedModel(() => 'The user had the folder looked at. The demo keeps no details.') }),
    afterToolCall: ({ signal }) => pause(paceMs * 25 * (1 + (calls++ % 3)), undefined, { signal }).catch(() => {}),
  };
}

/** Steers once during the tour's parallel batch, as a person might, unless the person has. */
export function steerDuringTour(agent: Agent, announce: (text: string) => void): void {
  const unsubscribe = agent.subscribe((event) => {
    if (event.type === 'agent_end') unsubscribe();
    if (event.type !== 'tool_execution_end' || event.toolName !== 'read') return;
    unsubscribe();
    if (agent.state.queued.some(({ queue }) => queue === 'steering')) return;
    announce(`The demo steers, as if you had typed: ${STEERING}`);
    agent.steer(STEERING);
  });
}

function nextReply(messages: readonly Message[]): ScriptedReply {
  const lastReply = messages.findLastIndex(({ role }) => role === 'assistant');
  const findings = findingsSince(messages, lastReply);
  const toolCalls = messages.slice(lastReply + 1).flatMap(callsAfter);
  const tour = messages.findLastIndex((message) => message.role === 'user' && textOf(message) === TOUR);
  const hasWritten = messages
    .slice(tour)
    .some((message) => message.role === 'toolResult' && message.toolName === 'write');
  if (toolCalls.length === 0 && tour >= 0 && !hasWritten)
    toolCalls.push({ name: 'write', arguments: { path: NOTES, content: findingsSince(messages, tour) } });
  const next = toolCalls[0] ? `Next: ${toolCalls.map(intent).join(', ')}.` : '';
  return { text: (findings + next).split(/(?<= )/), toolCalls };
}

const subjectOf = (args: unknown): string => {
  const { path, text } = args as { path?: string; text?: string };
  return text === undefined ? (path === '.' ? 'the folder' : String(path)) : `for "${text}"`;
};

const intent = ({ name, arguments: args }: ScriptedCall): string => `${name} ${subjectOf(args)}`;

function callsAfter(message: Message): ScriptedCall[] {
  const text = textOf(message);
  const read = (path: string): ScriptedCall => ({ name: 'read', arguments: { path } });
  if (message.role === 'toolResult') {
    if (message.toolName !== 'list' || message.isError) return [];
    const files = linesOf(message).filter((name) => !/^\.|\/$/.test(name));
    const telling = files.filter((name) => /^(readme|package\.json$)/i.test(name));
    return [...new Set([...telling, ...files])].slice(0, 3).map(read);
  }
  if (text === TOUR) return [{ name: 'list', arguments: { path: '.' } }];
  const words = text.split(/\s+/).map((word) => word.replace(/[.,;:!?]+$/, '') || word);
  const paths = words.filter((word) => /^[^"]*[./][^"]*\w$/.test(word));
  if (paths.length > 0) return paths.map(read);
  return [{ name: 'search', arguments: { text: /"(.+?)"/.exec(text)?.[1] ?? words.findLast(Boolean) ?? text } }];
}

/** Without the remark in brackets that a tool may end with. */
const linesOf = (result: Message): string[] =>
  textOf(result)
    .replace(/(^|\n)\[.*\]$/, '')
    .match(/[^\n]*\n|[^\n]+/g)
    ?.map((line) => line.trimEnd()) ?? [];

function findingsSince(messages: readonly Message[], start: number): string {
  const recent = messages.slice(Math.max(start, 0));
  const calls = recent
    .flatMap((message) => (message.role === 'assistant' ? message.content : []))
    .filter((block) => block.type === 'toolCall');
  const results = recent.filter((message) => message.role === 'toolResult');
  return results
    .map(
      (result) =>
        `- ${finding(
          result,
          calls.find(({ id }) => id === result.toolCallId),
        )}\n`,
    )
    .join('');
}

function finding(result: ToolResultMessage, call: ToolCall | undefined): string {
  const { path, text } = (call?.arguments ?? {}) as { path?: string; text?: string };
  const lines = linesOf(result);
  const sample = (lines.find((line) => /\w/.test(line)) ?? '').trim().slice(0, 80);
  const hasMore = lines.length > 0 && /\n\[.*\]$/.test(textOf(result));
  const count = (noun: string, plural = `${noun}s`): string =>
    `${hasMore ? 'the first ' : ''}${lines.length} ${lines.length === 1 ? noun : plural}`;
  if (result.isError) return `I could not ${result.toolName} ${subjectOf({ path, text })}: ${textOf(result)}`;
  if (result.toolName === 'list') return `I listed ${count('entry', 'entries')}.`;
  if (result.toolName === 'read') return `I read ${count('line')} of ${path}${sample && `, starting with: ${sample}`}`;
  if (result.toolName === 'search') return `I found "${text}" on ${count('line')}${sample && `, such as ${sample}`}`;
  return textOf(result);
}
