// How far the answers of one agent's hooks can be relied on. A proof may rest on a hook only if it is a pure function
// of what the search covers, and if the examples have made it answer both ways.

import { copy, type Json } from '../../kernel/json.ts';
import { askHook, type HookAnswer, type HookCall, type HookName, type HookVerdict } from './hooks.ts';
import { readsExamples, readsUnfrozen, samplesIn, WHOLE_HISTORY, type Reads } from './reads.ts';
import type { Tool } from '../../kernel/tools/tool.ts';
import type { UserCode } from '../code/user-code.ts';
import { CAUSES, sampleOf, tripwire } from './samples.ts';
import { seesPastKinds, SIFTS } from './sifting.ts';
import { readsWhatEditsChange, turnsOnEdit, turnsOnSplit } from './variants.ts';

/** What a hook has answered about one tool, or about turns. */
interface Tally {
  hook: HookName;
  tool: string | undefined;
  verdicts: Set<HookVerdict>;
  readExamples: boolean;
  readContext: boolean;
}

const HOOKS_OF_AGENT = ['afterReply', 'beforeToolCall', 'afterToolCall', 'shouldStopAfterTurn'] as const;
const ANSWERS_TWO_WAYS = 'is not pure, as it gave two answers to one question: move what it remembers into a workflow';
/** The objects that a hook can compare with those in the history. */
const WHOLE_CALL = /^(toolCall(\.arguments)?)?$/;
const MOST_KEPT = 200;
/** A counter in a closure shows once it passes its threshold, so the questions are put again this often in all. */
const ASKED_AGAIN = 1_200;
const ASKING_AGAIN_MS = 100;

const nameOf = ({ hook, tool }: Pick<Tally, 'hook' | 'tool'>): string =>
  hook === 'needsApproval' ? `needsApproval of ${tool}` : hook;

/** To compare one id with another is no look at how it is spelt. */
function madeUpAmong(paths: readonly string[]): string | undefined {
  if (paths.some((path) => /^(toolCall\.id|toolCallId)\./.test(path))) return CAUSES.callId;
  return paths.some((path) => /^signal\.(aborted|reason)/.test(path)) ? CAUSES.signal : undefined;
}

/** The arguments are the hook's to change, and so is a result. */
function withOwnCopies(call: HookCall): HookCall {
  const fields = { ...call.fields };
  for (const key of ['args', 'result']) if (key in fields) fields[key] = copyOfData(fields[key]);
  return { ...call, fields };
}

function copyOfData(value: unknown): unknown {
  try {
    return structuredClone(value);
  } catch {
    return copy(value);
  }
}

export class HookTrust {
  /** All that the hooks have been seen to read. */
  readonly learned = new Set<string>();
  /** Why the arguments that `execute` gets may be other than those that were explored. */
  unsureArguments: string | undefined;
  /** Why a tool's `needsApproval` may be other than it was when the check read it. */
  unsureApproval: string | undefined;
  /** A hook has looked at arguments as the model wrote them. */
  readsRawArguments = false;
  /** The tools that an approver may edit, but into no other example, each with the arguments of its one. */
  readonly unedited = new Map<string, Json>();
  readonly #sharing = new Map<string, string>();
  readonly #unsure = new Map<string, string>();
  readonly #impure = new Map<string, string>();
  readonly #assignsArguments: boolean;
  readonly #ignoresIdentity: boolean;
  /** A sifted list is a `Proxy`, which cannot be cloned. */
  readonly #clonesMessages: boolean;
  readonly #kept: { call: HookCall; text: string }[] = [];
  /** Of preflight hooks that read nothing of the past, and of the answers that were given with the past known. */
  readonly #ofCalls = new Map<string, Tally>();
  readonly #ofPasts = new Map<string, Tally>();

  constructor(hooks: Partial<Record<HookName, unknown>>, tools: readonly Tool[], userCode: UserCode) {
    const ofAgent = HOOKS_OF_AGENT.map((hook) => ({ name: hook as string, code: hooks[hook] }));
    const ofTools = tools.map(({ name: tool, needsApproval: code }) => ({
      name: nameOf({ hook: 'needsApproval', tool }),
      code,
    }));
    for (const { name, code } of [...ofAgent, ...ofTools]) {
      const { cause, on } = userCode.dependenceOf(code) ?? {};
      if (on === 'hook') this.#impure.set(name, `${name} is not pure, as it reads ${cause}`);
      if (on === 'unrun') this.#sharing.set(name, `${name} reads ${cause}`);
      const unknown = on === 'outside' ? cause : madeUpAmong(userCode.decisivePathsOf(code));
      if (unknown) this.#unsure.set(name, `${name} reads ${unknown}`);
    }
    for (const tool of tools) {
      const cause = userCode.dependenceOfField(tool, 'needsApproval')?.cause;
      if (cause) this.unsureApproval ??= `the getter of needsApproval of ${tool.name} reads ${cause}`;
    }
    this.#assignsArguments = userCode.changesArguments(hooks.beforeToolCall);
    this.#ignoresIdentity = !userCode.decisivePathsOf(hooks.beforeToolCall).some((path) => WHOLE_CALL.test(path));
    this.#clonesMessages = ofAgent.some(({ code }) => userCode.clonesMessages(code));
    const changing = tools.find((tool) => userCode.changesArguments(Reflect.get(tool, 'execute')));
    if (changing && userCode.decisivePathsOf(hooks.afterToolCall).some((path) => /^args\b/.test(path)))
      this.#sharing.set('afterToolCall', `afterToolCall reads ${CAUSES.changedArguments(changing.name)}`);
  }

  /** Set if the hook reads something that can be otherwise in another run, such as the clock. Each run is a real one. */
  unsurenessOf({ hook, tool }: Pick<HookCall, 'hook' | 'tool'>): string | undefined {
    return this.#unsure.get(nameOf({ hook, tool }));
  }

  /** Set if the hook reads a variable that only code changes which a check does not run. */
  sharingOf({ hook, tool }: Pick<HookCall, 'hook' | 'tool'>): string | undefined {
    return this.#sharing.get(nameOf({ hook, tool }));
  }

  async ask(call: HookCall): Promise<HookAnswer> {
    const ignoresIdentity = call.hook === 'beforeToolCall' && this.#ignoresIdentity;
    const answer = await askHook({ ...call, ignoresIdentity });
    const { reads, changedArguments } = answer;
    for (const path of reads) this.learned.add(path);
    this.readsRawArguments ||= answer.readRawArguments;
    // With another past it may change the arguments, or change them otherwise.
    if (changedArguments || (call.hook === 'beforeToolCall' && this.#assignsArguments)) {
      const read = reads.size > 0 ? `it reads ${samplesIn(reads)[0] ?? 'the messages'}` : undefined;
      const why = this.sharingOf(call) ?? this.impurityOf(call) ?? this.unsurenessOf(call) ?? read;
      if (why) this.unsureArguments ??= `${call.hook} changes the arguments, and ${why}`;
    }
    return answer;
  }

  /** Asks in a search. A proof must also stand for the runs whose tokens are split otherwise, or whose calls are edited. */
  async askInSearch(call: HookCall, isProof: boolean): Promise<HookAnswer> {
    const answer = await this.ask(call);
    const { reads } = answer;
    if (reads.has(SIFTS) && this.#needsWholeHistory(reads)) this.#learn(WHOLE_HISTORY, reads);
    if (!isProof) return answer;
    const edited = await turnsOnEdit(call, answer, this.unedited);
    const cause = (await turnsOnSplit(call, answer)) ? CAUSES.split : edited && CAUSES.edit(edited);
    if (cause) this.#learn([sampleOf(cause)], reads);
    return answer;
  }

  /** Whether a hook that sifts can tell more of a history than the kinds that it picks. */
  #needsWholeHistory(reads: Reads): boolean {
    const mayMeetEdit = this.unedited.size > 0 && readsWhatEditsChange(reads);
    return seesPastKinds(reads) || mayMeetEdit || this.#clonesMessages;
  }

  #learn(paths: readonly string[], reads: Reads): void {
    for (const path of paths) {
      reads.add(path);
      this.learned.add(path);
    }
  }

  /** Asks in a real run, and keeps the question to put it again. */
  async askAndKeep(call: HookCall): Promise<HookAnswer> {
    const question = this.#kept.length < MOST_KEPT && withOwnCopies(call);
    const answer = await this.ask(call);
    if (question && !readsUnfrozen(answer.reads)) this.#kept.push({ call: question, text: answer.text });
    return answer;
  }

  /** Puts the kept questions again. True if a hook that was taken as pure has now answered otherwise. */
  async findImpure(): Promise<boolean> {
    const known = this.#impure.size;
    const until = performance.now() + ASKING_AGAIN_MS;
    // Newest first, so that each comes after other questions than it did the first time.
    const questions = this.#kept.toReversed();
    for (let asked = 0; asked < ASKED_AGAIN && questions.length > 0; asked++) {
      if (performance.now() > until && asked >= Math.min(questions.length, 10)) break;
      const { call, text } = questions[asked % questions.length] as (typeof questions)[number];
      const again = await askHook(withOwnCopies(call));
      const name = nameOf({ tool: undefined, ...call });
      if (again.text !== text && !this.#impure.has(name)) this.#impure.set(name, `${name} ${ANSWERS_TWO_WAYS}`);
    }
    return this.#impure.size > known;
  }

  /** Set if the hook has a memory of its own, or shares one with another hook. */
  impurityOf({ hook, tool }: Pick<HookCall, 'hook' | 'tool'>): string | undefined {
    return this.#impure.get(nameOf({ hook, tool }));
  }

  /** Finds out whether a preflight hook's answer about an example call comes from its arguments. */
  async tallyCall(call: HookCall): Promise<void> {
    const { fields } = withOwnCopies(call);
    const tally = tallyOf(this.#ofCalls, call);
    let readArguments = false;
    let isAsking = false;
    const watchArguments = (args: unknown): unknown =>
      Object(args) === args ? tripwire(args as object, () => (readArguments ||= isAsking)) : args;
    fields.args = watchArguments(fields.args);
    const toolCall = fields.toolCall as { arguments: unknown } | undefined;
    if (toolCall) fields.toolCall = { ...toolCall, arguments: watchArguments(toolCall.arguments) };
    const { context } = fields;
    const get = (): unknown => {
      tally.readContext ||= context !== undefined;
      return context;
    };
    async function invoke(given: object): Promise<unknown> {
      isAsking = true;
      try {
        return await call.invoke(Object.defineProperty(given, 'context', { get }) as never);
      } finally {
        isAsking = false;
      }
    }
    const probed = await askHook({ ...call, fields, invoke });
    const real = await askHook(withOwnCopies(call));
    // A hook that reads the past is guessed anyway.
    if (real.reads.size > 0) tally.verdicts.add('yes').add('no');
    tally.verdicts.add(real.verdict);
    // To change the arguments is the other answer of a hook that is there for that.
    if (real.changedArguments) tally.verdicts.add('yes');
    tally.readExamples ||= readArguments || probed.verdict !== real.verdict;
  }

  /** Notes an answer that a hook gave with all that it read known. */
  tallyPast(call: HookCall, { verdict, reads }: HookAnswer): void {
    const tally = tallyOf(this.#ofPasts, call);
    tally.verdicts.add(verdict);
    tally.readExamples ||= readsExamples(reads);
  }

  /** Set if the example calls never made a preflight hook give its other answer about this tool. */
  onesidednessOf({ hook, tool }: Pick<HookCall, 'hook' | 'tool'>): string | undefined {
    const tally = this.#ofCalls.get(`${hook} ${tool}`);
    return tally && onesidedness(tally, this.#ofCalls);
  }

  /** The same, of any preflight hook that read the arguments of one of these tools, or of any tool. */
  onesidednessAbout(tools: readonly string[] | undefined): string | undefined {
    const tallies = [...this.#ofCalls.values()].filter(
      ({ tool = '', readExamples: read }) => read && (tools?.includes(tool) ?? true),
    );
    return tallies.map((tally) => onesidedness(tally, this.#ofCalls)).find(Boolean);
  }

  /** The same, of any hook that read the past. */
  onesidednessOfPasts(): string | undefined {
    return [...this.#ofPasts.values()].map((tally) => onesidedness(tally, this.#ofPasts)).find(Boolean);
  }
}

function tallyOf(tallies: Map<string, Tally>, { hook, tool }: HookCall): Tally {
  const key = `${hook} ${tool}`;
  const tally = tallies.get(key) ?? { hook, tool, verdicts: new Set(), readExamples: false, readContext: false };
  tallies.set(key, tally);
  return tally;
}

function onesidedness(tally: Tally, all: ReadonlyMap<string, Tally>): string | undefined {
  const { hook, tool, verdicts, readExamples: readsThem, readContext } = tally;
  const name = nameOf(tally);
  if (hook === 'shouldStopAfterTurn' || hook === 'afterReply') {
    if (!readsThem || (verdicts.has('yes') && verdicts.has('no'))) return undefined;
    return `${name} gave the same answer to every example: give one for its other answer, in texts, results or calls`;
  }
  if (hook === 'needsApproval') {
    // One that reads nothing is a function only so that it can read something else, such as a flag that a tool sets.
    if (!verdicts.has('no') && (readsThem || !readContext))
      return `${name} never said no: give an example call that needs no approval, or set it to true`;
    return readsThem && !verdicts.has('yes') ? `${name} never said yes: give an example call that needs it` : undefined;
  }
  if (!readsThem) return undefined;
  if (!verdicts.has('no')) return `${name} blocked every example call of ${tool}: give one that it lets through`;
  const hasBlocked = [...all.values()].some((other) => other.hook === hook && other.verdicts.has('yes'));
  return hasBlocked ? undefined : `${name} never blocked a call: give an example of ${tool} that it blocks`;
}
