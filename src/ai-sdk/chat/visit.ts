// One request's use of a conversation: it follows the run for the stream, and closes the handle when that is safe.

import { shield } from '../../kernel/errors.ts';
import type { AgentHandle } from '../../kernel/handle/handle.ts';
import { nextChange } from '../../kernel/handle/next-change.ts';
import { ownsRun, partsOf } from '../../kernel/handle/parts.ts';
import type { ApprovalRequest } from '../../kernel/records/events.ts';
import type { ReplyEnding } from '../ui-reply.ts';
import { hasCode } from './errors.ts';
import type { ChatAccess, ChatHandlerOptions, ChatUser } from './options.ts';
import { ReplyStream, type StreamStart } from './reply-stream.ts';

export class Visit {
  readonly agent: AgentHandle;
  readonly options: ChatHandlerOptions;
  readonly report: (error: unknown) => void;
  readonly #access: ChatAccess & { user: ChatUser };
  #stream: ReplyStream<unknown> | undefined;
  /** This handle has taken input or a decision, so it may be the one that has to drive the run. */
  #hasDuty = false;

  constructor(
    agent: AgentHandle,
    access: ChatAccess & { user: ChatUser },
    options: ChatHandlerOptions,
    report: (error: unknown) => void,
  ) {
    this.agent = agent;
    this.options = options;
    this.report = report;
    this.#access = access;
  }

  /** The name that is stored with this user's decisions. */
  get by(): string | undefined {
    const { user } = this.#access;
    if (user === true) return undefined;
    return typeof user === 'string' ? user : String(user.id);
  }

  async canDecide(approval: ApprovalRequest): Promise<boolean> {
    const verdict: unknown = await this.options.canDecide({ ...this.#access, agent: this.agent, approval });
    return verdict === true;
  }

  /** Gives the handle, for a verb that can start a run or move one on. */
  act(): AgentHandle {
    this.#hasDuty = true;
    return this.agent;
  }

  openStream(start: StreamStart): ReplyStream<unknown> {
    this.#stream = new ReplyStream(this.agent, start, { ...this.options, onError: this.options.errorText });
    return this.#stream;
  }

  /** Ends the stream when the run ends or suspends. A run whose process has gone is taken over. Never rejects. */
  async follow(stream: ReplyStream<unknown>): Promise<void> {
    const { agent } = this;
    try {
      let result: ReplyEnding | undefined = await agent.waitForIdle();
      while (!stream.hasEnded && agent.state.status === 'interrupted') result = await this.#takeOver();
      stream.settle(result);
    } catch (error) {
      if (!stream.hasEnded) this.report(error);
      stream.fail(error);
    }
  }

  /** Closes the handle once the stream has ended, and nothing is left that closing would cut short. Never rejects. */
  async leave(): Promise<void> {
    const { agent, options } = this;
    await this.#stream?.ended;
    // On Temporal the workers drive the run.
    if (this.#hasDuty && partsOf(agent)?.runner.local) await this.#seeRunThrough();
    const close = () => (options.close ? options.close(agent) : (agent as { close?(): unknown }).close?.());
    await shield(close, this.report);
  }

  cancel(): void {
    this.#stream?.cancel();
  }

  async #takeOver(): Promise<ReplyEnding | undefined> {
    try {
      return await this.act().continue();
    } catch (error) {
      // Another process was faster, or the run went on here and failed. The log has the outcome of both.
      const hasGoneOn = hasCode(error, 'busy') || hasCode(error, 'nothing_to_do');
      if (!hasGoneOn && this.agent.state.status === 'interrupted') throw error;
      if (!hasGoneOn) this.report(error);
      return this.agent.waitForIdle();
    }
  }

  /** A tool that waits for an approval of its own, such as a nested agent, lives only as long as this handle. */
  async #seeRunThrough(): Promise<void> {
    const { agent } = this;
    const holdsWaitingTool = (): boolean =>
      ownsRun(agent) && agent.state.pendingApprovals.some(({ fromTool }) => fromTool);
    await agent.waitForIdle();
    // An Agent has nothing to close.
    while (partsOf(agent)?.log.isShared && holdsWaitingTool()) {
      if (!(await nextChange(agent))) return;
      await agent.waitForIdle();
    }
  }
}
