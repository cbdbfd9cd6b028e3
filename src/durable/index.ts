export type { LogRecord } from '../kernel/handle/log-records.ts';
export type { Channel } from './channel.ts';
export { storeConformance, type ConformanceCase } from './conformance.ts';
export type { Conversation } from './conversation.ts';
export { readLog, type LogLine } from './format.ts';
export { memoryStore } from './memory-store.ts';
export { openConversation, type ConversationOptions } from './open.ts';
export type * from './store.ts';
