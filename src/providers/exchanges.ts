// The history as every wire format sees it: exchanges, each a reply with its results and the input that follows them.

import {
  seal,
  textBlock,
  type AssistantMessage,
  type ContentBlock,
  type Message,
  type ToolResultMessage,
  type UserMessage,
} from '../kernel/messages/messages.ts';
import type { Model } from '../kernel/model/model.ts';
import { sendable, type Takes } from './files.ts';
import type { Rules } from './rules.ts';

export type Author = Pick<Model, 'provider' | 'id'>;

export interface Exchange {
  /** The first exchange has only input. */
  readonly reply: AssistantMessage | undefined;
  /** This very model wrote the reply, so its provider data may go back. */
  readonly own: boolean;
  readonly results: readonly ToolResultMessage[];
  /** The content of each user message. */
  readonly inputs: readonly ContentBlock[][];
}

export const wrote = (author: Author, reply: AssistantMessage): boolean =>
  reply.provider === author.provider && reply.model === author.id;

/** Where the exchange ends that begins at `start`. */
export function endOfExchange(messages: readonly Message[], start: number): number {
  let end = start + 1;
  while (end < messages.length && messages[end]?.role !== 'assistant') end++;
  return end;
}

export function* splitExchanges(messages: readonly Message[]): Generator<Message[]> {
  for (let start = 0, end; start < messages.length; start = end) {
    end = endOfExchange(messages, start);
    yield messages.slice(start, end);
  }
}

export function exchangeOf(messages: readonly Message[], author: Author, takes: Takes): Exchange {
  const reply = messages[0]?.role === 'assistant' ? messages[0] : undefined;
  const results: ToolResultMessage[] = [];
  const inputs: ContentBlock[][] = [];
  for (const message of messages) {
    if (message.role === 'assistant') continue;
    const content = message.content.map((block) => sendable(block, takes));
    if (message.role === 'user') inputs.push(content);
    else results.push({ ...message, content });
  }
  return { reply, own: reply !== undefined && wrote(author, reply), results, inputs };
}

const CONTINUE: UserMessage = seal({ role: 'user', content: [textBlock('Continue.')] });

/** Leaves out the replies that hold nothing to send, such as thinking alone, and gives the model its turn. */
export function historyFor(author: Author, given: readonly Message[]): readonly Message[] {
  const isSilent = (message: Message): boolean =>
    message.role === 'assistant' &&
    message.content.every(({ type }) => (type === 'provider' ? !wrote(author, message) : type === 'thinking'));
  const messages = given.some(isSilent) ? given.filter((message) => !isSilent(message)) : given;
  // Only the model that paused a reply can resume it. To any other it is a prefill, which many refuse.
  const last = messages.at(-1);
  return last?.role === 'assistant' && !wrote(author, last) ? [...messages, CONTINUE] : messages;
}

export interface Turn {
  readonly role: 'user' | 'assistant';
  readonly content: readonly ContentBlock[];
}

/** Templates that want roles to alternate do not count calls and their results, so a user cannot follow those. */
const BRIDGE: Turn = { role: 'assistant', content: [textBlock('I have the tool results.')] };

/** The messages that follow an exchange's results. `lifted` is what those results could not hold. */
export function turnsAfter(exchange: Exchange, lifted: ContentBlock[], roles: Rules['roles']): Turn[] {
  const { reply, own, results, inputs } = exchange;
  const said = lifted.length > 0 ? [lifted, ...inputs] : inputs;
  if (roles === 'any') return said.map((content) => ({ role: 'user', content }));
  // Another model paused this reply, and the next is its rest.
  if (said.length === 0) return reply && !own && results.length === 0 ? [CONTINUE] : [];
  const turn: Turn = { role: 'user', content: said.flat() };
  return roles === 'alternating' && results.length > 0 ? [BRIDGE, turn] : [turn];
}

/** For an API that has no field to say that a call failed. */
export function withErrorInText(result: ToolResultMessage): ToolResultMessage {
  const [first, ...rest] = result.content;
  if (!result.isError || (first?.type === 'text' && first.text.startsWith('Error:'))) return result;
  const content =
    first?.type === 'text'
      ? [textBlock(`Error: ${first.text}`), ...rest]
      : [textBlock('Error: the call failed.'), ...result.content];
  return { ...result, content };
}

export const joinText = (blocks: readonly ContentBlock[]): string =>
  blocks.flatMap((block) => (block.type === 'text' ? [block.text] : [])).join('\n');

/** For a result that may hold only text. Gives that text, and adds the rest, labelled, to `lifted`. */
export function liftMedia({ content }: ToolResultMessage, callId: string, lifted: ContentBlock[]): string {
  const media = content.filter((block) => block.type !== 'text');
  if (media.length === 0) return joinText(content);
  const isImage = media.every(({ type }) => type === 'image');
  lifted.push(textBlock(`${isImage ? 'Image' : 'File'} output of the tool call ${callId}:`), ...media);
  return joinText(content) || `The output is ${isImage ? 'an image' : 'a file'}, which follows the tool results.`;
}
