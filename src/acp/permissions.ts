// Approvals, as permission requests.

import type {
  AgentContext,
  PermissionOption,
  RequestPermissionOutcome,
  RequestPermissionRequest,
} from '@agentclientprotocol/sdk';
import { describe } from '../kernel/errors.ts';
import type { AgentHandle } from '../kernel/handle/handle.ts';
import type { ApprovalRequest } from '../kernel/records/events.ts';
import type { UpdateSender } from './sender.ts';
import { newCall, textContent } from './updates.ts';

/** There is no "always": an approval covers one call with its arguments, and the agent's rules say which need one. */
const OPTIONS: PermissionOption[] = [
  { optionId: 'allow', name: 'Allow', kind: 'allow_once' },
  { optionId: 'reject', name: 'Reject', kind: 'reject_once' },
];

export interface PermissionSetup {
  client: AgentContext;
  /** Fires when the connection has closed. */
  disconnected: AbortSignal;
  sessionId: string;
  handle: AgentHandle;
  sender: UpdateSender;
  /** Ends the turn. */
  cancel(): void;
  /** Ends the turn with an error. */
  fail(error: unknown): void;
}

export class Permissions {
  readonly #setup: PermissionSetup;
  readonly #asked = new Map<string, { withdrawn: AbortController; fromTool: boolean }>();

  constructor(setup: PermissionSetup) {
    this.#setup = setup;
  }

  /** Does nothing for a request that is being asked. */
  ask(request: ApprovalRequest): void {
    if (this.#asked.has(request.approvalId)) return;
    const withdrawn = new AbortController();
    this.#asked.set(request.approvalId, { withdrawn, fromTool: request.fromTool === true });
    this.#askAndDecide(request, withdrawn.signal).catch(this.#setup.fail);
  }

  /** The approval was decided, here or elsewhere, or its deadline has passed. */
  end(approvalId: string, approved: boolean): void {
    const asked = this.#asked.get(approvalId);
    this.#asked.delete(approvalId);
    asked?.withdrawn.abort();
    if (!asked?.fromTool) return;
    const status = approved ? 'completed' : 'failed';
    this.#setup.sender.send({ sessionUpdate: 'tool_call_update', toolCallId: approvalId, status });
  }

  endAll(): void {
    for (const approvalId of this.#asked.keys()) this.end(approvalId, false);
  }

  async #askAndDecide(request: ApprovalRequest, withdrawn: AbortSignal): Promise<void> {
    const { handle, disconnected, cancel } = this.#setup;
    const { approvalId } = request;
    let outcome: RequestPermissionOutcome | undefined;
    let problem: string | undefined;
    try {
      outcome = await this.#request(request, withdrawn);
    } catch (error) {
      problem = `The editor could not ask for permission: ${describe(error)}`;
    }
    // An editor that has gone has decided nothing. With a store, the question waits for the next one.
    if (withdrawn.aborted || disconnected.aborted) return;
    if (outcome?.outcome === 'cancelled') cancel();
    else if (outcome?.outcome === 'selected' && outcome.optionId === 'allow') await handle.approve(approvalId);
    else await handle.deny(approvalId, problem);
  }

  async #request(request: ApprovalRequest, withdrawn: AbortSignal): Promise<RequestPermissionOutcome> {
    const { client, sessionId, sender } = this.#setup;
    const { approvalId, toolName, args, fromTool } = request;
    // What a running tool asks for is shown as a call of its own, so that it does not overwrite that tool's.
    const toolCallId = fromTool ? approvalId : request.toolCallId;
    if (fromTool) sender.send(newCall(toolCallId, toolName, args));
    await sender.sent();
    withdrawn.throwIfAborted();
    // Not every editor shows `rawInput`, and nobody should approve what they cannot see. The indent makes it a code
    // block, which nothing in the arguments can close.
    const content = textContent(JSON.stringify(args, undefined, 2).replaceAll(/^/gm, '    '));
    const toolCall = {
      toolCallId,
      title: toolName,
      kind: 'other',
      status: 'pending',
      rawInput: args,
      content,
    } as const;
    const params: RequestPermissionRequest = { sessionId, toolCall, options: OPTIONS };
    return (await client.request('session/request_permission', params, { cancellationSignal: withdrawn })).outcome;
  }
}
