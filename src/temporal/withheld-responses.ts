// What `afterToolCall` takes out of a response must never be stored, and only a worker has that hook. So a client leaves
// the request in the log without its value, and gives that over the channel to the worker that asks for it.

import type { Channel } from '../durable/channel.ts';
import { positionOf } from '../kernel/handle/answers.ts';
import type { ConversationData } from '../kernel/handle/conversation-data.ts';
import type { LeftRequest, OutsideResult } from '../kernel/records/records.ts';

const ASK_AGAIN_MS = 1_000;
/** After so many asks the client counts as gone. */
const MAX_ASKS = 10;

const topicOfAsks = (conversationId: string): string => `responses:${conversationId}`;
const topicOfValue = (requestId: string): string => `response:${requestId}`;

export const NEVER_CAME =
  'It did not reach the worker. With afterToolCall it goes over the channel, while its handle is open. Respond again.';

export const NOT_STORED_YET =
  'But the value given to respond() is not stored until afterToolCall has passed it. If this handle closes first, respond again.';

/** The client's side. */
export class WithheldResponses {
  readonly #channel: Channel;
  readonly #id: string;
  readonly #data: ConversationData;
  readonly #report: (error: unknown) => void;
  /** By the request that stands for it in the log. */
  readonly #values = new WeakMap<LeftRequest, OutsideResult>();
  #subscription: Promise<(() => Promise<void>) | undefined> | undefined;

  constructor(channel: Channel, id: string, data: ConversationData, report: (error: unknown) => void) {
    this.#channel = channel;
    this.#id = id;
    this.#data = data;
    this.#report = report;
  }

  /** A request in the log waits for a value that only this client has. */
  get isHoldingAny(): boolean {
    return Array.from(this.#data.leftRequests.waiting.values()).some((request) => this.#values.has(request));
  }

  /** What may be stored of a request. */
  withhold(request: LeftRequest): LeftRequest {
    if (request.verb !== 'respond') return request;
    const { run } = this.#data;
    if (!run?.calls[positionOf(run, request.toolCallId)]?.awaited?.hasHook) return request;
    const stored = { ...request, response: {}, isWithheld: true } as const;
    this.#values.set(stored, request.response);
    this.#subscription ??= this.#subscribe();
    return stored;
  }

  async close(): Promise<void> {
    const unsubscribe = await this.#subscription;
    await unsubscribe?.();
  }

  async #subscribe(): Promise<(() => Promise<void>) | undefined> {
    try {
      return await this.#channel.subscribe(topicOfAsks(this.#id), (requestId) => this.#give(requestId));
    } catch (error) {
      this.#report(error);
      this.#subscription = undefined;
      return undefined;
    }
  }

  #give(requestId: string): void {
    const request = this.#data.leftRequests.waiting.get(requestId);
    const value = request && this.#values.get(request);
    if (value) this.#channel.publish(topicOfValue(requestId), JSON.stringify(value)).catch(this.#report);
  }
}

/** The worker's side. Undefined if no client gives the value, or the request has been closed meanwhile. */
export async function fetchResponse(
  channel: Channel,
  { id, data }: { id: string; data: ConversationData },
  requestId: string,
): Promise<OutsideResult | undefined> {
  let text: string | undefined;
  let wake = (): void => {};
  const unsubscribe = await channel.subscribe(topicOfValue(requestId), (given) => {
    text = given;
    wake();
  });
  try {
    for (let asks = 0; asks < MAX_ASKS && data.leftRequests.waiting.has(requestId); asks++) {
      let timer: ReturnType<typeof setTimeout> | undefined;
      const woken = new Promise<void>((resolve) => {
        wake = resolve;
        timer = setTimeout(resolve, ASK_AGAIN_MS);
      });
      await channel.publish(topicOfAsks(id), requestId);
      if (text === undefined) await woken;
      clearTimeout(timer);
      if (text !== undefined) return JSON.parse(text) as OutsideResult;
    }
    return undefined;
  } finally {
    await unsubscribe();
  }
}
