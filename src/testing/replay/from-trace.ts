// The runs in a trace. Its entries are turned back into the events that they were made from.

import { partsIn, type Block, type Entry, type EntryOf, type Trace } from '../../inspect/trace.ts';
import type { Failure } from '../../kernel/errors.ts';
import { tryParse, type JsonObject } from '../../kernel/json.ts';
import { NO_USAGE, textBlock, toMessage } from '../../kernel/messages/messages.ts';
import type { AgentMessage, AssistantBlock, ToolCall, ToolResultMessage } from '../../kernel/messages/messages.ts';
import { minus } from '../../kernel/messages/usage.ts';
import type { AgentEvent } from '../../kernel/records/events.ts';
import type { QueuedInput } from '../../kernel/records/records.ts';
import { Carryover } from './carryover.ts';
import { sentPart } from './requests.ts';
import { ScriptWriter, type RecordedRun } from './script.ts';
import type { SentPart } from './steps.ts';

/** What a trace leaves out, such as an image, is played as the text that stands for it there. */
function blockOf({ type, text, id = '', name = '', invalid }: Block): AssistantBlock {
  if (type === 'toolCall')
    return { type, id, name, arguments: tryParse<JsonObject>(text) ?? {}, ...(invalid && { invalid }) };
  if (type === 'provider') return { type, providerData: {} };
  return type === 'thinking' ? { type, thinking: text } : textBlock(text);
}

function messageOf({ role, blocks, stopReason, usage, refusal, blocked, rewritten }: EntryOf<'message'>): AgentMessage {
  if (role !== 'user' && role !== 'assistant')
    return toMessage(tryParse<AgentMessage>(blocks[0]?.text) as AgentMessage);
  return toMessage({
    role,
    content: blocks.map(blockOf),
    stopReason,
    usage,
    refusal,
    blocked,
    rewritten,
  } as AgentMessage);
}

function failureOf(words = ''): Failure {
  const [code, ...rest] = words.split(': ');
  return { code: code as Failure['code'], message: rest.join(': ') };
}

class TraceReader {
  readonly writer = new ScriptWriter();
  readonly #history: AgentMessage[] = [];
  readonly #parts = new Map<number | undefined, SentPart>();
  #request: (number | undefined)[] = [];
  /** The latest reply's calls whose results are not in the history yet, and the results that have come. */
  #calls: ToolCall[] = [];
  readonly #results = new Map<string, ToolResultMessage>();
  readonly #started = new Set<string>();
  readonly #approvals = new Map<string, EntryOf<'approval_request'>>();
  readonly #queued = new Map<string, QueuedInput>();
  /** Input that has just left its queue. It was cancelled, unless its message comes next. */
  #unqueued: QueuedInput | undefined;
  readonly #carryover = new Carryover();
  readonly #knowsHowCallsRan: boolean;
  readonly #toolCalls = new Map<string, string>();

  constructor(version: number) {
    this.#knowsHowCallsRan = version >= 2;
  }

  read(entry: Entry): void {
    if (entry.type === 'actor' && entry.call) this.#toolCalls.set(entry.actor, entry.call);
    if (entry.type === 'step' && entry.to === 'executing') this.#started.add(this.#toolCalls.get(entry.actor) ?? '');
    this.#readQueues(entry);
    this.#readRequests(entry);
    this.#readCalls(entry);
    this.#readRuns(entry);
  }

  #hear(event: object): void {
    this.writer.hear(event as AgentEvent);
  }

  #readQueues(entry: Entry): void {
    const left = this.#unqueued;
    if (entry.type === 'message' && entry.role !== 'assistant') {
      const message = messageOf(entry);
      const waiting = [...this.#queued.values()].find(({ queue }) => queue === entry.queue);
      const input = entry.queue ? (left ?? waiting) : undefined;
      // The queue's entry has only its text.
      if (input) input.message = message;
      else if (left) this.writer.cancel(left.id);
      this.#unqueued = undefined;
      this.#addMessage(message, input?.id);
    } else if (entry.type === 'queued') {
      const input = { id: entry.id, queue: entry.queue, message: toMessage(entry.text) } as QueuedInput;
      this.#queued.set(entry.id, input);
      this.writer.queue(input);
    } else if (['unqueued', 'reply_start', 'run_start', 'run_end'].includes(entry.type)) {
      if (left) this.writer.cancel(left.id);
      this.#unqueued = entry.type === 'unqueued' ? this.#queued.get(entry.id) : undefined;
      if (entry.type === 'unqueued') this.#queued.delete(entry.id);
    }
  }

  #readRequests(entry: Entry): void {
    if (entry.type === 'part' || entry.type === 'message') this.#parts.set(entry.part, sentPart(entry));
    else if (entry.type === 'call_end') this.#parts.set(entry.part, { role: 'toolResult', text: entry.text });
    else if (entry.type === 'request') {
      this.#request = partsIn(entry.parts, this.#request);
      // As numbers, which take far less room than the parts of every request of a long run would.
      const numbers = Int32Array.from(this.#request, (number) => number ?? 0);
      const parts = (): SentPart[] =>
        Array.from(numbers, (number) => this.#parts.get(number) ?? { role: '', text: '' });
      this.writer.request({ parts, thinkingLevel: entry.thinkingLevel });
    }
  }

  #readCalls(entry: Entry): void {
    if (entry.type === 'approval_request') {
      const { id: approvalId, call: toolCallId, name: toolName } = entry;
      this.#approvals.set(approvalId, entry);
      const fromTool = this.#started.has(toolCallId);
      this.#hear({ type: entry.type, approvalId, toolCallId, toolName, args: tryParse(entry.args), fromTool });
    } else if (entry.type === 'approval_end') {
      const { call: toolCallId, name: toolName } = this.#approvals.get(entry.id) ?? {};
      this.#hear({ ...entry, approvalId: entry.id, toolCallId, toolName, rawArgs: tryParse(entry.args) });
    } else if (entry.type === 'call_end') this.#endCall(entry);
  }

  #endCall(entry: EntryOf<'call_end'>): void {
    const {
      call: toolCallId,
      text,
      isError,
      refusal,
      abandoned = false,
      returned,
      rewritten,
      outcome,
      editNote,
    } = entry;
    const content = (editNote ? [text.slice(0, -editNote.length - 1), editNote] : [text]).map(textBlock);
    const toolName = this.#calls.find(({ id }) => id === toolCallId)?.name ?? '';
    const how = this.#knowsHowCallsRan && {
      started: !refusal,
      executedArgs: tryParse(entry.executedArgs),
      returned,
      outcome,
    };
    const fields = {
      role: 'toolResult',
      toolCallId,
      toolName,
      content,
      isError,
      edited: editNote ? true : undefined,
      ...how,
    };
    const result = toMessage(fields as never) as ToolResultMessage;
    this.#hear({ type: 'tool_execution_end', toolCallId, toolName, isError, result, refusal, abandoned, rewritten });
    if (entry.hasDetails) Object.assign(this.writer.run?.results.get(toolCallId) ?? {}, { lacksDetails: true });
    this.#results.set(toolCallId, result);
    const call = this.#calls.find(({ id }) => id === toolCallId);
    if (abandoned && call) this.#carryover.abandon(call, result);
  }

  #readRuns(entry: Entry): void {
    switch (entry.type) {
      case 'run_start':
        // A run that was open when the recording began is history.
        if (!entry.earlier) this.#startRun(entry);
        break;
      case 'step':
        if (entry.actor === 'run' && entry.to === 'tool-results') this.#deliverResults();
        break;
      case 'reply_start':
        this.#hear({ type: 'message_start', message: { role: 'assistant' } });
        break;
      case 'message':
        if (entry.role === 'assistant') this.#addMessage(messageOf(entry));
        break;
      case 'retry':
        this.#hear({ ...entry, error: failureOf(entry.error) });
        break;
      case 'compaction_start':
        if (entry.reason === 'manual' && this.writer.run) this.writer.run.compact = {};
        break;
      case 'compaction_end':
        this.#hear({
          type: entry.type,
          usage: NO_USAGE,
          ...(entry.isError ? { error: failureOf(entry.text) } : { summary: entry.text }),
        });
        break;
      case 'workflow_step': {
        const context = tryParse<JsonObject>(entry.context);
        this.#carryover.workflow = context && { value: tryParse(entry.value) ?? {}, context };
        this.#carryover.hasWorkflowMoved = entry.event !== undefined;
        if (entry.sent) this.writer.send(tryParse(entry.sent) ?? { type: entry.event ?? '' });
        break;
      }
      case 'reset':
        this.#reset(entry);
        break;
      case 'run_end':
        this.#endRun(entry);
        break;
      default:
    }
  }

  #startRun({ outputSchema, toolChoice }: EntryOf<'run_start'>): void {
    this.#deliverResults();
    const history = this.#history.slice();
    this.writer.start({
      history,
      carried: this.#carryover.take(history),
      onSummary: (summary) => this.#carryover.keep(summary),
      outputSchema: tryParse(outputSchema),
      toolChoice: tryParse(toolChoice),
    });
  }

  #endRun({ reason, detail, stoppedBy, usage }: EntryOf<'run_end'>): void {
    if (reason !== 'suspended') this.#chargeTheRest(usage);
    if (reason !== 'suspended') this.#deliverResults();
    if (reason === 'terminated') this.#markTerminating();
    const cause =
      reason === 'error' ? { error: failureOf(detail) } : { limit: reason === 'limit' ? detail : undefined };
    this.#hear({ type: 'agent_end', reason, stoppedBy, ...cause });
  }

  /**
   * A trace has the tokens of each reply and of the whole run. The rest, which nested agents, summaries and failed
   * attempts have spent, goes to the last that may have spent any, so that a limit is reached no sooner than it was.
   */
  #chargeTheRest(total: EntryOf<'run_end'>['usage']): void {
    const { attempts = [], results = [], steps = [], summaries = [] } = this.writer.run ?? {};
    const rest = attempts.reduce((left, { reply }) => minus(left, reply?.usage ?? NO_USAGE), total);
    const summaryAt = steps.findLast(({ kind }) => kind === 'compaction')?.at ?? 0;
    const spenders = [
      ...attempts.filter(({ reply }) => !reply),
      ...[...results.values()].filter(({ refusal }) => !refusal),
    ];
    const [latest] = spenders.toSorted((a, b) => b.at - a.at);
    const spender = latest && latest.at > summaryAt ? latest : summaries.at(-1);
    if (spender && rest.total > 0) spender.usage = rest;
  }

  /** A trace does not say which results asked to terminate, but what follows a batch does. */
  #markTerminating(): void {
    for (const id of this.#results.keys()) Object.assign(this.writer.run?.results.get(id) ?? {}, { terminate: true });
  }

  #reset({ drop }: EntryOf<'reset'>): void {
    this.#deliverResults();
    let kept = this.#history.length;
    for (let left = drop ?? Infinity; left > 0 && kept > 0; kept--)
      if (this.#history[kept - 1]?.role !== 'toolResult') left--;
    if (drop === undefined) this.#carryover.reset();
    else this.#carryover.goBack(this.#history, kept);
    this.#history.length = kept;
    this.writer.changeHistory();
  }

  /** A trace has results in the order in which they came. The history has them in the model's. */
  #deliverResults(): void {
    for (let result; (result = this.#results.get(this.#calls[0]?.id ?? '')); this.#calls.shift()) {
      this.#history.push(result);
      this.#hear({ type: 'message_end', message: result });
    }
  }

  #addMessage(message: AgentMessage, ticketId?: string): void {
    this.#deliverResults();
    const isFollowUp = this.writer.run?.acts.some(
      (act) => 'input' in act && act.input.id === ticketId && act.input.queue === 'followUp',
    );
    if (isFollowUp && this.#history.at(-1)?.role === 'toolResult') this.#markTerminating();
    if (message.role === 'assistant') {
      this.#calls = message.content.filter((block) => block.type === 'toolCall');
      this.#results.clear();
    }
    this.#history.push(message);
    this.#hear({ type: 'message_end', message, ticketId });
  }
}

function agentIn({ entries }: Trace, name: string | undefined): number {
  const roots = new Map(
    entries.flatMap((entry) => (entry.type === 'agent' && !entry.parent ? [[entry.agent, entry.name]] : [])),
  );
  const chosen = [...roots].filter(([, own]) => name === undefined || own === name);
  if (chosen.length === 1 && chosen[0]) return chosen[0][0];
  const names = [...roots.values()].map((own) => `"${own}"`).join(', ') || 'none';
  throw new TypeError(`Name one of the trace's agents, as in replay(trace, options, { agent }). It has: ${names}.`);
}

export function* runsInTrace(trace: Trace, name: string | undefined): Generator<RecordedRun> {
  const { header, entries } = trace;
  // A trace of version 1 does not say so in its header.
  const hides = (entry: Entry): boolean =>
    entry.type === 'message' && entry.blocks.every(({ text }) => /^(\[\d+ characters\])?$/.test(text));
  const messages = entries.filter(({ type }) => type === 'message');
  if (header.content === false || (header.version < 2 && messages.length > 0 && messages.every(hides)))
    throw new TypeError('This trace was recorded with "content: false", so it has nothing to replay.');
  if (entries.some(({ type }) => type === 'gap'))
    throw new TypeError(
      'This trace has lost its oldest entries, so it cannot be replayed. Record it with a larger "maxBytes".',
    );
  const agent = agentIn(trace, name);
  const reader = new TraceReader(header.version);
  for (const entry of entries) {
    if (entry.agent === agent) reader.read(entry);
    yield* reader.writer.runs.splice(0);
  }
  reader.writer.finish();
  yield* reader.writer.runs;
}
