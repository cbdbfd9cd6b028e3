// Puts one function around each attempt of a model: for logging, caching, or changing the request or the reply.

import { addUsage, NO_USAGE, type Usage } from '../messages/messages.ts';
import type { Model, ModelRequest, ReplyEnd, ReplyWriter } from './model.ts';
import type { Delta } from './reply.ts';

/** Sees each piece of the reply before it is written. A string that it returns is written in the piece's place. */
export type DeltaFilter = (delta: Delta) => string | undefined | void;

/** `next` makes the wrapped model's attempt. To answer without it, write to `reply`. */
export type ModelWrapper = (
  request: ModelRequest,
  next: (request: ModelRequest, onDelta?: DeltaFilter) => Promise<ReplyEnd & { usage: Usage }>,
  reply: ReplyWriter,
) => Promise<ReplyEnd>;

export function wrapModel(model: Model, wrapper: ModelWrapper): Model {
  if (typeof model?.stream !== 'function' || typeof wrapper !== 'function')
    throw new TypeError('wrapModel takes a model and a function: wrapModel(model, (request, next) => next(request)).');
  return {
    provider: model.provider,
    id: model.id,
    contextWindow: model.contextWindow,
    cannotTake: (block) => model.cannotTake?.(block),
    stream(given, reply) {
      async function next(request: ModelRequest, onDelta?: DeltaFilter): Promise<ReplyEnd & { usage: Usage }> {
        let usage = NO_USAGE;
        const writer: ReplyWriter = {
          ...(onDelta ? filtered(reply, onDelta) : reply),
          usage(counts) {
            usage = addUsage(NO_USAGE, counts);
            reply.usage(counts);
          },
        };
        const end = await model.stream(request, writer);
        return { ...end, usage };
      }
      return wrapper(given, next, reply);
    },
  };
}

function filtered(reply: ReplyWriter, onDelta: DeltaFilter): ReplyWriter {
  /** Each block's type, and its text as the model wrote it. */
  const blocks = new Map<number, { type: Delta['type']; text: string }>();
  let last = -1;

  function filter(index: number, text: string): string {
    const type = blocks.get(index)?.type;
    const changed = type && text ? onDelta({ type, index, text }) : text;
    return typeof changed === 'string' ? changed : text;
  }

  function addToLast(type: 'text' | 'thinking', text: string): void {
    if (text) writer.append(blocks.get(last)?.type === type ? last : writer.open(type), text);
  }

  const writer: ReplyWriter = {
    ...reply,
    text: (text) => addToLast('text', text),
    thinking: (text) => addToLast('thinking', text),
    open(type, { text, ...fields } = {}) {
      last = reply.open(type, fields);
      if (type !== 'provider') blocks.set(last, { type: type === 'toolCall' ? 'toolArguments' : type, text: '' });
      if (text) writer.append(last, text);
      return last;
    },
    append(index, text) {
      const block = blocks.get(index);
      if (block) block.text += text;
      if (text) reply.alive();
      reply.append(index, filter(index, text));
    },
    // Some APIs repeat a block whole at its end, which must not undo what the filter did to its pieces.
    update(index, { text, ...fields }) {
      const isNew = text !== undefined && text !== blocks.get(index)?.text;
      reply.update(index, isNew ? { ...fields, text: filter(index, text) } : fields);
    },
  };
  return writer;
}
