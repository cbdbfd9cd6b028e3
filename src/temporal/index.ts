export type { Channel } from '../durable/channel.ts';
export { postgresChannel, type ChannelPool } from '../stores/postgres-channel.ts';
export { connectConversation, type RemoteConversationOptions } from './client/connect.ts';
export type { RemoteConversation, RemoteState, RemoteTicket } from './client/conversation.ts';
export { startWorker, type AgentWorker, type AgentWorkerOptions } from './worker/start.ts';
