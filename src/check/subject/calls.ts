// The calls that the model may make of each tool: the user's examples, or else generated ones.

import { canonical, toJson, type JsonObject } from '../../kernel/json.ts';
import type { CompiledSchema } from '../../kernel/schema/schema.ts';
import { schemaOf, type Tool } from '../../kernel/tools/tool.ts';
import type { ScriptedCall } from '../../testing/index.ts';
import { coveringArguments, randomArguments, seeded, type Hints } from '../arguments/index.ts';
import type { UserCode } from '../code/user-code.ts';
import type { Monitor } from '../policies/index.ts';

export interface ExampleCall {
  name: string;
  arguments?: JsonObject;
}

type Call = Required<ExampleCall>;

export interface CallsOfTool {
  covered: Call[];
  hunted: Call[];
  invalid: ScriptedCall;
}

/** How many more calls the hunt draws, for a tool that a property names and for all others together. */
const DRAWS = { named: 40, others: 200 };

export async function accepts(schema: CompiledSchema, value: () => unknown): Promise<boolean> {
  try {
    return (await schema.validate(value())).issues === undefined;
  } catch {
    return false;
  }
}

async function invalidCall(tool: Tool, example: JsonObject): Promise<ScriptedCall> {
  const wrong = Object.keys(example).flatMap((key) => [{ [key]: {} }, { [key]: 'wrong' }]);
  for (const args of [{}, ...wrong.map((field) => ({ ...example, ...field }))])
    if (!(await accepts(schemaOf(tool), () => args))) return { name: tool.name, arguments: args };
  return { name: tool.name, arguments: '{"broken' };
}

const distinct = (calls: readonly Call[]): Call[] => [
  ...new Map(calls.map((call) => [canonical(call), call])).values(),
];

export interface CallSetup {
  /** With those of nested agents. */
  tools: readonly Tool[];
  given: readonly ExampleCall[];
  monitors: readonly Monitor[];
  /** The tools that a property names. */
  named: readonly string[];
  hints: Hints;
  code: UserCode;
}

export class CallSource {
  readonly #setup: CallSetup;
  readonly #given: Call[];
  readonly #known = new Map<Tool, CallsOfTool>();

  constructor(setup: CallSetup) {
    this.#setup = setup;
    const calls = setup.given.map(({ name, arguments: args = {} }) => ({ name, arguments: toJson(args) }));
    this.#given = distinct(calls as Call[]);
  }

  get code(): UserCode {
    return this.#setup.code;
  }

  isGiven(tool: string): boolean {
    return this.#given.some(({ name }) => name === tool);
  }

  /** An example that is refused before it reaches any rule would look covered, and show nothing. */
  async checkExamples(): Promise<void> {
    for (const call of this.#given) {
      // A nested agent may have another tool of the same name.
      const tools = this.#setup.tools.filter(({ name }) => name === call.name);
      const complaints = await Promise.all(tools.map((tool) => complaintOf(tool, call.arguments)));
      if (complaints.includes(undefined)) continue;
      throw new TypeError(
        `The example call ${call.name}(${JSON.stringify(call.arguments)}) fails its schema, so it would never run. ` +
          `Mend it in "calls". Calls with invalid arguments are explored without an example.\n${complaints[0]}`,
      );
    }
  }

  async callsOf(tool: Tool): Promise<CallsOfTool> {
    const known = this.#known.get(tool) ?? (await this.#find(tool));
    this.#known.set(tool, known);
    return known;
  }

  async #find(tool: Tool): Promise<CallsOfTool> {
    const { monitors, hints } = this.#setup;
    let covered: Call[] = [];
    let hunted: Call[] = [];
    for (const call of this.#given)
      if (call.name === tool.name && (await accepts(schemaOf(tool), () => call.arguments))) covered.push(call);
    if (covered.length === 0) {
      const generated = await coveringArguments(tool, monitors, hints);
      covered = generated.map((args) => ({ name: tool.name, arguments: args }));
      hunted = distinct([...covered, ...(await this.#draw(tool))]).slice(covered.length);
    }
    return { covered, hunted, invalid: await invalidCall(tool, (covered[0] as Call).arguments) };
  }

  async #draw(tool: Tool): Promise<Call[]> {
    const { tools, monitors, named, hints } = this.#setup;
    const share = Math.min(DRAWS.named, Math.ceil(DRAWS.others / tools.length));
    const random = seeded(tools.indexOf(tool) + 1);
    const calls: Call[] = [];
    for (let left = named.includes(tool.name) ? DRAWS.named : share; left > 0; left--) {
      const args = await randomArguments(tool, monitors, random, hints);
      if (args) calls.push({ name: tool.name, arguments: args });
    }
    return calls;
  }
}

async function complaintOf(tool: Tool, args: JsonObject): Promise<string | undefined> {
  try {
    return (await schemaOf(tool).validate(args)).issues;
  } catch (error) {
    return String(error);
  }
}
