// Reads a request in any wire format.

import type { SeenRequest } from './index.ts';

export interface Entry {
  kind: 'user' | 'text' | 'thinking' | 'call' | 'result' | 'image' | 'other';
  text?: string;
  id?: string;
  name?: string;
  args?: unknown;
}

/** A request's history as one flat list. */
export function transcript({ wire, body }: SeenRequest): Entry[] {
  const parts = (content: any): any[] => (typeof content === 'string' ? [{ text: content }] : (content ?? []));
  const images = (content: any): Entry[] =>
    parts(content)
      .filter((part) => part.type?.includes('image'))
      .map((part) => ({
        kind: 'image',
        text: part.source?.data ?? (part.image_url.url ?? part.image_url).split(',')[1],
      }));
  const result = (id: string, content: any): Entry[] => [
    { kind: 'result', id, text: parts(content).reduce((text, part) => text + (part.text ?? ''), '') },
    ...images(content),
  ];
  const block = (role: string, part: any): Entry[] => {
    if (part.type === 'tool_use') return [{ kind: 'call', id: part.id, name: part.name, args: part.input }];
    if (part.type === 'tool_result') return result(part.tool_use_id, part.content);
    if (part.type?.endsWith('thinking')) return [{ kind: 'thinking', text: part.thinking }];
    if (part.type?.includes('image')) return images([part]);
    if (part.text === undefined) return [{ kind: 'other' }];
    return part.text ? [{ kind: role === 'user' ? 'user' : 'text', text: part.text }] : [];
  };
  const called = (id: string, { name, arguments: json }: any): Entry => ({
    kind: 'call',
    id,
    name,
    args: JSON.parse(json),
  });

  return (wire === 'responses' ? body.input : body.messages).flatMap((item: any): Entry[] => {
    if (item.role === 'system') return [];
    if (item.role === 'tool') return result(item.tool_call_id, item.content);
    if (item.type === 'function_call_output') return result(item.call_id, item.output);
    if (item.type === 'function_call') return [called(item.call_id, item)];
    if (item.type === 'reasoning') return [{ kind: 'thinking', text: item.summary[0]?.text }];
    if (!item.role) return [{ kind: 'other' }];
    const thinking = item.reasoning_content || item.reasoning_details?.[0].text;
    return [
      ...(thinking ? [{ kind: 'thinking', text: thinking }] : []),
      ...parts(item.content).flatMap((part) => block(item.role, part)),
      ...(item.tool_calls ?? []).map((made: any) => called(made.id, made.function)),
    ];
  });
}
