// What an application gives `chatHandler`.

import type { Failure } from '../../kernel/errors.ts';
import type { AgentHandle } from '../../kernel/handle/handle.ts';
import { checkKeys } from '../../kernel/options/settings.ts';
import type { ApprovalRequest } from '../../kernel/records/events.ts';
import type { UIReplyOptions } from '../ui-reply.ts';

type Awaitable<T> = T | PromiseLike<T>;

/** A handle with any type of `context`. */
type AnyHandle = Omit<AgentHandle, 'state' | 'fork'>;

/** The name, or the `id`, is stored with each decision as `by`. `true` is a user without a name. */
export type ChatUser = string | { readonly id: string | number } | true;

export interface ChatAccess {
  /** Its body has been read. */
  request: Request;
  /** The conversation's id, as the browser gave it. */
  id: string;
  /** The fields that the page added to the body of a POST. */
  body: Record<string, unknown>;
}

export interface ChatHandlerOptions<User extends ChatUser = ChatUser> extends Omit<UIReplyOptions, 'onError'> {
  /** Who asks, if they may read and write this conversation. Nothing, or false, is a 403. A `Response` is sent as it is. */
  canOpen(access: ChatAccess): Awaitable<User | Response | false | '' | null | undefined>;
  /** Whether this user may approve or deny this request. It is also asked when the request is shown. */
  canDecide(access: ChatAccess & { user: User; agent: AgentHandle; approval: ApprovalRequest }): Awaitable<boolean>;
  /** Gives the conversation, or nothing if there is none. `create` is true only for a chat's first message. */
  open(access: ChatAccess & { user: User; create: boolean }): Awaitable<AnyHandle | null | undefined>;
  /** Called once for each handle that `open` gave, when it is no longer needed. By default its own `close`, if any. */
  close?(agent: AgentHandle): unknown;
  /** Gets the work that can outlast a response, for a platform that would stop the process before it is done. */
  waitUntil?(work: Promise<void>): void;
  /** A larger request is a 413. The default is 10,000,000. */
  maxRequestBytes?: number;
  /** With this many messages waiting, another is a 429. The default is 20. */
  maxQueued?: number;
  /** What the chat is told when a run fails. By default only the code. */
  errorText?(error: Failure): string;
  /** Gets the errors that the browser is told nothing about. By default they go to `console.error`. */
  onError?(error: unknown): void;
}

const REQUIRED = {
  canOpen: 'says who may open a conversation',
  canDecide: 'says who may decide an approval',
  open: 'gives the handle of a conversation',
} as const;
const FUNCTIONS = ['close', 'waitUntil', 'errorText', 'refusalText', 'onError'] as const;
const LIMITS = ['maxRequestBytes', 'maxQueued'] as const;
const SWITCHES = ['sendReasoning', 'sendToolErrors', 'sendToolUpdates'] as const;

export function checkOptions(options: ChatHandlerOptions): void {
  checkKeys(options, [...Object.keys(REQUIRED), ...FUNCTIONS, ...LIMITS, ...SWITCHES, 'clientTools']);
  for (const [name, job] of Object.entries(REQUIRED))
    if (typeof options[name as keyof typeof REQUIRED] !== 'function')
      throw new TypeError(`chatHandler needs "${name}", a function that ${job}. There is no default.`);

  function need(name: keyof ChatHandlerOptions, isRight: boolean, what: string): void {
    if (options[name] !== undefined && !isRight) throw new TypeError(`The option "${name}" must be ${what}.`);
  }
  for (const name of FUNCTIONS) need(name, typeof options[name] === 'function', 'a function');
  for (const name of SWITCHES) need(name, typeof options[name] === 'boolean', 'true or false');
  for (const name of LIMITS) need(name, typeof options[name] === 'number' && options[name] > 0, 'a number above 0');
  const { clientTools } = options;
  const areNames = Array.isArray(clientTools) && clientTools.every((name) => typeof name === 'string');
  need('clientTools', areNames, 'an array of the names of tools');
}
