// The parts that the loop's tests build a scenario from: replies, tools, and ways to wait.

import { textOf, tool, type AgentEvent, type AgentMessage, type Tool, type ToolResultMessage } from 'loopchart';
import type { ScriptedCall, ScriptedReply } from 'loopchart/testing';

/** A reply that calls tools. A string is a call with no arguments. An id is the tool's name unless it is given. */
export const calls = (...list: (string | ScriptedCall)[]): ScriptedReply => ({
  toolCalls: list.map((call) => (typeof call === 'string' ? { id: call, name: call } : { id: call.name, ...call })),
});

export function deferred<T = void>() {
  let resolve!: (value: T) => void;
  let reject!: (error: unknown) => void;
  const promise = new Promise<T>((yes, no) => void ([resolve, reject] = [yes, no]));
  return { promise, resolve, reject };
}

export const never = (): Promise<never> => new Promise(() => {});

export const fail = (error: unknown = new Error('boom')): never => {
  throw error;
};

/** A tool that keeps the arguments of each run in `runs`. By default it answers "<name> ran". */
export function spyTool(name: string, { execute = () => `${name} ran`, ...rest }: Partial<Tool> = {}) {
  const runs: unknown[] = [];
  const definition = tool({
    name,
    description: `The ${name} tool`,
    ...rest,
    execute(args, context) {
      runs.push(args);
      return execute(args, context);
    },
  });
  return Object.assign(definition, { runs });
}

/** A tool that runs until `finish` is called, and ignores its signal. `started` gives its context. */
export function heldTool(name: string, options: Partial<Tool> = {}) {
  const started = deferred<Parameters<Tool['execute']>[1]>();
  const result = deferred<unknown>();
  const execute: Tool['execute'] = (_args, context) => {
    started.resolve(context);
    return result.promise;
  };
  const finish = (value: unknown = `${name} ran`) => result.resolve(value);
  return Object.assign(spyTool(name, { ...options, execute }), {
    started: started.promise,
    finish,
    crash: result.reject,
  });
}

/** A message in one line, such as "user: Hi", "assistant: [read]" or "toolResult: 42". */
export function line(message: AgentMessage): string {
  if (!('content' in message)) return (message as { role: string }).role;
  const names = message.content.flatMap((block) => (block.type === 'toolCall' ? block.name : []));
  return `${message.role}: ${textOf(message)}${names.length > 0 ? `[${names.join(' ')}]` : ''}`;
}

export const lines = (messages: readonly AgentMessage[]): string[] => messages.map(line);

export const resultsIn = (messages: readonly AgentMessage[]): ToolResultMessage[] =>
  messages.filter((message) => message.role === 'toolResult');

/** An event in a few words, such as "message_end user" or "tool_execution_start read". */
export function label(event: AgentEvent): string {
  if (event.type === 'message_start' || event.type === 'message_end') return `${event.type} ${event.message.role}`;
  return 'toolName' in event ? `${event.type} ${event.toolName}` : event.type;
}

/** Records an agent's events. */
export function watch(agent: { subscribe(listener: (event: AgentEvent) => void): unknown }) {
  const events: AgentEvent[] = [];
  const waiters = new Set<() => void>();
  const subscribed = agent.subscribe((event) => {
    events.push(event);
    for (const check of waiters) check();
  });
  const named = (name: string) => events.filter((event) => event.type === name || label(event) === name);
  return {
    events,
    subscribed,
    /** The events of a type, or with a label. */
    named,
    /** Every label but those of deltas. */
    labels: (only = /./) =>
      events
        .map(label)
        .filter((text) => !/^(message_update|tool_call_start|tool_run_start)/.test(text) && only.test(text)),
    /** Gives the `count`th such event, whether it has come already or not. */
    until: (name: string, count = 1) =>
      new Promise<AgentEvent>((resolve) => {
        const check = () => {
          const event = named(name)[count - 1];
          if (!event) return;
          waiters.delete(check);
          resolve(event);
        };
        waiters.add(check);
        check();
      }),
  };
}

/** A copy without the ids and times of the messages in it, for comparing two runs. */
export const unstamped = (value: unknown): unknown =>
  JSON.parse(JSON.stringify(value), (_key, item) => {
    if (!item?.role) return item;
    const { id: _id, timestamp: _timestamp, ...rest } = item;
    return rest;
  });
