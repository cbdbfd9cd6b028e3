// `loopchart acp`.

import { withProtocolStreams } from './protocol-process.ts';

// Not imported, for the reason that protocol-process.ts gives.
const { parseArgs } = process.getBuiltinModule('node:util');

const USAGE = `Usage: loopchart acp <agent.js> [options]

Serves an agent to an editor, over the Agent Client Protocol on standard input and output. The module's default export
is an Agent's options, or a function that gives them.

  --store <file>  Keep the sessions in this SQLite file, so that they can be listed and loaded
  -h, --help      Show this text`;

const OPTIONS = { store: { type: 'string' }, help: { type: 'boolean', short: 'h' } } as const;

const SDK = '@agentclientprotocol/sdk';

/** The peer has no range in package.json, so that another version in a project never blocks an install. */
async function checkSdk(): Promise<void> {
  const advice = `Run: npm install ${SDK}@2`;
  const sdk = await import('@agentclientprotocol/sdk').catch((cause: unknown) => {
    throw new Error(`loopchart acp needs ${SDK}. ${advice}\n${(cause as Error).message}`, { cause });
  });
  if (typeof sdk.agent !== 'function') throw new Error(`The installed ${SDK} is too old. ${advice}`);
}

export async function run(args: string[]): Promise<void> {
  const { values, positionals } = parseArgs({ args, options: OPTIONS, allowPositionals: true });
  if (values.help) return console.log(USAGE);
  const [path, ...extra] = positionals;
  if (!path || extra.length > 0) throw new Error(`Name one module.\n\n${USAGE}`);

  await withProtocolStreams(async (client) => {
    await checkSdk();
    const [{ serveAcp }, { withAgentModule }] = await Promise.all([
      import('../acp/serve.ts'),
      import('./agent-module.ts'),
    ]);
    await withAgentModule(path, values.store, (agent, store) => serveAcp(agent, { ...client, store }));
  });
}
