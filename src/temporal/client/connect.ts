// Connecting to a conversation that runs on Temporal.

import type { Client } from '@temporalio/client';
import { checkAddress } from '../../durable/format.ts';
import { contextAsJson } from '../../durable/open.ts';
import { shield } from '../../kernel/errors.ts';
import type { AgentOptions } from '../../kernel/options/options.ts';
import { resolveMessages } from '../../kernel/options/settings.ts';
import { DEFAULT_TASK_QUEUE, workflowIdOf } from '../protocol.ts';
import { checkShared, SharedLog, type Storage } from '../shared-log.ts';
import { RemoteConversation } from './conversation.ts';
import { Follower } from './follower.ts';
import { View } from './view.ts';
import { WorkflowLink } from './workflow-link.ts';

/** `context` and `messages` start a new conversation. One that exists has its own. */
export interface RemoteConversationOptions<Context = unknown>
  extends Storage, Pick<AgentOptions<Context>, 'context' | 'messages' | 'onError'> {
  id: string;
  client: Pick<Client, 'workflow'>;
  /** That of the agent's workers. */
  taskQueue?: string;
}

/** Temporal's default limit. */
const MAX_WORKFLOW_ID_BYTES = 1_000;

const logError = (error: unknown): void => console.error(error);

/** Gives a handle with an Agent's verbs. Connecting runs nothing, and any number of processes may connect. */
export async function connectConversation<Context = unknown>(
  options: RemoteConversationOptions<Context>,
): Promise<RemoteConversation<Context>> {
  const { store, channel, id, client, taskQueue = DEFAULT_TASK_QUEUE, context, messages, ...rest } = options;
  const { onError = logError, ...unknown } = rest;
  // A limit or a hook given here would otherwise be a guard that silently is not there.
  const [stray] = Object.keys(unknown);
  if (stray)
    throw new TypeError(`connectConversation has no option "${stray}". The agent's options go to startWorker().`);
  checkShared({ store, channel }, taskQueue);
  checkAddress(store, id);
  if (Buffer.byteLength(workflowIdOf(id)) > MAX_WORKFLOW_ID_BYTES)
    throw new RangeError(`This id is too long: Temporal takes workflow ids of up to ${MAX_WORKFLOW_ID_BYTES} bytes.`);
  if (typeof client?.workflow?.signalWithStart !== 'function')
    throw new TypeError('The option "client" needs a Client from "@temporalio/client".');
  if (typeof onError !== 'function') throw new TypeError('The option "onError" must be a function.');

  const report = (error: unknown): void => void shield(() => onError(error), logError);
  const log = new SharedLog({ store, channel }, id, report);
  const view = new View<Context>(log.journal, report);
  await log.journal.open({
    context: contextAsJson(context),
    messages: resolveMessages(messages),
  });
  view.start();
  const follower = new Follower(log, channel, view, report);
  try {
    await follower.start();
  } catch (error) {
    await follower.stop();
    throw error;
  }
  return new RemoteConversation({ log, view, follower, workflow: new WorkflowLink(client, taskQueue, id), report });
}
