// The module that the tests of `loopchart rpc` and `loopchart acp` serve. A prompt names the tool that is then called,
// with its arguments after a space, and the reply repeats that tool's result.

import { spawnSync } from 'node:child_process';
import { appendFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { textOf, tool } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';

console.log('noise at import');
// The command has to end in spite of this.
setInterval(() => {}, 1_000);

function reply({ messages }) {
  const last = messages.at(-1);
  if (last.role === 'toolResult') return { text: ['Result: ', textOf(last)] };
  const [, name, args] = /^(\S+) ?(.*)/.exec(textOf(last));
  return { toolCalls: [{ name, arguments: args || '{}' }] };
}

export default ({ cwd }) => {
  const record = (line) => appendFileSync(join(cwd, 'effects.txt'), `${line}\n`);
  const define = (name, execute, more) => tool({ name, description: name, execute, ...more });
  const tools = [
    define('pay', () => record('paid') ?? 'Paid', { needsApproval: true }),
    define('hang', (_, { signal, update }) => {
      signal.addEventListener('abort', () => record('aborted'));
      update(`hanging in ${process.pid}`);
      return new Promise(() => {});
    }),
    define('noisy', () => {
      console.log('noise from console');
      process.stdout.write('noise from the stream\n');
      writeSync(1, 'noise from the descriptor\n');
      // `cat` would eat the client's requests if it got the real standard input.
      spawnSync('sh', ['-c', 'echo noise from a child; cat; echo noise on 4 >&4'], { stdio: 'inherit' });
      return 'Quiet';
    }),
  ];
  return { model: scriptedModel(reply), tools };
};
