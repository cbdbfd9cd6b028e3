// Spans for runs, model requests and tool calls, made from an agent's events.

import { context, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import type { Attributes, Context, Span, Tracer } from '@opentelemetry/api';
import type { AgentHandle } from '../kernel/handle/handle.ts';
import { ownsRun } from '../kernel/handle/parts.ts';
import { setScope } from '../kernel/run/scopes.ts';
import type { AgentEvent } from '../kernel/records/events.ts';
import type { AgentMessage, AssistantMessage } from '../kernel/messages/messages.ts';
import { joinText } from '../providers/exchanges.ts';
import { finishReasonOf, messagesJson, modelAttributes, usageAttributes } from './attributes.ts';

export interface TraceOptions {
  /** The global provider's by default. */
  tracer?: Tracer;
  /** The agent's name in its spans. */
  name?: string;
  conversationId?: string;
  /** Also record prompts, replies, tool arguments and results, and error messages. */
  content?: boolean;
}

/** Traces the agent's runs from the next one on, nested agents too. Gives a function that stops. */
export function traceAgent<C>(agent: AgentHandle<C>, options: TraceOptions = {}): () => void {
  const { tracer = trace.getTracer('loopchart') } = options;
  return traceRuns(agent as AgentHandle, { ...options, tracer }, () => context.active());
}

type Settings = TraceOptions & { tracer: Tracer };
type Event<T> = Extract<AgentEvent, { type: T }>;

function traceRuns(agent: AgentHandle, settings: Settings, parent: () => Context): () => void {
  let run: RunSpans | undefined;
  const stops = [
    agent.subscribe((event) => {
      // Every handle on a conversation hears its events, and one of them speaks for each run.
      if (event.type === 'agent_start') {
        run?.close();
        run = ownsRun(agent) ? new RunSpans(agent, settings, parent(), event.runId) : undefined;
      } else run?.follow(event);
      if (event.type === 'agent_end') run = undefined;
    }),
    agent.onNested((child, toolCallId) => run?.nest(child, toolCallId)),
  ];
  return () => {
    for (const stop of stops) stop();
    run?.close();
    run = undefined;
  };
}

interface CallSpan {
  span: Span;
  name: string;
  /** Each ends the call's scope, or the tracing of an agent that the call started. */
  stops: (() => void)[];
}

class RunSpans {
  readonly #agent: AgentHandle;
  readonly #settings: Settings;
  readonly #span: Span;
  readonly #context: Context;
  readonly #calls = new Map<string, CallSpan>();
  readonly #runId: string;
  #request: Span | undefined;
  #summary: Span | undefined;
  #leaveRequestScope: (() => void) | undefined;
  /** A reply that failed, until the run's end names the cause. */
  #failed: Span | undefined;
  #sentAt: number | undefined;
  /** The messages since the last reply. The whole history on every span would grow with the square of the turns. */
  #input: AgentMessage[] = [];

  constructor(agent: AgentHandle, settings: Settings, parent: Context, runId: string) {
    this.#agent = agent;
    this.#settings = settings;
    this.#runId = runId;
    const { model } = agent.state;
    const attributes = {
      ...modelAttributes(model?.provider, model?.id),
      'gen_ai.agent.name': settings.name,
      'loopchart.run.id': runId,
    };
    this.#span = this.#start('invoke_agent', settings.name, attributes, parent);
    this.#context = trace.setSpan(parent, this.#span);
  }

  follow(event: AgentEvent): void {
    switch (event.type) {
      case 'message_start':
        if (event.message.role === 'assistant' && event.message.model !== undefined) this.#startRequest(event.message);
        return;
      case 'message_update':
      case 'tool_call_start':
        if (this.#sentAt === undefined) return;
        this.#request?.setAttribute('gen_ai.response.time_to_first_chunk', (performance.now() - this.#sentAt) / 1000);
        this.#sentAt = undefined;
        return;
      case 'retry':
        this.#fail(this.#request, event.error.code, event.error.message)?.end();
        this.#request = undefined;
        return;
      case 'message_end':
        if (event.message.role === 'assistant') this.#endRequest(event.message);
        else if (this.#settings.content) this.#input.push(event.message);
        return;
      case 'compaction_start':
        return this.#startSummary(event);
      case 'compaction_end':
        return this.#endSummary(event);
      case 'tool_execution_start':
        return this.#startCall(event);
      case 'approval_request':
      case 'approval_end':
        this.#calls.get(event.toolCallId)?.span.addEvent(`loopchart.${event.type}`, {
          'loopchart.approval.id': event.approvalId,
          ...(event.type === 'approval_end' && { 'loopchart.approval.approved': event.approved }),
        });
        return;
      case 'tool_execution_end':
        return this.#endCall(event);
      case 'agent_end':
        return this.#end(event);
      default:
    }
  }

  nest(child: AgentHandle, toolCallId: string): void {
    const call = this.#calls.get(toolCallId);
    if (!call) return;
    const parent = trace.setSpan(this.#context, call.span);
    call.stops.push(traceRuns(child, { ...this.#settings, name: call.name }, () => parent));
  }

  /** Ends whatever is open. */
  close(): void {
    for (const call of this.#calls.values()) closeCall(call);
    this.#leaveRequestScope?.();
    for (const span of [this.#request, this.#summary, this.#failed, this.#span]) span?.end();
  }

  #start(operation: string, subject: string | undefined, more: Attributes, parent = this.#context): Span {
    const { tracer, conversationId } = this.#settings;
    const attributes = { 'gen_ai.operation.name': operation, 'gen_ai.conversation.id': conversationId, ...more };
    const kind = operation === 'chat' ? SpanKind.CLIENT : SpanKind.INTERNAL;
    return tracer.startSpan(subject ? `${operation} ${subject}` : operation, { kind, attributes }, parent);
  }

  /** Makes `span` the active one while the call's tool works, or with no call while the model does. */
  #activate(span: Span, toolCallId?: string): () => void {
    const active = trace.setSpan(this.#context, span);
    return setScope(this.#runId, toolCallId, (work) => context.with(active, work));
  }

  #startSummary(event: Event<'compaction_start'>): void {
    const attributes = { ...modelAttributes(event.provider, event.model), 'loopchart.compaction.reason': event.reason };
    this.#summary = this.#start('chat', event.model, attributes);
    this.#leaveRequestScope = this.#activate(this.#summary);
  }

  #endSummary({ usage, error }: Event<'compaction_end'>): void {
    if (usage) this.#summary?.setAttributes(usageAttributes(usage));
    if (error) this.#fail(this.#summary, error.code, error.message);
    this.#summary?.end();
    this.#summary = undefined;
  }

  #content(span: Span, attributes: () => Attributes): void {
    if (this.#settings.content === true && span.isRecording()) span.setAttributes(attributes());
  }

  // An error's message can quote a prompt or a tool's output.
  #fail(span: Span | undefined, type: string, message: string): Span | undefined {
    const status = { code: SpanStatusCode.ERROR, ...(this.#settings.content === true && { message }) };
    return span?.setAttribute('error.type', type).setStatus(status);
  }

  #startRequest({ provider, model }: AssistantMessage): void {
    this.#request = this.#start('chat', model, { ...modelAttributes(provider, model), 'gen_ai.request.stream': true });
    this.#leaveRequestScope = this.#activate(this.#request);
    this.#sentAt = performance.now();
    this.#content(this.#request, () => ({ 'gen_ai.input.messages': messagesJson(this.#input) }));
  }

  #endRequest(reply: AssistantMessage): void {
    const span = this.#request;
    this.#request = undefined;
    this.#input = [];
    if (!span) return;
    span.setAttributes({
      ...usageAttributes(reply.usage),
      'gen_ai.response.finish_reasons': [finishReasonOf(reply.stopReason)],
    });
    this.#content(span, () => ({ 'gen_ai.output.messages': messagesJson([reply]) }));
    if (reply.stopReason === 'error') this.#failed = span;
    else span.end();
  }

  #startCall({ toolCallId, toolName, args }: Event<'tool_execution_start'>): void {
    const attributes = {
      'gen_ai.tool.name': toolName,
      'gen_ai.tool.call.id': toolCallId,
      'gen_ai.tool.type': 'function',
    };
    const span = this.#start('execute_tool', toolName, attributes);
    this.#content(span, () => ({ 'gen_ai.tool.call.arguments': JSON.stringify(args) }));
    this.#calls.set(toolCallId, { span, name: toolName, stops: [this.#activate(span, toolCallId)] });
  }

  #endCall({ toolCallId, result }: Event<'tool_execution_end'>): void {
    const call = this.#calls.get(toolCallId);
    if (!call) return;
    this.#calls.delete(toolCallId);
    if (result.isError) this.#fail(call.span, 'tool_error', joinText(result.content));
    else this.#content(call.span, () => ({ 'gen_ai.tool.call.result': joinText(result.content) }));
    closeCall(call);
  }

  #end({ reason, limit, usage, error, messages }: Event<'agent_end'>): void {
    this.#span.setAttributes({
      ...usageAttributes(usage),
      'loopchart.run.reason': reason,
      'loopchart.run.limit': limit,
    });
    this.#content(this.#span, () => ({
      'gen_ai.system_instructions': JSON.stringify([{ type: 'text', content: this.#agent.state.systemPrompt }]),
      'gen_ai.input.messages': messagesJson(messages.filter(({ role }) => role === 'user')),
      'gen_ai.output.messages': messagesJson(messages.filter(({ role }) => role === 'assistant').slice(-1)),
    }));
    this.#fail(this.#failed, error?.code ?? '_OTHER', error?.message ?? '');
    if (error) this.#fail(this.#span, error.code, error.message);
    this.close();
  }
}

function closeCall({ span, stops }: CallSpan): void {
  for (const stop of stops) stop();
  span.end();
}
