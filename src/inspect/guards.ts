// Steps in a trace and edges in a layout name a guard the same way, which is how the page matches them.

export function guardName(guard: unknown): string | undefined {
  if (typeof guard === 'function') return guard.name;
  return typeof guard === 'object' && guard ? (guard as { type: string }).type : (guard as string | undefined);
}
