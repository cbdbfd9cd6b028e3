// Connecting to a conversation that runs on Temporal.

import type { Client } from '@temporalio/client';
import { wrongContext } from '../../durable/errors.ts';
import { checkAddress } from '../../durable/format.ts';
import { checkMilliseconds, createFork, openLog, type OpenOptions } from '../../durable/open-log.ts';
import { DEFAULT_STORE_TIMEOUT_MS } from '../../durable/patience.ts';
import { logError, shield } from '../../kernel/errors.ts';
import type { LogRecord } from '../../kernel/handle/log-records.ts';
import { randomId } from '../../kernel/json.ts';
import type { AgentOptions } from '../../kernel/options/options.ts';
import { DEFAULT_TASK_QUEUE, workflowIdOf } from '../protocol.ts';
import { checkShared, sharedJournal, type Storage } from '../storage.ts';
import { RemoteConversation } from './conversation.ts';
import { RemoteRunner } from './remote-runner.ts';
import { WorkflowLink } from './workflow-link.ts';

export interface RemoteConversationOptions<Context = unknown>
  extends Storage, OpenOptions<Context>, Pick<AgentOptions<Context>, 'onError'> {
  client: Pick<Client, 'workflow'>;
  /** That of the agent's workers. */
  taskQueue?: string;
}

/** Temporal's default limit. */
const MAX_WORKFLOW_ID_BYTES = 1_000;

function checkId({ store }: Storage, id: string): void {
  checkAddress(store, id);
  if (Buffer.byteLength(workflowIdOf(id)) > MAX_WORKFLOW_ID_BYTES)
    throw new RangeError(`This id is too long: Temporal takes workflow ids of up to ${MAX_WORKFLOW_ID_BYTES} bytes.`);
}

/** Gives a handle with an Agent's verbs. Connecting runs nothing, and any number of processes may connect. */
export async function connectConversation<Context = unknown>(
  options: RemoteConversationOptions<Context>,
): Promise<RemoteConversation<Context>> {
  const { store, channel, id, client, taskQueue = DEFAULT_TASK_QUEUE, context, messages, create, ...rest } = options;
  const { onError = logError, storeTimeoutMs = DEFAULT_STORE_TIMEOUT_MS, ...unknown } = rest;
  // A limit or a hook given here would otherwise be a guard that silently is not there.
  const [stray] = Object.keys(unknown);
  if (stray)
    throw new TypeError(`connectConversation has no option "${stray}". The agent's options go to startWorker().`);
  checkShared({ store, channel }, taskQueue);
  checkId(options, id);
  checkMilliseconds({ storeTimeoutMs });
  if (typeof client?.workflow?.signalWithStart !== 'function')
    throw new TypeError('The option "client" needs a Client from "@temporalio/client".');
  if (typeof onError !== 'function') throw new TypeError('The option "onError" must be a function.');

  const report = (error: unknown): void => void shield(() => onError(error), logError);
  const journal = sharedJournal(store, id, storeTimeoutMs);
  await openLog(journal.copy, { store, id, create, context, messages, storeTimeoutMs });
  // A worker can see only the stored context, so tools would act for somebody else than this handle means.
  if (context !== undefined && journal.data.context === undefined) throw wrongContext(id);
  const runner = new RemoteRunner({ store, channel, journal, link: new WorkflowLink(client, taskQueue, id), report });
  await runner.connect();

  async function fork(first: readonly LogRecord[], forkId = randomId()): Promise<RemoteConversation<Context>> {
    checkId(options, forkId);
    await createFork(store, forkId, first, storeTimeoutMs);
    return connectConversation({ ...options, id: forkId, create: false });
  }

  const { view } = runner;
  const parts = {
    log: journal,
    view,
    runner,
    context: journal.data.context,
    newId: randomId,
    now: () => Date.now(),
    report,
    fork,
  };
  return new RemoteConversation(id, parts);
}
