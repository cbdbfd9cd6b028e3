// Holds one conversation with a real Agent, in which `pick` decides all that the model, the tools, the user, the clock and
// the process do. It shares no code with the checker, and learns of calls from the tools' own `execute`. It needs fake timers.

import { setImmediate as rest } from 'node:timers/promises';
import { Agent, ModelError, textOf } from 'loopchart';
import { memoryStore, openConversation } from 'loopchart/durable';
import { scriptedModel } from 'loopchart/testing';
import { vi } from 'vitest';
import { expireLease, mortal } from '../../../support/store-faults.ts';
import { USER_TEXTS } from './cases.ts';

const MOST_APPLICATION_EVENTS = 2;

function batchesOf(calls, size) {
  if (size === 0) return [];
  const longer = batchesOf(calls, size - 1).flatMap((batch) => calls.map((call) => [...batch, call]));
  return [...calls.map((call) => [call]), ...longer];
}

class Conversation {
  /** What really happened, in the form of a monitor's events. */
  events = [];
  agent;
  #case;
  #pick;
  #left;
  /** What the agent waits for, each with the answers that it may get. */
  #waits = new Set<{ id?: string; answers: unknown[]; give(answer): void }>();
  #keys = new Set();
  #approved = new Set();
  /** By call id: the event that its end will mean. */
  #endings = new Map();
  #callIds = 0;
  #store = memoryStore();
  #process;
  #hasDied = false;

  constructor(testCase, pick) {
    this.#case = testCase;
    this.#pick = pick;
    this.#left = { ...testCase.bounds, events: MOST_APPLICATION_EVENTS };
  }

  async hold() {
    await this.#open();
    this.#prompt(USER_TEXTS[0]);
    for (;;) {
      await rest();
      if (this.#hasDied) {
        await this.#recover();
        continue;
      }
      const moves = this.#moves();
      if (moves.length === 0) return;
      this.#pick(moves)();
    }
  }

  #waitFor(answers, id?) {
    return new Promise((give) => this.#waits.add({ id, answers, give }));
  }

  #forget(id) {
    for (const wait of this.#waits) if (wait.id === id) this.#waits.delete(wait);
  }

  async #reply({ signal }) {
    const { calls, bounds } = this.#case;
    const id = `request ${this.#callIds++}`;
    signal.addEventListener('abort', () => this.#forget(id));
    const errors = bounds.replies.includes('retryableError') ? [new ModelError('overloaded', 'Busy.')] : [];
    const answer = await this.#waitFor(['Done.', ...batchesOf(calls, bounds.callsPerReply), ...errors], id);
    return Array.isArray(answer)
      ? { toolCalls: answer.map((call) => ({ ...call, id: `call ${this.#callIds++}` })) }
      : answer;
  }

  async execute(name, given, { toolCallId, idempotencyKey, context, signal }) {
    const args = { ...given };
    // A stored conversation's context is frozen.
    if (!Object.isFrozen(context.ran)) context.ran[name]++;
    if (!this.#keys.has(idempotencyKey))
      this.events.push({ type: 'call', name, args, approved: this.#approved.has(toolCallId) });
    this.#keys.add(idempotencyKey);
    const { results, bounds } = this.#case;
    const result = await this.#waitFor([...results, ...(bounds.tools.includes('fail') ? ['fail'] : [])], toolCallId);
    if (result !== 'fail') {
      this.#endings.set(toolCallId, { type: 'result', name, args, result });
      return result;
    }
    if (!signal.aborted) this.#endings.set(toolCallId, { type: 'failure', name, args });
    throw new Error('The tool failed.');
  }

  async reconcile(name, args, { toolCallId }) {
    const [result] = this.#case.results;
    const outcome = await this.#waitFor(['done', 'not-run', 'unknown'], toolCallId);
    if (outcome !== 'done') return { outcome };
    this.#endings.set(toolCallId, { type: 'result', name, args: { ...args }, result });
    return { outcome, result };
  }

  async #open() {
    const options = {
      ...this.#case.optionsWith(this),
      model: scriptedModel((request) => this.#reply(request)),
      onError() {},
    };
    if (this.#case.bounds.crashes > 0) {
      // A write that never arrives stands for every moment since the write before it.
      const diesAt = ({ data }, moment) =>
        moment === 'before' && data !== undefined && this.#left.crashes > 0 && this.#pick([false, true]);
      this.#process = mortal(this.#store, diesAt);
      void this.#process.died.then(() => (this.#hasDied = true));
      this.agent = await openConversation({ ...options, id: 'chat', store: this.#process.store });
    } else {
      this.agent = new Agent(options);
    }
    this.agent.subscribe((event) => this.#hear(event));
  }

  async #recover() {
    this.#hasDied = false;
    this.#left.crashes--;
    this.#waits.clear();
    this.#endings.clear();
    vi.clearAllTimers();
    await expireLease(this.#store, 'chat');
    await this.#open();
    if (this.agent.state.status !== 'idle') this.agent.continue().catch(() => {});
  }

  #hear(event) {
    if (event.type === 'approval_end' && event.approved) this.#approved.add(event.toolCallId);
    if (event.type === 'message_end' && event.message.role === 'user')
      this.events.push({ type: 'user', text: textOf(event.message) });
    if (event.type === 'tool_execution_end') {
      this.#forget(event.toolCallId);
      if (this.#endings.has(event.toolCallId)) this.events.push(this.#endings.get(event.toolCallId));
    }
    if (['turn_start', 'tool_execution_start', 'tool_execution_end', 'turn_end'].includes(event.type))
      this.#pick([() => {}, ...this.#interruptions()])();
  }

  #prompt(text) {
    this.#left.prompts--;
    this.agent.prompt(text).catch(() => {});
  }

  /** The moves that `kind` still has an allowance for. */
  #spending(kind, moves) {
    const spend = (move) => () => {
      this.#left[kind]--;
      move();
    };
    return this.#left[kind] > 0 ? moves.map(spend) : [];
  }

  #interruptions() {
    return [
      ...this.#spending(
        'steering',
        USER_TEXTS.map((text) => () => this.agent.steer(text)),
      ),
      ...this.#spending('aborts', [() => this.agent.abort()]),
      ...this.#spending(
        'events',
        this.#case.events.map((event) => () => this.agent.send(event)),
      ),
    ];
  }

  #moves() {
    const { status, pendingApprovals } = this.agent.state;
    if (status === 'idle') return this.#left.prompts > 0 ? USER_TEXTS.map((text) => () => this.#prompt(text)) : [];
    const answers = [...this.#waits].flatMap((wait) =>
      wait.answers.map((answer) => () => {
        this.#waits.delete(wait);
        wait.give(answer);
      }),
    );
    const decisions = (status === 'aborting' ? [] : pendingApprovals).flatMap(({ approvalId }) => [
      () => this.agent.approve(approvalId),
      () => this.agent.deny(approvalId),
    ]);
    // A stored conversation's timers are its lease and its polling, which never run out.
    const ticks = !this.#process && vi.getTimerCount() > 0 ? [() => vi.advanceTimersToNextTimer()] : [];
    const moves = [...answers, ...decisions, ...ticks];
    if (moves.length === 0) throw new Error(`The agent hangs in "${status}".`);
    return [...moves, ...this.#interruptions()];
  }
}

export async function converse(testCase, pick) {
  const conversation = new Conversation(testCase, pick);
  await conversation.hold();
  vi.clearAllTimers();
  return { events: conversation.events, messages: conversation.agent.state.messages };
}
