// Tools that read `context` and `deps` fit wherever options or a handle are taken.

import { Agent, agentTool, runLoop, tool, type ToolContext, type WorkflowTypes } from 'loopchart';
import { chatHandler, toUIMessages } from 'loopchart/ai-sdk';
import { atMost, canRun, check } from 'loopchart/check';
import { compaction } from 'loopchart/compaction';
import { memoryStore, openConversation } from 'loopchart/durable';
import { replay, scriptedModel } from 'loopchart/testing';
import { expectTypeOf } from 'vitest';
import { setup } from 'xstate';
import { z } from 'zod';

const refund = tool({
  name: 'refund',
  description: 'Pay money back.',
  parameters: z.object({ amount: z.number() }),
  needsApproval: ({ amount }) => amount > 20,
  execute: (_args, { deps }: ToolContext<{ customer: string }, { bank: URL }>) => ({ at: deps.bank.href }),
});
const tools = [refund];

const workflow = setup({ types: {} as WorkflowTypes<typeof tools> }).createMachine({
  on: {
    'call.refund': { guard: ({ event }) => expectTypeOf(event.args).toEqualTypeOf<{ amount: number }>() },
    'result.refund': { guard: ({ event }) => expectTypeOf(event.result).toEqualTypeOf<{ at: string }>() },
  },
});

const model = scriptedModel([]);
const options = { model, tools, workflow, context: { customer: 'c' }, deps: { bank: new URL('http://127.0.0.1') } };

const report = await check(options, { properties: [atMost(1, refund), canRun(refund)] });
await report.violations[0]?.replay({ options });
// @ts-expect-error -- the tool needs deps.bank
await check({ ...options, deps: {} });
await replay([], options);
await runLoop('Hi.', options);

const agent = new Agent({ ...options, ...compaction() });
agent.configure({ tools: [...agent.state.tools, refund] });
toUIMessages(agent);
const clock = tool({ name: 'clock', description: 'The time.', execute: () => 'Noon.' });
const clerk = agentTool({ name: 'clerk', description: 'Refunds.', model, tools: [clock, refund] });
new Agent({ ...options, tools: [clerk] });
// @ts-expect-error -- the child's tool needs deps.bank
new Agent({ ...options, tools: [clerk], deps: {} });
// @ts-expect-error -- the same, of the child's own deps
agentTool({ name: 'clerk', description: 'Refunds.', model, tools, deps: { token: 't' } });
chatHandler({
  canOpen: () => true,
  canDecide: () => true,
  open: ({ id }) => openConversation({ store: memoryStore(), id, ...options }),
});

// A stored conversation has its own context, so a manager's route and a replay need not know it.
const { context: _stored, ...code } = options;
const address = { store: memoryStore(), id: 'chat' };
const reopened = await openConversation({ ...address, ...code, tools: [clock, refund, clerk], create: false });
expectTypeOf(reopened.state.context).toEqualTypeOf<{ customer: string }>();
await replay([], code);
// @ts-expect-error -- it may be new, and would then have no context
await openConversation({ ...address, ...code });
// @ts-expect-error -- deps are never stored
await openConversation({ ...address, model, tools, create: false });
// @ts-expect-error -- the tool needs context.customer
await openConversation({ ...address, ...code, create: false, context: { user: 'u' } });
// @ts-expect-error -- the same
await replay([], { ...code, context: { user: 'u' } });
