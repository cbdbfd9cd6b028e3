// A random fault-free conversation as plain data, and the parts of playing it that are the same for every loop.

import fc from 'fast-check';

const sometimes = (weight) => fc.integer({ min: 0, max: 99 }).map((draw) => draw < weight);
const verb = fc.constantFrom('steer', 'followUp');
const maybeInput = fc.oneof({ arbitrary: fc.constant(undefined), weight: 6 }, { arbitrary: verb, weight: 1 });
const mode = fc.constantFrom('one-at-a-time', 'all');

const call = fc.record({
  tool: fc.constantFrom('free', 'free', 'free', 'free', 'free', 'free', 'alone', 'missing'),
  fate: fc.constantFrom(
    ...'works works works works fails throws blocked invalid before-throws after-throws'.split(' '),
  ),
  ticks: fc.integer({ min: 1, max: 4 }),
  updates: sometimes(30),
  rewritten: sometimes(15),
  terminates: sometimes(30),
  input: maybeInput,
});

const reply = fc.record({
  text: sometimes(70),
  calls: fc.array(call, { maxLength: 4 }),
  stops: sometimes(7),
  input: maybeInput,
});

const scenario = fc.record({
  toolExecution: fc.constantFrom('parallel', 'parallel', 'sequential'),
  steeringMode: mode,
  followUpMode: mode,
  prompts: fc.integer({ min: 1, max: 2 }),
  replies: fc.array(reply, { minLength: 1, maxLength: 6 }),
  waiting: fc.array(verb, { maxLength: 3 }),
  // Sent by a listener, from the event with this position.
  fromListener: fc.array(fc.record({ at: fc.nat(40), verb }), { maxLength: 5 }),
});

export const scenarioOf = (seed) => fc.sample(scenario, { seed, numRuns: 1, unbiased: true })[0];

export const TOOLS = [{ name: 'free' }, { name: 'alone', executionMode: 'sequential' }].map((tool) => ({
  ...tool,
  description: 'Does what the scenario says',
  parameters: { type: 'object', properties: { id: { type: 'string' } }, required: ['id'] },
}));

const text = (value) => [{ type: 'text', text: value }];
const tick = () => new Promise((resolve) => setImmediate(resolve));

/** Each library words its own errors, so only the scenario's words are compared, which are in «». */
function summary({ role, content, toolCallId, toolName, isError }) {
  const words = (block) => (isError ? (/«.*»/.exec(block.text)?.[0] ?? '') : block.text);
  const blocks = content.map((block) =>
    block.type === 'toolCall' ? `${block.name}#${block.id}(${JSON.stringify(block.arguments)})` : words(block),
  );
  return [role, toolName, toolCallId, isError && 'error', ...blocks].filter(Boolean).join(' ');
}

function describe(event) {
  const { type, message, toolCallId, toolName } = event;
  if (type === 'message_start') return `${type} ${message.role === 'assistant' ? 'assistant' : summary(message)}`;
  if (type === 'message_end') return `${type} ${summary(message)}`;
  if (type === 'turn_end') return `${type} ${[message, ...event.toolResults].map(summary).join(' | ')}`;
  if (type === 'agent_end') return `${type} ${conversation(event.messages)}`;
  return [type, toolName, toolCallId, event.isError && 'error'].filter(Boolean).join(' ');
}

// Pi keeps its system prompt and tool list as messages. Here they are fields of a request.
const isSystem = (message) => message?.role === 'system';
const conversation = (messages) =>
  messages
    .filter((message) => !isSystem(message))
    .map(summary)
    .join(' | ');

/** Plays a scenario on the loop that `open` adapts, and gives a line for each thing that a user could see. */
export async function play({ replies, prompts, waiting, fromListener, ...options }, open) {
  const trace = [];
  const calls = new Map();
  let [requests, events, inputs] = [0, 0, 0];
  const send = (how) => how && loop[how]({ role: 'user', content: text(`${how} ${++inputs}`) });

  const loop = open(options, {
    async reply(messages) {
      const request = conversation(messages);
      // loopchart opens the reply before it calls the model, and Pi after. By now both have.
      await tick();
      trace.push(`request ${request}`);
      const planned = replies[requests++] ?? { text: true, calls: [] };
      send(planned.input);
      const toolCalls = planned.calls.map((each, index) => {
        const id = `c${requests}_${index}`;
        calls.set(id, each);
        return { type: 'toolCall', id, name: each.tool, arguments: each.fate === 'invalid' ? {} : { id } };
      });
      return { text: planned.text || toolCalls.length === 0 ? `reply ${requests}` : '', toolCalls };
    },
    before(id) {
      trace.push(`before ${id}`);
      if (calls.get(id).fate === 'before-throws') throw new Error(`«before ${id}»`);
      return calls.get(id).fate === 'blocked' ? { block: true, reason: `«blocked ${id}»` } : undefined;
    },
    async execute(id, update) {
      const { fate, ticks, updates, terminates, input } = calls.get(id);
      trace.push(`execute ${id}`);
      // Whole turns of the event loop, so that the order in which calls finish does not depend on microtasks.
      for (let count = 0; count < ticks; count++) await tick();
      if (updates) update({ content: text('working') });
      send(input);
      if (fate === 'throws') throw new Error(`«thrown ${id}»`);
      return { content: text(`«result ${id}»`), isError: fate === 'fails', terminate: terminates };
    },
    after(id) {
      if (calls.get(id).fate === 'after-throws') throw new Error(`«after ${id}»`);
      return calls.get(id).rewritten ? { content: text(`«rewritten ${id}»`), isError: false } : undefined;
    },
    shouldStop: () => replies[requests - 1]?.stops === true,
    listen(event) {
      if (['message_update', 'tool_call_start', 'tool_run_start'].includes(event.type) || isSystem(event.message))
        return;
      trace.push(describe(event));
      for (const { at, verb: how } of fromListener) if (at === events) send(how);
      events++;
    },
  });

  waiting.forEach(send);
  for (let count = 1; count <= prompts; count++) await loop.prompt({ role: 'user', content: text(`prompt ${count}`) });
  return [...trace, `history ${conversation(loop.messages())}`, `queued ${loop.hasQueued()}`];
}
