// Reads a trace file, and says on which line it stops being one.

import { isObject, tryParse } from '../kernel/json.ts';
import { FORMAT, VERSION, type Entry, type Header, type Trace } from './trace.ts';

type Test = (value: unknown) => boolean;
type Shape = Record<string, Test>;

const text: Test = (value) => typeof value === 'string';
const flag: Test = (value) => typeof value === 'boolean';
const number: Test = (value) => Number.isFinite(value) && (value as number) >= 0;
const maybe = (test: Test) => (value: unknown) => value === undefined || test(value);

function misfit(shape: Shape, value: Record<string, unknown>): string | undefined {
  for (const field in shape) if (!shape[field]?.(value[field])) return field;
  return undefined;
}

const fits = (shape: Shape) => (value: unknown) => isObject(value) && misfit(shape, value) === undefined;
const usage = fits({ input: number, output: number, cacheRead: number, cacheWrite: number, total: number });
const block = fits({ type: text, text, id: maybe(text), name: maybe(text) });
const listOf = (test: Test) => (value: unknown) => Array.isArray(value) && value.every(test);
const blocks = listOf(block);

/** No request has more parts, and the page would make room for as many as a damaged file said. */
const MOST_PARTS = 10_000_000;
const count: Test = (value) => Number.isInteger(value) && number(value) && (value as number) <= MOST_PARTS;
const stretch: Test = (value) => number(value) || (listOf(count)(value) && (value as unknown[]).length === 2);

const NAME: Shape = { from: text, event: text, index: number };
const names = listOf(fits(NAME));
const transition = fits({ ...NAME, to: maybe(text), guard: maybe(text), description: maybe(text) });
const state = fits({ path: text, label: text, description: text, kind: text, tools: maybe(listOf(text)) });
const branch = fits({ id: text, current: flag, shared: number, messages: listOf(fits({ role: text, text })) });
const story = fits({ property: text, message: text, violated: flag, steps: listOf(text), loopFrom: maybe(number) });

const HEADER: Shape = {
  version: number,
  startedAt: text,
  title: maybe(text),
  content: maybe(flag),
  story: maybe(story),
  entries: maybe(number),
  savedAt: maybe(number),
  partial: maybe(text),
};
const COMMON: Shape = { t: number, agent: number };
const ENTRIES: Record<Entry['type'], Shape> = {
  agent: {
    name: text,
    model: text,
    systemPrompt: text,
    tools: maybe(listOf(text)),
    parent: maybe(number),
    call: maybe(text),
    storedAt: maybe(text),
  },
  actor: { actor: text, chart: text, state: text, call: maybe(text), earlier: maybe(flag), final: maybe(flag) },
  step: { actor: text, from: text, to: text, event: text, guard: maybe(text), final: maybe(flag) },
  run_start: { earlier: maybe(flag), outputSchema: maybe(text) },
  run_end: { reason: text, detail: maybe(text), stoppedBy: maybe(text), usage },
  reply_start: { model: text },
  part: { part: number, role: text, blocks, name: maybe(text), isError: maybe(flag) },
  request: {
    number,
    model: text,
    thinkingLevel: maybe(text),
    toolChoice: maybe(text),
    parts: listOf(stretch),
    changedAt: maybe(number),
  },
  delta: { kind: text, index: number, text },
  message: {
    role: text,
    blocks,
    part: maybe(number),
    queue: maybe(text),
    stopReason: maybe(text),
    refusal: maybe(text),
    usage: maybe(usage),
  },
  retry: { attempt: number, delayMs: number, error: text },
  compaction_start: { reason: text },
  compaction_end: { text, isError: flag },
  call_start: { call: text, name: text, args: text },
  call_update: { call: text, text },
  call_end: {
    call: text,
    isError: flag,
    text,
    part: maybe(number),
    refusal: maybe(text),
    executedArgs: maybe(text),
    hasDetails: maybe(flag),
    editNote: maybe(text),
    forbiddenBy: maybe(names),
  },
  approval_request: { id: text, call: text, name: text, args: text },
  approval_end: { id: text, approved: flag, reason: maybe(text), by: maybe(text), args: maybe(text) },
  wait: { id: text, name: text, since: number, call: maybe(text) },
  wait_end: { id: text },
  workflow: { states: listOf(state), transitions: listOf(transition) },
  workflow_step: {
    states: listOf(text),
    value: text,
    context: text,
    sent: maybe(text),
    event: maybe(text),
    taken: maybe(names),
  },
  queued: { id: text, queue: text, text },
  unqueued: { id: text },
  pause: { before: text },
  pause_end: {},
  crash: {},
  reset: { drop: maybe(number) },
  branches: { branches: listOf(branch) },
  unwatched: {},
  note: { text, step: maybe(number) },
  gap: { dropped: number },
};

const FOREIGN = 'This is not a loopchart trace. Save one with recordTrace(agent), or from the inspector.';

export class TraceError extends Error {
  override readonly name = 'TraceError';
  readonly line: number;
  /** What could be read before that line, if the file starts as a trace. */
  readonly partial: Trace | undefined;

  constructor(line: number, problem: string, partial?: Trace) {
    super(`line ${line}: ${problem}`);
    this.line = line;
    this.partial = partial && { ...partial, header: { ...partial.header, savedAt: undefined, partial: this.message } };
  }
}

function headerProblem(value: unknown): string | undefined {
  if (!isObject(value) || value.format !== FORMAT) return FOREIGN;
  if (typeof value.version === 'number' && value.version !== 1 && value.version !== VERSION)
    return `The trace has version ${value.version}, and this loopchart reads versions 1 and ${VERSION}. Open it with the loopchart that saved it.`;
  const field = misfit(HEADER, value);
  return field && `The header has no valid "${field}".`;
}

/** `times` has each agent's latest. They are apart, since a stored conversation keeps a time of its own. */
function entryProblem(value: unknown, times: Map<number, number>): string | undefined {
  if (value === undefined) return 'This line is not valid JSON. The file was cut or damaged here.';
  if (isObject(value) && value.format === FORMAT) return 'A second trace starts here. Keep one trace in a file.';
  if (!isObject(value) || typeof value.type !== 'string' || !Object.hasOwn(ENTRIES, value.type))
    return 'This line is not a trace entry: it has no known "type".';
  const field = misfit(COMMON, value) ?? misfit(ENTRIES[value.type as Entry['type']], value);
  if (field) return `This "${value.type}" entry has no valid "${field}".`;
  const { agent, t } = value as Entry;
  if (t < (times.get(agent) ?? 0)) return 'This entry is older than the one before it.';
  times.set(agent, t);
  return undefined;
}

/** UTF-8, unless a byte order mark says UTF-16, which is what a redirect in Windows PowerShell writes. */
export function decodeTrace(bytes: Uint8Array): string {
  const mark = bytes.subarray(0, 2).join();
  return new TextDecoder({ '255,254': 'utf-16le', '254,255': 'utf-16be' }[mark]).decode(bytes);
}

/** Throws a `TraceError` that names the line. */
export function parseTrace(source: string): Trace {
  let trace: Trace | undefined;
  let last = 0;
  const times = new Map<number, number>();
  for (const [index, raw] of source.split(/\r\n?|\n/).entries()) {
    // trim() also removes a byte order mark.
    const line = raw.trim();
    if (!line) continue;
    last = index + 1;
    const value = tryParse(line);
    const isCutHeader = !trace && value === undefined && line.startsWith(`{"format":"${FORMAT}"`);
    const problem = trace || isCutHeader ? entryProblem(value, times) : headerProblem(value);
    if (problem) throw new TraceError(last, problem, trace);
    if (trace) trace.entries.push(value as Entry);
    else trace = { header: value as Header, entries: [] };
  }
  if (!trace) throw new TraceError(1, `The file is empty. ${FOREIGN}`);
  const { header, entries } = trace;
  if (entries.length < (header.entries ?? 0))
    throw new TraceError(last, `The file was cut: it has ${entries.length} of its ${header.entries} entries.`, trace);
  return trace;
}
