// A server with no parser for a model's reasoning passes it on in the text, as `<think>…</think>` before the answer.

import type { BlockFields, ReplyWriter } from '../kernel/model/model.ts';

const OPEN = '<think>';
const CLOSE = '</think>';
const WHOLE = /^\s*<think>\s*([^]*?)(?:<\/think>\s*([^]*))?$/;
/** After this much white space, the text is taken as an answer. */
const LONGEST_OPENING = 100;

/** Stands for the reply's first text block, which may turn out to be thinking, text, or one after the other. */
const FIRST_TEXT = -1;

/** In the `providerData` of thinking that came this way. */
export const THINK_TAGS = '<think>';

export interface ThinkTagReader {
  readonly writer: ReplyWriter;
  /** Writes what was held back. */
  finish(): void;
  /** The reply has text or a call. */
  hasAnswer(): boolean;
}

export function thinkTagReader(reply: ReplyWriter): ThinkTagReader {
  let place: 'before' | 'opening' | 'thinking' | 'after-tag' | 'answer' = 'before';
  /** Text that may be the start of a tag. */
  let held = '';
  let thinking: number | undefined;
  let thought = false;
  let answer: number | undefined;
  let answerData: BlockFields['providerData'];
  let hasAnswer = false;
  /** The model opened the first text as a block, and did not write it with `text`. */
  let isBlock = false;

  const answerBlock = (): number => (answer ??= reply.open('text'));

  function think(text: string): void {
    const words = thought ? text : text.trimStart();
    thought ||= words !== '';
    thinking ??= reply.open('thinking', { providerData: { field: THINK_TAGS } });
    reply.append(thinking, words);
  }

  function read(piece: string, say: (text: string) => void): void {
    let text = held + piece;
    held = '';
    if (piece) reply.alive();
    if (place === 'before' || place === 'opening') {
      const start = text.trimStart();
      if (start.startsWith(OPEN)) {
        place = 'thinking';
        text = start.slice(OPEN.length);
      } else if (OPEN.startsWith(start) && text.length < LONGEST_OPENING) {
        place = 'opening';
        held = text;
        return;
      } else place = 'answer';
    }
    if (place === 'thinking') {
      const end = text.indexOf(CLOSE);
      if (end < 0) {
        const mark = text.lastIndexOf('<');
        if (mark >= 0 && CLOSE.startsWith(text.slice(mark))) held = text.slice(mark);
        return think(text.slice(0, text.length - held.length));
      }
      think(text.slice(0, end));
      place = 'after-tag';
      text = text.slice(end + CLOSE.length);
    }
    if (place === 'after-tag') text = text.trimStart();
    if (!text) return;
    place = 'answer';
    hasAnswer = true;
    say(text);
  }

  const appendToAnswer = (text: string): void => reply.append(answerBlock(), text);

  function release(): void {
    const text = held;
    held = '';
    if (place === 'thinking' && text) think(text);
    if (place !== 'opening') return;
    place = 'answer';
    hasAnswer ||= text.trim() !== '';
    if (isBlock) appendToAnswer(text);
    else reply.text(text);
  }

  /** Some APIs repeat a block whole at its end. */
  function updateFirst({ text, providerData }: BlockFields): void {
    if (providerData) reply.alive();
    answerData = providerData ?? answerData;
    if (text === undefined) return;
    const parts = thinking === undefined ? undefined : WHOLE.exec(text);
    release();
    place = 'answer';
    if (parts && thinking !== undefined) reply.update(thinking, { text: parts[1] });
    const rest = parts ? (parts[2] ?? '') : text;
    hasAnswer ||= rest !== '';
    if (rest || answer !== undefined) reply.update(answerBlock(), { text: rest });
  }

  const writer: ReplyWriter = {
    thinking: (text) => reply.thinking(text),
    usage: (counts) => reply.usage(counts),
    alive: () => reply.alive(),
    text(text) {
      if (!text) return;
      if (place !== 'answer') return read(text, (words) => reply.text(words));
      hasAnswer = true;
      reply.text(text);
    },
    open(type, fields) {
      if (type === 'text' && place === 'before' && !fields?.text && !fields?.providerData) {
        place = 'opening';
        isBlock = true;
        reply.alive();
        return FIRST_TEXT;
      }
      release();
      if (type === 'toolCall' || type === 'text') hasAnswer = true;
      return reply.open(type, fields);
    },
    append(index, text) {
      if (index !== FIRST_TEXT) return reply.append(index, text);
      if (place !== 'answer' && typeof text === 'string') return read(text, appendToAnswer);
      if (text) hasAnswer = true;
      reply.append(answer ?? answerBlock(), text);
    },
    update: (index, fields) => (index === FIRST_TEXT ? updateFirst(fields) : reply.update(index, fields)),
  };

  return {
    writer,
    finish() {
      release();
      if (answerData && answer !== undefined) reply.update(answer, { providerData: answerData });
    },
    hasAnswer: () => hasAnswer,
  };
}
