// Reads what `useChat` sends. A request holds the chat's whole history, of which only two things are believed: the
// user's last message, and the answers to what the last reply asked.

import { isObject } from '../../kernel/json.ts';
import { textBlock, toInputMessage, type ContentBlock, type UserMessage } from '../../kernel/messages/messages.ts';
import { lastStepOf, nextInputOf, type ToolPart } from '../approvals.ts';
import { chatInput, idInChat } from '../ui-ids.ts';
import { Refusal, refuseBadInput } from './errors.ts';

/** The user has sent or edited a message, or wants another reply to it. */
export interface Say {
  type: 'say';
  /** The chat's id for the message. */
  id: string;
  message: UserMessage;
  /** `again` is an edit, or a request for the reply to a message that was queued: `useChat` sends both alike. */
  trigger: 'new' | 'again' | 'regenerate';
  /** The id of the reply that it follows in the chat. */
  lastReplyId: unknown;
  /** The ids of the user's messages since the last reply, this one included. */
  unanswered: string[];
  /** The one among them whose reply the last stream left for this request. */
  next: string | undefined;
  /** The tool parts of the last reply's last step. */
  parts: ToolPart[];
}

/** The user has decided approvals, or the browser has run tools. */
export interface Answer {
  type: 'answer';
  /** The tool parts of the reply's last step. */
  parts: ToolPart[];
}

export type Wish = Say | Answer | { type: 'history' | 'stop' } | { type: 'resume'; replayFinished: boolean };

export interface ChatRequest {
  conversationId: string;
  wish: Wish;
  /** The chat has had no reply yet, so its conversation may not exist. */
  isFirst: boolean;
  /** The fields that the application added to the request's body. */
  body: Record<string, unknown>;
}

const MAX_ID_LENGTH = 200;
const IMAGE_TYPES = new Set(['image/png', 'image/jpeg', 'image/gif', 'image/webp']);
/** Its first group keeps a charset. Other parameters, such as a recording's `codecs`, are of no use to a model. */
const MEDIA_TYPE = /^([\w.+-]{1,100}\/[\w.+-]{1,100}(?:; ?charset=[\w-]{1,40})?)(?:;[\w=.,;" +-]{1,200})?$/;

const bad = (message: string): Refusal => new Refusal('bad_request', message);

export async function readRequest(request: Request, maxBytes: number): Promise<ChatRequest> {
  const { pathname, searchParams } = new URL(request.url);
  if (request.method === 'POST') return readPost(await readJson(request, maxBytes), searchParams.has('started'));
  const [, id, route] = /\/([^/]+)\/(messages|stream)\/?$/.exec(pathname) ?? [];
  if (!id) throw new Refusal('not_found', 'POST a message, GET <id>/messages, or GET or DELETE <id>/stream.');
  const address = { conversationId: checkId(decodeSegment(id), 'The conversation'), isFirst: false, body: {} };
  switch (`${request.method} ${route}`) {
    case 'GET messages':
      return { ...address, wish: { type: 'history' } };
    case 'GET stream':
      return { ...address, wish: { type: 'resume', replayFinished: searchParams.has('finished') } };
    case 'DELETE stream':
      return { ...address, wish: { type: 'stop' } };
    default:
      throw new Refusal('method_not_allowed', undefined, { allow: route === 'stream' ? 'GET, DELETE' : 'GET' });
  }
}

function decodeSegment(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    throw bad("The conversation's id is not encoded as a part of a URL.");
  }
}

async function readJson(request: Request, maxBytes: number): Promise<unknown> {
  // A page of another site can post a form with the user's cookies. It cannot post JSON without the server's leave.
  if (!/^application\/json\s*(;|$)/i.test(request.headers.get('content-type') ?? '')) throw new Refusal('not_json');
  const tooLarge = new Refusal('too_large', `The request is larger than the limit of ${maxBytes} bytes.`);
  if (Number(request.headers.get('content-length')) > maxBytes) throw tooLarge;
  const reader = request.body?.getReader();
  const decoder = new TextDecoder();
  let text = '';
  let bytes = 0;
  for (;;) {
    const piece = await reader?.read().catch(() => Promise.reject(bad('The request broke off.')));
    if (!piece || piece.done) break;
    bytes += piece.value.length;
    // To cancel the body would close the connection on some servers, before the browser has been told why.
    if (bytes > maxBytes) throw tooLarge;
    text += decoder.decode(piece.value, { stream: true });
  }
  try {
    return JSON.parse(text + decoder.decode());
  } catch {
    throw bad('The body of the request cannot be read as JSON.');
  }
}

/** `hasStarted` is for a chat that has dropped its only reply, to edit or regenerate, and so looks like a new one. */
function readPost(json: unknown, hasStarted: boolean): ChatRequest {
  if (!isObject(json)) throw bad('The body of the request must be an object.');
  const { id, messages, trigger = 'submit-message', messageId, ...body } = json;
  const conversationId = checkId(id, 'The conversation');
  if (trigger !== 'submit-message' && trigger !== 'regenerate-message')
    throw bad('"trigger" must be "submit-message" or "regenerate-message".');
  if (!Array.isArray(messages) || messages.length === 0 || !messages.every(isObject))
    throw bad('"messages" must be an array with at least one message.');

  const replyAt = messages.findLastIndex(({ role }) => role === 'assistant');
  const reply = messages[replyAt];
  const parts = lastStepOf(reply);
  const request = { conversationId, isFirst: !reply && !hasStarted, body };
  const isAboutReply = replyAt === messages.length - 1 || (reply !== undefined && reply.id === messageId);
  if (isAboutReply && trigger === 'submit-message') return { ...request, wish: { type: 'answer', parts } };

  const last = messages.at(-1);
  if (last?.role !== 'user') throw bad('The last message must have the role "user".');
  const lastId = checkId(last.id, 'A message');
  if (idInChat(lastId) !== lastId) throw bad('The id of a message must not end as that of an edit does.');
  const unanswered = messages.slice(replyAt + 1).map((message) => message.id);
  if (!unanswered.every((given) => typeof given === 'string')) throw bad('Each message needs an "id", as text.');
  const next = nextInputOf(reply);
  const sent = messageId === lastId ? 'again' : 'new';
  const wish: Say = {
    type: 'say',
    id: lastId,
    message: readInput(last.parts),
    trigger: trigger === 'regenerate-message' ? 'regenerate' : sent,
    lastReplyId: reply?.id,
    unanswered,
    next: next !== undefined && unanswered.includes(next) ? next : undefined,
    parts,
  };
  return { ...request, wish };
}

function checkId(id: unknown, owner: string): string {
  const isText = typeof id === 'string' && id !== '' && id.length <= MAX_ID_LENGTH;
  if (isText && id.isWellFormed() && !/\p{Cc}/u.test(id)) return id;
  throw bad(`${owner} needs an "id" of 1 to ${MAX_ID_LENGTH} characters, without control characters.`);
}

function readInput(parts: unknown): UserMessage {
  if (!Array.isArray(parts) || !parts.every(isObject)) throw bad('A message needs "parts", an array of objects.');
  const content = parts.flatMap(blocksOf);
  if (content.every((block) => block.type === 'text' && !block.text.trim()))
    throw bad('The message is empty. Send text or a file.');
  try {
    return toInputMessage(chatInput(content)) as UserMessage;
  } catch (error) {
    return refuseBadInput(error);
  }
}

function blocksOf(part: Record<string, unknown>): ContentBlock[] {
  const { type, text } = part;
  if (type === 'file') return [attachmentOf(part)];
  // Data parts are the page's own, and the AI SDK does not give them to a model either.
  if (typeof type === 'string' && type.startsWith('data-')) return [];
  if (type !== 'text' || typeof text !== 'string') throw bad('A message can hold only text and file parts.');
  // `sendMessage({ text: '', files })` has an empty text part.
  return text === '' ? [] : [textBlock(text)];
}

function attachmentOf({ url, mediaType, filename }: Record<string, unknown>): ContentBlock {
  // To fetch a URL would let a browser read whatever the server can reach.
  const [prefix, typeInUrl] = (typeof url === 'string' && /^data:(.{0,300}?);base64,/i.exec(url)) || [];
  if (!prefix) throw bad('An attachment must be sent as a base64 data: URL. The server fetches no URL.');
  // A browser gives no type for a file whose ending it does not know.
  const given = mediaType || typeInUrl || 'application/octet-stream';
  const mimeType = typeof given === 'string' && MEDIA_TYPE.exec(given)?.[1]?.toLowerCase();
  if (!mimeType) throw bad('An attachment needs a "mediaType", such as "application/pdf".');
  const data = (url as string).slice(prefix.length);
  if (IMAGE_TYPES.has(mimeType)) return { type: 'image', data, mimeType };
  return { type: 'file', data, mimeType, ...(typeof filename === 'string' && filename && { name: filename }) };
}
