// One session: a handle, whose runs are an editor's prompt turns.

import type * as acp from '@agentclientprotocol/sdk';
import { RunError, type RunResult } from '../kernel/records/result.ts';
import { ConversationError } from '../kernel/handle/errors.ts';
import type { AgentHandle } from '../kernel/handle/handle.ts';
import { randomId } from '../kernel/json.ts';
import type { ContentBlock } from '../kernel/messages/messages.ts';
import type { AgentEvent } from '../kernel/records/events.ts';
import { closeHandle } from '../serve/handles.ts';
import { fromAcp } from './content.ts';
import type { McpConnections } from './mcp-servers.ts';
import { Permissions } from './permissions.ts';
import { UpdateSender } from './sender.ts';
import { chunk, LiveUpdates, replayOf } from './updates.ts';

const TITLE_CHARS = 80;

export interface Editor {
  client: acp.AgentContext;
  /** Fires when the connection has closed. */
  disconnected: AbortSignal;
  showsNotices: boolean;
}

export interface SessionSetup {
  id: string;
  editor: Editor;
  handle: AgentHandle;
  servers: McpConnections;
  /** The agent's own `onApproval` decides, so the editor is not asked. */
  hasApprover: boolean;
}

/** The protocol's turn, which lasts from a prompt until its run has ended, approvals included. */
interface Turn {
  isCancelled: boolean;
  failure?: unknown;
}

type Result = RunResult<unknown> | undefined;

export class Session {
  readonly #setup: SessionSetup;
  readonly #handle: AgentHandle;
  readonly #sender: UpdateSender;
  readonly #live: LiveUpdates;
  readonly #permissions: Permissions;
  #turn: Turn | undefined;
  /** Never rejects. */
  #turnEnded: Promise<unknown> = Promise.resolve();
  #closedBy: Error | undefined;
  #wake: (() => void) | undefined;

  constructor(setup: SessionSetup) {
    const { id, editor, handle } = setup;
    this.#setup = setup;
    this.#handle = handle;
    this.#sender = new UpdateSender(editor.client, id);
    this.#live = new LiveUpdates(handle.state.messages);
    this.#permissions = new Permissions({
      ...editor,
      sessionId: id,
      handle,
      sender: this.#sender,
      cancel: () => this.cancel(),
      fail: (error) => this.#fail(error),
    });
    handle.subscribe((event) => this.#show(event));
    handle.onChange(() => this.#wake?.());
    handle.onClose((why) => {
      this.#closedBy = why;
      this.#wake?.();
    });
  }

  async replay(): Promise<void> {
    for (const message of this.#handle.state.messages)
      for (const update of replayOf(message)) this.#sender.send(update);
    await this.#sender.sent();
  }

  /** `withdrawn` fires when the editor cancels the request itself, and not the session's turn. */
  async prompt(blocks: acp.ContentBlock[], withdrawn: AbortSignal): Promise<acp.StopReason> {
    const input = blocks.map(fromAcp);
    if (this.#turn && !this.#turn.isCancelled)
      throw new ConversationError('busy', 'This session is answering a prompt. Cancel that first, or wait for it.');
    const turn: Turn = { isCancelled: false };
    this.#turn = turn;
    withdrawn.addEventListener('abort', () => {
      if (this.#turn === turn && !this.#setup.editor.disconnected.aborted) this.cancel();
    });
    // An editor may prompt right after it has cancelled, while that run is still ending.
    const stopReason = this.#turnEnded.then(() => this.#runTurn(turn, input));
    this.#turnEnded = stopReason.catch(() => {});
    return stopReason;
  }

  cancel(): void {
    if (!this.#turn) return;
    this.#turn.isCancelled = true;
    void this.#handle.abort();
  }

  /** Unless it is cancelled first, a stored run stays open for the next editor that loads the session. */
  async close(): Promise<void> {
    if (this.#turn?.isCancelled) await this.#turnEnded;
    try {
      await closeHandle(this.#handle, this.#setup.id);
    } finally {
      await this.#setup.servers.close();
    }
  }

  #fail(error: unknown): void {
    if (!this.#turn) return;
    this.#turn.failure ??= error;
    void this.#handle.abort();
    this.#wake?.();
  }

  async #runTurn(turn: Turn, input: ContentBlock[]): Promise<acp.StopReason> {
    const promptId = randomId();
    try {
      this.#tellProblems();
      const first = await this.#startRun(turn, input, promptId);
      const result = first?.reason === 'suspended' ? await this.#waitForEnd(turn) : first;
      if (turn.isCancelled) return 'cancelled';
      if (turn.failure) throw turn.failure;
      // The protocol promises the editor that a refused prompt is left out of the next one.
      if (result?.reason === 'refused' && this.#handle.state.messages.some(({ id }) => id === promptId))
        await this.#handle.rewind(promptId);
      return stopReasonOf(result);
    } catch (error) {
      if (turn.isCancelled) return 'cancelled';
      throw error;
    } finally {
      this.#permissions.endAll();
      await this.#sender.sent();
      if (this.#turn === turn) this.#turn = undefined;
    }
  }

  /** A loaded session may have a run that its last editor left open. */
  async #startRun(turn: Turn, input: ContentBlock[], id: string): Promise<Result> {
    const handle = this.#handle;
    if (turn.isCancelled) return undefined;
    if (handle.state.status === 'awaiting-approval') {
      // The question is asked again, and the model reads the new prompt after the answer.
      await handle.steer(input, { id, wake: false }).accepted;
      if (turn.isCancelled) return undefined;
      return handle.continue();
    }
    if (handle.state.status === 'interrupted' || handle.state.status === 'awaiting-result') {
      // To resume it would start its calls before the model has read what the user says now.
      await handle.abort();
      await handle.waitForIdle();
      if (turn.isCancelled) return undefined;
    }
    const result = handle.prompt(input, { id });
    this.#giveTitle(input);
    return result;
  }

  async #waitForEnd(turn: Turn): Promise<Result> {
    for (;;) {
      // Made first, so that no change between the look and the wait is missed.
      const changed = new Promise<void>((resolve) => (this.#wake = resolve));
      const result = await this.#handle.waitForIdle();
      if (result?.reason !== 'suspended') return result;
      if (this.#closedBy) throw this.#closedBy;
      if (turn.failure) throw turn.failure;
      if (!turn.isCancelled && !this.#setup.hasApprover)
        for (const request of result.pendingApprovals) this.#permissions.ask(request);
      // Those of a loaded session were asked for before this process listened.
      for (const { toolCallId } of result.pendingResults) this.#giveUpCall(toolCallId);
      await changed;
    }
  }

  #show(event: AgentEvent): Promise<void> | undefined {
    for (const update of this.#live.of(event)) this.#sender.send(update);
    if (event.type === 'message_update' || event.type === 'tool_execution_update') return undefined;
    const isAsking = this.#turn?.isCancelled === false && !this.#setup.hasApprover;
    if (event.type === 'approval_request' && isAsking) this.#permissions.ask(event);
    if (event.type === 'approval_end') this.#permissions.end(event.approvalId, event.approved);
    if (event.type === 'result_request' && this.#turn) this.#giveUpCall(event.toolCallId);
    if (event.type === 'turn_end') this.#showContextUse();
    return this.#sender.sent();
  }

  /** The protocol has no way to get a result from the editor, so the call would wait for ever. */
  #giveUpCall(toolCallId: string): void {
    this.#handle.abortCall(toolCallId).catch((error: unknown) => this.#fail(error));
  }

  #showContextUse(): void {
    const { state } = this.#handle;
    const size = state.model?.contextWindow;
    if (size && Number.isInteger(size))
      this.#sender.send({ sessionUpdate: 'usage_update', used: Math.round(state.contextTokens), size });
  }

  /** Before its first prompt, an editor may not know the session yet. */
  #tellProblems(): void {
    const { servers, editor } = this.#setup;
    for (const title of servers.problems.splice(0))
      this.#sender.send(
        editor.showsNotices
          ? { sessionUpdate: 'notice', severity: 'warning', title }
          : chunk('text', `${title}\n\n`, randomId()),
      );
  }

  #giveTitle(input: ContentBlock[]): void {
    if (this.#handle.state.notes.title !== undefined) return;
    const text = input.find((block) => block.type === 'text')?.text ?? '';
    const title = text.trimStart().slice(0, TITLE_CHARS).replaceAll(/\s+/g, ' ').trim().toWellFormed();
    if (!title) return;
    // A store that fails here fails the prompt too, which says why.
    this.#handle.note('title', title).catch(() => {});
    this.#sender.send({ sessionUpdate: 'session_info_update', title });
  }
}

function stopReasonOf(result: Result): acp.StopReason {
  switch (result?.reason) {
    case 'completed':
    case 'terminated':
    case 'stopped':
      return 'end_turn';
    case 'truncated':
      return 'max_tokens';
    case 'limit':
      return result.limit === 'tokens' ? 'max_tokens' : 'max_turn_requests';
    case 'refused':
      return 'refusal';
    case 'error':
      throw new RunError(result);
    case 'aborted':
    case 'suspended':
    case undefined:
      return 'cancelled';
  }
}
