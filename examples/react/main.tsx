// The chat with a scripted model, so that it needs no key:
// npx esbuild examples/react/main.tsx --bundle --format=esm --outdir=examples/react --servedir=examples/react --serve=127.0.0.1:8000

import { Agent, textOf, tool } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { StrictMode } from 'react';
import { createRoot } from 'react-dom/client';
import { Chat } from './chat.tsx';

const setTitle = tool({
  name: 'set_title',
  description: "Set the page's title",
  parameters: { type: 'object', properties: { title: { type: 'string' } }, required: ['title'] },
  needsApproval: true,
  execute({ title }) {
    document.title = String(title);
    return 'The title is set.';
  },
});

const model = scriptedModel(({ messages }) => {
  const last = messages.at(-1);
  if (last?.role !== 'toolResult') return { toolCalls: [{ name: 'set_title', arguments: { title: textOf(last) } }] };
  return { text: (last.isError ? 'I left the title alone.' : 'Look at the tab.').split(/(?= )/), delayMs: 40 };
});

createRoot(document.querySelector('#root') as Element).render(
  <StrictMode>
    <Chat agent={new Agent({ model, tools: [setTitle] })} />
  </StrictMode>,
);
