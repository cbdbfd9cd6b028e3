// What the compiler must accept and refuse. It is compiled by ../types.test.ts, and never run.

import { toStandardJsonSchema } from '@valibot/to-json-schema';
import { type } from 'arktype';
import {
  Agent,
  runLoop,
  tool,
  toolResult,
  type AgentHandle,
  type AgentMessage,
  type RunError,
  type RunResult,
  type ToolContext,
  type WorkflowEvent,
} from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import * as v from 'valibot';
import { expectTypeOf } from 'vitest';
import { z } from 'zod';

declare module 'loopchart' {
  interface CustomMessages {
    note: { role: 'note'; file: string };
  }
}

const model = scriptedModel([]);
const about = { name: 'read', description: 'Read' };

const tools = [
  tool({
    ...about,
    parameters: z.object({ size: z.number().default(1), day: z.string().transform((day) => new Date(day)) }),
    needsApproval: ({ size }) => size > 1,
    execute: (args) => expectTypeOf(args).toEqualTypeOf<{ size: number; day: Date }>(),
  }),
  tool({
    ...about,
    parameters: type({ path: 'string' }),
    execute: (args) => expectTypeOf(args).toEqualTypeOf<{ path: string }>(),
  }),
  tool({
    ...about,
    parameters: toStandardJsonSchema(v.object({ on: v.boolean() })),
    execute: (args) => expectTypeOf(args).toEqualTypeOf<{ on: boolean }>(),
  }),
  tool({
    ...about,
    parameters: { type: 'object', properties: { path: { type: 'string' } } },
    execute: (args) => expectTypeOf(args).toEqualTypeOf<Record<string, unknown>>(),
  }),
  tool({ ...about, execute: () => toolResult({ content: 'Bye', terminate: true }) }),
];

// @ts-expect-error -- the schema has no such field
tool({ ...about, parameters: z.object({ path: z.string() }), execute: ({ file }) => file });
// @ts-expect-error -- the schema gives a string
tool({ ...about, parameters: z.object({ path: z.string() }), execute: (args: { path: number }) => args });
// @ts-expect-error -- content is text or blocks
toolResult({ content: 7 });

const forCustomer = tool({
  ...about,
  execute: (_, { context }: ToolContext<{ customer: string }>) => context.customer,
});

const agent = new Agent({
  model,
  tools: [...tools, forCustomer],
  context: { customer: 'c1' },
  beforeToolCall: ({ context }) => void expectTypeOf(context).toEqualTypeOf<{ customer: string }>(),
  convertToLlm: (messages) =>
    messages.map((message) =>
      message.role === 'note' ? { role: 'user', content: [{ type: 'text', text: message.file }] } : message,
    ),
});
expectTypeOf(agent.state.context).toEqualTypeOf<{ customer: string }>();

export const refused = [
  // @ts-expect-error -- a model is required
  new Agent({}),
  // @ts-expect-error -- the limit is called turns
  new Agent({ model, limits: { maxTurns: 1 } }),
  // @ts-expect-error -- the tool needs another context
  new Agent({ model, tools: [forCustomer], context: { customer: 7 } }),
  // @ts-expect-error -- a custom role must be converted
  new Agent({ model, convertToLlm: (messages) => messages }),
  // @ts-expect-error -- this role was not declared
  agent.steer({ role: 'memo' }),
  // @ts-expect-error -- limits cannot be configured
  agent.configure({ limits: {} }),
];

expectTypeOf(agent.steer({ role: 'note', file: 'a.txt' }).delivered).toEqualTypeOf<Promise<boolean>>();
expectTypeOf(agent.state.messages).toExtend<readonly (AgentMessage & { id: string; timestamp: number })[]>();
expectTypeOf(await agent.approve('id')).toEqualTypeOf<'accepted' | 'duplicate' | 'unknown'>();
expectTypeOf<RunError['result']['reason']>().toEqualTypeOf<'error'>();

agent.subscribe((event) => {
  if (event.type === 'message_update') expectTypeOf(event.delta.text).toBeString();
  // @ts-expect-error -- only an update has a delta
  return event.delta;
});

// Rule 12: half an answer never passes for a whole one.
const output = z.object({ count: z.number() });
for (const result of [await agent.prompt('Go', { output }), await runLoop('Go', { model, output })]) {
  expectTypeOf(result.text).toEqualTypeOf<string | undefined>();
  if (result.reason === 'completed' || result.reason === 'terminated') {
    expectTypeOf(result.text).toBeString();
    expectTypeOf(result.output).toEqualTypeOf<{ count: number }>();
  } else {
    expectTypeOf(result.partialText).toBeString();
    expectTypeOf(result.text).toBeUndefined();
    expectTypeOf(result.output).toBeUndefined();
  }
  if (result.reason === 'suspended')
    expectTypeOf(result.pendingApprovals[0]?.approvalId).toExtend<string | undefined>();
}
expectTypeOf((await agent.prompt('Go')).output).toBeUndefined();

// @ts-expect-error -- the tool reads a context that this agent does not have
export const withoutContext = new Agent({ model, tools: [forCustomer] });

// `deps` is inferred for hooks, and must have what the tools need.
const lookUp = tool({
  name: 'lookUp',
  description: 'Look up',
  execute: (_args, { deps }: ToolContext<unknown, { db: Map<string, number> }>) => deps.db.get('a'),
});
export const withDeps = [
  new Agent({
    model,
    tools: [lookUp],
    deps: { db: new Map<string, number>(), token: 'secret' },
    beforeToolCall: ({ deps }) => void expectTypeOf(deps.token).toBeString(),
  }),
  // @ts-expect-error -- the tool needs deps.db
  new Agent({ model, tools: [lookUp], deps: { token: 'secret' } }),
];
export const anyHandle: AgentHandle = withDeps[0] as Agent;

{
  const choose = tool({
    name: 'choose',
    description: 'Ask',
    parameters: z.object({ among: z.array(z.string()) }),
    resultSchema: z.object({ index: z.number() }),
  });
  const read = (event: Extract<WorkflowEvent<[typeof choose]>, { type: 'result.choose' }>): string | undefined => {
    // @ts-expect-error -- resultSchema types the result
    void event.result.missing;
    return event.args.among[event.result.index];
  };
  void read;
  // @ts-expect-error -- a misspelt execute
  tool({ name: 'choose', description: 'Ask', run: () => 'Done' });
}

// One function can report the result of any run.
export const anyRun = (handle: AgentHandle): Promise<RunResult>[] => [
  handle.prompt('Hi'),
  handle.continue(),
  handle.regenerate(),
  handle.compact(),
];
