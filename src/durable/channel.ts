// A way to tell other processes something at once. It may lose messages: the log has all but deltas, and a withheld
// response is asked for again.

export interface Channel {
  /** Reaches whoever is subscribed now. */
  publish(topic: string, text: string): Promise<void>;
  /** Resolves once subscribed, with a function that unsubscribes. */
  subscribe(topic: string, listener: (text: string) => void): Promise<() => Promise<void>>;
  /** Resolves once the listeners here have heard all that was published before the call. */
  caughtUp(): Promise<void>;
}
