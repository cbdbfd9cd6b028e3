// The runs in what `readLog` gives.

import type { LogLine } from '../../durable/format.ts';
import { describe } from '../../kernel/errors.ts';
import { ConversationData } from '../../kernel/handle/conversation-data.ts';
import type { LogRecord } from '../../kernel/handle/log-records.ts';
import { copy } from '../../kernel/json.ts';
import { addUsage, NO_USAGE, type Usage } from '../../kernel/messages/messages.ts';
import { copyCarried } from '../../kernel/records/carried.ts';
import { ScriptWriter, type RecordedRun } from './script.ts';

/** What a record says and its events do not. */
function addDetails(record: LogRecord, writer: ScriptWriter, spentByCall: Map<number, Usage>): void {
  const { run } = writer;
  switch (record.type) {
    case 'queued':
      return writer.queue({ id: record.id, queue: record.queue, message: record.message });
    case 'unqueued':
      return writer.cancel(record.id);
    case 'workflow_event':
      return writer.send(record.event);
    case 'stop':
      return writer.stop();
    case 'reset':
    case 'switch':
      return writer.changeHistory();
    case 'reply_start':
      return writer.request({ digest: record.sent, thinkingLevel: record.sent?.thinkingLevel });
    case 'failure':
      // A final answer that does not fit its schema is a failure too, and not the model's.
      if (run?.steps.at(-1)?.kind === 'request')
        Object.assign(run.attempts.at(-1) ?? {}, { error: record.error, usage: record.remains?.usage });
      return;
    case 'call_progress':
      spentByCall.set(record.call, addUsage(spentByCall.get(record.call) ?? NO_USAGE, record.usage));
      return;
    case 'tool_result':
      Object.assign(run?.results.get(record.result.toolCallId) ?? {}, {
        terminate: record.terminate,
        usage: addUsage(spentByCall.get(record.call) ?? NO_USAGE, record.usage),
      });
      spentByCall.delete(record.call);
      return;
    default:
  }
}

/** One at a time, since each holds its whole history. */
export function* runsInLog(lines: readonly LogLine[]): Generator<RecordedRun> {
  const data = new ConversationData();
  const writer = new ScriptWriter();
  const spentByCall = new Map<number, Usage>();
  for (const [index, line] of lines.entries()) {
    // A copy, since the fold freezes what it keeps.
    const { seq: _, at: __, ...record } = copy(line);
    if (record.type === 'run_start') {
      const carried = copyCarried(data.carried);
      const { outputSchema, toolChoice, compact } = record;
      writer.start({ history: data.messages.slice(), carried: () => carried, outputSchema, toolChoice, compact });
    }
    if (record.type === 'reset') for (const id of data.queued.keys()) writer.cancel(id);
    try {
      if (data.apply(record, (event) => writer.hear(event))) addDetails(record, writer, spentByCall);
    } catch (cause) {
      throw new TypeError(`Record ${index + 1} of the log cannot be replayed. ${describe(cause)}`, { cause });
    }
    yield* writer.runs.splice(0);
  }
  writer.finish();
  yield* writer.runs;
}
