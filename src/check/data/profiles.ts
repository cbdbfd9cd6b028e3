// What the kernel makes of each call when it is the only one of its reply: whether it passes preflight, the arguments
// that it runs with, and the result of each thing that its tool may do.

import type { Ending } from '../../../machines/run-context.ts';
import { toJson, type JsonObject } from '../../kernel/json.ts';
import type { ToolCall, ToolResultMessage } from '../../kernel/messages/messages.ts';
import { resolveConfig, resolveSettings, type Config, type Settings } from '../../kernel/options/settings.ts';
import { signatureOf } from '../../kernel/records/carried.ts';
import type { RunRecord } from '../../kernel/records/records.ts';
import { callAt, newRunData, type RunData } from '../../kernel/records/run-data.ts';
import { Run } from '../../kernel/run/run.ts';
import { fromValue } from '../../kernel/tools/tool-output.ts';
import { doWork } from '../../kernel/work/index.ts';
import { copyArgs } from '../../kernel/work/workflow.ts';
import type { ScriptedCall } from '../../testing/index.ts';
import type { Budget } from '../explore/budget.ts';
import { GUESSES, type HookCall } from '../hooks/hooks.ts';
import { causeOf } from '../hooks/samples.ts';
import type { CallArguments } from '../policies/index.ts';
import { outcomesOf } from '../subject/outcomes.ts';
import { refusedCalls } from '../subject/replies.ts';
import { withStandIns, type Stage } from '../subject/stand-ins.ts';
import type { Cue, Return, ToolOutcome } from '../subject/steps.ts';
import { mayBeEdited, type Subject } from '../subject/subject.ts';
import { callEventsOf } from '../watch/call-events.ts';
import { NO_BATCH, type Fact } from '../watch/rules.ts';
import { consult, type Setting } from './consult.ts';
import { interveneBy } from '../subject/interventions.ts';
import { thaw } from './data-states.ts';

export interface OutcomeProfile {
  readonly outcome: ToolOutcome;
  /** All that the loop can tell of it. */
  readonly traits: unknown;
  readonly message?: ToolResultMessage;
  /** What a workflow or a monitor gets as `result`. */
  readonly result?: unknown;
  /** Set if that value is only a sample. */
  readonly sample?: string;
}

export interface Profile {
  readonly id: number;
  readonly call: ScriptedCall;
  readonly toolCall: ToolCall;
  readonly name: string;
  /** False for a call of no tool, or with arguments that its schema refuses. */
  readonly isValid: boolean;
  /** All that the loop can tell of its preflight. */
  readonly traits: unknown;
  /** A hook's answer about it depends on the past. */
  readonly needsPast: boolean;
  /** Set if it never passes preflight. */
  readonly refusal: ToolResultMessage | undefined;
  /** What `execute` gets, as it is and as JSON. */
  readonly liveArgs: unknown;
  readonly args: CallArguments;
  /** Equal for calls that are repeats of each other. */
  readonly signature: string;
  readonly outcomes: readonly OutcomeProfile[];
}

const NOTHING_KEPT: ReadonlySet<string> = new Set();
const NO_QUEUES = { peek: () => ({ steering: [], followUp: [] }), claim: () => undefined };

class Profiler implements Stage {
  usesSamples = false;
  /** Preflight hooks are only tallied, to find out which of them the examples leave one-sided. */
  isTallying = false;
  readonly #setting: Setting;
  readonly #settings: Settings;
  readonly #config: Config;
  #run!: Run;
  #cue: Cue | undefined;
  /** The hooks whose answers were not sure, each with its doubt if it has one. */
  #guessed: { hook: string; needsPast: boolean; doubt: string | undefined }[] = [];
  #result: unknown;

  constructor(setting: Setting) {
    this.#setting = setting;
    const options = withStandIns(setting.subject.options, this, undefined);
    this.#settings = resolveSettings(options);
    this.#config = resolveConfig(options);
  }

  async preflight(call: ScriptedCall) {
    const run = this.#open(newRunData([]));
    this.#cue = { type: 'reply', reply: { toolCalls: [call], tokens: 0 } };
    await doWork(run, { type: 'begin', resumed: false });
    await doWork(run, { type: 'request', fallback: false, overflows: 0, dropThinking: false });
    return { run, answer: await doWork(run, { type: 'check', call: 0 }), guessed: this.#guessed };
  }

  async profile(id: number, call: ScriptedCall, isValid: boolean, outcomes: () => ToolOutcome[]): Promise<Profile> {
    const { run, answer, guessed } = await this.preflight(call);
    const { toolCall, result: refusal } = callAt(run.data, 0);
    const liveArgs = copyArgs(run.live[0]?.args?.value);
    if (!refusal) await doWork(run, { type: 'start', call: 0, mayRepeat: false });
    const args = (callAt(run.data, 0).executedArgs ?? toolCall.arguments) as CallArguments;
    const profiled: OutcomeProfile[] = [];
    for (const outcome of refusal ? [] : outcomes())
      profiled.push(outcome.is === 'return' ? await this.#profileReturn(run, outcome) : { outcome, traits: outcome });
    return {
      id,
      call,
      toolCall,
      name: call.name,
      isValid,
      traits: [
        answer,
        guessed.map(({ hook, needsPast, doubt }) => [hook, needsPast, doubt !== undefined]),
        this.#setting.subject.approver.traitsOf(call.name, args as JsonObject),
      ],
      needsPast: guessed.some(({ needsPast }) => needsPast),
      refusal,
      liveArgs,
      args,
      signature: signatureOf(call.name, toJson(args)),
      outcomes: profiled,
    };
  }

  async #profileReturn(started: Run, outcome: Return): Promise<OutcomeProfile> {
    const real = await this.#execute(started, outcome, false);
    const searched = outcome.sample ? await this.#execute(started, outcome, true) : real;
    const { value, tokens, isMadeUp } = outcome;
    const { answer, message, doubt } = this.#setting.isProof ? searched : real;
    const hadFailed = value instanceof Error || fromValue(value).isError;
    return {
      outcome,
      traits: [answer, message?.isError, message?.outcome, hadFailed, tokens, isMadeUp, doubt !== undefined],
      message,
      result: real.result,
      sample: doubt ? `a result that may be any, since ${doubt}` : causeOf(searched.result),
    };
  }

  async #execute(started: Run, outcome: Return, usesSamples: boolean) {
    const run = this.#open(thaw(started.data));
    run.live = [{ args: { value: copyArgs(started.live[0]?.args?.value) } }];
    this.usesSamples = usesSamples;
    this.#cue = { type: 'tool', call: 0, outcome };
    const isOutside = callAt(run.data, 0).awaited !== undefined;
    if (isOutside) await interveneBy(run, this.#cue, usesSamples);
    const answer = await doWork(
      run,
      isOutside ? { type: 'receive', call: 0 } : { type: 'execute', call: 0, timed: false },
    );
    return { answer, message: callAt(run.data, 0).result, result: this.#result, doubt: this.#guessed[0]?.doubt };
  }

  #open(data: RunData): Run {
    const commit = (records: RunRecord[]): undefined => {
      for (const record of records) this.note(record);
    };
    const environment = { settings: this.#settings, config: () => this.#config, queues: NO_QUEUES, sink() {}, commit };
    this.#guessed = [];
    this.#result = undefined;
    this.#run = new Run(environment, data, { prompt: this.#setting.subject.prompt });
    return this.#run;
  }

  cue<T extends Cue['type']>(): Promise<Extract<Cue, { type: T }>> {
    return Promise.resolve(this.#cue as Extract<Cue, { type: T }>);
  }

  positionOf(): number {
    return 0;
  }

  serial(): number {
    return 0;
  }

  note(fact: Fact): void {
    for (const event of callEventsOf(fact, this.#run.data, NO_BATCH))
      if (event.type === 'result') this.#result = event.result;
  }

  lose(): void {}

  summary(): undefined {}

  async hook(given: HookCall): Promise<unknown> {
    const { trust } = this.#setting.subject;
    // What becomes of the reply is for the graph to find out.
    if (given.hook === 'afterReply') return undefined;
    const before = this.isTallying && { ...given.fields, args: copyArgs(given.fields.args) };
    const { call, answer, needsPast, doubt } = await consult(this.#setting, given, this.#run.data, NOTHING_KEPT);
    if (before) await trust.tallyCall({ ...call, fields: { ...call.fields, args: before.args } });
    if (!needsPast && !doubt) return answer;
    this.#guessed.push({ hook: call.hook, needsPast, doubt });
    return call.hook === 'afterToolCall' ? answer : GUESSES[call.hook][0]?.give();
  }
}

export interface KnownOfChildren {
  /** The ways in which the agent that a tool runs may end. */
  endings: ReadonlyMap<string, readonly Ending['reason'][]>;
  /** Of all agents below this one. */
  profiles: readonly Profile[];
}

/** A child asks for the approval of the arguments that its call would run with, and of no call that it refuses. */
function asChildAsks(outcome: ToolOutcome, { profiles }: KnownOfChildren): ToolOutcome[] {
  if (outcome.is !== 'ask' || !outcome.about) return [outcome];
  const asking = profiles.filter(({ call, refusal }) => call === outcome.about && !refusal);
  return asking.map(({ name, args }) => ({ is: 'ask', about: { name, arguments: args as JsonObject } }));
}

export async function profilesOf(setting: Setting, children: KnownOfChildren, budget: Budget): Promise<Profile[]> {
  const { subject, isProof } = setting;
  const { bounds, calls, options, tools } = subject;
  const profiler = new Profiler(setting);
  const hasPolicies = [...tools.values()].some(({ needsApproval }) => typeof needsApproval === 'function');
  if (isProof && (options.beforeToolCall || hasPolicies)) {
    profiler.isTallying = true;
    // The first round shows which tools' calls are all blocked. In the second these reach `needsApproval`.
    for (const call of [...calls, ...calls]) await profiler.preflight(call);
    profiler.isTallying = false;
  }
  const profiles: Profile[] = [];
  const makesCalls = bounds.replies.includes('calls') || bounds.replies.includes('cut');
  for (const call of makesCalls ? calls : []) {
    budget.enforceWhole();
    const outcomes = (): ToolOutcome[] =>
      outcomesOf(subject, call, children.endings.get(call.name) ?? []).flatMap((one) => asChildAsks(one, children));
    profiles.push(await profiler.profile(profiles.length, call, true, outcomes));
  }
  for (const call of refusedCalls(subject))
    profiles.push(await profiler.profile(profiles.length, call, false, () => []));
  if (isProof) noteUnedited(subject, profiles);
  return profiles;
}

function noteUnedited(subject: Subject, profiles: readonly Profile[]): void {
  const { tools, approver, trust } = subject;
  const passing = profiles.filter(({ name, refusal }) => !refusal && tools.get(name)?.needsApproval);
  for (const { name, signature, args: executed } of passing) {
    const args = executed as JsonObject;
    const isOpen = mayBeEdited(subject, name) && approver.provenAnswerTo({ toolName: name, args }) === undefined;
    const hasOther = passing.some((other) => other.name === name && other.signature !== signature);
    if (isOpen && !hasOther && Object.keys(args).length > 0) trust.unedited.set(name, args);
  }
}
