// What differs between provider APIs, and the one Model that is built from it.

import type { Message } from '../kernel/messages/messages.ts';
import type { Model, ModelRequest, ReplyWriter } from '../kernel/model/model.ts';
import { bodyWriter, type BodyFormat, type Fields } from './body.ts';
import { requestError, withoutSecrets } from './errors.ts';
import { readEvents, type EventReader } from './events.ts';
import { endWithInput } from './exchanges.ts';
import type { Connection, ModelOptions } from './options.ts';
import { transport, type Create } from './transport.ts';

export interface Wire extends BodyFormat {
  readonly provider: string;
  /** Mends what depends on more than one exchange. A message that needs no change must stay the same object. */
  mend?(messages: readonly Message[]): readonly Message[];
  /** Everything in the body but the history and the tools. */
  fields(request: ModelRequest): Fields;
  readonly create: Create;
  reader(reply: ReplyWriter): EventReader;
}

export function wireModel(id: string, options: ModelOptions, connection: Connection<unknown>, wire: Wire): Model {
  const author = { provider: wire.provider, id };
  const write = bodyWriter(wire, author, options.request);
  const send = transport(wire.create, connection.ownFetch);

  // The client holds the key, so it stays in this closure, where neither JSON nor an inspector reaches.
  async function stream(request: ModelRequest, reply: ReplyWriter): ReturnType<Model['stream']> {
    const { signal } = request;
    signal.throwIfAborted();
    const history = endWithInput(request.messages, author);
    const messages = wire.mend?.(history) ?? history;
    const fields = { model: id, stream: true, ...wire.fields({ ...request, messages }) };
    const body = write(fields, { ...request, messages });

    // The SDKs leave a listener on the signal that they get, so they get one that lasts for this attempt only.
    const attempt = new AbortController();
    const abort = (): void => attempt.abort();
    signal.addEventListener('abort', abort);
    try {
      return await readEvents(await send(body, attempt.signal), wire.reader(reply), attempt.signal);
    } catch (error) {
      signal.throwIfAborted();
      throw withoutSecrets(requestError(error, id, connection.keyAdvice), connection.secrets());
    } finally {
      signal.removeEventListener('abort', abort);
    }
  }

  const { contextWindow } = options;
  return { ...author, ...(contextWindow !== undefined && { contextWindow }), stream };
}
