// `handle.state`, for a client in another process.

import type { HandleState } from '../kernel/handle/state.ts';
import { frozenJson, type Json } from '../kernel/json.ts';

/** A model and a tool are objects of the application's, with its clients and keys in them. Only their names leave. */
export interface RpcState extends Omit<HandleState<Json | undefined>, 'model' | 'tools'> {
  readonly model?: { provider: string; id: string };
  readonly tools?: readonly { name: string; description: string }[];
}

export function toRpcState({ model, tools, context, ...plain }: HandleState): RpcState {
  return {
    ...plain,
    model: model && { provider: model.provider, id: model.id },
    tools: tools?.map(({ name, description }) => ({ name, description })),
    context: onlyIfJson(context),
  };
}

/** Without a store, nothing keeps an application from putting a client in its `context`. */
function onlyIfJson(context: unknown): Json | undefined {
  try {
    return frozenJson(context, 'context');
  } catch {
    return undefined;
  }
}
