// The ways that a conversation has gone, beside the one that it is on.

import type { MessageTree } from '../kernel/handle/message-tree.ts';
import type { Content } from './content.ts';
import type { Branch } from './trace.ts';

/** The newest. Branches can share messages that the history does not have, and each would repeat them. */
const MOST_BRANCHES = 200;

export function branchesOf(tree: MessageTree, content: Content): Branch[] {
  return tree
    .branches()
    .slice(-MOST_BRANCHES)
    .map(({ id, current }) => {
      const { shared, entered } = tree.routeTo(tree.find(id));
      const messages = entered.map(({ message }) => ({
        role: message.role,
        text: message.role === 'toolResult' ? content.result(message) : content.joined(message),
      }));
      return { id, current, shared, messages };
    });
}
