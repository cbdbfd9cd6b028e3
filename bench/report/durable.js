// The sizes and tables of the durability benchmark.

import { CONTENDERS } from '../contenders/index.js';
import { figure, overLimit, summarize, table } from './figures.js';

// LangGraph stores the whole history at every step, so the longest conversation would take it gigabytes.
export const CONVERSATIONS = [
  { turns: 10, contenders: ['loopchart', 'pi-durable', 'langgraph'], reps: 5 },
  { turns: 100, contenders: ['loopchart', 'pi-durable', 'langgraph'], reps: 3 },
  { turns: 1000, contenders: ['loopchart'], reps: 1 },
];
export const REOPENED = [1000, 10_000];

export function turnTable({ samples }) {
  const rows = CONVERSATIONS.flatMap(({ turns, contenders }) =>
    contenders.map((name, index) => {
      const at = (who, mode) => summarize(samples[`${turns}/${who}/${mode}`]) ?? {};
      const [stored, plain] = [at(name, 'stored'), at(name, 'plain')];
      const share = name === 'loopchart' ? NaN : at('loopchart', 'stored').cpuMs / stored.cpuMs;
      return [
        index ? '' : figure(turns),
        CONTENDERS[name].title,
        overLimit(stored) ?? figure(stored.cpuMs / turns),
        overLimit(plain) ?? figure(plain.cpuMs / turns),
        figure(stored.wallMs / turns),
        figure(stored.storedKb / turns),
        // Not every system counts what a process writes.
        stored.writtenKb ? figure(stored.writtenKb / turns) : '',
        figure(share),
      ];
    }),
  );
  const head = ['CPU, ms', 'With no store', 'Wall, ms', 'Stored, kB', 'Written, kB', "loopchart's share of its CPU"];
  return table(['Turns', 'Contender', ...head], rows);
}

export function reopenSentence({ samples }) {
  const times = REOPENED.map((size) => {
    const cell = summarize(samples[`reopen/${size}`]) ?? {};
    return `${overLimit(cell) ?? figure(cell.wallMs, ' ms')} with ${figure(size)} messages`;
  });
  return `Reopening a conversation in a new process, after the imports, takes ${times.join(', and ')}.`;
}
