import { createInspector } from '@statelyai/inspect';
import { Agent, ModelError } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { toolThat } from './entries.ts';

test('Stately’s inspector sees all three charts, and no message text', async () => {
  const sent = [];
  const errors = [];
  const { inspect } = createInspector({ send: (event) => sent.push(event) });
  const toolCalls = ['read', 'deploy'].map((name) => ({ name, arguments: { path: 'SECRET' } }));
  const agent = new Agent({
    inspect,
    onError: (error) => errors.push(error),
    systemPrompt: 'SECRET',
    context: 'SECRET',
    retry: { baseDelayMs: 0 },
    model: scriptedModel([new ModelError('overloaded', 'SECRET'), { text: 'SECRET', toolCalls }, new Error('SECRET')]),
    tools: [
      toolThat('read', () => (agent.steer('SECRET'), 'SECRET')),
      toolThat('deploy', () => 'SECRET', { needsApproval: true }),
    ],
  });
  agent.subscribe((event) => event.type === 'approval_request' && agent.deny(event.approvalId, 'SECRET'));
  await expect(agent.prompt('SECRET')).rejects.toThrow('SECRET');

  const states = () => sent.map(({ snapshot }) => snapshot?.value);
  // The package sends its events when the process is idle.
  await expect.poll(() => states().lastIndexOf('idle') > states().indexOf('ending')).toBe(true);
  expect(states()).toEqual(expect.arrayContaining(['running', 'streaming', 'tool-batch', 'executing', 'ending']));
  expect(JSON.stringify(sent)).not.toContain('SECRET');
  expect(errors).toEqual([]);
});
