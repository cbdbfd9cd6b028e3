// What can go wrong between a handle and its store.

import { ConversationError } from '../kernel/handle/errors.ts';

export class ConversationDeleted extends ConversationError {
  override readonly name = 'ConversationDeleted';

  constructor(id: string, what = 'has been deleted') {
    super('deleted', `Conversation "${id}" ${what}.`);
  }
}

export class LeaseLost extends Error {
  constructor(id: string) {
    super(`this process lost its lease on conversation "${id}", and another has taken the run over.`);
  }
}

export const closedError = (id: string, opener: string): ConversationError =>
  new ConversationError('closed', `Conversation "${id}" is closed here. Open it again with ${opener}().`);

export const wrongContext = (id: string): ConversationError =>
  new ConversationError(
    'wrong_context',
    `Conversation "${id}" was started with another context. Check the id, or leave "context" out to use the stored one.`,
  );
