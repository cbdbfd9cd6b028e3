// Decides what of a conversation gets into a trace. Only the fields named here do: never `details`, `providerData`,
// `context`, image data, or anything of a model but its name.

import { stringify } from '../kernel/json.ts';
import {
  isModelMessage,
  type AgentMessage,
  type AssistantBlock,
  type ContentBlock,
  type ToolResultMessage,
} from '../kernel/messages/messages.ts';
import type { Failure } from '../kernel/errors.ts';
import type { Block } from './trace.ts';

const UPDATE_CHARS = 2_000;

// A server or fetch itself may quote the credentials that it refuses.
const CREDENTIALS = [
  /(?<=")[^"]*(?=" is an invalid header value)/g,
  /(?<=\b(?:Bearer|Basic) )[^\s"',]+/g,
  /(?<=(?:key|token|secret|password|authorization|cookie)(?: provided)?"?(?:=|: ?)"?)[^\s"',&]+/gi,
  /(?<=:\/\/)[^\s/@]+(?=@)/g,
  /\b(?:sk-|AIza)[\w*-]+/g,
  /\b(?=[a-z_]{0,64}\d)\w{24,}/gi,
];

const masked = (error: string): string =>
  CREDENTIALS.reduce((text, pattern) => text.replace(pattern, '[hidden]'), error);

export class Content {
  readonly shown: boolean;

  constructor(shown: boolean) {
    this.shown = shown;
  }

  text(text: string): string {
    return this.shown || !text ? text : `[${text.length} characters]`;
  }

  json(value: unknown): string {
    return this.text(stringify(value) ?? '');
  }

  update(value: unknown): string {
    try {
      return (typeof value === 'string' ? this.text(value) : this.json(value)).slice(-UPDATE_CHARS);
    } catch {
      return '[not JSON]';
    }
  }

  failure({ code, message }: Failure): string {
    if (!this.shown) return code;
    return `${code}: ${masked(message)}`;
  }

  /** An error result may quote what a tool threw, or why a nested agent's model failed. */
  result(result: ToolResultMessage): string {
    const text = this.joined(result);
    return result.isError ? masked(text) : text;
  }

  blocks(message: AgentMessage): Block[] {
    if (!isModelMessage(message)) return [{ type: 'text', text: this.json(message) }];
    return message.content.map((block) => this.#block(block));
  }

  /** A message as one text. */
  joined(message: AgentMessage): string {
    return this.blocks(message)
      .map(({ text }) => text)
      .join('\n');
  }

  #block(block: AssistantBlock | ContentBlock): Block {
    const { type } = block;
    switch (type) {
      case 'text':
        return { type, text: this.text(block.text) };
      case 'thinking':
        return { type, text: this.text(block.thinking) };
      case 'toolCall':
        return { type, id: block.id, name: block.name, text: this.json(block.arguments) };
      case 'image':
        return { type, text: `[${block.mimeType}, ${Math.ceil((block.data.length * 0.75) / 1000)} kB]` };
      default:
        return { type, text: '[provider block]' };
    }
  }
}
