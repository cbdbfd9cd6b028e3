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
  const agent = new Agent({
    ...options,
    initialState: { tools },
    streamFn: (_model, { messages }) => streamOf(script.reply(messages)),
    beforeToolCall: async ({ toolCall }) => script.before(toolCall.id),
    afterToolCall: async ({ toolCall }) => script.after(toolCall.id),
    finishTurn: () => (script.shouldStop() ? { action: 'end' } : undefined),
  });
  agent.subscribe(script.listen);
  return {
    prompt: (message) => agent.prompt(message),
    steer: (message) => agent.steer(message),
    followUp: (message) => agent.followUp(message),
    messages: () => agent.state.messages,
    hasQueued: () => agent.hasQueuedMessages(),
  };
}
