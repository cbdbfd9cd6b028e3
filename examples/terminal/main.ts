// A small terminal agent that works in one folder. `npm start -- --help` lists its options.

import { Agent, RunError } from 'loopchart';
import { startInspector } from 'loopchart/inspect';
import { chooseModel, parseCommandLine, USAGE } from './command-line.ts';
import { converse, KEYS } from './conversation.ts';
import { demoOptions, steerDuringTour, TOUR } from './demo.ts';
import { inert, Screen } from './screen.ts';
import { workspaceTools } from './tools.ts';
import { showEvents, showStates } from './transcript.ts';
import { Workspace } from './workspace.ts';

const { stdin: input, stdout: output } = process;
const screen = new Screen(output);
const hasTerminal = input.isTTY && output.isTTY;

async function main(): Promise<void> {
  const options = parseCommandLine(process.argv.slice(2));
  if (options.help) return screen.line(USAGE);
  const workspace = await Workspace.open(options.dir);
  const model = await chooseModel(options, process.env);

  const agent = new Agent({
    ...(model ? { model } : demoOptions(hasTerminal ? 45 : 0)),
    systemPrompt: 'You answer questions about the files in one folder. Look before you answer, and be brief.',
    tools: workspaceTools(workspace),
    inspect: showStates(screen),
    // The transcript shows a run's failure as the run ends.
    onError: (error) => error instanceof RunError || screen.line(String(error), 'red'),
  });
  agent.subscribe(showEvents(screen));
  const inspector = await startInspector();
  inspector.watch(agent);

  screen.line(`Folder     ${workspace.root}`);
  screen.line(`Model      ${options.model ?? 'a scripted demo with real tools. For an LLM, add --model.'}`);
  screen.line(`Inspector  ${inspector.url}`);

  if (hasTerminal) {
    screen.line(KEYS);
    const left = converse(agent, workspace, { input, output, screen });
    const prompt = options.prompt || (model ? '' : TOUR);
    if (prompt === TOUR) steerDuringTour(agent, (text) => screen.line(text, 'yellow'));
    if (prompt) agent.steer(prompt);
    await left;
  } else {
    agent.subscribe((event) => {
      if (event.type === 'approval_request') void agent.deny(event.approvalId, 'There is no terminal to ask in.');
    });
    process.once('SIGINT', () => agent.abort());
    agent.steer(options.prompt || TOUR);
    const result = await agent.waitForIdle();
    if (result?.reason !== 'completed') process.exitCode = result?.reason === 'aborted' ? 130 : 1;
  }
  screen.endLine();
  await inspector.close();
}

// A reader such as `head` may close the pipe early.
output.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : 1));

await main().catch((error: unknown) => {
  console.error(`${inert(error instanceof Error ? error.message : String(error))}\nSee: npm start -- --help`);
  process.exit(1);
});
