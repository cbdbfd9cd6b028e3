// Short fingerprints of what a model is sent, to tell whether two things are the same without keeping either.

import type { Message } from './messages/messages.ts';
import type { ModelRequest, ToolDefinition } from './model/model.ts';

/** Two 32-bit multiplicative hashes. They tell texts apart, and protect against nothing. */
export function digestOf(text: string): string {
  let first = 0x81_1c_9d_c5;
  let second = text.length;
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    first = Math.imul(first ^ code, 0x01_00_01_93);
    second = Math.imul(second ^ (second >>> 15) ^ code, 0x5b_d1_e9_95);
  }
  return (first >>> 0).toString(36) + (second >>> 0).toString(36).padStart(7, '0');
}

const digests = new WeakMap<Message | ToolDefinition, string>();

function sentFields(part: Message | ToolDefinition): unknown[] {
  if (!('role' in part)) return [part.name, part.description, part.jsonSchema];
  // An image or a file can be megabytes long, and is known well enough by its length and its end.
  const content = part.content.map((block) => ('data' in block ? [block.data.length, block.data.slice(-200)] : block));
  return part.role === 'toolResult' ? [part.toolCallId, part.isError, content] : [part.role, content];
}

/** Of what the model sees of it. Neither kind changes once it is in a request, so each is read once. */
export function digestOfPart(part: Message | ToolDefinition): string {
  let digest = digests.get(part);
  if (digest === undefined) {
    digest = digestOf(JSON.stringify(sentFields(part)));
    digests.set(part, digest);
  }
  return digest;
}

/** What a log keeps of a request, so that a replay can tell whether it would be sent the same today. */
export interface RequestDigest {
  systemPrompt: string;
  tools: string;
  messages: string;
  messageCount: number;
  thinkingLevel?: string;
}

export function digestOfRequest(request: Omit<ModelRequest, 'signal'>): RequestDigest {
  const { systemPrompt, tools, messages, thinkingLevel } = request;
  return {
    systemPrompt: digestOf(systemPrompt),
    tools: digestOf(tools.map(digestOfPart).join()),
    messages: digestOf(messages.map(digestOfPart).join()),
    messageCount: messages.length,
    ...(thinkingLevel && { thinkingLevel }),
  };
}
