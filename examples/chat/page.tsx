// The page: `useChat`, on the conversation that its address names.

import { useChat } from '@ai-sdk/react';
import { DefaultChatTransport, type UIMessage } from 'ai';
import { approvalsAnswered, chatClient } from 'loopchart/ai-sdk';
import { useState } from 'react';
import { createRoot } from 'react-dom/client';
import { Composer, Parts, reasonOf, textIn } from './parts.tsx';

const id = location.pathname.split('/').at(-1) ?? '';
const client = chatClient({ id });
const transport = new DefaultChatTransport(client.transport);

function Chat({ history }: { history: UIMessage[] }) {
  const chat = useChat({ id, messages: history, transport, resume: true, sendAutomaticallyWhen: approvalsAnswered });
  const [editing, setEditing] = useState<string>();
  const isStreaming = chat.status === 'submitted' || chat.status === 'streaming';

  /** A conversation cannot go back during a run, not even one that only waits for a person. */
  async function goBack(then: () => Promise<void>): Promise<void> {
    await client.stop();
    setEditing(undefined);
    await then();
  }

  /** A stream updates only the latest reply, and the user may have typed since the one that waits for a manager. */
  async function checkAgain(): Promise<void> {
    chat.setMessages(await client.history());
    await chat.resumeStream();
  }

  return (
    <>
      <header>
        <h1>Help desk</h1>
        <a href="/">New chat</a>
      </header>
      <main>
        <ol aria-busy={isStreaming}>
          {chat.messages.length === 0 && <p className="hint">Try “Refund order 42”, or “Read me the terms”.</p>}
          {chat.messages.map((message) => (
            <li key={message.id} className={message.role}>
              {editing === message.id ? (
                <Composer
                  label="Edited message"
                  text={textIn(message)}
                  onSend={(text) => {
                    const files = message.parts.filter((part) => part.type === 'file');
                    void goBack(() => chat.sendMessage({ text, files, messageId: message.id }));
                  }}
                  onCancel={() => setEditing(undefined)}
                />
              ) : (
                <Parts message={message} chat={{ ...chat, checkAgain }} />
              )}
              <footer hidden={isStreaming || editing !== undefined}>
                {message.role === 'user' ? (
                  <button onClick={() => setEditing(message.id)}>Edit</button>
                ) : (
                  <button onClick={() => void goBack(() => chat.regenerate({ messageId: message.id }))}>
                    Regenerate
                  </button>
                )}
              </footer>
            </li>
          ))}
        </ol>
      </main>
      {chat.error && (
        <p role="alert">
          {reasonOf(chat.error)} <a href={location.pathname}>Reload</a>
        </p>
      )}
      <Composer
        label="Message"
        onSend={(text, files) => void chat.sendMessage({ text, files })}
        onStop={isStreaming ? () => void client.stop() : undefined}
      />
    </>
  );
}

const root = createRoot(document.querySelector('#root') as Element);
client.history().then(
  (history) => root.render(<Chat history={history} />),
  (error: Error) => root.render(<p role="alert">{reasonOf(error)}</p>),
);
