export { postgresChannel, type Channel, type ChannelPool } from './channel.ts';
export { connectConversation, type RemoteConversationOptions } from './client/connect.ts';
export type { RemoteConversation, RemoteTicket } from './client/conversation.ts';
export type { RemoteState } from './client/view.ts';
export { startWorker, type AgentWorker, type AgentWorkerOptions } from './worker/start.ts';
