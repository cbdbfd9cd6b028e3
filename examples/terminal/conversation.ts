// Turns what a person types into prompts, steering, follow-ups, decisions and aborts.

import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { textOf, type Agent } from 'loopchart';
import type { Output, Screen } from './screen.ts';
import { describeWrite } from './tools.ts';
import type { Workspace } from './workspace.ts';

export const KEYS =
  'Type during a run to steer it. /later <text> queues a follow-up.\nCtrl+C aborts the run. /quit leaves.';

export interface Terminal {
  input: Readable;
  output: Output;
  screen: Screen;
}

/** Resolves when the person leaves. */
export async function converse(agent: Agent, workspace: Workspace, { input, output, screen }: Terminal): Promise<void> {
  const lines = createInterface({ input, output, terminal: true });
  // A dumb terminal cannot redraw the input line, so there the output simply runs on.
  if (process.env.TERM !== 'dumb') screen.attach(lines);
  /** The approval that is on the screen. An answer counts for nothing that the person has not seen. */
  let asked: string | undefined;

  agent.subscribe(async (event) => {
    if (event.type === 'approval_request') {
      const { path, content } = event.args as { path: string; content: string };
      const question = await describeWrite(workspace, path).catch(() => `Write ${path}`);
      if (agent.state.pendingApprovals.length === 0) return;
      for (const line of content.replace(/\n$/, '').split('\n')) screen.line(`│ ${line}`);
      screen.line(`${question.replaceAll('\n', '\\n')} with the text above?`, 'yellow');
      screen.ask('yes or no > ');
      asked = event.approvalId;
    } else if (event.type === 'approval_end') {
      asked = undefined;
      screen.ask('> ');
    } else if (event.type === 'agent_end') {
      for (const { message } of agent.state.queued) screen.line(`Kept for the next run: ${textOf(message)}`, 'yellow');
    }
  });

  lines.on('line', (typed) => {
    const line = typed.trim();
    const [, command, rest] = /^\/(\w+)(?:\s+(.*))?$/s.exec(line) ?? [];
    if (!line) return;
    if (asked && /^(y|yes|n|no)$/i.test(line)) {
      void (/^y/i.test(line) ? agent.approve(asked) : agent.deny(asked, 'The user said no.'));
      asked = undefined;
    } else if (command === 'quit') lines.close();
    else if (command === 'later' && rest) {
      if (agent.state.isStreaming) screen.line('Queued for when the run would stop.', 'yellow');
      agent.followUp(rest);
    } else if (command) screen.line(KEYS, 'yellow');
    else {
      if (agent.state.isStreaming)
        screen.line(`Queued for the next turn.${asked ? ' Answer yes or no first.' : ''}`, 'yellow');
      // Steering wakes an idle agent, so this is also how a run starts.
      agent.steer(line);
    }
  });

  lines.on('SIGINT', () => {
    if (agent.state.isStreaming) agent.abort();
    else if (lines.line) lines.write('', { ctrl: true, name: 'u' });
    else lines.close();
  });

  await once(lines, 'close');
  agent.abort();
  await agent.waitForIdle();
}
