// The sizes and tables of the durability benchmark.

import { CONTENDERS } from '../contenders/index.js';
import { figure, overLimit, summarize, table, verdict } from './figures.js';

// LangGraph stores the whole history at every step, so the longest conversation would take it gigabytes.
export const CONVERSATIONS = [
  { turns: 10, contenders: ['loopchart', 'langgraph'], reps: 5 },
  { turns: 100, contenders: ['loopchart', 'langgraph'], reps: 3 },
  { turns: 1000, contenders: ['loopchart'], reps: 1 },
];
export const REOPENED = [1000, 10_000];

const MOST_CPU_SHARE = 0.5;
const MOST_REOPEN_MS = 200;

export function turnTable({ samples }) {
  const rows = CONVERSATIONS.flatMap(({ turns, contenders }) =>
    contenders.map((name, index) => {
      const at = (who, mode) => summarize(samples[`${turns}/${who}/${mode}`]) ?? {};
      const [stored, plain] = [at(name, 'stored'), at(name, 'plain')];
      const share = name === 'loopchart' ? stored.cpuMs / at('langgraph', 'stored').cpuMs : NaN;
      return [
        index ? '' : figure(turns),
        CONTENDERS[name].title,
        overLimit(stored) ?? figure(stored.cpuMs / turns),
        overLimit(plain) ?? figure(plain.cpuMs / turns),
        figure(stored.wallMs / turns),
        figure(stored.storedKb / turns),
        // Not every system counts what a process writes.
        stored.writtenKb ? figure(stored.writtenKb / turns) : '',
        Number.isFinite(share)
          ? `${figure(share)}; ${verdict(`at most ${MOST_CPU_SHARE}`, share <= MOST_CPU_SHARE)}`
          : '',
      ];
    }),
  );
  const head = ['CPU, ms', 'With no store', 'Wall, ms', 'Stored, kB', 'Written, kB', "Share of LangGraph's CPU"];
  return table(['Turns', 'Contender', ...head], rows);
}

export function reopenTable({ samples }) {
  const rows = REOPENED.map((size) => {
    const cell = summarize(samples[`reopen/${size}`]) ?? {};
    const goal = size === REOPENED.at(-1) ? verdict(`under ${MOST_REOPEN_MS} ms`, cell.wallMs < MOST_REOPEN_MS) : '';
    return [figure(size), overLimit(cell) ?? figure(cell.wallMs), figure(cell.cpuMs), goal];
  });
  return table(['Messages', 'Wall, ms', 'CPU, ms', 'Goal'], rows);
}
