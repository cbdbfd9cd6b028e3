// A process that drives refund conversations until it is killed. It notes its effects in files before it goes on.

import { appendFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { openConversation } from 'loopchart/durable';
import { driveRefunds, refundOptions } from '../../support/refund-scenario.ts';
import { connect } from './connect.ts';

const [address, folder, ...ids] = process.argv.slice(2);
const { store } = connect(address);

async function drive(id) {
  const note = (kind, line) => appendFileSync(`${folder}/${id}.${kind}`, `${line}\n`);
  const effect = async (key) => {
    note('effects', key);
    await setTimeout(3);
  };
  const agent = await openConversation({
    store,
    id,
    leaseMs: 60_000,
    ...refundOptions({ effect, insistent: id.endsWith('insistent') }),
  });
  agent.onChange(() => process.send?.('step'));
  await driveRefunds(agent, (item) => note('acknowledged', item));
  await agent.close();
}

await Promise.all(ids.map(drive));
process.exit(0);
