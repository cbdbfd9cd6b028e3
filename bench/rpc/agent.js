// An agent whose prompt is "<count> together" or "<count> apart". Its model then sends that many deltas: all at once,
// or each in a turn of the event loop of its own, as from a slow network, so that each needs a write of its own.

import { setImmediate as nextTurn } from 'node:timers/promises';

export const PIECE = 'word ';

export default {
  model: {
    provider: 'bench',
    id: 'deltas',
    async stream({ messages }, reply) {
      const [count, pace] = messages.at(-1).content[0].text.split(' ');
      for (let left = Number(count); left > 0; left--) {
        reply.text(PIECE);
        if (pace === 'apart') await nextTurn();
      }
      return { stopReason: 'stop' };
    },
  },
};
