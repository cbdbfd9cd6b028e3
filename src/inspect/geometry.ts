// Boxes and lines, for the layouts and for the label that the page puts on a transition just taken.

export interface Point {
  x: number;
  y: number;
}

export interface Box extends Point {
  width: number;
  height: number;
}

export const overlap = (a: Box, b: Box, gap = 0): boolean =>
  a.x < b.x + b.width + gap && b.x < a.x + a.width + gap && a.y < b.y + b.height + gap && b.y < a.y + a.height + gap;

function emOf(char: string): number {
  if (/[ijl.[\] ]/.test(char)) return 0.31;
  if (/[frt-]/.test(char)) return 0.43;
  if (/[mwMW]/.test(char)) return 0.9;
  if (/[A-Z]/.test(char)) return 0.72;
  // Chinese, Japanese and emoji are square.
  return char < '\u2000' ? 0.61 : 1.05;
}

/** No less than the width of `text` in the usual sans-serif fonts. */
export const textWidth = (text: string, fontSize: number): number =>
  Math.ceil(text.split('').reduce((sum, char) => sum + emOf(char), 0) * fontSize);

export const segmentsOf = (points: Point[]): Box[] =>
  points.slice(1).map((to, index) => {
    const from = points[index] ?? to;
    const x = Math.min(from.x, to.x);
    const y = Math.min(from.y, to.y);
    return { x, y, width: Math.abs(to.x - from.x), height: Math.abs(to.y - from.y) };
  });

/** Places along an edge, those nearest to its source first. */
export function* placesBeside(points: Point[], width: number, height: number): Generator<Box> {
  for (const line of segmentsOf(points))
    for (const share of [0.5, 0.35, 0.65, 0.2, 0.8, 0.1, 0.9]) {
      const x = line.x + line.width * share;
      const y = line.y + line.height * share;
      const size = { width, height };
      if (line.height >= height) {
        yield { x: x + 5, y: y - height / 2, ...size };
        yield { x: x - 5 - width, y: y - height / 2, ...size };
      } else if (line.width >= width * 0.7) {
        yield { x: x - width / 2, y: y - height - 2, ...size };
        yield { x: x - width / 2, y: y + 2, ...size };
      }
    }
}
