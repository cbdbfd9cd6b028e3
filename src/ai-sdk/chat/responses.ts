// The responses: JSON, and a stream of chunks as server-sent events.

import type { UIMessage, UIMessageChunk } from 'ai';
import type { ToolPart } from '../approvals.ts';
import { isLastChunk } from '../ui-queue.ts';
import type { ReplyStream } from './reply-stream.ts';
import type { Visit } from './visit.ts';

const PRIVATE = { 'cache-control': 'no-store, no-transform', 'x-content-type-options': 'nosniff' };

const STREAM_HEADERS = {
  ...PRIVATE,
  'content-type': 'text/event-stream',
  'x-vercel-ai-ui-message-stream': 'v1',
  'x-accel-buffering': 'no',
};

/** Proxies drop a connection that is silent for long, as it is while a slow tool runs. */
const KEEP_ALIVE_MS = 15_000;

const NOT_YOURS = { canDecide: false };

export const json = (body: unknown, status = 200, headers: Record<string, string> = {}): Response =>
  Response.json(body, { status, headers: { ...PRIVATE, ...headers } });

export const empty = (status: number): Response => new Response(null, { status, headers: PRIVATE });

/** An approval that somebody else has to decide is marked, so that the page can say so in place of offering buttons. */
async function isForOthers(visit: Visit, approvalId: unknown): Promise<boolean> {
  const approval = visit.agent.state.pendingApprovals.find((pending) => pending.approvalId === approvalId);
  if (!approval) return false;
  try {
    return !(await visit.canDecide(approval));
  } catch (error) {
    visit.report(error);
    return true;
  }
}

export async function markApprovals(visit: Visit, messages: readonly UIMessage[]): Promise<void> {
  const parts = (messages.findLast(({ role }) => role === 'assistant')?.parts ?? []) as Partial<ToolPart>[];
  for (const { state, approval } of parts)
    if (state === 'approval-requested' && approval && (await isForOthers(visit, approval.id)))
      approval.descriptor = NOT_YOURS;
}

export function eventStream(visit: Visit, stream: ReplyStream<unknown>): Response {
  const encoder = new TextEncoder();
  let isCancelled = false;

  async function spell(chunks: UIMessageChunk[]): Promise<string> {
    let text = '';
    for (const chunk of chunks) {
      const isMarked = chunk.type === 'tool-approval-request' && (await isForOthers(visit, chunk.approvalId));
      text += `data: ${JSON.stringify(isMarked ? { ...chunk, approvalDescriptor: NOT_YOURS } : chunk)}\n\n`;
    }
    return text;
  }

  const body = new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        const chunks = await stream.queue.take(KEEP_ALIVE_MS);
        const isLast = chunks.some(isLastChunk);
        const text = chunks.length === 0 ? ': waiting\n\n' : await spell(chunks);
        if (isCancelled) return;
        controller.enqueue(encoder.encode(isLast ? `${text}data: [DONE]\n\n` : text));
        if (isLast) controller.close();
      },
      cancel() {
        isCancelled = true;
        stream.cancel();
      },
    },
    { highWaterMark: 0 },
  );
  return new Response(body, { headers: STREAM_HEADERS });
}
