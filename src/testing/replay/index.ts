// A recording as a regression test: its replies, results, input and decisions, played against today's options.

import type { LogLine } from '../../durable/format.ts';
import { decodeTrace, parseTrace, TraceError } from '../../inspect/parse.ts';
import { FORMAT, type Trace } from '../../inspect/trace.ts';
import { isObject } from '../../kernel/json.ts';
import type { Model } from '../../kernel/model/model.ts';
import type { AgentOptions } from '../../kernel/options/options.ts';
import { checkKeys, ownOptions } from '../../kernel/options/settings.ts';
import { nothingCarried } from '../../kernel/records/carried.ts';
import type { Schema } from '../../kernel/schema/schema.ts';
import type { ToolThatReads } from '../../kernel/tools/tool.ts';
import { runsInLog } from './from-log.ts';
import { runsInTrace } from './from-trace.ts';
import { Player, type PlayedOptions } from './player.ts';
import type { RecordedRun } from './script.ts';

/** What `readLog` gives; or a trace, as its text, its file's bytes, or what `recordTrace` gave. */
export type Recording = readonly LogLine[] | string | Uint8Array | { text(): string };

/** An agent's options. No model is called, so none is needed. */
export interface ReplayOptions<Context = unknown, Deps = unknown> extends Omit<AgentOptions<Context, Deps>, 'model'> {
  model?: Model;
  /** A log has its own `context`, which is taken to be what the tools read. */
  tools?: readonly ToolThatReads<Context, NoInfer<Deps>>[];
  /** The schema for the runs that asked for a typed answer. By default, the JSON Schema that was recorded. */
  output?: Schema;
}

export type Replayed = { same: true; difference: undefined } | { same: false; difference: string };

const USAGE = 'replay takes what readLog gives, or the text of a trace.';

function traceIn(text: string): Trace {
  try {
    return parseTrace(text);
  } catch (cause) {
    if (!(cause instanceof TraceError)) throw cause;
    const advice = text.includes('{') ? '' : ' If this is a path, read the file first.';
    throw new TypeError(`The trace cannot be replayed, ${cause.message}${advice}`, { cause });
  }
}

function runsIn(recording: Recording, agent: string | undefined): Iterable<RecordedRun> {
  if (typeof recording === 'string') return runsInTrace(traceIn(recording), agent);
  if (recording instanceof Uint8Array) return runsIn(decodeTrace(recording), agent);
  if (isObject(recording) && typeof recording.text === 'function') return runsIn(String(recording.text()), agent);
  if (!Array.isArray(recording) || !recording.every(isObject)) throw new TypeError(USAGE);
  // The lines of a trace, parsed one by one.
  if (recording[0]?.format === FORMAT) return runsIn(recording.map((line) => JSON.stringify(line)).join('\n'), agent);
  return runsInLog(recording as unknown as readonly LogLine[]);
}

/** Calls no model and no `execute`, and waits for no timer. `agent` names one of several in a trace. */
export async function replay<Context = unknown, Deps = unknown>(
  recording: Recording,
  options: ReplayOptions<Context, Deps>,
  which: { agent?: string } = {},
): Promise<Replayed> {
  if (!isObject(options))
    throw new TypeError("replay needs today's options, such as replay(log, { tools, systemPrompt }).");
  checkKeys(which, ['agent']);
  const runs = runsIn(recording, which.agent);
  const { output, ...given } = ownOptions(options as ReplayOptions);
  const first = Array.isArray(recording) ? (recording as readonly LogLine[])[0] : undefined;
  const played: PlayedOptions = {
    ...given,
    context: given.context ?? (first?.type === 'conversation' ? first.context : undefined),
  };

  let carried = nothingCarried();
  let count = 0;
  let loss: string | undefined;
  for (const run of runs) {
    count++;
    const player = new Player(run, played, run.followsOn ? carried : run.carried(carried));
    const difference = await player.play(output);
    if (played.workflow) loss ??= player.loss;
    if (difference) return { same: false, difference: `Run ${count}, ${difference}${loss ? ` ${loss}` : ''}` };
    carried = player.carried;
  }
  if (count === 0)
    throw new TypeError(`The recording has no run from its start, so there is nothing to replay. ${USAGE}`);
  return { same: true, difference: undefined };
}
