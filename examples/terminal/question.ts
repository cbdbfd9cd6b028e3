// Asks the person about each write, which they can edit before they say yes.

import type { Agent, AgentEvent } from 'loopchart';
import type { Screen } from './screen.ts';
import { describeWrite } from './tools.ts';
import type { Workspace } from './workspace.ts';

interface Write {
  approvalId: string;
  path: string;
  content: string;
  /** Such as "Create notes.md". */
  action: string;
}

export class WriteQuestion {
  readonly #workspace: Workspace;
  readonly #screen: Screen;
  readonly #edit: (text: string) => string;
  /** The write that is on the screen. An answer counts for nothing that the person has not seen. */
  #shown: Write | undefined;

  constructor(workspace: Workspace, screen: Screen, edit: (text: string) => string) {
    this.#workspace = workspace;
    this.#screen = screen;
    this.#edit = edit;
  }

  get isOpen(): boolean {
    return this.#shown !== undefined;
  }

  async hear(agent: Agent, event: AgentEvent): Promise<void> {
    if (event.type === 'approval_request') {
      const { path, content } = event.args as { path: string; content: string };
      const action = await describeWrite(this.#workspace, path).catch(() => `Write ${path}`);
      if (agent.state.pendingApprovals.length > 0) this.#show({ approvalId: event.approvalId, path, content, action });
    } else if (event.type === 'approval_end') {
      this.#shown = undefined;
      this.#screen.ask('> ');
    }
  }

  isAnsweredBy(line: string): boolean {
    return this.isOpen && /^(y|yes|n|no|e|edit)$/i.test(line);
  }

  async answer(agent: Agent, line: string): Promise<void> {
    const write = this.#shown as Write;
    const { approvalId, path, content } = write;
    if (/^e/i.test(line)) return this.#show({ ...write, content: this.#edit(content) });
    this.#shown = undefined;
    try {
      // Arguments that have not been changed make a plain approval.
      if (/^y/i.test(line)) await agent.approve(approvalId, { args: { path, content }, by: 'terminal' });
      else await agent.deny(approvalId, 'The user said no.', { by: 'terminal' });
    } catch (error) {
      this.#shown = write;
      throw error;
    }
  }

  #show(write: Write): void {
    for (const line of write.content.replace(/\n$/, '').split('\n')) this.#screen.line(`│ ${line}`);
    this.#screen.line(`${write.action.replaceAll('\n', '\\n')} with the text above?`, 'yellow');
    this.#screen.ask('yes or no, or edit > ');
    this.#shown = write;
  }
}
