// How the messages of a history are known in a chat.

import type { AgentMessage, ContentBlock, UserMessage } from '../kernel/messages/messages.ts';

const EDIT_SUFFIX = /:edit-\d+$/;

/** A chat keeps a message's id when it is edited. In a conversation each version needs an id of its own. */
export const idOfEdit = (id: string, version: number): string => `${id}:edit-${version}`;

export const idInChat = (id: string): string => id.replace(EDIT_SUFFIX, '');

/** All that follows a user's message is one message in a chat. A stream has to name it before any of it is written. */
export const idOfReplyTo = (id: string): string => `${idInChat(id)}:reply`;

/** Stands for the id of the user's message where the agent speaks first. */
export const BEFORE_ANY_INPUT = '';

/** The mark tells a stream that a chat shows this message already, unlike input that the server gives. */
export const chatInput = (content: ContentBlock[]): UserMessage & { fromChat: true } => ({
  role: 'user',
  content,
  fromChat: true,
});

export const isFromChat = (message: AgentMessage): boolean => 'fromChat' in message;

/** The position of the user's message that a chat knows by this id, or -1. */
export const positionOfInput = (messages: readonly AgentMessage[], id: string): number =>
  messages.findLastIndex((message) => message.role === 'user' && idInChat(message.id ?? '') === id);

export const latestInputId = (messages: readonly AgentMessage[]): string =>
  idInChat(messages.findLast(({ role }) => role === 'user')?.id ?? BEFORE_ANY_INPUT);
