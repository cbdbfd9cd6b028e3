export { answerApprovals, approvalsAnswered } from './approvals.ts';
export { fromAiSdk, type AiSdkModel, type AiSdkOptions } from './model.ts';
export { toUIMessageStream, type UIStreamOptions } from './ui-stream.ts';
