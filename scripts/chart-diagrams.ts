// Draws the charts as Mermaid diagrams, between the markers in docs/charts.md:
//
//   npx tsx scripts/chart-diagrams.ts

import { readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { agentMachine, ownershipMachine, runMachine, toolMachine } from 'loopchart/machines';
import type { AnyStateMachine, AnyStateNode, AnyTransitionDefinition } from 'xstate';

export const PAGES = ['docs/charts.md'];

/** The states that the short diagram keeps. It draws the ways through the others as single arrows. */
const MAIN_STATES = [
  'steering-drain',
  'streaming',
  'retrying',
  'compacting',
  'tool-preflight',
  'awaiting-approval',
  'tool-batch',
  'follow-up-check',
  'done',
];

interface Edge {
  from: AnyStateNode;
  to: AnyStateNode | undefined;
  /** Empty for an `always` transition. */
  event: string;
  guard: string | undefined;
  /** It is taken when the guards before it fail. */
  isElse: boolean;
}

const childrenOf = (node: AnyStateNode): AnyStateNode[] => Object.values(node.states);
const nodesUnder = (node: AnyStateNode): AnyStateNode[] =>
  childrenOf(node).flatMap((child) => [child, ...nodesUnder(child)]);

function guardOf({ guard, source }: AnyTransitionDefinition): string | undefined {
  if (typeof guard === 'function') throw new Error(`A guard of ${source.id} has no name. Declare it in setup().`);
  return typeof guard === 'object' ? guard.type : guard;
}

function edgesFrom(from: AnyStateNode): Edge[] {
  return [from.always ?? [], ...from.transitions.values()].flatMap((choices) =>
    choices.map((choice, index) => ({
      from,
      to: choice.target?.[0],
      event: (choice.eventType ?? '').replace(/^xstate\.done\.actor\.(.*)/, '$1 done').replace('*', 'any'),
      guard: guardOf(choice),
      isElse: index > 0 && !choice.guard,
    })),
  );
}

const labelOf = ({ event, guard, isElse }: Edge): string =>
  [event, (guard || isElse) && `[${guard ?? 'else'}]`].filter(Boolean).join(' ');

// Mermaid's ids take no hyphens, and some words are reserved.
const idOf = (node: AnyStateNode): string => (node.parent ? node.id : `${node.id}.any`).replaceAll(/\W/g, '_');
const declare = (node: AnyStateNode): string => `state "${node.parent ? node.key : 'any state'}" as ${idOf(node)}`;

/** One arrow for each pair of states, with all of its labels. */
function arrows(edges: Edge[], label: (edge: Edge) => string): string[] {
  const labels = new Map<string, Set<string>>();
  for (const edge of edges) {
    if (!edge.to) continue;
    const arrow = `${idOf(edge.from)} --> ${idOf(edge.to)}`;
    labels.set(arrow, (labels.get(arrow) ?? new Set()).add(label(edge)));
  }
  return [...labels].map(([arrow, all]) => [arrow, [...all].filter(Boolean).join('<br>')].filter(Boolean).join(': '));
}

const mermaid = (lines: string[]): string =>
  ['```mermaid', 'stateDiagram-v2', ...lines.map((line) => `  ${line}`), '```'].join('\n');

function region(parent: AnyStateNode): string[] {
  const children = childrenOf(parent);
  const declarations = children.flatMap((child) =>
    child.type === 'compound'
      ? [`${declare(child)} {`, ...region(child).map((line) => `  ${line}`), '}']
      : [declare(child)],
  );
  return [
    ...declarations,
    ...parent.initial.target.map((first) => `[*] --> ${idOf(first)}`),
    ...arrows(children.flatMap(edgesFrom), labelOf),
    ...children.filter(({ type }) => type === 'final').map((last) => `${idOf(last)} --> [*]`),
  ];
}

/** Every state and transition. The table has those that stay in their state. */
export function fullChart({ root }: AnyStateMachine): string {
  const fromAnywhere = arrows(edgesFrom(root), labelOf);
  const rows = [root, ...nodesUnder(root)].map((node) => {
    const staying = edgesFrom(node)
      .filter(({ to }) => !to)
      .map((edge) => `\`${labelOf(edge) || 'always'}\``);
    return [node.parent ? `\`${node.path.join('.')}\`` : 'any state', node.description ?? '', staying.join(', ')];
  });
  const diagram = mermaid([...region(root), ...(fromAnywhere.length > 0 ? [declare(root), ...fromAnywhere] : [])]);
  return `${diagram}\n\n${table(
    ['State', 'What happens', 'Stays on'],
    rows.filter(([, ...cells]) => cells.some(Boolean)),
  )}`;
}

/** Padded as the formatter would pad it, or each would undo the other's work. */
function table(head: string[], rows: string[][]): string {
  const widths = head.map((title, column) => Math.max(title.length, ...rows.map((row) => row[column]?.length ?? 0)));
  return [head, widths.map((width) => '-'.repeat(width)), ...rows]
    .map((row) => `| ${row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join(' | ')} |`)
    .join('\n');
}

/** The main states alone. An arrow is named for the guards on its way, and guarded endings are left out. */
export function shortChart({ root }: AnyStateMachine, keys: string[]): string {
  const kept = keys.map((key) => {
    const node = root.states[key];
    if (!node) throw new Error(`The ${root.id} chart has no state "${key}". Update MAIN_STATES.`);
    return node;
  });
  const follow = (edge: Edge, passed: AnyStateNode[] = []): Edge[] => {
    const { to } = edge;
    if (!to || passed.includes(to)) return [];
    if (kept.includes(to)) return to === edge.from || (to.type === 'final' && edge.guard) ? [] : [edge];
    return edgesFrom(to).flatMap((next) =>
      follow({ ...edge, to: next.to, guard: [edge.guard, next.guard].filter(Boolean).join(' & ') || undefined }, [
        ...passed,
        to,
      ]),
    );
  };
  const start = root.initial.target.flatMap((to) =>
    follow({ from: root, to, event: '', guard: undefined, isElse: false }),
  );
  const edges = kept.flatMap(edgesFrom).flatMap((edge) => follow(edge));
  return mermaid([
    ...kept.map(declare),
    ...start.flatMap(({ to, guard }) => (to && !guard ? [`[*] --> ${idOf(to)}`] : [])),
    ...arrows(edges, ({ from, event, guard }) => guard ?? (from.transitions.size > 1 ? event : 'else')),
  ]);
}

const DIAGRAMS: Record<string, () => string> = {
  run: () => shortChart(runMachine, MAIN_STATES),
  'agent-full': () => fullChart(agentMachine),
  'run-full': () => fullChart(runMachine),
  'ownership-full': () => fullChart(ownershipMachine),
  'tool-full': () => fullChart(toolMachine),
};

/** The page, with what stands between each `<!-- chart:name -->` and its `<!-- /chart -->` drawn anew. */
export function withDiagrams(page: string): string {
  const newline = page.includes('\r\n') ? '\r\n' : '\n';
  const parts = page.split(/(?=<!-- chart:)/).map((part) => {
    const [marker, name = ''] = /^<!-- chart:(\S*) -->/.exec(part) ?? [];
    if (!marker) return part;
    const draw = DIAGRAMS[name];
    const end = part.indexOf('<!-- /chart -->');
    if (!draw) throw new Error(`${marker} names no diagram. Use one of: ${Object.keys(DIAGRAMS).join(', ')}.`);
    if (end < 0) throw new Error(`${marker} has no <!-- /chart --> after it.`);
    return `${marker}\n\n${draw()}\n\n`.replaceAll('\n', newline) + part.slice(end);
  });
  return parts.join('');
}

if (process.argv[1] && realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) {
  for (const page of PAGES) {
    const file = new URL(`../${page}`, import.meta.url);
    writeFileSync(file, withDiagrams(readFileSync(file, 'utf8')));
  }
}
