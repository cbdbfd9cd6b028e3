// How the page draws a message's parts, and the box that the user types in.

import type { UseChatHelpers } from '@ai-sdk/react';
import { convertFileListToFileUIParts, isStaticToolUIPart } from 'ai';
import type { FileUIPart, ToolUIPart, UIMessage } from 'ai';
import { useState, type ReactNode } from 'react';

type Chat = UseChatHelpers<UIMessage> & { checkAgain: () => Promise<void> };

export const textIn = ({ parts }: UIMessage): string =>
  parts.map((part) => (part.type === 'text' ? part.text : '')).join('');

/** A refusal's message is the body of the response: JSON with a `code` and a `message`. */
export function reasonOf({ message }: Error): string {
  try {
    return (JSON.parse(message) as { message: string }).message;
  } catch {
    return message;
  }
}

export function Parts({ message, chat }: { message: UIMessage; chat: Chat }) {
  return message.parts.map((part, at) => {
    if (part.type === 'text') return part.text && <p key={at}>{part.text}</p>;
    if (part.type === 'file') return <Attachment key={at} file={part} />;
    if (!isStaticToolUIPart(part) || part.state === 'input-streaming') return undefined;
    return part.type === 'tool-ask' ? (
      <Question key={at} part={part} chat={chat} />
    ) : (
      <Refund key={at} part={part} chat={chat} />
    );
  });
}

function Attachment({ file: { mediaType, url, filename = 'Attachment' } }: { file: FileUIPart }) {
  return mediaType.startsWith('image/') ? <img src={url} alt={filename} /> : <span className="file">{filename}</span>;
}

function Card({ title, part, children }: { title: string; part: ToolUIPart; children: ReactNode }) {
  return (
    <section className={part.state}>
      <h2>{title}</h2>
      <div>
        {part.state === 'output-available' && <output>{String(part.output)}</output>}
        {part.state === 'output-error' && <output>{part.errorText}</output>}
        {part.state === 'output-denied' && <output>Declined.</output>}
        {children}
      </div>
    </section>
  );
}

function Question({ part, chat }: { part: ToolUIPart; chat: Chat }) {
  const { question, choices } = part.input as { question: string; choices: string[] };
  const isWaiting = part.state === 'input-available' && !part.providerExecuted;
  const answer = (output: string) => void chat.addToolOutput({ tool: 'ask', toolCallId: part.toolCallId, output });
  return (
    <Card title={question} part={part}>
      {isWaiting &&
        choices.map((choice) => (
          <button key={choice} onClick={() => answer(choice)}>
            {choice}
          </button>
        ))}
    </Card>
  );
}

function Refund({ part, chat }: { part: ToolUIPart; chat: Chat }) {
  const { order, to } = part.input as { order: string; to: string };
  const approval = part.state === 'approval-requested' ? part.approval : undefined;
  const isForManager = (approval?.descriptor as { canDecide?: boolean } | undefined)?.canDecide === false;
  return (
    <Card title={`Refund order ${order} to: ${to}`} part={part}>
      {approval && isForManager && (
        <>
          <output>A manager has to approve this.</output>
          <button onClick={() => void chat.checkAgain()}>Check again</button>
        </>
      )}
      {approval && !isForManager && (
        <>
          <button
            className="primary"
            onClick={() => void chat.addToolApprovalResponse({ id: approval.id, approved: true })}
          >
            Approve
          </button>
          <button onClick={() => void chat.addToolApprovalResponse({ id: approval.id, approved: false })}>
            Decline
          </button>
        </>
      )}
    </Card>
  );
}

interface ComposerProps {
  label: string;
  text?: string;
  onSend: (text: string, files: FileUIPart[]) => void;
  onStop?: (() => void) | undefined;
  /** Given for an edit. */
  onCancel?: () => void;
}

export function Composer({ label, text: firstText = '', onSend, onStop, onCancel }: ComposerProps) {
  const [text, setText] = useState(firstText);
  const [files, setFiles] = useState<FileUIPart[]>([]);

  async function attach(input: HTMLInputElement): Promise<void> {
    setFiles(await convertFileListToFileUIParts(input.files ?? undefined));
    input.value = '';
  }

  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        onSend(text, files);
        if (!onCancel) setText('');
        setFiles([]);
      }}
    >
      {!onCancel && (
        <label>
          {files.length > 0 ? `${files.length} attached` : 'Attach'}
          <input type="file" multiple onChange={({ target }) => void attach(target)} />
        </label>
      )}
      <input
        aria-label={label}
        placeholder={label}
        value={text}
        onChange={({ target }) => setText(target.value)}
        autoFocus
      />
      {(onStop ?? onCancel) && (
        <button type="button" onClick={onStop ?? onCancel}>
          {onStop ? 'Stop' : 'Cancel'}
        </button>
      )}
      <button className="primary" disabled={!text.trim() && files.length === 0}>
        {onCancel ? 'Save' : 'Send'}
      </button>
    </form>
  );
}
