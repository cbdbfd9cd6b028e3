// How today's request differs from a recorded one, in plain words.

import { digestOfRequest, type RequestDigest } from '../../kernel/digest.ts';
import type { Message } from '../../kernel/messages/messages.ts';
import type { ModelRequest, ToolDefinition } from '../../kernel/model/model.ts';
import { content, excerpt, type SentPart, type SentRequest } from './steps.ts';
import type { Block } from '../../inspect/trace.ts';

export function sentPart({ role, name, blocks }: { role: string; name?: string; blocks: Block[] }): SentPart {
  const text = blocks
    .map((block) => (block.name === undefined ? block.text : `${block.name}(${block.text})`))
    .join('\n');
  return { role, name, text };
}

const knownParts = new WeakMap<Message | ToolDefinition, SentPart>();

/** Neither kind changes once it is in a request, and each request repeats the last, so each is read once. */
function partOf(source: Message | ToolDefinition): SentPart {
  const part = knownParts.get(source) ?? sentPart(content.part(source));
  knownParts.set(source, part);
  return part;
}

function byDigest(recorded: RequestDigest, request: ModelRequest): string | undefined {
  const now = digestOfRequest(request);
  const names = request.tools.map(({ name }) => name).join(', ') || 'none';
  if (now.tools !== recorded.tools)
    return `its tools differ in their names, order, descriptions or schemas. They are now: ${names}`;
  if (now.systemPrompt !== recorded.systemPrompt)
    return `its system prompt differs. It is now ${excerpt(request.systemPrompt)}`;
  if (now.messageCount !== recorded.messageCount)
    return `it had ${recorded.messageCount} messages, and now has ${now.messageCount}`;
  if (now.messages === recorded.messages) return undefined;
  return 'its messages differ, though the history does not. Look at transformContext and convertToLlm';
}

const changed = (what: string, was: string, now: string): string =>
  `${what} was ${excerpt(was, now)}, and is now ${excerpt(now, was)}`;

function byParts(recorded: SentPart[], { tools, systemPrompt, messages }: ModelRequest): string | undefined {
  const now = [...tools.map(partOf), sentPart(content.part(systemPrompt)), ...messages.map(partOf)];
  const toolsIn = (parts: SentPart[]): string =>
    parts.flatMap(({ role, name }) => (role === 'tool' ? [name] : [])).join(', ') || 'none';
  if (toolsIn(recorded) !== toolsIn(now)) return `its tools were ${toolsIn(recorded)}, and are now ${toolsIn(now)}`;

  const at = recorded.findIndex(({ role, text }, index) => role !== now[index]?.role || text !== now[index].text);
  const was = recorded[at];
  const is = now[at];
  if (was && is && was.role === 'tool') return changed(`the definition of ${was.name}`, was.text, is.text);
  if (was && is && was.role === 'system') return changed('its system prompt', was.text, is.text);
  const firstChange =
    was && is && changed(`message ${at - tools.length}`, `${was.role}: ${was.text}`, `${is.role}: ${is.text}`);
  if (recorded.length === now.length) return firstChange;
  const counts = `it had ${recorded.length - tools.length - 1} messages, and now has ${messages.length}`;
  return firstChange ? `${counts}; ${firstChange}` : counts;
}

export function requestDifference(
  { digest, parts, thinkingLevel }: SentRequest,
  request: ModelRequest,
): string | undefined {
  if (!digest && !parts) return undefined;
  const difference = parts ? byParts(parts(), request) : digest && byDigest(digest, request);
  if (difference || thinkingLevel === request.thinkingLevel) return difference;
  return `its thinking level was ${thinkingLevel ?? 'unset'}, and is now ${request.thinkingLevel ?? 'unset'}`;
}
