// What differs between provider APIs, and the one Model that is built from it.

import type { Message } from '../kernel/messages/messages.ts';
import type { Model, ModelRequest, ReplyWriter, ToolChoice } from '../kernel/model/model.ts';
import { merge, type BodyFormat, type Fields } from './body.ts';
import { requestError } from './errors.ts';
import { readEvents, type EventReader } from './events.ts';
import type { Takes } from './files.ts';
import { providerModel } from './model.ts';
import type { Connection, ModelOptions } from './options.ts';
import type { Rules } from './rules.ts';
import { sender, type Create, type Send } from './transport.ts';

export interface Wire {
  readonly provider: string;
  readonly rules: Rules;
  readonly takes: Takes;
  format(rules: Rules): BodyFormat;
  /** Mends what depends on more than one exchange. A message that needs no change must stay the same object. */
  mend?(messages: readonly Message[]): readonly Message[];
  /** Everything in the body but the history and the tools. The user's fields outrank these. */
  fields(request: ModelRequest, rules: Rules): Fields;
  /** The fields for one request's choice of tool. They outrank the user's. */
  choiceFields(choice: ToolChoice, request: ModelRequest, rules: Rules): Fields;
  create(rules: Rules): Create;
  reader(reply: ReplyWriter): EventReader;
}

/** The APIs refuse these in a request with no tools, such as one for a summary. */
const ABOUT_TOOLS = { tool_choice: undefined, parallel_tool_calls: undefined };

export function wireModel(id: string, options: ModelOptions, connection: Connection<unknown>, wire: Wire): Model {
  const author = { provider: wire.provider, id };
  const { tools: hostedTools = [], ...extra } = (options.request ?? {}) as Fields & { tools?: object[] };
  // What is kept of a history was encoded under one set of rules.
  const senders = new WeakMap<Rules, Send>();

  function senderFor(rules: Rules): Send {
    const send =
      senders.get(rules) ??
      sender(wire.create(rules), connection.bodyForm, wire.format(rules), { author, takes: wire.takes, hostedTools });
    senders.set(rules, send);
    return send;
  }

  function headOf(request: ModelRequest, rules: Rules): Fields {
    const head = merge({ model: id, stream: true, ...wire.fields(request, rules) }, extra);
    if (request.tools.length + hostedTools.length === 0) return { ...head, ...ABOUT_TOOLS };
    return request.toolChoice ? { ...head, ...wire.choiceFields(request.toolChoice, request, rules) } : head;
  }

  return providerModel({
    ...author,
    contextWindow: options.contextWindow,
    takes: wire.takes,
    rules: wire.rules,
    toError: (thrown) => requestError(thrown, id, connection.keyAdvice),
    secrets: () => connection.secrets(),
    async attempt(given, reply, rules) {
      const request = wire.mend ? { ...given, messages: wire.mend(given.messages) } : given;
      // The SDKs leave a listener on the signal that they get, so they get one that lasts for this attempt only.
      const attempt = new AbortController();
      const abort = (): void => attempt.abort();
      request.signal.addEventListener('abort', abort);
      try {
        const response = await senderFor(rules)(headOf(request, rules), request, attempt.signal);
        return await readEvents(response, wire.reader(reply), attempt.signal);
      } finally {
        request.signal.removeEventListener('abort', abort);
      }
    },
  });
}
