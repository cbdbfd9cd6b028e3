// The process of one case at one size.

import { finish, span, task } from '../harness/span.js';
import { CASES } from './cases.js';

const { name, size, origin, side } = task;
const { sizes, runs, reportsHeap, [side]: setUp } = CASES[name];

function heapUsed() {
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}

// Every size follows the same warm-up, so that compiling does not hide how the cost grows.
const warmUp = await setUp(sizes[0], origin);
await warmUp();

const work = await setUp(size, origin);
const before = reportsHeap && heapUsed();
const { cpuMs, wallMs, peakMb } = await span(async () => (globalThis.kept = await work()));
const count = runs?.(size) ?? 1;
const heap = reportsHeap && { heapKbEach: (heapUsed() - before) / 1000 / size };
finish({ cpuMs: cpuMs / count, wallMs: wallMs / count, peakMb, ...heap });
