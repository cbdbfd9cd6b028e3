// Runs a real Agent once for each way that things can go, through its public methods, and merges nothing. It shares no
// code with the checker.

import { setImmediate as rest } from 'node:timers/promises';
import { Agent, ModelError, toolResult } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { everyPath } from './paths.ts';

function repliesFor(calls, { replies, callsPerReply, tokens }) {
  const alphabet = [...calls, ...(replies.includes('unknownTool') ? [{ name: 'no_such_tool' }] : [])];
  const pairs = callsPerReply > 1 ? alphabet.flatMap((first) => alphabet.map((second) => [first, second])) : [];
  const finished = [
    { text: 'Done.' },
    ...[...alphabet.map((call) => [call]), ...pairs].map((toolCalls) => ({ toolCalls })),
    ...(replies.includes('cut') ? [[], ...calls.map((call) => [call])] : []).map((toolCalls) => ({
      toolCalls,
      stopReason: 'length',
    })),
    ...(replies.includes('paused') ? [{ stopReason: 'paused' }] : []),
    ...(replies.includes('refusal') ? [{ stopReason: 'refusal' }] : []),
  ];
  return [
    ...tokens.flatMap((size) => finished.map((reply) => ({ ...reply, usage: { input: size / 2, output: size / 2 } }))),
    ...(replies.includes('hardError') ? [{ error: new ModelError('invalid_request', 'No.') }] : []),
  ];
}

async function runOnce(options, replies, bounds, pick, seen: Set<string>) {
  const waits = new Set<{ answers: unknown[]; give(answer): void; isRequest?: boolean }>();
  const waitFor = (answers, isRequest = false) => new Promise((give) => waits.add({ answers, give, isRequest }));
  const [approved, running, succeeded] = [new Set(), new Set(), new Set()];
  const tools = options.tools.map((tool) => ({
    ...tool,
    async execute(_args, { toolCallId }) {
      seen.add(`runs ${tool.name}`);
      if (!approved.has(toolCallId)) seen.add(`unapproved ${tool.name}`);
      if (running.add(toolCallId).size > 1) seen.add('two at once');
      if (tool.name === 'b' && !succeeded.has('a')) seen.add('b before a');
      const outcome = await waitFor([...bounds.tools, ...(bounds.results ?? [])]);
      if (typeof outcome !== 'string') return outcome;
      if (outcome === 'fail') throw new Error('The tool failed.');
      return toolResult({ content: 'ok', terminate: outcome === 'terminate' });
    },
  }));
  const agent = new Agent({ ...options, tools, model: scriptedModel(() => waitFor(replies, true)), onError: () => {} });

  const left = { steering: bounds.steering, followUps: bounds.followUps, stops: bounds.stops, aborts: bounds.aborts };
  const acts = {
    steering: () => agent.steer('Change course.'),
    followUps: () => agent.followUp('One more thing.'),
    stops: () => agent.stop(),
    aborts() {
      for (const wait of waits) if (wait.isRequest) waits.delete(wait);
      agent.abort();
    },
  };
  const userMoves = () =>
    Object.keys(left)
      .filter((kind) => left[kind] > 0)
      .map((kind) => () => (left[kind]--, acts[kind]()));

  let turns = 0;
  agent.subscribe((event) => {
    if (event.type === 'agent_start') turns = 0;
    if (event.type === 'agent_end') seen.add(`ends ${event.reason}`);
    if (event.type === 'approval_end' && event.approved) approved.add(event.toolCallId);
    if (event.type === 'tool_execution_end') running.delete(event.toolCallId);
    if (event.type === 'tool_execution_end' && !event.isError) succeeded.add(event.toolName);
    const { role, stopReason } = event.type === 'message_end' ? event.message : {};
    if (role === 'assistant' && stopReason !== 'error' && stopReason !== 'aborted') seen.add(`turn ${++turns}`);
    if (event.type !== 'message_update') pick([() => {}, ...userMoves()])();
  });

  agent.prompt('Do the task.').catch(() => {});
  for (;;) {
    await rest();
    if (agent.actor.getSnapshot().children.run?.getSnapshot().matches({ 'awaiting-approval': 'suspended' }))
      seen.add('ends suspended');
    const mayDecide = agent.state.status !== 'aborting';
    const moves = [
      ...[...waits].flatMap((wait) => wait.answers.map((answer) => () => (waits.delete(wait), wait.give(answer)))),
      ...(mayDecide ? agent.state.pendingApprovals : []).flatMap(({ approvalId }) => [
        () => agent.approve(approvalId),
        () => agent.deny(approvalId),
      ]),
    ];
    if (moves.length === 0) return void (agent.state.isStreaming && seen.add('hangs'));
    void pick([...moves, ...userMoves()])();
  }
}

/** Everything that was seen in any run. Undefined if there are more than `most` runs. */
export async function bruteForce(options, calls, bounds, most: number) {
  const seen = new Set<string>();
  const replies = repliesFor(calls, bounds);
  const isComplete = await everyPath(most, (pick) => runOnce(options, replies, bounds, pick, seen));
  return isComplete ? seen : undefined;
}
