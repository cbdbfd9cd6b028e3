// Plays a scenario on Pi's agent core. Its model is a function, so nothing is sent anywhere.

import { Agent } from '@earendil-works/pi-agent-core';
import { createAssistantMessageEventStream } from '@earendil-works/pi-ai';
import { TOOLS } from './scenario.js';

const NOTHING = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };

const messageOf = ({ text = '', toolCalls = [] }) => ({
  role: 'assistant',
  content: [...(text ? [{ type: 'text', text }] : []), ...toolCalls],
  stopReason: toolCalls.length > 0 ? 'toolUse' : 'stop',
  usage: { ...NOTHING, totalTokens: 0, cost: { ...NOTHING, total: 0 } },
  timestamp: 0,
});

function streamOf(reply) {
  const stream = createAssistantMessageEventStream();
  stream.push({ type: 'start', partial: messageOf({}) });
  void reply.then(messageOf).then((message) => stream.push({ type: 'done', reason: message.stopReason, message }));
  return stream;
}

export function open(options, script) {
  const tools = TOOLS.map((tool) => ({
    ...tool,
    label: tool.name,
    execute: (_callId, { id }, _signal, update) => script.execute(id, update),
  }));
  // Input that a stopped run left waiting goes before loopchart's next prompt, and after Pi's. So Pi is handed it first.
  let waiting = [];
  let hasStopped = false;
  const agent = new Agent({
    ...options,
    initialState: { tools },
    streamFn: (_model, { messages }) => streamOf(script.reply(messages)),
    beforeToolCall: async ({ toolCall }) => script.before(toolCall.id),
    afterToolCall: async ({ toolCall }) => script.after(toolCall.id),
    finishTurn() {
      hasStopped = script.shouldStop();
      return hasStopped ? { action: 'end' } : undefined;
    },
  });
  // One listener, because Pi awaits each before it calls the next.
  agent.subscribe((event) => {
    const { type, message } = event;
    if (type === 'message_end') waiting = waiting.filter((input) => input.message !== message);
    if (type === 'agent_end' && hasStopped) for (const input of waiting) input.isParked = true;
    script.listen(event);
  });
  function queue(verb, message) {
    waiting.push({ verb, message, isParked: false });
    agent[verb](message);
  }
  function prompt(message) {
    agent.clearAllQueues();
    for (const input of waiting) if (!input.isParked) agent[input.verb](input.message);
    return agent.prompt([...waiting.filter(({ isParked }) => isParked).map((input) => input.message), message]);
  }
  return {
    prompt,
    steer: (message) => queue('steer', message),
    followUp: (message) => queue('followUp', message),
    messages: () => agent.state.messages,
    hasQueued: () => agent.hasQueuedMessages(),
  };
}
