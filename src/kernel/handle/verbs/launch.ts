// prompt(), continue(), regenerate() and compact(): the verbs that ask for a run, and wait for its result.

import { sameJson, type JsonObject } from '../../json.ts';
import { toInputMessage, type Input } from '../../messages/messages.ts';
import { stamp } from '../../messages/stamp.ts';
import type { CompactOptions, PromptOptions, RunOptions } from '../../options/options.ts';
import { checkInputId, checkKeys, checkToolChoice, PROMPT_OPTIONS, resolveRunOptions } from '../../options/settings.ts';
import { owedBy } from '../../records/facts.ts';
import type { RunResult } from '../../records/result.ts';
import { compileSchema, type CompiledSchema, type Schema } from '../../schema/schema.ts';
import { NO_COMPACTION } from '../../work/compact.ts';
import type { ConversationData } from '../conversation-data.ts';
import { ConversationError } from '../errors.ts';
import type { Parts } from '../parts.ts';
import type { Launch } from '../launch.ts';
import { resultOrThrow, settledFrom } from '../results.ts';
import { askToEnd } from './end.ts';
import { afterLatestInput, goBackNow } from './go-back.ts';
import { refuseIfBusy, refuseIfClosed, track } from './write.ts';

type Result = Promise<RunResult<unknown>>;
/** How often `abort()` and `stop()` have been called on a handle. */
type EndCounts = Readonly<Record<'abort' | 'stop', number>>;
type Wanted = Omit<Launch, 'runId' | 'watchSignal'> & { runId?: string; endsBefore?: EndCounts };

const idTaken = (id: string): Error =>
  new ConversationError('id_taken', `The id "${id}" is that of a message that no run answered. Give another.`);

export class Launcher {
  readonly #parts: Parts;
  /** The prompts with an id that are under way here. */
  readonly #prompting = new Map<string, Result>();
  /** The schema of the latest typed answer that was asked for here. */
  #output: CompiledSchema | undefined;
  #ends: EndCounts = { abort: 0, stop: 0 };

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#output = parts.output;
  }

  prompt(input: Input, options: PromptOptions<Schema | undefined>): Result {
    checkKeys(options, PROMPT_OPTIONS);
    const { id: givenId, ...others } = options;
    const id = checkInputId(givenId);
    const prompt = stamp(
      toInputMessage(input, this.#parts.runner.local?.config.model),
      id ?? this.#parts.newId(),
      this.#parts.now(),
    );
    const endsBefore = this.#ends;
    const wanted: Wanted = { verb: 'prompt', owed: 'reply', prompt, ...resolveRunOptions(others), endsBefore };
    if (id === undefined) return this.start(wanted);
    const result = this.#prompting.get(id) ?? this.#promptOnce(id, wanted).finally(() => this.#prompting.delete(id));
    this.#prompting.set(id, result);
    return result;
  }

  /** `endsBefore` is for a verb that was called earlier, and has waited for the store since. */
  async continue(options: RunOptions<Schema | undefined>, endsBefore = this.#ends): Result {
    const parts = this.#parts;
    const { data } = parts.log;
    const given = resolveRunOptions(options);
    refuseIfBusy(parts, 'continue');
    const refreshed = parts.log.refresh();
    if (refreshed) await track(parts, refreshed);
    refuseIfBusy(parts, 'continue');

    const owed = owedBy(data.messages);
    // The answer that is still to come is the one that the last prompt asked for.
    const isUnanswered = data.run !== undefined || owed !== 'nothing';
    const output = given.output ?? (isUnanswered ? this.outputOfLatestRun() : undefined);
    const wanted: Wanted = { verb: 'continue', owed, ...given, output };
    if (data.run) return parts.runner.resume(this.#launchOf({ ...wanted, runId: data.run.runId }));
    return this.start({ ...wanted, endsBefore, check: refuseIfNothingToDo });
  }

  /** Going back and starting are asked for in one go, so that a verb called right after this one comes after both. */
  regenerate(options: RunOptions<Schema | undefined>): Result {
    const parts = this.#parts;
    const given = resolveRunOptions(options);
    refuseIfBusy(parts, 'regenerate');
    const output = given.output ?? this.outputOfLatestRun();
    this.#checkToolChoice(given);
    const wentBack = goBackNow(parts, 'regenerate', afterLatestInput);
    // If this fails, so does the check below, which cannot tell why.
    wentBack.catch(() => {});
    function check(data: ConversationData): void {
      if ('before' in afterLatestInput(data)) throw parts.runner.busyError('regenerate');
    }
    return this.start({ verb: 'regenerate', owed: 'reply', ...given, output, check }).catch(async (error) => {
      if (error instanceof ConversationError && error.code === 'busy') await wentBack;
      throw error;
    });
  }

  compact(options: CompactOptions): Result {
    checkKeys(options, ['instructions', 'signal']);
    const { instructions, signal } = options;
    if (instructions !== undefined && typeof instructions !== 'string')
      throw new TypeError('The option "instructions" must be a string.');
    const { local } = this.#parts.runner;
    if (local && !local.settings.options.compaction) throw new TypeError(NO_COMPACTION);
    return this.start({
      verb: 'compact',
      owed: 'nothing',
      compact: { instructions },
      ...resolveRunOptions({ signal }),
    });
  }

  /** Ends the open run, or the one that a verb has asked for and that still waits for a read of the store. */
  end(type: 'abort' | 'stop'): Promise<void> {
    this.#ends = { ...this.#ends, [type]: this.#ends[type] + 1 };
    return askToEnd(this.#parts, type);
  }

  start(wanted: Wanted): Result {
    const { log } = this.#parts;
    refuseIfBusy(this.#parts, wanted.verb);
    this.#checkToolChoice(wanted);
    // A store asks when it writes the run's start.
    if (!log.isShared) wanted.check?.(log.data);
    return this.#parts.runner.start(this.#launchOf({ endsBefore: this.#ends, ...wanted }));
  }

  outputOfLatestRun(): CompiledSchema | undefined {
    return this.#compiled(this.#parts.log.data.latestRun?.data.outputSchema);
  }

  #checkToolChoice({ toolChoice }: Pick<Wanted, 'toolChoice'>): void {
    const config = this.#parts.runner.local?.config;
    if (config) checkToolChoice(toolChoice, config.definitions);
  }

  /** The log has only a JSON Schema. The schema that it came from also has refinements and transforms. */
  #compiled(stored: JsonObject | undefined): CompiledSchema | undefined {
    if (!stored) return undefined;
    if (this.#output && sameJson(this.#output.jsonSchema, stored)) return this.#output;
    return this.#parts.output ?? compileSchema(stored, 'The output schema');
  }

  #launchOf({ endsBefore, ...wanted }: Wanted): Launch {
    const parts = this.#parts;
    const { signal, runId = parts.newId() } = wanted;
    this.#output = wanted.output ?? this.#output;
    const cameEarly = (type: 'abort' | 'stop'): boolean =>
      endsBefore !== undefined && this.#ends[type] > endsBefore[type];
    function watchSignal(): () => void {
      const abort = (): void => void askToEnd(parts, 'abort', runId);
      if (cameEarly('stop')) void askToEnd(parts, 'stop', runId);
      if (signal?.aborted || cameEarly('abort')) abort();
      else signal?.addEventListener('abort', abort);
      return () => signal?.removeEventListener('abort', abort);
    }
    return { ...wanted, runId, watchSignal };
  }

  /** Whether the id is new is decided in the write that starts the run, so two processes cannot both start one. */
  async #promptOnce(id: string, wanted: Wanted): Result {
    const { log } = this.#parts;
    function refuseIfKnown(data: ConversationData): void {
      if (data.knows(id)) throw idTaken(id);
    }
    try {
      refuseIfKnown(log.data);
      return await this.start({ ...wanted, check: refuseIfKnown });
    } catch (error) {
      const mayBeRepeat = error instanceof ConversationError && (error.code === 'busy' || error.code === 'id_taken');
      if (!mayBeRepeat) throw error;
      await log.refresh();
      // Another process has reset the conversation, which frees every id.
      if (!log.data.knows(id) && error.code === 'id_taken') return this.#promptOnce(id, wanted);
      if (!log.data.knows(id)) throw error;
    }
    return this.#outcomeOfFirst(id, wanted);
  }

  async #outcomeOfFirst(id: string, { output, signal, endsBefore }: Wanted): Result {
    const { log, runner } = this.#parts;
    const { data } = log;
    if (data.queued.has(id) || (data.run && data.runThatTook(id) === data.latestRun)) {
      // The process that took the first may have died, and then this one goes on with it.
      await runner.actOn?.({ type: 'input', id });
      await runner.waitForIdle();
      refuseIfClosed(this.#parts);
    }
    if (data.queued.has(id) && !data.run) return this.continue({ signal }, endsBefore);
    const run = data.queued.has(id) ? data.latestRun : data.runThatTook(id);
    if (!run) throw idTaken(id);
    return resultOrThrow(await settledFrom(run, output));
  }
}

function refuseIfNothingToDo({ messages, queued }: ConversationData): void {
  if (owedBy(messages) !== 'nothing' || queued.size > 0) return;
  const message = 'There is nothing to continue: no message awaits a reply, and none is queued. Use prompt().';
  throw new ConversationError('nothing_to_do', message);
}
