// Lets a tracer make its span the active one while a tool or a model works, so that their own spans nest under it.

export type Scope = <T>(work: () => T) => T;

const scopes = new Map<string, Scope>();

/** With no `toolCallId`, the scope is that of the run's request to the model. */
const keyOf = (runId: string | undefined, toolCallId = ''): string => `${runId} ${toolCallId}`;

/** Gives a function that takes the scope away again. */
export function setScope(runId: string, toolCallId: string | undefined, scope: Scope): () => void {
  const key = keyOf(runId, toolCallId);
  scopes.set(key, scope);
  return () => {
    if (scopes.get(key) === scope) scopes.delete(key);
  };
}

export function inScope<T>(runId: string | undefined, toolCallId: string | undefined, work: () => T): T {
  const scope = scopes.size > 0 ? scopes.get(keyOf(runId, toolCallId)) : undefined;
  return scope ? scope(work) : work();
}
