// What the loop needs from a model. Providers implement this, and so can users.

import type { MediaFault } from '../../../machines/run-context.ts';
import type { JsonObject } from '../json.ts';
import type { AssistantBlock, FileBlock, ImageBlock, Message, StopReason, Usage } from '../messages/messages.ts';

export const THINKING_LEVELS = ['off', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'] as const;
export type ThinkingLevel = (typeof THINKING_LEVELS)[number];

export interface Model {
  /** Names the wire format. `providerData` is only good for the provider that wrote it. */
  readonly provider: string;
  readonly id: string;
  /** In tokens. */
  readonly contextWindow?: number;
  /** Says why, if this model cannot take a block. Input that holds such a block is refused before it is stored. */
  cannotTake?(block: ImageBlock | FileBlock): string | undefined;
  /** Makes one attempt and never retries. Throws a `ModelError` if the reply does not finish. */
  stream(request: ModelRequest, reply: ReplyWriter): Promise<ReplyEnd>;
}

export interface ToolDefinition {
  readonly name: string;
  readonly description: string;
  readonly jsonSchema: JsonObject;
}

/** Whether the reply may call a tool, may not, must call one, or must call the one that is named. */
export type ToolChoice = 'auto' | 'none' | 'required' | { readonly name: string };

export interface ModelRequest {
  readonly systemPrompt: string;
  /**
   * Already repaired: it starts with a user message and ends with one, a tool result or a paused reply; each call has
   * a unique id, a legal name and one result right after its reply; no text is blank or ill-formed. The messages are
   * frozen, and an unchanged one is the same object in the next request.
   */
  readonly messages: readonly Message[];
  /** The same array until the tools change. */
  readonly tools: readonly ToolDefinition[];
  /** Undefined leaves it to the provider. */
  readonly thinkingLevel: ThinkingLevel | undefined;
  /** For this request alone. It outranks a choice in the model's own options. */
  readonly toolChoice?: ToolChoice | undefined;
  readonly signal: AbortSignal;
}

/** Where a model writes its reply. Each write that adds something resets the idle timeout. It can be spread. */
export interface ReplyWriter {
  /** Adds to the last block if that is text, and else opens a text block. */
  text(text: string): void;
  /** The same for thinking. */
  thinking(text: string): void;
  /** Opens an empty block and gives its index. */
  open(type: AssistantBlock['type'], fields?: BlockFields): number;
  /** Adds text, thinking, or a piece of a call's argument JSON. */
  append(index: number, text: string): void;
  /** Replaces fields of a block, and emits no delta. */
  update(index: number, fields: BlockFields): void;
  /** The counts so far. They replace the earlier ones. */
  usage(usage: Partial<Omit<Usage, 'total'>>): void;
  /** The stream made progress that there is nothing to write for. Keep-alives are not progress. */
  alive(): void;
}

export interface BlockFields {
  /** A call's id and name. */
  id?: string;
  name?: string;
  /** The whole text, thinking or argument JSON. */
  text?: string;
  providerData?: JsonObject;
}

export interface ReplyEnd {
  /** `stop` becomes `toolUse` if the reply has calls. */
  stopReason: Exclude<StopReason, 'error' | 'aborted'>;
  rawStopReason?: string;
  refusal?: string;
  providerData?: JsonObject;
}

const RETRYABLE = {
  authentication: false,
  quota: false,
  invalid_request: false,
  context_overflow: false,
  thinking_rejected: false,
  media_rejected: false,
  content_filter: false,
  too_many_calls: false,
  model_error: false,
  rate_limit: true,
  overloaded: true,
  server_error: true,
  network: true,
  timeout: true,
  bad_reply: true,
};

export type ModelErrorCode = keyof typeof RETRYABLE;

export interface ModelErrorOptions extends ErrorOptions {
  status?: number;
  /** Overrides what the code implies. */
  retryable?: boolean;
  retryAfterMs?: number;
  /** With `media_rejected`. The default is `'item'`. */
  mediaFault?: MediaFault;
}

/** A failed attempt. It states the facts, and the run chart decides what follows. */
export class ModelError extends Error {
  override readonly name = 'ModelError';
  readonly code: ModelErrorCode;
  readonly status: number | undefined;
  readonly retryable: boolean;
  readonly retryAfterMs: number | undefined;
  readonly mediaFault: MediaFault | undefined;

  constructor(code: ModelErrorCode, message: string, options: ModelErrorOptions = {}) {
    super(message, options);
    this.code = code;
    this.status = options.status;
    this.mediaFault = options.mediaFault;
    this.retryable = options.retryable ?? RETRYABLE[code];
    const { retryAfterMs } = options;
    this.retryAfterMs = typeof retryAfterMs === 'number' && retryAfterMs >= 0 ? retryAfterMs : undefined;
  }
}
