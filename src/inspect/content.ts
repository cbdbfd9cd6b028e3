// Decides what of a conversation gets into a trace. Only the fields named here do: never `details`, `providerData`,
// `context`, the data of images and files, or anything of a model but its name.

import { stringify } from '../kernel/json.ts';
import {
  isModelMessage,
  type AgentMessage,
  type AssistantBlock,
  type ContentBlock,
  type Message,
  type ToolResultMessage,
} from '../kernel/messages/messages.ts';
import type { Failure } from '../kernel/errors.ts';
import type { ToolDefinition } from '../kernel/model/model.ts';
import { masked } from './secrets.ts';
import type { Block, FactOf } from './trace.ts';

const UPDATE_CHARS = 2_000;

export class Content {
  readonly shown: boolean;
  readonly #secrets: () => string[];

  /** `secrets` gives the credentials that the agent holds. */
  constructor(shown: boolean, secrets: () => string[] = () => []) {
    this.shown = shown;
    this.#secrets = secrets;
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
    return `${code}: ${masked(message, this.#secrets())}`;
  }

  /** An error result may quote what a tool threw, or why a nested agent's model failed. */
  result(result: ToolResultMessage): string {
    const text = this.joined(result);
    return result.isError && this.shown ? masked(text, this.#secrets()) : text;
  }

  /** A part of a request: a tool, the system prompt or a message. */
  part(source: Message | ToolDefinition | string): Omit<FactOf<'part'>, 'type' | 'part'> {
    if (typeof source === 'string') return { role: 'system', blocks: [{ type: 'text', text: this.text(source) }] };
    if (!('role' in source)) {
      const description = { type: 'text', text: this.text(source.description) };
      const schema = { type: 'schema', text: this.json(source.jsonSchema) };
      return { role: 'tool', name: source.name, blocks: [description, schema] };
    }
    if (source.role !== 'toolResult') return { role: source.role, blocks: this.blocks(source) };
    const { role, toolName: name, isError } = source;
    return { role, name, isError, blocks: [{ type: 'text', text: this.result(source) }] };
  }

  blocks(message: AgentMessage): Block[] {
    if (!isModelMessage(message)) return [{ type: 'text', text: this.json(message) }];
    return message.content.map((block) => this.#block(block));
  }

  /** A message as one text. */
  joined(message: AgentMessage): string {
    return this.blocks(message)
      .map(({ name, text }) => (name === undefined ? text : `${name}(${text})`))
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
        return {
          type,
          id: block.id,
          name: block.name,
          text: this.json(block.arguments),
          invalid: block.invalid && this.text(block.invalid),
        };
      case 'file':
      case 'image':
        return { type, text: `[${block.mimeType}, ${Math.ceil((block.data.length * 0.75) / 1000)} kB]` };
      default:
        return { type, text: '[provider block]' };
    }
  }
}
