// Plays a scenario on loopchart.

import { Agent, toolResult } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { TOOLS } from './scenario.js';

export function open(options, script) {
  const agent = new Agent({
    ...options,
    model: scriptedModel(({ messages }) => script.reply(messages)),
    tools: TOOLS.map((tool) => ({
      ...tool,
      execute: async ({ id }, { update }) => toolResult(await script.execute(id, update)),
    })),
    beforeToolCall: ({ toolCall }) => script.before(toolCall.id),
    afterToolCall: ({ toolCall }) => script.after(toolCall.id),
    shouldStopAfterTurn: script.shouldStop,
  });
  agent.subscribe(script.listen);
  return {
    prompt: (message) => agent.prompt(message),
    // Input never wakes Pi's agent.
    steer: (message) => agent.steer(message, { wake: false }),
    followUp: (message) => agent.followUp(message, { wake: false }),
    messages: () => agent.state.messages,
    hasQueued: () => agent.state.queued.length > 0,
  };
}
