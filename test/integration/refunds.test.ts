import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';

test('the refund service is killed during an approval, and pays once after a restart (needs node:sqlite)', async () => {
  const data = mkdtempSync(join(tmpdir(), 'loopchart-refunds-'));
  onTestFinished(() => rmSync(data, { recursive: true }));
  async function start() {
    const args = ['--no-warnings', '--import', 'tsx', 'examples/refunds/server.ts', '--port', '0', '--data', data];
    const child = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] });
    onTestFinished(() => void child.kill());
    const [url] = /http\S+/.exec(String(await Promise.race([once(child.stdout, 'data'), once(child, 'exit')])));
    return {
      child,
      post: async (path, body) => (await fetch(`${url}/chats/c1${path}`, { method: 'POST', body })).json(),
    };
  }

  const first = await start();
  const { status, pendingApprovals } = await first.post('', 'Please refund order 42.');
  expect([status, pendingApprovals]).toMatchObject(['suspended', [{ toolName: 'refund', args: { order: '42' } }]]);
  first.child.kill('SIGKILL');
  await once(first.child, 'exit');

  const servers = await Promise.all([start(), start()]);
  const answers = await Promise.all(servers.map(({ post }) => post(`/approve/${pendingApprovals[0].approvalId}`)));
  expect(answers.map(({ decision }) => decision)).toEqual(expect.arrayContaining(['accepted', 'duplicate']));
  expect(answers.find(({ decision }) => decision === 'accepted')).toMatchObject({ answer: 'Order 42 is refunded.' });
  expect(readdirSync(join(data, 'payments'))).toHaveLength(1);
});
