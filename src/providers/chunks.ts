// A response's body as text, whichever client fetched it.

export interface Chunks {
  /** Hands over the text as it arrives, and settles when the body has ended or is closed. `take` must not throw. */
  read(take: (text: string) => void): Promise<void>;
  /** Gives up the connection. */
  close(): void;
}

/** A successful response from a dispatcher has no body of its own, which spares it a web stream. Its text is here. */
export const directBodies = new WeakMap<Response, Chunks>();

export function chunksOf(response: Response): Chunks | undefined {
  const direct = directBodies.get(response);
  // An SDK may hold the response until a full collection, and through these chunks it would hold the request's body.
  directBodies.delete(response);
  return direct ?? (response.body ? webChunks(response.body) : undefined);
}

function webChunks(stream: ReadableStream<Uint8Array>): Chunks {
  const reader = stream.getReader();
  return {
    async read(take) {
      // The reader of events drops a byte order mark.
      const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
      for (let next = await reader.read(); !next.done; next = await reader.read())
        take(decoder.decode(next.value, { stream: true }));
    },
    close: () => void reader.cancel().catch(() => {}),
  };
}
