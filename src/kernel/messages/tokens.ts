// How large a request is, with no tokenizer.

import type { Json } from '../json.ts';
import { isModelMessage, isSealed, isUnfinished, type AgentMessage, type Message } from './messages.ts';
import { PER_IMAGE, tokensOfFile } from './file-tokens.ts';
import type { ModelRequest } from '../model/model.ts';

const PER_MESSAGE = 4;

/** Four characters a token holds for English and code. Other scripts come closer to one. */
export function tokensOfText(text: string): number {
  const ascii = text.replaceAll(/[^\0-\x7F]+/g, '').length;
  return Math.ceil(ascii / 4 + text.length - ascii);
}

const tokensOfJson = (value: Json | object): number => tokensOfText(JSON.stringify(value));

function tokensOfBlock(block: Message['content'][number]): number {
  if (block.type === 'text') return tokensOfText(block.text);
  if (block.type === 'thinking') return tokensOfText(block.thinking);
  if (block.type === 'image') return PER_IMAGE;
  if (block.type === 'file') return tokensOfFile(block);
  return tokensOfJson(block.type === 'toolCall' ? [block.name, block.arguments] : block.providerData);
}

const known = new WeakMap<object, number>();

export function tokensOfMessage(message: AgentMessage): number {
  let tokens = known.get(message);
  if (tokens !== undefined) return tokens;
  tokens = isModelMessage(message)
    ? message.content.reduce((sum, block) => sum + tokensOfBlock(block), PER_MESSAGE)
    : tokensOfJson(message);
  if (isSealed(message)) known.set(message, tokens);
  return tokens;
}

export const tokensOf = (messages: readonly AgentMessage[]): number =>
  messages.reduce((sum, message) => sum + tokensOfMessage(message), 0);

/** What every request carries besides its messages. */
export function overheadOf({ systemPrompt, tools }: Pick<ModelRequest, 'systemPrompt' | 'tools'>): number {
  if (!known.has(tools)) known.set(tools, tokensOfJson(tools));
  return tokensOfText(systemPrompt) + (known.get(tools) ?? 0);
}

/** The provider's count at the latest whole reply from `from` on, plus an estimate of what came after. */
export function reportedTokens(history: readonly AgentMessage[], from: number): number {
  for (let at = history.length - 1; at >= from; at--) {
    const message = history[at];
    if (message?.role === 'assistant' && !isUnfinished(message) && message.usage.input > 0)
      return message.usage.input + tokensOf(history.slice(at).filter(isModelMessage));
  }
  return 0;
}
