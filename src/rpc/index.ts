export type { AgentSource, ConversationRequest, ServedOptions } from '../serve/handles.ts';
export { serveRpc, type RpcOptions } from './serve.ts';
export type { RpcState } from './state.ts';
