// What the three benchmarks share: their flags, and samples that are taken in rounds and saved one by one.

import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, type } from 'node:os';
import { dirname } from 'node:path';
import { isDeepStrictEqual, parseArgs } from 'node:util';
import { inProject, peerVersions, prepare, readJson } from '../setup.js';

const FLAGS = {
  reps: { type: 'string', help: 'How many samples to take of each' },
  limit: { type: 'string', default: '30', help: 'Seconds after which a process is reported as over the limit' },
  publish: { type: 'boolean', help: 'Save in bench/results and rewrite docs/performance.md' },
  resume: { type: 'boolean', help: 'Keep the saved samples, and take only those that are missing' },
  'stop-after': { type: 'string', help: 'Start no sample after this many seconds; go on with --resume' },
  'no-build': { type: 'boolean', help: 'Measure dist/ as it is' },
  help: { type: 'boolean', help: 'Show this' },
};

export const PUBLISHED = inProject('bench/results');
export const SCRATCH = inProject('.cache/bench');

export function fail(message) {
  console.error(message);
  process.exit(1);
}

/** Reads the flags and gets the checkout ready. A flag with `choices` is a list; any other value is a number. */
export function start(own = {}) {
  const options = { ...own, ...FLAGS };
  const usage = Object.entries(options)
    .map(([name, { help, choices, default: usual }]) => {
      const value = choices ? `: ${choices.join(',')}` : usual ? ` (${usual})` : '';
      return `  --${name.padEnd(12)}${help}${value}`;
    })
    .join('\n');
  let flags;
  try {
    flags = { ...parseArgs({ options }).values };
  } catch (error) {
    fail(`${error.message}\n${usage}`);
  }
  if (flags.help) {
    console.log(usage);
    process.exit();
  }
  for (const [name, { type: kind, choices }] of Object.entries(options)) {
    if (choices) {
      flags[name] = flags[name]?.split(',') ?? choices;
      const unknown = flags[name].find((choice) => !choices.includes(choice));
      if (unknown !== undefined) fail(`--${name} has no "${unknown}". Choose from ${choices.join(',')}.`);
    } else if (kind === 'string' && name in flags) {
      flags[name] = Number(flags[name]);
      if (!(flags[name] > 0 && Number.isFinite(flags[name]))) fail(`--${name} needs a number above 0.`);
    }
  }
  prepare({ build: !flags['no-build'] });
  mkdirSync(SCRATCH, { recursive: true });
  return flags;
}

/** Samples by key. Each is on disk as soon as it is taken, so a run that is cut short loses nothing. */
export class Series {
  #file;
  #flags;

  constructor(name, flags, settings = {}) {
    this.#file = `${flags.publish ? PUBLISHED : SCRATCH}/${name}.json`;
    this.#flags = flags;
    const machine = `${cpus()[0].model.trim()}, ${availableParallelism()} cores, ${type()}, Node ${process.versions.node}`;
    const setting = { machine, versions: peerVersions(), ...settings };
    this.results = flags.resume && existsSync(this.#file) ? readJson(this.#file) : { setting, samples: {} };
    if (!isDeepStrictEqual(this.results.setting, setting))
      fail('The saved samples come from another machine, other peers or other flags. Run without --resume.');
  }

  /**
   * Takes one sample of each cell in every round. A cell is `{ key, reps, take(), enough?() }`. Each round starts one
   * cell further on, so that none always follows the same neighbour.
   */
  async interleave(cells) {
    const repsOf = (cell) => this.#flags.reps ?? cell.reps;
    for (let round = 0; cells.some((cell) => round < repsOf(cell)); round++)
      for (const index of cells.keys()) {
        const cell = cells[(index + round) % cells.length];
        const taken = this.results.samples[cell.key] ?? [];
        const done = taken.length > round || round >= repsOf(cell) || taken.some(({ overLimit }) => overLimit);
        if (!done && !cell.enough?.(taken)) await this.#take(cell, taken);
      }
  }

  async #take({ key, take }, taken) {
    if (process.uptime() > (this.#flags['stop-after'] ?? Infinity)) {
      console.error('Stopped early. Run the same command with --resume to go on.');
      process.exit(2);
    }
    const began = performance.now();
    const sample = { ...(await take()), processMs: performance.now() - began };
    for (const [field, value] of Object.entries(sample)) sample[field] = Number(value.toPrecision(4));
    this.results.samples[key] = [...taken, sample];
    mkdirSync(dirname(this.#file), { recursive: true });
    writeFileSync(this.#file, `${JSON.stringify(this.results)}\n`);
    console.error(`${key}: ${JSON.stringify(sample)}`);
  }
}
