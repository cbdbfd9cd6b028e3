// A channel for the handles that share one store object, such as those that a server opens for each request.

import type { Channel } from './channel.ts';

export function memoryChannel(): Channel {
  const topics = new Map<string, Set<{ listener: (text: string) => void }>>();
  return {
    async publish(topic, text) {
      // No listener may run in the middle of what its publisher is doing.
      await Promise.resolve();
      for (const { listener } of topics.get(topic) ?? []) listener(text);
    },
    async subscribe(topic, listener) {
      const subscription = { listener };
      const subscriptions = topics.get(topic) ?? new Set();
      topics.set(topic, subscriptions.add(subscription));
      return async () => {
        if (subscriptions.delete(subscription) && subscriptions.size === 0) topics.delete(topic);
      };
    },
    caughtUp: () => Promise.resolve(),
  };
}
