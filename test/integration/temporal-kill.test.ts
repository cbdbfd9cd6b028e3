import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { textOf } from 'loopchart';
import { expect, onTestFinished, test } from 'vitest';
import { assertPaired } from '../support/contract.ts';
import { deferred, lines, resultsIn } from '../support/script.ts';
import { connect, workflowBundle } from './temporal/services.ts';

const CONVERSATIONS = 50;

// With few tools held, the other conversations are anywhere in their first two turns, workflow tasks included.
test.each([30, CONVERSATIONS * 3])(
  'two workers finish 50 conversations when one is killed with %i tools running',
  async (running) => {
    const taskQueue = randomUUID();
    const folder = mkdtempSync(join(tmpdir(), 'loopchart-temporal-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const [codePath, effects] = [join(folder, 'workflow.js'), join(folder, 'effects')];
    writeFileSync(codePath, workflowBundle.code);

    const [holding, due] = [[0, 0], deferred()];
    const workers = await Promise.all(
      holding.map(async (_, index) => {
        const program = new URL('temporal/worker-process.ts', import.meta.url);
        const child = fork(program, [taskQueue, codePath, effects], { execArgv: ['--import', 'tsx'] });
        onTestFinished(() => void child.kill('SIGKILL'));
        await once(child, 'message');
        return child.on('message', () => ++holding[index] + holding[1 - index] >= running && due.resolve());
      }),
    );

    const names = Array.from({ length: CONVERSATIONS }, (_, index) => `${taskQueue}-${index}`);
    const agents = await Promise.all(names.map((name) => connect(taskQueue, name, { context: { name } })));
    const runs = agents.map((agent) => agent.prompt('Go'));
    await due.promise;
    const [victim, survivor] = holding[0] > holding[1] ? [0, 1] : [1, 0];
    const tickets = agents.map((agent) => agent.steer('Before'));
    workers[victim].kill('SIGKILL');
    tickets.push(...agents.map((agent) => agent.steer('After')));
    await Promise.all(tickets.map(({ accepted }) => accepted));
    workers[survivor].send('release');

    const results = await Promise.all(runs);
    expect(await Promise.all(tickets.map(({ delivered }) => delivered))).not.toContain(false);
    const ran = readFileSync(effects, 'utf8').trim().split('\n');
    expect(new Set(ran).size).toBe(ran.length);
    let unknown = 0;
    for (const [index, { reason, messages }] of results.entries()) {
      expect(reason).toBe('completed');
      assertPaired(messages);
      expect(lines(messages.filter(({ role }) => role === 'user'))).toEqual([
        'user: Go',
        'user: Before',
        'user: After',
      ]);
      expect(resultsIn(messages)).toHaveLength(9);
      for (const result of resultsIn(messages))
        if (textOf(result).startsWith('Outcome unknown')) unknown++;
        else expect([textOf(result), ran.includes(`${names[index]} ${result.toolCallId}`)]).toEqual(['ran', true]);
    }
    expect(unknown).toBeGreaterThanOrEqual(holding[victim]);
    expect(holding[victim]).toBeGreaterThanOrEqual(running / 2);
    if (running === CONVERSATIONS * 3) expect(unknown).toBe(holding[victim]);
  },
  300_000,
);
