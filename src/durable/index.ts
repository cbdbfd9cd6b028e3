export { storeConformance, type ConformanceCase } from './conformance.ts';
export type { Conversation } from './conversation.ts';
export { readLog, type LogLine, type LogRecord } from './format.ts';
export { memoryStore } from './memory-store.ts';
export { openConversation, type ConversationOptions } from './open.ts';
export type * from './store.ts';
