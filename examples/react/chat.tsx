// A chat that renders straight from `agent.state`.

import { textOf, type Agent, type AgentState, type Message } from 'loopchart';
import { memo, useCallback, useSyncExternalStore } from 'react';

export function useAgentState(agent: Agent): AgentState {
  const subscribe = useCallback((onChange: () => void) => agent.onChange(onChange), [agent]);
  const read = (): AgentState => agent.state;
  return useSyncExternalStore(subscribe, read, read);
}

// A finished message never changes, so a new token renders only the last line.
const Line = memo(({ message }: { message: Message }) => {
  const text = textOf(message);
  return text && <li className={message.role}>{text}</li>;
});

export function Chat({ agent }: { agent: Agent }) {
  const { messages, streamingMessage, pendingApprovals, status, isStreaming, errorMessage } = useAgentState(agent);

  function send(form: FormData): void {
    const text = form.get('text');
    // Steering starts a run on an idle agent, and joins one that is open.
    if (typeof text === 'string' && text.trim()) agent.steer(text);
  }

  return (
    <main>
      <ol>
        {messages.map((message, index) => (
          <Line key={index} message={message} />
        ))}
        {streamingMessage && <Line message={streamingMessage} />}
      </ol>
      {pendingApprovals.map(({ approvalId, toolName, args }) => (
        <p key={approvalId}>
          <code>
            {toolName} {JSON.stringify(args)}
          </code>{' '}
          <button onClick={() => void agent.approve(approvalId)}>Approve</button>{' '}
          <button onClick={() => void agent.deny(approvalId)}>Deny</button>
        </p>
      ))}
      {errorMessage && <p role="alert">{errorMessage}</p>}
      <form action={send}>
        <input name="text" aria-label="Message" autoComplete="off" /> <button>Send</button>{' '}
        <button type="button" disabled={!isStreaming} onClick={() => agent.abort()}>
          Stop
        </button>{' '}
        <output>{status}</output>
      </form>
    </main>
  );
}
