// Runs one block after another, each in the folder that it is given, and says when it has finished.
// A block that throws ends this process, as it would end a reader's.

import { once } from 'node:events';
import { Socket } from 'node:net';

const { connect } = Socket.prototype;
Socket.prototype.connect = function (...args) {
  // Node's own callers pass their arguments as one array.
  const [first, second] = args.flat();
  const host = typeof first === 'object' ? first.host : second;
  if (typeof host === 'string' && !['127.0.0.1', '::1', 'localhost'].includes(host))
    throw new Error(`A block tried to reach ${host}. Use scriptedModel, or mark the block "no-run".`);
  return connect.apply(this, args);
};

async function run({ url, folder }) {
  process.chdir(folder);
  // With the channel out of the count, beforeExit means that the block has left no work, timer or server behind.
  process.channel.unref();
  await Promise.all([import(url), once(process, 'beforeExit')]);
  if (process.exitCode) process.exit();
  process.channel.ref();
  process.send('finished');
}

process.on('message', (block) => void run(block));
