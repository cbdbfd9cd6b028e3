export { answerApprovals, approvalsAnswered } from './approvals.ts';
export { chatClient, type ChatClient, type ChatClientOptions } from './chat/client.ts';
export type { ChatErrorCode } from './chat/errors.ts';
export { chatHandler } from './chat/handler.ts';
export type { ChatAccess, ChatHandlerOptions, ChatUser } from './chat/options.ts';
export { fromAiSdk, type AiSdkModel, type AiSdkOptions } from './model.ts';
export type { UIContentOptions } from './ui-content.ts';
export { toUIMessages } from './ui-messages.ts';
export { toUIMessageStream, type UIStreamOptions } from './ui-stream.ts';
