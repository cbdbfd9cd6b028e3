// `loopchart rpc`.

import { withProtocolStreams } from './protocol-process.ts';

// Not imported, for the reason that protocol-process.ts gives.
const { parseArgs } = process.getBuiltinModule('node:util');

const USAGE = `Usage: loopchart rpc <agent.js> [options]

Serves an agent over JSON-RPC 2.0 on standard input and output, one message to a line. The module's default export is
an Agent's options, or a function that gives them.

  --store <file>            Keep the conversations in this SQLite file
  --grace-ms <number>       Let runs go on for this long after the input ends (1000, or Infinity)
  --max-line-bytes <number> Refuse a longer line (33554432)
  -h, --help                Show this text`;

const OPTIONS = {
  store: { type: 'string' },
  'grace-ms': { type: 'string' },
  'max-line-bytes': { type: 'string' },
  help: { type: 'boolean', short: 'h' },
} as const;

function numberOf(flag: string, text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (/^(\d+|Infinity)$/.test(text)) return Number(text);
  throw new Error(`${flag} must be a whole number, but it is "${text}".`);
}

export async function run(args: string[]): Promise<void> {
  const { values, positionals } = parseArgs({ args, options: OPTIONS, allowPositionals: true });
  if (values.help) return console.log(USAGE);
  const [path, ...extra] = positionals;
  if (!path || extra.length > 0) throw new Error(`Name one module.\n\n${USAGE}`);
  const graceMs = numberOf('--grace-ms', values['grace-ms']);
  const maxLineBytes = numberOf('--max-line-bytes', values['max-line-bytes']);

  await withProtocolStreams(async (client) => {
    const [{ serveRpc }, { withAgentModule }] = await Promise.all([
      import('../rpc/serve.ts'),
      import('./agent-module.ts'),
    ]);
    await withAgentModule(path, values.store, (agent, store) =>
      serveRpc(agent, { ...client, store, graceMs, maxLineBytes }),
    );
  });
}
