// Shows what an agent does: the states of its charts, its replies and its tool calls.

import { textOf, type AgentEvent, type AgentMessage, type AgentState } from 'loopchart';
import type { AnyMachineSnapshot, InspectionEvent } from 'xstate';
import type { Screen } from './screen.ts';

const brief = (text: string, chars: number): string =>
  text.length > chars ? `${text.slice(0, chars).toWellFormed()}…` : text;

/** For the Agent's `inspect` option, which also sees the states that are left at once. */
export function showStates(screen: Screen): (event: InspectionEvent) => void {
  const shown = new Map([['agent', 'idle']]);
  return (event) => {
    if (event.type !== '@xstate.microstep' && event.type !== '@xstate.snapshot') return;
    const { machine, value } = event.snapshot as AnyMachineSnapshot;
    if (machine.id !== 'agent' && machine.id !== 'run') return;
    const [state = ''] = typeof value === 'string' ? [value] : Object.keys(value as object);
    if (shown.get(machine.id) === state) return;
    shown.set(machine.id, state);
    screen.append(`→ ${state}`, 'dim', ' ');
  };
}

const METER_WIDTH = 20;

/** How large the next request is, and how much of the model's window that takes, if the window is known. */
export function contextMeter({ contextTokens, model: { contextWindow } }: AgentState): string {
  const tokens = contextTokens.toLocaleString('en');
  if (!contextWindow) return `Context    ${tokens} tokens`;
  const share = contextTokens / contextWindow;
  const bar = '█'.repeat(Math.min(Math.ceil(share * METER_WIDTH), METER_WIDTH)).padEnd(METER_WIDTH, '░');
  return `Context    ${bar} ${Math.round(share * 100)}%, ${tokens} of ${contextWindow.toLocaleString('en')} tokens`;
}

/** What was said before the conversation was resumed. */
export function showHistory(screen: Screen, messages: readonly AgentMessage[]): void {
  for (const message of messages) {
    if (message.role === 'user') screen.line(`you: ${textOf(message)}`, 'bold');
    if (message.role === 'assistant' && textOf(message)) screen.line(textOf(message));
  }
}

export function showEvents(screen: Screen): (event: AgentEvent) => void {
  // The calls of a batch end in any order, so each end names its call.
  const calls = new Map<string, string>();
  return (event) => {
    switch (event.type) {
      case 'message_update':
        if (event.delta.type === 'text') screen.append(event.delta.text);
        if (event.delta.type === 'thinking') screen.append(event.delta.text, 'cyan');
        break;
      case 'message_end':
        if (event.message.role === 'user') screen.line(`you: ${textOf(event.message)}`, 'bold');
        break;
      case 'tool_execution_start': {
        const call = `${event.toolName} ${brief(JSON.stringify(event.args), 60)}`;
        calls.set(event.toolCallId, call);
        screen.line(`● ${call}`, 'cyan');
        break;
      }
      case 'tool_execution_end': {
        const lines = textOf(event.result).trimEnd().split('\n');
        const outcome = lines.length > 1 && !event.isError ? `${lines.length} lines` : brief(lines.join(' '), 200);
        screen.line(
          `${event.isError ? '✗' : '✓'} ${calls.get(event.toolCallId)}: ${outcome}`,
          event.isError ? 'red' : 'green',
        );
        calls.delete(event.toolCallId);
        break;
      }
      case 'compaction_end':
        if (event.summary) screen.line(`A summary now stands for ${event.messages} messages.`, 'yellow');
        break;
      case 'retry':
        screen.line(`Trying again in ${(event.delayMs / 1000).toFixed(1)} s after: ${event.error.message}`, 'yellow');
        break;
      case 'agent_end': {
        const { reason, limit, error, usage } = event;
        if (error) screen.line(`${error.code}: ${error.message}`, 'red');
        if (error?.code === 'authentication')
          screen.line('`npm start -- --help` says which variable holds the key.', 'yellow');
        screen.line(
          `Run ended: ${reason}${limit ? ` (${limit})` : ''}${usage.total ? `, ${usage.total} tokens` : ''}`,
          'bold',
        );
        break;
      }
      default:
    }
  };
}
