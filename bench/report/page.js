// Fills the marked parts of docs/performance.md, and draws its chart, from the published results.

import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { PUBLISHED } from '../harness/series.js';
import { inProject, readJson } from '../setup.js';
import { chart } from './chart.js';
import { cpuTable, serverTable } from './comparison.js';
import { reopenSentence, turnTable } from './durable.js';
import { scalingTable, sizeSentence } from './scaling.js';

const PEERS = ['@earendil-works/pi-agent-core', 'ai', '@openai/agents', '@langchain/langgraph', 'langchain'];

function setting({ setting: { machine, versions }, samples }) {
  const peers = PEERS.map((name) => `\`${name}\` ${versions[name]}`).join(', ');
  const single = Object.values(samples).every(({ length }) => length === 1);
  return `Measured on ${machine}, against ${peers}.${single ? ' **Each figure is a single sample.**' : ''}`;
}

const PARTS = {
  comparison: { setting, cpu: cpuTable, dispatcher: serverTable },
  scaling: { scaling: scalingTable, size: sizeSentence },
  durable: { turns: turnTable, reopen: reopenSentence },
};

export function writePage() {
  const file = inProject('docs/performance.md');
  let page = readFileSync(file, 'utf8');
  for (const [name, parts] of Object.entries(PARTS)) {
    if (!existsSync(`${PUBLISHED}/${name}.json`)) continue;
    const results = readJson(`${PUBLISHED}/${name}.json`);
    for (const [part, render] of Object.entries(parts)) {
      const marked = new RegExp(`(<!-- ${part} -->).*?(<!-- /${part} -->)`, 's');
      if (!marked.test(page)) throw new Error(`docs/performance.md needs "<!-- ${part} -->" and "<!-- /${part} -->".`);
      page = page.replace(marked, (_, open, close) => `${open}\n\n${render(results)}\n\n${close}`);
    }
    if (name !== 'comparison') continue;
    mkdirSync(inProject('docs/images'), { recursive: true });
    writeFileSync(inProject('docs/images/performance.svg'), chart(results));
  }
  writeFileSync(file, page);
  execFileSync('npx', ['--no', 'oxfmt', file, PUBLISHED], { cwd: inProject('.') });
}

if (import.meta.main) writePage();
