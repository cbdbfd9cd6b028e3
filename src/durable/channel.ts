// A way to tell other processes something at once. What it loses is only deltas and time: the log has the rest.

export interface Channel {
  /** Reaches whoever is subscribed now. */
  publish(topic: string, text: string): Promise<void>;
  /** Resolves once subscribed, with a function that unsubscribes. */
  subscribe(topic: string, listener: (text: string) => void): Promise<() => Promise<void>>;
  /** Resolves once the listeners here have heard all that was published before the call. */
  caughtUp(): Promise<void>;
}
