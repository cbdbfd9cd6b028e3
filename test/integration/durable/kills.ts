import { fork } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import fc from 'fast-check';
import { openConversation, readLog } from 'loopchart/durable';
import { expect } from 'vitest';
import { driveRefunds, refundOptions, verifyRefunds } from '../../support/refund-scenario.ts';
import { expireLease } from '../../support/store-faults.ts';
import { connect } from './connect.ts';

/** Bundles a program next to the tests, where it finds their packages, so that it starts quickly and often. */
export async function bundle(url) {
  const outfile = fileURLToPath(
    new URL(`../.cache/${process.pid}-${basename(url.pathname, '.ts')}.js`, import.meta.url),
  );
  await build({ entryPoints: [fileURLToPath(url)], outfile, bundle: true, format: 'esm', platform: 'node' });
  return outfile;
}

/** Kills a real process at seeded points of its work, again and again, and checks every conversation that it touched. */
export async function survivesKills(address, kills) {
  const victim = await bundle(new URL('victim.ts', import.meta.url));
  const folder = mkdtempSync(join(tmpdir(), 'loopchart-kills-'));
  const { store, close } = connect(address);
  const points = fc.sample(fc.noBias(fc.integer({ min: 1, max: 70 })), { seed: 1, numRuns: kills * 4 });
  const lines = (file) =>
    existsSync(join(folder, file)) ? readFileSync(join(folder, file), 'utf8').trim().split('\n') : [];
  let [killed, unknownOutcomes] = [0, 0];

  for (let round = 0; killed < kills; round++) {
    const ids = ['plain', 'insistent'].map((kind) => `${basename(folder)}-${round}-${kind}`);
    for (let finished = false; !finished;) {
      const child = fork(victim, [address, folder, ...ids], { execArgv: ['--no-warnings'] });
      let steps = points.pop();
      child.on('message', () => --steps === 0 && child.kill('SIGKILL'));
      const [code, signal] = await once(child, 'exit');
      if (signal === 'SIGKILL') killed++;
      else expect(code).toBe(0);
      finished = code === 0;
      for (const id of ids) await expireLease(store, id);
    }
    for (const id of ids) {
      const effects = lines(`${id}.effects`);
      const agent = await openConversation({ store, id, ...refundOptions({ effect: (key) => effects.push(key) }) });
      await driveRefunds(agent, () => {});
      verifyRefunds({ agent, log: await readLog(store, id), effects, acknowledged: lines(`${id}.acknowledged`) });
      if (JSON.stringify(agent.state.messages).includes('Outcome unknown')) unknownOutcomes++;
      await agent.close();
    }
  }
  await close();
  rmSync(folder, { recursive: true });
  rmSync(victim);
  return { killed, unknownOutcomes };
}
