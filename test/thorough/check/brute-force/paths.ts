/** Calls `run` once for each way that its picks can go. False if there are more than `most` ways. */
export async function everyPath(most: number, run: (pick: <T>(choices: T[]) => T) => Promise<unknown>) {
  const path: { picked: number; of: number }[] = [];
  for (let runs = 1; runs <= most; runs++) {
    let depth = 0;
    await run((choices) => choices[(path[depth++] ??= { picked: 0, of: choices.length }).picked]);
    while (path.length > 0 && ++path.at(-1).picked === path.at(-1).of) path.pop();
    if (path.length === 0) return true;
  }
  return false;
}
