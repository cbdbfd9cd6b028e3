// Turns what a person types into prompts, steering, follow-ups, decisions, aborts and commands.

import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { RunError, textOf, type Agent } from 'loopchart';
import { editInEditor } from './editor.ts';
import { WriteQuestion } from './question.ts';
import type { Output, Screen } from './screen.ts';
import { contextMeter } from './transcript.ts';
import type { Workspace } from './workspace.ts';

export const KEYS = `Type during a run to steer it. /later <text> queues a follow-up.
/rewind [n] takes back your last n messages. /fork goes on in a copy. /compact [what to keep] summarises.
Ctrl+C aborts the run. /quit leaves.`;

export interface Terminal {
  input: Readable;
  output: Output;
  screen: Screen;
  edit?: (text: string) => string;
  /** The person goes on in this conversation from now on. */
  onFork?(fork: Agent): Promise<void>;
}

/** Resolves when the person leaves. */
export async function converse(first: Agent, workspace: Workspace, terminal: Terminal): Promise<void> {
  const { input, output, screen, edit = editInEditor } = terminal;
  const lines = createInterface({ input, output, terminal: true });
  // A dumb terminal cannot redraw the input line, so there the output simply runs on.
  if (process.env.TERM !== 'dumb') screen.attach(lines);
  const question = new WriteQuestion(workspace, screen, edit);
  let agent = first;
  /** What is typed while the history changes waits for that, so that it goes to the right one. */
  let changing: Promise<unknown> | undefined;
  const typedAhead: string[] = [];

  function listen(): void {
    agent.subscribe((event) => question.hear(agent, event));
    agent.subscribe((event) => {
      if (event.type !== 'agent_end') return;
      for (const { message } of agent.state.queued) screen.line(`Kept for the next run: ${textOf(message)}`, 'yellow');
    });
  }

  function showError(error: unknown): void {
    // The transcript shows a run's failure as the run ends.
    if (!(error instanceof RunError)) screen.line(error instanceof Error ? error.message : String(error), 'red');
  }

  async function rewind(count = '1'): Promise<void> {
    const said = agent.state.messages.filter(({ role }) => role === 'user');
    const message = /^[1-9]\d*$/.test(count) ? said.at(-Number(count)) : undefined;
    if (!message)
      throw new Error(`/rewind takes how many of your messages to take back, and you have sent ${said.length}.`);
    await agent.rewind(message.id);
    screen.line(`Went back to before: ${textOf(message)}`, 'yellow');
    screen.line('Files that were written since stay as they are.', 'yellow');
    screen.line(contextMeter(agent.state), 'dim');
  }

  async function fork(): Promise<void> {
    agent = await agent.fork();
    listen();
    await terminal.onFork?.(agent);
  }

  function changeHistory(command: string, rest: string | undefined): void {
    if (agent.state.isStreaming) return screen.line(`/${command} must wait for the run. Ctrl+C aborts it.`, 'yellow');
    // A summary is a run, which can be steered and aborted like any other.
    if (command === 'compact') agent.compact({ instructions: rest }).catch(showError);
    else changing = (command === 'fork' ? fork() : rewind(rest)).catch(showError).finally(takeTypedAhead);
  }

  function takeTypedAhead(): void {
    changing = undefined;
    for (const line of typedAhead.splice(0)) take(line);
  }

  function take(line: string): void {
    const [, command = '', rest] = /^\/(\w+)(?:\s+(.*))?$/s.exec(line) ?? [];
    if (changing) typedAhead.push(line);
    else if (question.isAnsweredBy(line)) question.answer(agent, line).catch(showError);
    else if (command === 'quit') lines.close();
    else if (['rewind', 'fork', 'compact'].includes(command)) changeHistory(command, rest);
    else if (command === 'later' && rest) {
      if (agent.state.isStreaming) screen.line('Queued for when the run would stop.', 'yellow');
      agent.followUp(rest);
    } else if (command) screen.line(KEYS, 'yellow');
    else {
      if (agent.state.isStreaming)
        screen.line(`Queued for the next turn.${question.isOpen ? ' Answer yes or no first.' : ''}`, 'yellow');
      // Steering wakes an idle agent, so this is also how a run starts.
      agent.steer(line);
    }
  }

  listen();
  lines.on('line', (typed) => {
    if (typed.trim()) take(typed.trim());
  });
  lines.on('SIGINT', () => {
    if (agent.state.isStreaming) agent.abort();
    else if (lines.line) lines.write('', { ctrl: true, name: 'u' });
    else lines.close();
  });

  await once(lines, 'close');
  await changing;
  agent.abort();
  await agent.waitForIdle();
}
