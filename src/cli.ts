#!/usr/bin/env node
// The `loopchart` command. Each command's code is loaded only when it is asked for, so that all of them start fast.

interface Command {
  summary: string;
  load(): Promise<{ run: (args: string[]) => Promise<void> }>;
}

const COMMANDS: Record<string, Command> = {
  inspect: {
    summary: 'Open a trace, a counterexample or a SQLite file of conversations in the inspector',
    load: () => import('./commands/inspect.ts'),
  },
  rpc: {
    summary: 'Serve an agent to a program in any language, over JSON-RPC on standard input and output',
    load: () => import('./commands/rpc.ts'),
  },
  acp: {
    summary: 'Serve an agent to an editor, over the Agent Client Protocol',
    load: () => import('./commands/acp.ts'),
  },
};

const USAGE = [
  'Usage: loopchart <command> [options]',
  '',
  ...Object.entries(COMMANDS).map(([name, { summary }]) => `  loopchart ${name.padEnd(8)} ${summary}`),
  '',
  'Add --help to a command for its options.',
].join('\n');

const [name = '', ...args] = process.argv.slice(2);
const command = Object.hasOwn(COMMANDS, name) ? COMMANDS[name] : undefined;
try {
  if (name === '--help' || name === '-h') console.log(USAGE);
  else if (command) await (await command.load()).run(args);
  else throw new Error(name ? `Unknown command "${name}".\n\n${USAGE}` : USAGE);
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
