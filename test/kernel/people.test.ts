import fc from 'fast-check';
import { Agent, agentTool, runLoop, textOf, tool } from 'loopchart';
import { memoryStore, openConversation } from 'loopchart/durable';
import { scriptedModel } from 'loopchart/testing';
import { afterEach, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { assertValidRequest } from '../support/contract.ts';
import { cappedAt100 } from '../support/people-scenario.ts';
import { calls, never, resultsIn, spyTool, watch } from '../support/script.ts';
import { widened } from '../support/widen.ts';

afterEach(() => void vi.useRealTimers());

const ask = tool({ name: 'ask', description: 'Ask' });

test.each([
  [{ run() {} }, /execute function in place of "run"/],
  [{ excute() {} }, /in place of "excute"/],
  [{ reconcile() {} }, /in place of "reconcile"/],
  [{ execute: undefined }, /Leave it out/],
  [{ outputSchema: z.string() }, /"resultSchema"/],
  [{ resultSchema: 'string' }, /resultSchema of tool "read"/],
  [{ execute() {}, resultSchema: z.string() }, /not both/],
])('a tool with %o is not taken for one whose result comes from outside', (fields, message) => {
  expect(() => tool({ name: 'read', description: 'Read', ...fields })).toThrow(message);
});

test('runLoop and a nested agent refuse a tool without execute', async () => {
  const options = { model: scriptedModel([]), tools: [ask] };
  await expect(runLoop('Go', options)).rejects.toThrow(/"ask" has no execute, and runLoop cannot suspend/);
  expect(() => agentTool({ name: 'clerk', description: 'Helps', ...options })).toThrow(/"clerk" cannot suspend/);
});

test('the verbs refuse what they cannot store or do not know', async () => {
  const agent = new Agent({ model: scriptedModel([calls('ask')]), tools: [ask] });
  await agent.prompt('Go');
  await expect(agent.approve('id', { arguments: {} })).rejects.toThrow(/arguments/);
  await expect(agent.approve('id', { args: { at: () => {} } })).rejects.toThrow(/args\.at is a function/);
  await expect(agent.deny('id', 'No', { args: {} })).rejects.toThrow(/args/);
  await expect(agent.deny('id', 'No', { by: 7 })).rejects.toThrow(/"by" must be a string/);
  await expect(agent.respond('ask', Promise.resolve(1))).rejects.toThrow(/JSON value/);
  expect(agent.state.pendingResults).toHaveLength(1);
});

test('a timeout ends its call although afterToolCall hangs on the last update', async () => {
  vi.useFakeTimers();
  const slow = spyTool('slow', { timeoutMs: 10, execute: (_args, { update }) => update('secret') ?? never() });
  const agent = new Agent({ model: scriptedModel([calls('slow'), 'Done']), tools: [slow], afterToolCall: never });
  const running = agent.prompt('Go');
  await vi.advanceTimersByTimeAsync(6_000);
  expect(textOf(resultsIn((await running).messages)[0])).toMatch(/timed out.*repeat it\.$/);
});

const kinds = fc.array(fc.constantFrom('pay', 'ask', 'quick', 'missing'), { minLength: 1, maxLength: 4 });
const moves = fc.array(
  fc.record({
    verb: fc.constantFrom('approve', 'edit', 'deny', 'respond', 'abortCall', 'abortCall'),
    which: fc.nat(7),
    ticks: fc.nat(40),
    elsewhere: fc.boolean(),
  }),
  { maxLength: 12 },
);
const options = fc.record({
  toolExecution: fc.constantFrom('parallel', 'sequential'),
  maxConcurrentTools: fc.constantFrom(1, 64),
  isCapped: fc.boolean(),
});

async function ticks(count: number): Promise<void> {
  for (let tick = 0; tick < count; tick++) await Promise.resolve();
}

async function openTwo(where: string, all) {
  if (where === 'a store') {
    const shared = { ...all, store: memoryStore(), id: 'chat', pollMs: 1 };
    return [await openConversation(shared), await openConversation(shared)];
  }
  const agent = new Agent({ ...all, commit: where === 'a slow commit' ? () => ticks(5) : undefined });
  return [agent, agent];
}

test.each(['memory', 'a slow commit', 'a store'])(
  'on %s, verbs at any moment leave each call one result, and only what was approved runs',
  async (where) => {
    const property = fc.asyncProperty(
      fc.tuple(kinds, kinds),
      moves,
      options,
      async (batches, planned, { isCapped, ...chosen }) => {
        const replies = batches.map((names, turn) =>
          calls(...names.map((name, at) => ({ id: `${turn}-${at}`, name, arguments: { amount: 30 + 4 * turn + at } }))),
        );
        const ids = replies.flatMap(({ toolCalls }) => toolCalls.map(({ id }) => id));
        const model = scriptedModel([...replies, 'Done']);
        const ran = new Map<string, number>();
        const pay = spyTool('pay', {
          needsApproval: true,
          execute: ({ amount }, { toolCallId }) => ticks(ran.set(toolCallId, amount).size * 7).then(() => 'Paid'),
        });
        const hooks = { beforeToolCall: () => ticks(6), afterToolCall: () => ticks(6) };
        const errors: unknown[] = [];
        const onError = (error: unknown) => void errors.push(error);
        const tools = [pay, ask, spyTool('quick')];
        const [agent, other] = await openTwo(where, {
          model,
          tools,
          onError,
          ...hooks,
          ...chosen,
          workflow: isCapped ? cappedAt100 : undefined,
        });
        const seen = watch(agent);
        const allowed = new Map<string, number>();
        const aborted = new Set<string>();

        async function play({ verb, which, elsewhere }): Promise<void> {
          const handle = elsewhere ? other : agent;
          const id = ids[which % ids.length];
          const request = agent.state.pendingApprovals.at(which % 2 ? -1 : 0);
          if (verb === 'respond') await handle.respond(agent.state.pendingResults[0]?.toolCallId ?? id, 'Yes');
          else if (verb === 'abortCall') {
            if ((await handle.abortCall(id)) === 'accepted') aborted.add(id);
          } else if (request && verb === 'deny') await handle.deny(request.approvalId);
          else if (request) {
            const args = verb === 'edit' ? { amount: 50 + which } : request.args;
            const outcome = await handle.approve(request.approvalId, { args }).catch(({ code }) => code);
            expect(['accepted', 'duplicate', 'unknown', 'edit_refused']).toContain(outcome);
            if (outcome === 'accepted') allowed.set(request.toolCallId, args.amount);
          }
        }

        const underWay: Promise<unknown>[] = [agent.prompt('Go')];
        for (const move of planned) {
          await ticks(move.ticks * 3);
          underWay.push(play(move));
        }
        await Promise.all(underWay);
        for (;;) {
          await other.waitForIdle();
          if ((await agent.waitForIdle()).reason !== 'suspended') break;
          await play({ verb: agent.state.pendingApprovals.length > 0 ? 'approve' : 'respond', which: 0 });
        }

        const results = resultsIn(agent.state.messages);
        expect([errors, textOf(agent.state.messages.at(-1))]).toEqual([[], 'Done']);
        expect(results.map(({ toolCallId }) => toolCallId)).toEqual(ids);
        model.requests.forEach(assertValidRequest);
        for (const [id, amount] of ran) expect(allowed.get(id)).toBe(amount);
        for (const result of results) {
          if (/was aborted/.test(textOf(result))) expect(aborted).toContain(result.toolCallId);
          if (!result.started) expect(ran.has(result.toolCallId)).toBe(false);
        }
        expect(pay.runs).toHaveLength(ran.size);
        if (isCapped) expect(pay.runs.reduce((sum, { amount }) => sum + amount, 0)).toBeLessThanOrEqual(100);
        if (agent === other) expect(seen.named('tool_execution_start')).toHaveLength(ids.length);
        expect(agent.state).toMatchObject({ pendingToolCalls: [], pendingApprovals: [], pendingResults: [] });
        await Promise.all([agent.close?.(), other.close?.()]);
      },
    );
    await fc.assert(property, {
      seed: 18,
      numRuns: widened(3),
      endOnFailure: true,
    });
  },
);
