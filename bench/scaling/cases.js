// What is measured at several sizes. A case's `setUp(size, origin)` gives the work to time, which checks itself.

import { equal } from 'node:assert/strict';
import { setImmediate as nextTick } from 'node:timers/promises';
import { filler, SYSTEM_PROMPT, TOOL } from '../harness/workloads.js';

const PROMPTS = 10;

/** An in-process model that keeps nothing: it asks for `calls` calls in each of `toolTurns` turns, and then stops. */
export function localModel({ toolTurns = 1, calls = 1, deltas = 10 } = {}) {
  let [requests, id] = [0, 0];
  return {
    provider: 'bench',
    id: 'local',
    async stream(_request, reply) {
      for (let i = 0; i < deltas; i++) reply.text(' word');
      if (++requests % (toolTurns + 1))
        for (let i = 0; i < calls; i++)
          reply.append(reply.open('toolCall', { id: `call_${++id}`, name: TOOL.name }), `{"id":${id},"text":"x"}`);
      return { stopReason: 'stop' };
    },
  };
}

async function local(script) {
  const loopchart = await import('loopchart');
  const tools = [loopchart.tool({ ...TOOL, execute: () => 'Done.' })];
  return { ...loopchart, options: { model: localModel(script), tools, limits: { turns: Infinity } } };
}

function assertRan({ reason, messages }, { toolTurns = 1, calls = 1 } = {}) {
  equal(reason, 'completed');
  equal(messages.filter(({ role, isError }) => role === 'toolResult' && !isError).length, toolTurns * calls);
}

async function repeat(count, work) {
  for (let i = 0; i < count; i++) await work(i);
}

/** One run of a script on a new agent, `runs` times. */
async function runsOf(script, runs = 1) {
  const { Agent, options } = await local(script);
  return () => repeat(runs, async () => assertRan(await new Agent(options).prompt('Go.'), script));
}

/**
 * Ten requests on the Anthropic wire that each hold `payload`. The reference sends the same payload with
 * `JSON.stringify` and `fetch`, and reads the reply without parsing it.
 */
const sending = (payloadOf, agentsOf) => ({
  leastBytes: (size) => PROMPTS * 0.8 * JSON.stringify(payloadOf(size)).length,
  async setUp(size, origin) {
    const { Agent, tool } = await import('loopchart');
    const { modelFor } = await import('../contenders/loopchart.js');
    const base = { model: await modelFor('anthropic', origin), systemPrompt: SYSTEM_PROMPT };
    const payload = payloadOf(size);
    return async () => {
      const agent = new Agent({ ...base, ...agentsOf(payload, tool) });
      await repeat(PROMPTS, async () => equal((await agent.prompt('Go on.')).reason, 'completed'));
    };
  },
  reference(size, origin) {
    const payload = payloadOf(size);
    const post = () => fetch(`${origin}/v1/messages`, { method: 'POST', body: JSON.stringify(payload) });
    return () => repeat(PROMPTS, async () => (await post()).text());
  },
});

const historyOf = (size) =>
  Array.from({ length: size }, (_, i) => ({
    role: i % 2 ? 'assistant' : 'user',
    content: [{ type: 'text', text: `${i}: ${filler(200)}` }],
  }));

const definitionsOf = (size) =>
  Array.from({ length: size }, (_, i) => ({
    name: `tool_${i}`,
    description: filler(200),
    parameters: {
      type: 'object',
      properties: Object.fromEntries([1, 2, 3, 4, 5].map((n) => [`field_${i}_${n}`, { type: 'string' }])),
    },
  }));

const imageOf = (megabytes) => {
  const data = `iVBORw0KGgoA${Buffer.alloc(megabytes * 1e6, 'picture').toString('base64')}`;
  return [{ role: 'user', content: [{ type: 'image', data, mimeType: 'image/png' }] }];
};

/** `runs` says how many times the work repeats what the title names, where once is too short to time. */
export const CASES = {
  'run-loop': {
    title: '`runLoop`, one tool turn each',
    unit: 'runs',
    sizes: [200, 2000],
    async setUp(size) {
      const { runLoop, options } = await local();
      return () => repeat(size, async () => assertRan(await runLoop('Go.', options)));
    },
  },
  prompt: {
    title: '`prompt` on new agents, one tool turn each',
    unit: 'runs',
    sizes: [200, 2000],
    setUp: (size) => runsOf({}, size),
  },
  conversation: {
    title: '`prompt` on one agent, one tool turn each',
    unit: 'runs',
    sizes: [200, 2000],
    async setUp(size) {
      const { Agent, options } = await local();
      const agent = new Agent(options);
      return () => repeat(size, async () => assertRan(await agent.prompt('Go.')));
    },
  },
  turns: {
    title: 'One long run',
    unit: 'turns',
    sizes: [500, 5000],
    setUp: (size) => runsOf({ toolTurns: size }),
  },
  deltas: {
    title: 'One reply, with a listener',
    unit: 'deltas',
    sizes: [300_000, 3_000_000],
    async setUp(size) {
      const { Agent, options } = await local({ toolTurns: 0, deltas: size });
      return async () => {
        const agent = new Agent(options);
        let seen = 0;
        agent.subscribe(({ type }) => void (seen += type === 'message_update' ? 1 : 0));
        await agent.prompt('Go.');
        equal(seen, size);
      };
    },
  },
  'slow-reader': {
    title: '`events()`, read one to a turn of the event loop',
    unit: 'deltas',
    sizes: [30_000, 300_000],
    async setUp(size) {
      const { Agent, options } = await local({ toolTurns: 0, deltas: size });
      return async () => {
        const agent = new Agent(options);
        const [events, run] = [agent.events(), agent.prompt('Go.')];
        let seen = 0;
        for await (const { type } of events) {
          if (type === 'message_update') seen++;
          await nextTick();
        }
        await run;
        equal(seen, size);
      };
    },
    reference: (size) => () => repeat(size, () => nextTick()),
  },
  batch: {
    title: 'One batch',
    unit: 'calls',
    sizes: [10, 100, 1000],
    runs: (size) => 5000 / size,
    setUp: (size) => runsOf({ calls: size }, 5000 / size),
  },
  history: {
    title: 'Ten prompts after a long history',
    unit: 'messages',
    sizes: [1000, 10_000],
    ...sending(historyOf, (messages) => ({ messages })),
  },
  tools: {
    title: 'Ten prompts with many tools',
    unit: 'tools',
    sizes: [10, 100],
    ...sending(definitionsOf, (definitions, tool) => ({
      tools: definitions.map((definition) => tool({ ...definition, execute: () => 'Done.' })),
    })),
  },
  image: {
    title: 'Ten prompts after an image',
    unit: 'MB',
    sizes: [0.5, 5],
    ...sending(imageOf, (messages) => ({ messages })),
  },
  idle: {
    title: 'Idle agents',
    unit: 'agents',
    sizes: [1000, 10_000],
    async setUp(size) {
      const { Agent, options } = await local();
      return () => Array.from({ length: size }, () => new Agent(options));
    },
    reportsHeap: true,
  },
};
