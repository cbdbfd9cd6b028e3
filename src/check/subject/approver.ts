// What `onApproval` says to each example call. It usually asks a person, so it is run only if its code shows that it
// does nothing but work an answer out from the request. Any other may give any answer.

import { setImmediate as nextTask } from 'node:timers/promises';
import { canonical, isObject, toJson, type Json } from '../../kernel/json.ts';
import type { ApprovalRequest } from '../../kernel/records/events.ts';
import { schemaOf, type Tool } from '../../kernel/tools/tool.ts';
import type { UserCode } from '../code/user-code.ts';
import { isDeeplyFrozen, tripwire } from '../hooks/samples.ts';
import type { ExampleCall } from './calls.ts';

type Request = Pick<ApprovalRequest, 'toolName' | 'args' | 'repeats' | 'fromTool'>;

/** The options of the agent whose `onApproval` is asked. */
export interface Asked {
  onApproval?(request: never): unknown;
  context?: unknown;
  deps?: unknown;
}

/** Of one tool's first calls, or of its repeats. */
interface Answers {
  byArguments: Map<string, boolean | undefined>;
  readArguments: boolean;
}

const FIELDS = ['toolName', 'args', 'repeats'];
/** No answer depends on these, but a line for the log may be made of them. */
const IDS = { approvalId: 'check', toolCallId: 'check' };
const NO_ANSWER_YET = Symbol();

const UNKNOWN_RULE =
  'onApproval has a rule of its own, and does more than work out a yes or a no: check with the rule alone as onApproval, or with none if a person may give any answer';

const keyOf = ({ toolName, repeats }: Request): string => `${repeats} ${toolName}`;

/** Those of `context` and `deps` that are in every real request as they are here. */
const frozenOptionsOf = ({ context, deps }: Asked): object =>
  Object.fromEntries(Object.entries({ context, deps }).filter(([, one]) => one !== undefined && isDeeplyFrozen(one)));

/** Undefined for anything but a plain yes or no that comes at once. To return nothing is to say no. */
async function ask(asked: Asked, request: object): Promise<boolean | undefined> {
  try {
    const answer = asked.onApproval?.({ ...IDS, ...frozenOptionsOf(asked), ...request } as never);
    const verdict = (await Promise.race([answer, nextTask(NO_ANSWER_YET)])) ?? false;
    const approved = isObject(verdict) && Object.keys(verdict).every(isPlainField) ? verdict.approved : verdict;
    return typeof approved === 'boolean' ? approved : undefined;
  } catch {
    return undefined;
  }
}

const isPlainField = (key: string): boolean => ['approved', 'reason', 'by'].includes(key);

export class Approver {
  readonly asked: Asked;
  readonly isRun: boolean;
  /** It does not leave every request to a person, so it may never give the answer that a path takes. */
  readonly #hasOwnRule: boolean;
  readonly #answers = new Map<string, Answers>();
  /** One that never does is most likely a test's stand-in for a person, so no proof rests on its answers. */
  saysNo = false;

  constructor(asked: Asked, code: UserCode) {
    this.asked = asked;
    const onApproval: unknown = Reflect.get(asked, 'onApproval');
    this.isRun = code.onlyComputesFrom(onApproval, [...FIELDS, ...Object.keys(frozenOptionsOf(asked))]);
    this.#hasOwnRule = code.judgesCalls(onApproval);
  }

  async learn(calls: readonly ExampleCall[], tools: ReadonlyMap<string, Tool>): Promise<void> {
    for (const { name: toolName, arguments: written = {} } of this.isRun ? calls : []) {
      const validated = await schemaOf(tools.get(toolName) as Tool).validate(written);
      if (validated.issues !== undefined) continue;
      const args = toJson(validated.value);
      await this.#learn({ toolName, args });
      await this.#learn({ toolName, args, repeats: 'unknownOutcome' });
    }
  }

  async #learn(request: Request): Promise<void> {
    const answers = this.#answers.get(keyOf(request)) ?? { byArguments: new Map(), readArguments: false };
    this.#answers.set(keyOf(request), answers);
    const args = tripwire(Object(request.args) as object, () => (answers.readArguments = true));
    await ask(this.asked, { ...request, args });
    const answer = await ask(this.asked, request);
    answers.byArguments.set(canonical(request.args), answer);
    if (answer === false) this.saysNo = true;
  }

  /** Undefined if it is not known. What a running tool asks about is made up, so that never is. */
  answerTo(request: Request): boolean | undefined {
    const answers = request.fromTool ? undefined : this.#answers.get(keyOf(request));
    if (!answers) return undefined;
    const { byArguments, readArguments } = answers;
    return readArguments ? byArguments.get(canonical(request.args)) : [...byArguments.values()][0];
  }

  /** A proof may not rest on an answer that turns on the arguments, unless the examples bring out both. */
  provenAnswerTo(request: Request): boolean | undefined {
    const answers = this.#answers.get(keyOf(request));
    const isOnesided = answers?.readArguments && new Set(answers.byArguments.values()).size < 2;
    return isOnesided || !this.saysNo ? undefined : this.answerTo(request);
  }

  /** Equal for calls that it treats alike. */
  traitsOf(toolName: string, args: Json): unknown {
    const requests: Request[] = [
      { toolName, args },
      { toolName, args, repeats: 'unknownOutcome' },
    ];
    return requests.map((request) => [this.answerTo(request), this.provenAnswerTo(request)]);
  }

  /** Set if a real run would not have this decision. */
  doubtOf(request: Request, { approved, args }: { approved: boolean; args?: unknown }): string | undefined {
    const answer = this.answerTo(request);
    // What a nested agent passes up is judged in that agent's own run.
    if (answer === undefined) return this.#hasOwnRule && !request.fromTool ? UNKNOWN_RULE : undefined;
    if (answer === approved && !args) return undefined;
    if (!this.saysNo && !this.#answers.get(keyOf(request))?.readArguments)
      return 'onApproval never says no: leave it out if it stands in for a person, or else set bounds.approvals to ["grant"]';
    return `onApproval gave one answer to every example of ${request.toolName}: give a call for its other answer`;
  }
}
