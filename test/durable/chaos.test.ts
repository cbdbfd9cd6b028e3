// Three handles on one store, with slow and failed writes, outages, closes and crashes, at random.

import fc from 'fast-check';
import { textOf } from 'loopchart';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { assertPaired } from '../support/contract.ts';
import { widened } from '../support/widen.ts';
import { call, desk } from './desk.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const pass = (ms) => vi.advanceTimersByTimeAsync(ms);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const forever = new Promise(() => {});

const VERBS =
  `prompt prompt steer steer followUp cancel repeat approve approve approveAndClose deny abort abortAndSteer stop
  continue kill killAtNextWrite close outage`.split(/\s+/);

/** The store as each process sees it. A die says how long each trip takes, and which fail before or after they write. */
function network(store, seed) {
  let state = seed;
  let downUntil = 0;
  function connect() {
    const link = { isDead: false, diesAtWrite: undefined };
    const through =
      (method) =>
      async (...args) => {
        state = (state * 48_271) % 2_147_483_647;
        const die = state % 25;
        await sleep(die % 7);
        const isWrite = method === 'append' && args[1].data !== undefined;
        if (isWrite && link.diesAtWrite === 'before') link.isDead = true;
        if (link.isDead) return forever;
        if (Date.now() < downUntil || die === 7) throw new Error('Connection refused');
        const answer = await store[method](...args);
        if (isWrite && link.diesAtWrite === 'after') link.isDead = true;
        await sleep(die === 9 ? 300 : die % 5);
        if (link.isDead) return forever;
        if (die === 8) throw new Error('Connection lost');
        return answer;
      };
    return { link, store: { ...store, read: through('read'), append: through('append'), heads: through('heads') } };
  }
  return { connect, failFor: (ms) => (downUntil = Date.now() + ms) };
}

async function scenario(steps, seed) {
  vi.clearAllTimers();
  const d = desk(
    Array.from({ length: 90 }, (_, n) => (n % 3 === 2 ? 'Done.' : [call('pay', { n }), call('mail', { n })])),
  );
  const execute = () => sleep(5);
  const tools = [d.tool('pay', { needsApproval: true, execute }), d.tool('mail', { execute })];
  const { connect, failFor } = network(d.store, seed);
  async function start() {
    const { link, store } = connect();
    const process = { link, agent: undefined, isClosed: false };
    // A poll that fails is reported, and harms nothing.
    const onError = (error) => link.isDead || error.message.startsWith('Connection') || d.errors.push(error);
    void d.open({ tools, store, leaseMs: 3_000, onError }).then((agent) => (process.agent = agent));
    while (!process.agent) await pass(10);
    return process;
  }
  const processes = [await start(), await start(), await start()];
  const tickets: { text: string; process; ticket; isAccepted?: boolean; delivered?: boolean }[] = [];
  const [prompted, decisions, unsettled] = [[], [], new Set()];

  /** Every promise of a process that lives has to settle, with a result or with one of these codes. */
  function expectToSettle(process, promise) {
    const entry = { process };
    unsettled.add(entry);
    const check = (error) => ['busy', 'closed', 'nothing_to_do'].includes(error.code) || d.errors.push(error);
    void promise.catch((error) => process.link.isDead || check(error)).then(() => unsettled.delete(entry));
  }

  function queue(process, verb, text, options) {
    const ticket = process.agent[verb](text, options);
    const entry = { process, text, ticket };
    tickets.push(entry);
    expectToSettle(
      process,
      ticket.accepted.then(() => (entry.isAccepted = true)),
    );
    ticket.delivered.then(
      (delivered) => (entry.delivered = delivered),
      () => {},
    );
    return ticket;
  }

  function decide(process, verb) {
    const approvalId = process.agent.state.pendingApprovals[0]?.approvalId ?? 'none';
    const decided = process.agent[verb](approvalId).then((outcome) => {
      if (outcome === 'accepted') decisions.push({ process, approvalId });
    });
    expectToSettle(process, decided);
    return decided.catch(() => {});
  }

  for (const [n, { who, verb, wait }] of steps.entries()) {
    const process = processes[who];
    const { agent, link } = process;
    const text = `input ${n}`;
    const close = () => {
      process.isClosed = true;
      return agent.close();
    };
    const acts = {
      prompt: () =>
        expectToSettle(
          process,
          agent.prompt(text).then(() => prompted.push(text)),
        ),
      steer: () => queue(process, 'steer', text),
      followUp: () => queue(process, 'followUp', text),
      async cancel() {
        const ticket = queue(process, 'steer', text);
        await pass(wait);
        ticket.cancel();
      },
      repeat: () => processes.forEach((each) => queue(each, 'followUp', text, { id: text })),
      approve: () => void decide(process, 'approve'),
      deny: () => void decide(process, 'deny'),
      approveAndClose: () => expectToSettle(process, decide(process, 'approve').then(close)),
      abort: () => expectToSettle(process, agent.abort()),
      abortAndSteer: () => (expectToSettle(process, agent.abort()), queue(process, 'steer', text)),
      stop: () => expectToSettle(process, agent.stop()),
      continue: () => expectToSettle(process, agent.continue()),
      close: () => expectToSettle(process, close()),
      kill: () => (link.isDead = true),
      killAtNextWrite: () => (link.diesAtWrite = n % 2 ? 'before' : 'after'),
      outage: () => failFor(wait + 100),
    };
    await acts[verb]();
    if (/close|^kill$/i.test(verb)) processes[who] = await start();
    await pass(wait);
    for (const [at, each] of processes.entries()) if (each.link.isDead) processes[at] = await start();
  }

  // Nobody does anything now, so whatever happens is what the handles owe by themselves.
  for (const { link } of processes) link.diesAtWrite = undefined;
  await pass(12_000);
  return { d, processes, tickets, prompted, decisions, unsettled };
}

const isAlive = ({ link, isClosed }) => !link.isDead && !isClosed;

/** The ids of the queued input that no halted run has parked. */
function wakingIn(log) {
  const waking = new Set();
  let isAborted = false;
  let openRun;
  for (const record of log) {
    if (record.type === 'run_start') [openRun, isAborted] = [record.runId, false];
    const aborts = record.type === 'abort' && record.runId === openRun;
    const halts =
      record.type === 'run_end' &&
      (['stopped', 'error'].includes(record.reason) || (record.reason === 'aborted' && !isAborted));
    if (aborts) isAborted = true;
    if (aborts || halts) waking.clear();
    if (record.type === 'run_end') openRun = undefined;
    if (record.type === 'queued') waking.add(record.id);
    waking.delete(record.ticketId ?? (record.type === 'unqueued' ? record.id : ''));
  }
  return waking;
}

async function holds(steps, seed) {
  const { d, processes, tickets, prompted, decisions, unsettled } = await scenario(steps, seed);
  const log = await d.log();
  const reopened = await d.open();
  const { messages, status } = reopened.state;
  const inputs = messages.filter(({ role }) => role === 'user').map(textOf);
  const queued = reopened.state.queued.map(({ message }) => textOf(message));
  const openRun = log.slice(log.findLastIndex(({ type }) => type === 'run_start'));

  expect(
    [...unsettled].filter(({ process }) => !process.link.isDead),
    'every wait ends',
  ).toEqual([]);
  expect(d.errors.map(String)).toEqual([]);
  const approvalIds = decisions.map(({ approvalId }) => approvalId);
  for (const list of [[...inputs, ...queued], d.runs.map(({ key }) => key), approvalIds])
    expect(list, 'once each').toEqual([...new Set(list)]);
  expect([...inputs, ...queued]).toEqual(expect.arrayContaining(prompted));

  const waking = wakingIn(log);
  for (const { process, text, ticket, isAccepted, delivered } of tickets) {
    if (delivered !== undefined) expect(delivered, `${text} is delivered`).toBe(inputs.includes(text));
    else if (isAccepted && !log.some(({ type, id }) => type === 'unqueued' && id === ticket.id))
      expect(isAlive(process) ? queued : [...inputs, ...queued], `${text} is kept`).toContain(text);
    if (!isAlive(process)) continue;
    if (waking.has(ticket.id) && queued.includes(text)) expect(status, `${text} is acted on`).toBe('awaiting-approval');
    if (openRun.some(({ ticketId }) => ticketId === ticket.id))
      expect(status, `${text} is answered`).not.toBe('interrupted');
  }
  for (const { process, approvalId } of decisions)
    if (isAlive(process) && openRun.some((record) => record.approvalId === approvalId))
      expect(status, 'a decision is acted on').not.toBe('interrupted');

  const aborted = new Set();
  let runId;
  for (const record of log) {
    if (record.type === 'run_start') ({ runId } = record);
    if (record.type === 'abort') aborted.add(record.runId);
    if (record.type === 'tool_start' && aborted.has(runId))
      expect(
        d.runs.map(({ key }) => key),
        'nothing runs after an abort',
      ).not.toContain(record.idempotencyKey);
  }
  if (status === 'idle') assertPaired(messages);
  const shown = ({ state }) => ({ ...state, tools: undefined, contextTokens: undefined });
  for (const process of processes.filter(isAlive))
    expect(shown(process.agent), 'live equals reopened').toEqual(shown(reopened));
}

test('nothing is lost, doubled, stranded or left waiting', async () => {
  const step = fc.record({
    who: fc.nat(2),
    verb: fc.noBias(fc.constantFrom(...VERBS)),
    wait: fc.constantFrom(0, 0, 1, 3, 10, 30, 100, 400),
  });
  const seed = fc.noShrink(fc.integer({ min: 1, max: 1e9 }));
  const property = fc.asyncProperty(fc.array(step, { minLength: 5, maxLength: 25 }), seed, holds);
  await fc.assert(property, { seed: Number(process.env.SEED ?? 7), numRuns: widened(8) });
}, 600_000);
