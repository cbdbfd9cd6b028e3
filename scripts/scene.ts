// A scripted run with one of everything: a parallel batch, steering, a retry, a follow-up, and an approval at its end.

import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, ModelError, tool, type Tool } from '../src/index.ts';
import { scriptedModel, type ScriptedCall, type ScriptedReply } from '../src/testing/index.ts';

const slowTool = (name: string, ms: number, result: string, needsApproval = false): Tool =>
  tool({ name, description: name, parameters: { type: 'object' }, needsApproval, execute: () => sleep(ms, result) });

const reply = (text: string, input: number, output: number, ...toolCalls: ScriptedCall[]): ScriptedReply => ({
  text: text.split(/(?<= )/),
  toolCalls,
  usage: { input, output },
  delayMs: 70,
});

export function releaseScene(): { agent: Agent; play: () => Promise<unknown> } {
  const model = scriptedModel([
    reply(
      'I will check the changelog, the tests and the open incidents first.',
      1_204,
      96,
      { name: 'read_file', arguments: { path: 'CHANGELOG.md' } },
      { name: 'run_tests', arguments: { suite: 'all' } },
      { name: 'list_incidents', arguments: { status: 'open' } },
    ),
    { delayMs: 400, text: 'All', error: new ModelError('overloaded', 'The provider is busy.') },
    reply(
      'All clear. Tagging 2.4 and deploying it to staging, as you asked.',
      2_318,
      74,
      { name: 'tag_release', arguments: { version: '2.4.0' } },
      { name: 'deploy', arguments: { env: 'staging' } },
    ),
    reply('Version 2.4 is on staging.', 2_480, 12),
    reply('The notes are drafted.', 2_530, 9),
  ]);
  const agent = new Agent({
    model,
    systemPrompt: 'You ship releases. Check before you deploy.',
    retry: { baseDelayMs: 800 },
    tools: [
      slowTool('read_file', 700, '2.4.0: faster exports, two fixes'),
      slowTool('run_tests', 1_900, '412 passed, 0 failed'),
      slowTool('list_incidents', 1_200, 'No open incidents'),
      slowTool('tag_release', 500, 'Tagged v2.4.0'),
      slowTool('deploy', 1_500, 'Deployed to staging', true),
    ],
  });
  agent.subscribe((event) => {
    if (event.type !== 'tool_execution_end') return;
    if (event.toolName === 'read_file') agent.steer('Staging only for now, please.');
    if (event.toolName === 'list_incidents') agent.followUp('Then draft the release notes.');
  });
  return { agent, play: () => agent.prompt('Ship version 2.4.') };
}
