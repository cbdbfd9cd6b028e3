// A channel on Postgres's LISTEN and NOTIFY.

import { createHash } from 'node:crypto';
import type { Channel } from '../durable/channel.ts';

type NotificationListener = (notification: { channel: string; payload?: string | undefined }) => void;

interface ListeningClient {
  query(text: string): Promise<unknown>;
  on(event: 'notification', listener: NotificationListener): unknown;
  on(event: 'error', listener: (error: Error) => void): unknown;
  off(event: 'notification', listener: NotificationListener): unknown;
  off(event: 'error', listener: (error: Error) => void): unknown;
  release(destroy: boolean): void;
}

/** The part of a `pg` pool that the channel uses. */
export interface ChannelPool {
  query(text: string, values?: unknown[]): Promise<unknown>;
  connect(): Promise<ListeningClient>;
  readonly options?: { max?: number | undefined };
}

// NOTIFY takes less than 8000 bytes. Those of one statement arrive together and in order, but equal ones only once.
const PUBLISH = 'SELECT pg_notify($1, part) FROM unnest($2::text[]) AS part';
const PART_LENGTH = 7_900;
const RECONNECT_MS = 1_000;

/** Each part starts with the number of parts that follow it. */
function split(text: string): string[] {
  const encoded = Buffer.from(text).toString('base64');
  const count = Math.max(1, Math.ceil(encoded.length / PART_LENGTH));
  return Array.from(
    { length: count },
    (_, index) => `${count - 1 - index}:${encoded.slice(index * PART_LENGTH, (index + 1) * PART_LENGTH)}`,
  );
}

// A channel's name is an identifier of at most 63 bytes, and cannot be a query parameter.
const nameOf = (topic: string): string => `loopchart_${createHash('sha256').update(topic).digest('hex').slice(0, 40)}`;

/** LISTEN and NOTIFY. It keeps one of the pool's connections for as long as anything is subscribed. */
export function postgresChannel(pool: ChannelPool): Channel {
  if (typeof pool?.connect !== 'function')
    throw new TypeError('postgresChannel takes a pool: postgresChannel(new pg.Pool({ ... })).');
  if (pool.options?.max === 1)
    throw new RangeError('postgresChannel keeps one connection to itself, so its pool needs a "max" of 2 or more.');

  const listeners = new Map<string, Set<(text: string) => void>>();
  let connection: { client: ListeningClient; names: Set<string>; stopHearing(): void } | undefined;
  let busy: Promise<unknown> = Promise.resolve();
  let retry: ReturnType<typeof setTimeout> | undefined;

  function disconnect(client: ListeningClient): void {
    if (connection?.client !== client) return;
    connection = undefined;
    client.release(true);
  }

  function reconnectLater(): void {
    clearTimeout(retry);
    retry = setTimeout(() => void inTurn(align).catch(() => {}), RECONNECT_MS).unref();
  }

  async function connect(): Promise<NonNullable<typeof connection>> {
    const client = await pool.connect();
    let parts: string[] = [];
    function onError(): void {
      disconnect(client);
      reconnectLater();
    }
    function onNotification({ channel, payload = '' }: { channel: string; payload?: string }): void {
      const [left, part = ''] = payload.split(':');
      parts.push(part);
      if (left !== '0') return;
      const text = Buffer.from(parts.join(''), 'base64').toString();
      parts = [];
      for (const listener of listeners.get(channel) ?? []) listener(text);
    }
    function stopHearing(): void {
      client.off('error', onError);
      client.off('notification', onNotification);
    }
    client.on('error', onError);
    client.on('notification', onNotification);
    return { client, names: new Set(), stopHearing };
  }

  /** The next run wants a connection again, and a new one costs the server a process. */
  async function giveBack(): Promise<void> {
    const held = connection;
    if (!held) return;
    await held.client.query('UNLISTEN *').catch(() => disconnect(held.client));
    if (connection !== held) return;
    connection = undefined;
    held.stopHearing();
    held.client.release(false);
  }

  /** Makes the connection listen to just what is subscribed. */
  async function align(): Promise<void> {
    if (listeners.size === 0) return giveBack();
    try {
      const { client, names } = (connection ??= await connect());
      const wanted = new Set(listeners.keys());
      const changes = [
        ...[...wanted].filter((name) => !names.has(name)).map((name) => `LISTEN ${name}`),
        ...[...names].filter((name) => !wanted.has(name)).map((name) => `UNLISTEN ${name}`),
      ];
      if (changes.length > 0) await client.query(changes.join(';'));
      if (connection?.client === client) connection.names = wanted;
    } catch (error) {
      reconnectLater();
      throw error;
    }
  }

  function inTurn(task: () => Promise<unknown>): Promise<void> {
    const done = busy.then(task);
    busy = done.catch(() => {});
    return done.then(() => {});
  }

  let nextTrip: Promise<void> | undefined;
  return {
    async publish(topic, text) {
      await pool.query(PUBLISH, [nameOf(topic), split(text)]);
    },

    async subscribe(topic, listener) {
      const name = nameOf(topic);
      const own = (text: string): void => listener(text);
      listeners.set(name, (listeners.get(name) ?? new Set()).add(own));
      const unsubscribe = (): Promise<void> => {
        if (listeners.get(name)?.delete(own) && listeners.get(name)?.size === 0) listeners.delete(name);
        return inTurn(align).catch(() => {});
      };
      try {
        await inTurn(align);
      } catch (error) {
        await unsubscribe();
        throw error;
      }
      return unsubscribe;
    },

    // Postgres sends a connection its notifications before it says that a query is done.
    caughtUp: () =>
      (nextTrip ??= inTurn(async () => {
        nextTrip = undefined;
        await connection?.client.query('SELECT 1');
      })),
  };
}
