import { Agent, tool } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { parseTrace } from '../../src/inspect/parse.ts';

export const entriesOf = (trace, type?) =>
  parseTrace(trace.text()).entries.filter((entry) => !type || entry.type === type);

export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}

export const toolThat = (name, execute, options = {}) =>
  tool({ name, description: name, parameters: { type: 'object' }, ...(execute && { execute }), ...options });

/** An agent that calls `read` once and then answers. */
export const readingAgent = (execute = () => 'contents', options = {}) =>
  new Agent({
    model: scriptedModel([{ text: 'Reading.', toolCalls: [{ name: 'read', arguments: { path: 'a.txt' } }] }, 'Done.']),
    tools: [toolThat('read', execute)],
    ...options,
  });
