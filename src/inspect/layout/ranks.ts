// Which row each of a state's children goes in, so that most edges point down.

/** Rows count from 1. The search starts at the first node, and an edge that closes a circle is left to point up. */
export function ranksOf(nodes: string[], links: { from: string; to: string }[]): Map<string, number> {
  const targets = new Map(nodes.map((node) => [node, [] as string[]]));
  for (const { from, to } of links) targets.get(from)?.push(to);

  const seen = new Set<string>();
  const finished: string[] = [];
  function visit(node: string): void {
    if (seen.has(node)) return;
    seen.add(node);
    for (const target of targets.get(node) ?? []) visit(target);
    finished.push(node);
  }
  for (const node of nodes) visit(node);

  // In this order every edge but those that close a circle leads from an earlier node to a later one.
  const order = finished.toReversed();
  const neighbours = new Map(nodes.map((node) => [node, [...(targets.get(node) ?? [])]]));
  for (const { from, to } of links) neighbours.get(to)?.push(from);
  const ranks = new Map<string, number>();
  for (const node of order) {
    const above = (neighbours.get(node) ?? []).map((other) => ranks.get(other) ?? 0);
    ranks.set(node, Math.max(0, ...above) + 1);
  }
  return ranks;
}

/** Splits boxes that no edge ties together into rows, so that the whole is about as wide as it is high. */
export function wrap<Item extends { width: number; height: number }>(items: Item[]): Item[][] {
  const area = items.reduce((sum, { width, height }) => sum + width * height, 0);
  const room = Math.max(Math.sqrt(area), 380, ...items.map(({ width }) => width));
  const rows: Item[][] = [];
  let used = Infinity;
  for (const item of items) {
    if (used + item.width > room) {
      rows.push([]);
      used = 0;
    }
    rows.at(-1)?.push(item);
    used += item.width;
  }
  return rows;
}
