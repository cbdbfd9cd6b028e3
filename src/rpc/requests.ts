// JSON-RPC 2.0 itself: from one line to its answer.

import { describe } from '../kernel/errors.ts';
import { isObject, parseJson } from '../kernel/json.ts';
import { ProtocolError, toErrorObject, type ErrorObject } from './errors.ts';

type Id = string | number | null;

export type Response = { jsonrpc: '2.0'; id: Id } & ({ result: unknown } | { error: ErrorObject });

export interface Dispatcher {
  call(method: string, params: object): Promise<unknown>;
  /** Takes the failure of a notification, which gets no answer. */
  report(error: unknown): void;
}

const MAX_BATCH = 1_000;

// It drops a byte order mark too.
const decoder = new TextDecoder('utf-8', { fatal: true });

export const failure = (id: Id, error: unknown): Response => ({ jsonrpc: '2.0', id, error: toErrorObject(error) });

const invalid = (id: Id, message: string): Response => failure(id, new ProtocolError('invalidRequest', message));

/** Never rejects. A blank line and a notification have no answer. */
export async function answerLine(line: Uint8Array, dispatcher: Dispatcher): Promise<Response | Response[] | undefined> {
  let parsed: Parsed;
  try {
    const text = decoder.decode(line);
    if (!text.trim()) return undefined;
    parsed = parse(text);
  } catch (error) {
    return failure(null, new ProtocolError('parseError', `The line is not JSON in UTF-8: ${describe(error)}`));
  }
  const { message, flaw } = parsed;
  const handler = flaw ? { ...dispatcher, call: () => Promise.reject(flaw) } : dispatcher;
  if (!Array.isArray(message)) return answerRequest(message, handler);
  if (message.length === 0 || message.length > MAX_BATCH)
    return invalid(null, `A batch must hold 1 to ${MAX_BATCH} requests.`);
  const answers = await Promise.all(message.map((request) => answerRequest(request, handler)));
  const responses = answers.filter((answer) => answer !== undefined);
  return responses.length > 0 ? responses : undefined;
}

interface Parsed {
  message: unknown;
  /** Why the message is read only for the ids that its refusal needs. */
  flaw?: Error;
}

/** Other languages have integers that JavaScript would round, and a rounded account number is another account. */
function parse(text: string): Parsed {
  try {
    return { message: parseJson(text) };
  } catch (error) {
    if (error instanceof SyntaxError) throw error;
    const flaw = new ProtocolError('invalidParams', `The request cannot be used: ${describe(error)}.`);
    return { message: JSON.parse(text), flaw };
  }
}

async function answerRequest(request: unknown, dispatcher: Dispatcher): Promise<Response | undefined> {
  if (!isObject(request)) return invalid(null, 'A request must be an object.');
  const { jsonrpc, id, method } = request;
  const params = request.params ?? {};
  if (id !== undefined && id !== null && typeof id !== 'string' && typeof id !== 'number')
    return invalid(null, 'The "id" of a request must be text or a number.');
  if (jsonrpc !== '2.0') return invalid(id ?? null, 'A request needs "jsonrpc": "2.0".');
  if (typeof method !== 'string') return invalid(id ?? null, 'A request needs a "method", as text.');
  if (typeof params !== 'object') return invalid(id ?? null, 'The "params" of a request must be an object.');
  try {
    const result = await dispatcher.call(method, params);
    return id === undefined ? undefined : { jsonrpc, id, result: result ?? null };
  } catch (error) {
    if (id !== undefined) return failure(id, error);
    dispatcher.report(`The notification "${method.slice(0, 100)}" failed: ${describe(error)}`);
    return undefined;
  }
}

/** An answer that cannot be written, because it is longer than a string can be, becomes an error. */
export function toLine(answer: Response | Response[]): string {
  try {
    return JSON.stringify(answer);
  } catch (cause) {
    const error = new Error(`The answer cannot be sent as JSON: ${describe(cause)}`);
    return JSON.stringify(
      Array.isArray(answer) ? answer.map(({ id }) => failure(id, error)) : failure(answer.id, error),
    );
  }
}
