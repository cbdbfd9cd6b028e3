// A small terminal agent that works in one folder. `npm start -- --help` lists its options.

import { randomUUID } from 'node:crypto';
import { RunError, type Agent } from 'loopchart';
import { compaction } from 'loopchart/compaction';
import { openConversation, type Conversation } from 'loopchart/durable';
import { startInspector } from 'loopchart/inspect';
import { chooseModel, parseCommandLine, USAGE } from './command-line.ts';
import { converse, KEYS } from './conversation.ts';
import { demoOptions, steerDuringTour, TOUR } from './demo.ts';
import { SavedConversations, savingFolder } from './saved.ts';
import { inert, Screen } from './screen.ts';
import { workspaceTools } from './tools.ts';
import { contextMeter, showEvents, showHistory, showStates } from './transcript.ts';
import { Workspace } from './workspace.ts';

const { stdin: input, stdout: output } = process;
const screen = new Screen(output);
const hasTerminal = input.isTTY && output.isTTY;

/** The transcript shows a run's failure as the run ends. */
function showError(error: unknown): void {
  if (!(error instanceof RunError)) screen.line(String(error), 'red');
}

/** The conversation to go on with, or a new one. */
async function choose(workspace: Workspace, { resume, id }: { resume?: boolean; id?: string }) {
  const saved = new SavedConversations(savingFolder(workspace.root, process.env));
  return { store: saved.store, id: resume ? await saved.load(id) : randomUUID().slice(0, 8) };
}

async function main(): Promise<void> {
  const options = parseCommandLine(process.argv.slice(2));
  if (options.help) return screen.line(USAGE);
  const workspace = await Workspace.open(options.dir);
  const model = await chooseModel(options, process.env);

  let agent = await openConversation({
    ...(await choose(workspace, options)),
    ...(model ? { model, ...compaction() } : demoOptions(hasTerminal ? 45 : 0)),
    systemPrompt: 'You answer questions about the files in one folder. Look before you answer, and be brief.',
    tools: workspaceTools(workspace),
    inspect: showStates(screen),
    onError: showError,
  });
  const inspector = await startInspector();
  function show(shown: Conversation): void {
    shown.subscribe(showEvents(screen));
    shown.subscribe(({ type }) => type === 'agent_end' && screen.line(contextMeter(shown.state), 'dim'));
    inspector.watch(shown);
  }
  async function onFork(fork: Agent): Promise<void> {
    const original = agent;
    agent = fork as Conversation;
    await original.close();
    show(agent);
    screen.line(`This is the fork ${agent.id}. For the original: --resume --id ${original.id}`, 'yellow');
  }
  show(agent);

  screen.line(`Folder     ${workspace.root}`);
  screen.line(`Model      ${options.model ?? 'a scripted demo with real tools. For an LLM, add --model.'}`);
  screen.line(`Inspector  ${inspector.url}`);
  screen.line(`Saved as   ${agent.id}, for --resume`);
  showHistory(screen, agent.state.messages);
  if (options.resume) screen.line(contextMeter(agent.state), 'dim');

  function begin(prompt: string): void {
    // The last process left a run open.
    if (agent.state.status !== 'idle') agent.continue().catch(showError);
    if (prompt) agent.steer(prompt);
  }

  if (hasTerminal) {
    screen.line(KEYS);
    const left = converse(agent, workspace, { input, output, screen, onFork });
    const prompt = options.prompt || (model || options.resume ? '' : TOUR);
    if (prompt === TOUR) steerDuringTour(agent, (text) => screen.line(text, 'yellow'));
    begin(prompt);
    await left;
  } else {
    agent.subscribe(
      (event) => event.type === 'approval_request' && agent.deny(event.approvalId, 'There is no terminal to ask in.'),
    );
    process.once('SIGINT', () => void agent.abort());
    begin(options.prompt || (options.resume ? '' : TOUR));
    const reason = (await agent.waitForIdle())?.reason ?? 'completed';
    if (reason !== 'completed') process.exitCode = reason === 'aborted' ? 130 : 1;
  }
  screen.endLine();
  await agent.close();
  await inspector.close();
}

// A reader such as `head` may close the pipe early.
output.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : 1));

await main().catch((error: unknown) => {
  console.error(`${inert(error instanceof Error ? error.message : String(error))}\nSee: npm start -- --help`);
  process.exit(1);
});
