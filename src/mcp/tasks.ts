// A call that the server runs as a task, which is polled. The protocol of 2025-11 and the later extension differ in
// their field names, and in whether the result takes a request of its own.

import { isObject } from '../kernel/json.ts';
import { pause } from '../kernel/run/pause.ts';
import { isProtocolError, request, type McpClient, type RequestOptions, type Result } from './client.ts';
import { UnknownOutcome } from './watch.ts';

interface Task {
  taskId: string;
  status?: string;
  statusMessage?: string;
  pollInterval?: number;
  pollIntervalMs?: number;
  result?: Result;
  error?: { message?: string };
}

const POLL_MS = 1_000;
const SHORTEST_POLL_MS = 10;
const MAX_FAILED_POLLS = 3;

/** The result itself, unless it only names a task. */
export async function followTask(
  client: McpClient,
  answer: Result,
  options: RequestOptions & { signal: AbortSignal },
): Promise<Result> {
  const isExtension = answer.resultType === 'task';
  const first = (isExtension ? answer : answer.task) as Task | undefined;
  if (!isObject(first) || typeof first.taskId !== 'string') return answer;
  const { taskId } = first;
  const { signal, timeout, onprogress } = options;
  // A task that has just ended refuses to be cancelled, which changes nothing.
  const cancel = (): void => void request(client, 'tasks/cancel', { taskId }).catch(() => {});

  let task: Task = first;
  try {
    for (
      let failures = 0;
      ;
      await pause(Math.max(SHORTEST_POLL_MS, task.pollIntervalMs ?? task.pollInterval ?? POLL_MS), signal)
    ) {
      try {
        task = (await request(client, 'tasks/get', { taskId }, { signal, timeout })) as unknown as Task;
        failures = 0;
      } catch (error) {
        if (signal.aborted || !client.transport || ++failures === MAX_FAILED_POLLS) throw error;
        continue;
      }
      onprogress?.({ status: task.status, message: task.statusMessage });
      if (task.status !== 'working') break;
    }
    if (isExtension && task.status === 'input_required')
      throw new Error('The task asks for input, which it cannot be given.');
  } catch (error) {
    cancel();
    // A refusal of a poll says nothing of the task.
    throw signal.aborted ? error : new UnknownOutcome(error);
  }

  const failure = `The task ${task.status === 'cancelled' ? 'was cancelled' : 'failed'}. ${task.error?.message ?? task.statusMessage ?? ''}`;
  const failed = { isError: true, content: [{ type: 'text', text: failure.trim() }] };
  if (isExtension || task.status === 'cancelled') return task.result ?? failed;
  try {
    // While the task needs input, this waits, and the server sends the client its questions.
    return await request(client, 'tasks/result', { taskId }, { ...options, onprogress: undefined });
  } catch (error) {
    if (task.status === 'failed' && isProtocolError(error)) return failed;
    if (task.status === 'input_required') cancel();
    throw signal.aborted ? error : new UnknownOutcome(error);
  }
}
