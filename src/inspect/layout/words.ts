// What is written in a workflow's states and on its edges, and how much room that takes.

import { fullLabel, LINE_HEIGHT, TITLE_HEIGHT, type Line, type State, type Transition } from '../chart.ts';
import { textWidth } from '../geometry.ts';

const LONGEST = 46;
const TOOLS_PER_LINE = 30;

/** The tip of a state has all of its words. */
export const shortened = (text: string): string => (text.length > LONGEST ? `${text.slice(0, LONGEST - 1)}…` : text);

function toolLines(tools: string[]): Line[] {
  const lines: string[] = [];
  for (const name of tools) {
    const last = lines.at(-1);
    if (last === undefined) lines.push(`offers ${name}`);
    else if (last.length + name.length < TOOLS_PER_LINE) lines[lines.length - 1] = `${last}, ${name}`;
    else lines.splice(-1, 1, `${last},`, name);
  }
  return lines.map((text) => ({ text: shortened(text) }));
}

/** One label for transitions that share an edge or a line. */
export function labelOf([first, ...others]: Transition[]): string {
  if (!first) return '';
  return (
    shortened(fullLabel(first)) + (first.forbids ? ': never' : '') + (others.length > 0 ? ` +${others.length}` : '')
  );
}

/** `own` are the state's transitions. Those that stay in it are listed by event. */
export function headOf(state: State, own: Transition[]): { width: number; height: number; lines: Line[] } {
  const staying = own.filter(({ from, to = from }) => to === from);
  const events = [...new Set(staying.map(({ event }) => event))];
  const lines = [
    ...toolLines(state.tools ?? []),
    ...events.map((event) => ({ event, text: labelOf(staying.filter((one) => one.event === event)) })),
  ];
  const widths = [textWidth(shortened(state.label), 13.5), ...lines.map(({ text }) => textWidth(text, 10.5))];
  const height = TITLE_HEIGHT + (lines.length > 0 ? lines.length * LINE_HEIGHT + 6 : 0);
  return { width: 2 * Math.ceil(Math.max(84, ...widths.map((width) => width + 22)) / 2), height, lines };
}
