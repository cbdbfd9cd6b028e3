// Turns an agent's events into facts, whether they come from a live agent or from a stored log.

import type { AnyStateMachine } from 'xstate';
import { sameJson, type JsonObject } from '../kernel/json.ts';
import { addUsage, callsOf, NO_USAGE } from '../kernel/messages/messages.ts';
import type { AgentMessage, ToolCall, ToolResultMessage } from '../kernel/messages/messages.ts';
import type { ToolChoice } from '../kernel/model/model.ts';
import type { AgentEvent } from '../kernel/records/events.ts';
import type { Content } from './content.ts';
import type { Fact, FactOf } from './trace.ts';
import { WorkflowNarrator, type WorkflowNews } from './workflow.ts';

export interface Audience {
  add(fact: Fact): void;
  /** Numbers a message, if requests are recorded. */
  number?(message: AgentMessage): number;
  /** The queue that a ticket's message waited in. */
  queueOf(ticketId: string): string | undefined;
}

export class Narrator {
  /** The history as the trace has it. */
  readonly history: AgentMessage[] = [];
  /** The latest reply's calls. A tool actor's id is a position in it. */
  calls: ToolCall[] = [];
  readonly #audience: Audience;
  readonly #workflow: WorkflowNarrator;
  readonly #content: Content;
  readonly #answered = new Set<string>();

  constructor(content: Content, audience: Audience, workflow: AnyStateMachine | undefined) {
    this.#content = content;
    this.#audience = audience;
    this.#workflow = new WorkflowNarrator(content, workflow);
  }

  /**
   * Makes `messages` the history, keeping what it has in common with the one so far. True if that lost any.
   * `hasBranches` tells a rewind to the very start from a reset.
   */
  tellHistory(messages: readonly AgentMessage[], hasBranches = false): boolean {
    const { history } = this;
    let shared = Math.min(history.length, messages.length);
    // A history that has only grown is the usual case, and its last message tells.
    if (!sameJson(history[shared - 1], messages[shared - 1]))
      shared = history.findIndex((message, index) => !sameJson(message, messages[index]));
    const hasLost = shared < history.length;
    if (hasLost) {
      const drop = history.splice(shared).filter(({ role }) => role !== 'toolResult').length;
      this.#audience.add({ type: 'reset', drop: shared > 0 || hasBranches ? drop : undefined });
    }
    for (const message of messages.slice(shared)) this.#tellMessage(message);
    return hasLost;
  }

  tellStart({ outputSchema, toolChoice }: { outputSchema?: JsonObject; toolChoice?: ToolChoice } = {}): void {
    this.#audience.add({
      type: 'run_start',
      outputSchema: outputSchema && this.#content.json(outputSchema),
      toolChoice: JSON.stringify(toolChoice),
    });
  }

  tellWorkflow(news: WorkflowNews): void {
    for (const fact of this.#workflow.tell(news)) this.#audience.add(fact);
  }

  tell(event: AgentEvent): void {
    const content = this.#content;
    const audience = this.#audience;
    switch (event.type) {
      case 'message_start':
        if (event.message.role === 'assistant') audience.add({ type: 'reply_start', model: event.message.model ?? '' });
        return;
      case 'message_end':
        return this.#tellMessage(event.message, event.ticketId && audience.queueOf(event.ticketId));
      case 'retry': {
        const { attempt, delayMs, error } = event;
        return audience.add({ type: 'retry', attempt, delayMs, error: content.failure(error) });
      }
      case 'tool_execution_start': {
        const { toolCallId: call, toolName: name, args } = event;
        return audience.add({ type: 'call_start', call, name, args: content.json(args) });
      }
      case 'tool_execution_update':
        return audience.add({ type: 'call_update', call: event.toolCallId, text: content.update(event.update) });
      case 'tool_execution_end': {
        const { refusal, abandoned, rewritten } = event;
        const forbiddenBy = event.forbiddenBy && this.#workflow.namesOf(event.forbiddenBy);
        if (forbiddenBy) for (const fact of this.#workflow.tellRules(forbiddenBy)) audience.add(fact);
        return this.#tellResult(event.result, { refusal, abandoned: abandoned || undefined, forbiddenBy, rewritten });
      }
      case 'approval_request': {
        const { approvalId: id, toolCallId: call, toolName: name, args } = event;
        return audience.add({ type: 'approval_request', id, call, name, args: content.json(args) });
      }
      case 'compaction_start':
        return audience.add({ type: 'compaction_start', reason: event.reason });
      case 'compaction_end': {
        const { summary = '', error } = event;
        const text = error ? content.failure(error) : content.text(summary);
        return audience.add({ type: 'compaction_end', text, isError: !summary });
      }
      case 'workflow_change':
        return this.tellWorkflow(event);
      case 'approval_end': {
        const { approvalId: id, approved, reason, by, rawArgs } = event;
        const words = { reason: reason && content.text(reason), by: by && content.text(by) };
        const args = rawArgs === undefined ? undefined : content.json(rawArgs);
        return audience.add({ type: 'approval_end', id, approved, ...words, args });
      }
      case 'agent_end': {
        const { reason, error, limit, stoppedBy, usage } = event;
        return audience.add({
          type: 'run_end',
          reason,
          detail: error ? content.failure(error) : limit,
          stoppedBy,
          usage,
        });
      }
      default:
    }
  }

  #tellMessage(message: AgentMessage, queue?: string): void {
    this.history.push(message);
    if (message.role === 'toolResult') return this.#tellResult(message);
    const { role } = message;
    const blocks = this.#content.blocks(message);
    const part = this.#audience.number?.(message);
    if (role !== 'assistant') return this.#audience.add({ type: 'message', role, blocks, part, queue });
    this.calls = callsOf(message);
    this.#answered.clear();
    const usage = addUsage(NO_USAGE, message.usage);
    const { stopReason, blocked, rewritten } = message;
    const refusal = message.refusal && this.#content.text(message.refusal);
    this.#audience.add({ type: 'message', role, blocks, part, stopReason, usage, refusal, blocked, rewritten });
  }

  // A result is reported as its call ends, and again as a message. A recording may begin between the two.
  #tellResult(result: ToolResultMessage, ending?: Partial<FactOf<'call_end'>>): void {
    const call = result.toolCallId;
    if (this.#answered.has(call)) return;
    this.#answered.add(call);
    const text = this.#content.result(result);
    const part = this.#audience.number?.(result);
    const { isError, returned, outcome } = result;
    const executedArgs = result.executedArgs === undefined ? undefined : this.#content.json(result.executedArgs);
    const editNote = result.edited && this.#content.blocks(result).at(-1)?.text;
    const hasDetails = result.details !== undefined || undefined;
    const how = { returned, outcome, hasDetails, executedArgs, editNote, ...ending };
    this.#audience.add({ type: 'call_end', call, isError: Boolean(isError), text, part, ...how });
  }
}
